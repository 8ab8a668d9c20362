"""Drops the GPU code that the wanted devices would not run, and recompresses the rest."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wheelsmith.binary.gpu.devices import Wish, devices_with_machine_code, kept_indexes, usable_indexes, vendor_of
from wheelsmith.binary.gpu.model import Code, Container, Recompression, Vendor
from wheelsmith.binary.names import plain_name
from wheelsmith.binary.pruning import pruned
from wheelsmith.binary.reading import known_facts, survey_of
from wheelsmith.binary.survey import ZSTD_DRIVER, Survey
from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError, some_of
from wheelsmith.limits import MIB
from wheelsmith.options.globs import split_list
from wheelsmith.reports.gpu import summed
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.steps.shrink.kernel_data import data_members
from wheelsmith.vendors.gfx import parse_gfx, serves
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.zip.estimate import packed_size

# As nvcc, CMake and `TORCH_CUDA_ARCH_LIST` write them. A device runs its own `a` and `f` code too.
_NVIDIA_DEVICE = re.compile(r"(?:sm_?)?(1[0-9]|[1-9])\.?([0-9])[af]?(?:\+ptx|-real)?")
_WORTH_SAYING = MIB
_VENDORS: dict[Vendor, str] = {"nvidia": "NVIDIA", "amd": "AMD"}


def parse_devices(texts: Iterable[str]) -> list[str]:
    devices = []
    for text in texts:
        for item in split_list([text.lower()]) or [""]:
            if found := _NVIDIA_DEVICE.fullmatch(item):
                devices.append(f"sm_{found[1]}{found[2]}")
            elif item.startswith("gfx"):
                devices += parse_gfx([item])
            else:
                hint = "Write it as `sm_90` or `gfx942`"
                raise OptionError(f"`{item}` is not a GPU device", hint=hint, flags=["--gpu"])
    return list(dict.fromkeys(devices))


def ensure_devices_are_served(drafts: Drafts, devices: Sequence[str], stacks: Stacks, run: Run) -> None:
    """Each wheel that has a vendor's code must have some for each of its devices, and some wheel must have it."""
    served: set[str] = set()

    def verified(draft: Draft) -> Draft:
        names = stacks.changeable(draft.binaries(run))
        surveys = run.map_to_dict(lambda name: survey_of(name, draft.members[name].blob, run), names)
        vendors = stacks.vendors_among(names, draft.name.project)
        for device in devices:
            own = _containers((surveys[name] for name in names if name not in vendors), vendor_of(device))
            # That a vendor's library runs on a device says nothing of the project's own kernels.
            containers = own or _containers(surveys.values(), vendor_of(device))
            data = data_members(draft, names, stacks, run).values() if vendor_of(device) == "amd" and not own else ()
            if any(_usable(container, device) for container in containers) or any(serves(one, device) for one in data):
                served.add(device)
            elif containers:
                targets = summed([{code.target: 0 for one in containers for code in one.codes if code.target}])
                cause = f"it has no code for {device}; there is {', '.join(target.name for target in targets)}"
                raise OptionError(cause, hint="Add the target to the build", flags=["--gpu"])
        return draft

    for_each(drafts if devices else (), run, verified)
    if unserved := [device for device in devices if device not in served]:
        raise OptionError(f"there is no code for {', '.join(unserved)} that may be changed", flags=["--gpu"])


def _containers(surveys: Iterable[Survey], vendor: Vendor) -> list[Container]:
    return [one for survey in surveys for one in survey.containers(vendor) if any(code.target for code in one.codes)]


def _usable(container: Container, device: str) -> list[str]:
    targets = [code.target or "" for code in container.codes]
    return [targets[index] for index in usable_indexes(targets, device)]


def wishes_for(surveys: Mapping[str, Survey], devices: Sequence[str], drop_ptx: bool) -> dict[Vendor, Wish]:
    """A vendor none of whose devices is named keeps all its machine code."""
    wishes = {
        vendor: Wish([one for one in devices if vendor_of(one) == vendor], drop_ptx)
        for vendor in map(vendor_of, devices)
    }
    if drop_ptx and "nvidia" not in wishes:
        # One library's PTX may serve a device for which only another has machine code.
        wishes["nvidia"] = Wish(devices_with_machine_code(_containers(surveys.values(), "nvidia")), True, True)
    return wishes


def with_less_gpu_code(
    draft: Draft,
    surveys: Mapping[str, Survey],
    wishes: Mapping[Vendor, Wish],
    recompress: Mapping[str, Recompression],
    stacks: Stacks,
    run: Run,
) -> Draft:
    facts, old = draft.binaries(run), {name: draft.members[name].blob for name in surveys if surveys[name].gpu_sections}

    def prune(name: str) -> Blob:
        return pruned(name, old[name], wishes, recompress.get(name, "never"), run)

    # Recompression uses all threads for one binary.
    one_by_one = [
        name for name in old if name in recompress and any(code.can_be_denser for code in surveys[name].codes())
    ]
    new = run.map_to_dict(prune, [name for name in old if name not in one_by_one]) | {
        one: prune(one) for one in one_by_one
    }
    new = {name: blob for name, blob in new.items() if blob is not old[name]}
    # Facts come from the dynamic tables, which say what they did.
    known_facts(run).update((blob, facts[name]) for name, blob in new.items())
    denser = [name for name in one_by_one if name in new]
    draft = _with_savings(draft, {name: _dropped(surveys[name], wishes) for name in new}, new, bool(denser))
    draft = draft.with_blobs(new).with_changes(Change(name, "GPU code", "as built", "smaller") for name in sorted(new))
    if any((surveys[name].lowest_driver(facts[name]) or 0) < ZSTD_DRIVER for name in denser):
        draft = draft.with_notes(
            [f"Its CUDA code now needs NVIDIA's driver R{ZSTD_DRIVER} or later, that of CUDA 12.4"]
        )
    if wishes or recompress:
        padded = [name for name, blob in new.items() if blob.size >= old[name].size > _WORTH_SAYING]
        untouched = [name for name in facts if stacks.is_unmodified(plain_name(name))]
        draft = draft.with_notes(_notes(surveys, wishes, sorted(padded), untouched))
    return draft.with_warnings(_warnings(surveys, wishes))


def _dropped(survey: Survey, wishes: Mapping[Vendor, Wish]) -> list[Code]:
    dropped = []
    for vendor, wish in wishes.items():
        for container in (one for one in survey.containers(vendor) if one.is_understood):
            kept = kept_indexes(container, wish)
            dropped += [code for index, code in enumerate(container.codes) if index not in kept]
    return dropped


def _with_savings(draft: Draft, dropped: Mapping[str, list[Code]], new: Mapping[str, Blob], is_denser: bool) -> Draft:
    """What the dropped codes do not explain, recompression has saved."""
    old = {name: draft.members[name].blob for name in new}
    packed = sum(packed_size(old[name]) - packed_size(new[name]) for name in new)
    installed = sum(old[name].size - new[name].size for name in new)
    if not is_denser:
        return draft.with_saving("GPU code dropped", packed, installed)
    spans = {name: [code.span for code in codes] for name, codes in dropped.items()}
    by_dropping = sum(packed_size(old[name], spans[name]) for name in new)
    installed_by_dropping = min(installed, sum(len(span) for own in spans.values() for span in own))
    draft = draft.with_saving("GPU code dropped", by_dropping, installed_by_dropping)
    return draft.with_saving("GPU code as zstd", packed - by_dropping, installed - installed_by_dropping)


def _notes(
    surveys: Mapping[str, Survey], wishes: Mapping[Vendor, Wish], padded: list[str], untouched: list[str]
) -> Iterator[str]:
    if padded:
        yield f"No smaller once installed, as their GPU code cannot move: {some_of(padded)}"
    if untouched:
        yield f"Left as they are, as their licence demands: {some_of(untouched)}"
    if wishes.get("nvidia", Wish([])).drop_ptx:
        yield "Without PTX, it no longer runs on GPUs that are newer than its machine code"
    if any(not wish.all_machine_code for wish in wishes.values()):
        for vendor in (one for one in _VENDORS if one not in wishes and _containers(surveys.values(), one)):
            yield f"The code for {_VENDORS[vendor]}'s GPUs stays, as `--gpu` names none of them"


def _warnings(surveys: Mapping[str, Survey], wishes: Mapping[Vendor, Wish]) -> Iterator[str]:
    for name, survey in surveys.items():
        sections = survey.gpu_sections
        if any(one.has_strays for one in sections) or not all(one.is_understood for one in survey.containers()):
            yield f"`{name}` has GPU code in a form that is not understood, which is left as it is"
        for vendor, wish in wishes.items():
            containers = _containers([survey], vendor)
            lacking = [device for device in wish.devices if not any(_usable(one, device) for one in containers)]
            if containers and lacking and not wish.all_machine_code:
                yield f"`{name}` has no code for {', '.join(lacking)}"
    containers, nvidia = _containers(surveys.values(), "nvidia"), wishes.get("nvidia")
    for device in nvidia.devices if nvidia and containers else ():
        if not any(target.startswith("sm_") for one in containers for target in _usable(one, device)):
            yield f"there is only PTX for {device}, which the driver must compile on each user's machine"

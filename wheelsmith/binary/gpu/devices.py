"""Which of a container's codes some GPUs would run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wheelsmith.binary.gpu.model import Container, Vendor

_CUDA_TARGET = re.compile(r"(sm|compute)_([0-9]+)([af]*)")
# Machine code for these may not run on the desktop GPUs of the same major.
_TEGRA = (32, 53, 62, 72, 87, 88, 101, 110)


class Wish(NamedTuple):
    """What to keep of a vendor's code: that for some devices, such as `sm_90` or `gfx942`.

    With `all_machine_code`, only PTX can go. With `drop_ptx`, PTX stays only for the devices that have no machine code.
    """

    devices: Sequence[str]
    drop_ptx: bool = False
    all_machine_code: bool = False


def vendor_of(device: str) -> Vendor:
    return "amd" if device.startswith("gfx") else "nvidia"


def kept_indexes(container: Container, wish: Wish) -> set[int]:
    targets = [code.target for code in container.codes]
    kept = {index for index, target in enumerate(targets) if target is None or target.startswith("lto_")}
    machine_code = {index for index, target in enumerate(targets) if target and target.startswith("sm_")}
    if wish.all_machine_code:
        kept |= machine_code or set(range(len(targets)))
    for device in wish.devices:
        usable = set(usable_indexes(targets, device))
        kept |= usable & machine_code if wish.drop_ptx and usable & machine_code else usable
    return kept


def usable_indexes(targets: Sequence[str | None], device: str) -> Iterator[int]:
    """Of NVIDIA's codes that a device can run, those are the latest of each kind: machine code or PTX, `a` or `f`."""
    if vendor_of(device) == "amd":
        yield from (index for index, target in enumerate(targets) if target and _runs_on_amd(target, device))
        return
    number = int(device.removeprefix("sm_"))
    by_kind: dict[tuple[str, str, bool], list[tuple[int, int]]] = {}
    for index, found in enumerate(_CUDA_TARGET.fullmatch(target or "") for target in targets):
        if found and _runs_on_nvidia(found[1], architecture := int(found[2]), found[3], number):
            is_doubtful = found[1] == "sm" and architecture in _TEGRA and architecture != number
            by_kind.setdefault((found[1], found[3], is_doubtful), []).append((architecture, index))
    for candidates in by_kind.values():
        yield from (index for architecture, index in candidates if architecture == max(candidates)[0])


def _runs_on_nvidia(kind: str, architecture: int, suffix: str, device: int) -> bool:
    if "a" in suffix:
        return architecture == device
    return architecture <= device and (architecture // 10 == device // 10 or (kind == "compute" and not suffix))


def _runs_on_amd(target: str, device: str) -> bool:
    """A generic target, such as `gfx10-3-generic`, serves a family. Features, such as `:xnack+`, all stay."""
    processor = target.partition(":")[0]
    if processor.endswith("-generic"):
        major, *minor = processor.split("-")[:-1]
        return device[:-2] == major and minor in ([], [device[-2]])
    return processor == device


def devices_with_machine_code(containers: Iterable[Container]) -> list[str]:
    """The devices that some code was compiled for."""
    targets = {code.target for container in containers for code in container.codes if code.target}
    cuda = {f"sm_{found[2]}" for found in map(_CUDA_TARGET.fullmatch, targets) if found and found[1] == "sm"}
    amd = {target.partition(":")[0] for target in targets if target.startswith("gfx") and "generic" not in target}
    return sorted(cuda | amd, key=lambda device: (vendor_of(device), len(device), device))

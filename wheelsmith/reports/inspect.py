"""`inspect`: what a wheel or one ELF file needs, which tag is true of it, and where its bytes go."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from wheelsmith.binary.formats import FORMATS, MAGIC_SIZE, starts_like_binary, system_of
from wheelsmith.binary.model import Facts, Platform
from wheelsmith.binary.reading import facts_in, survey_of
from wheelsmith.binary.survey import Survey
from wheelsmith.blob import DiskFile
from wheelsmith.errors import BinaryError, ElfError
from wheelsmith.graph import Binary, Graph, Need, Reason
from wheelsmith.options.commands import SupplierOptions
from wheelsmith.places import Candidate, Folder, Found
from wheelsmith.platforms.host import Host
from wheelsmith.platforms.linux.policy import libc_of
from wheelsmith.platforms.systems import judge_for, plain_tag
from wheelsmith.reports.gpu import summed
from wheelsmith.reports.savings import savings_in_scan
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.installed import resolve_scan
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.results import NO_PATH, BinaryInfo, Dependency, Inspection, SizeShare
from wheelsmith.run import Run
from wheelsmith.wheel.parts import main_of, parts_of
from wheelsmith.wheel.reader import open_wheel
from wheelsmith.wheel.scan import scan_wheel
from wheelsmith.zip.entry import Entry

# A file is listed by itself from this share of the wheel on.
_LARGE_SHARE = 0.02


def inspect_paths(paths: list[Path], options: SupplierOptions, run: Run) -> list[Inspection]:
    choices, check_isa = read_choices(options), not options.disable_isa_ext_check
    inspections = []
    for file in map(DiskFile, paths):
        with file.open() as reader:
            inspect = _inspect_binary if starts_like_binary(reader.read(0, MAGIC_SIZE)) else _inspect_wheel
        inspections.append(inspect(file, choices, check_isa, run))
    return inspections


def _inspect_wheel(file: DiskFile, choices: Choices, check_isa: bool, run: Run) -> Inspection:
    wheel = open_wheel(file.path)
    scan = scan_wheel(wheel, run, verify=False, facts=True, gpu_code=True)
    dependencies: dict[str, list[Dependency]] = {name: [] for name in scan.binaries}
    best_tag = reason = None
    if installed := resolve_scan(scan, choices, run):
        unreached = {(binary, need.name): need for binary, need, _ in installed.unreached()}
        for binary, need in installed.graph.edges():
            dependencies[binary.label].append(
                _dependency(unreached.get((binary, need.name), need), (binary, need.name) not in unreached)
            )
        best_tag, reason = _best_tag(installed.graph, scan.binaries, wheel.name.tags.platform, check_isa)
    binaries = [
        _info(Binary(name, wheel.entries[name], facts), dependencies[name], survey_of(name, wheel.entries[name], run))
        for name, facts in scan.binaries.items()
    ]
    vendors = choices.stacks.vendors_among(scan.binaries, wheel.name.project)
    warnings = [*(one.text for one in wheel.disagreements), *(one.cause for _, one in sorted(scan.damaged.items()))]
    if parts_of(wheel) or main_of(wheel):
        warnings.append("it is one piece of a split wheel, so libraries that seem missing may be in the others")
    return Inspection(
        path=file.path,
        name=wheel.name.project,
        version=str(wheel.name.version),
        tags=tuple(wheel.name.tags.expanded()),
        size=file.size,
        unpacked_size=wheel.unpacked_size,
        members=len(wheel.entries),
        best_tag=best_tag,
        best_tag_reason=reason,
        binaries=tuple(binaries),
        gpu_targets=summed(code for name, code in scan.gpu_code.items() if name not in vendors),
        vendor_gpu_targets=summed(scan.gpu_code[name] for name in vendors),
        lowest_driver=max((binary.lowest_driver for binary in binaries if binary.lowest_driver), default=None),
        possible_savings=savings_in_scan(scan, choices.stacks, run),
        sizes=_size_shares(wheel.entries),
        warnings=tuple(warnings),
    )


def _inspect_binary(file: DiskFile, choices: Choices, check_isa: bool, run: Run) -> Inspection:
    """A loose file has no other home than this host, so its libraries are looked for here."""
    label = file.path.as_posix()
    with file.open() as reader:
        system, facts = system_of(reader), facts_in(label, reader, is_surely_binary=True)
    if facts is None:
        kind = ElfError if system == "linux" else BinaryError
        raise kind("it is not a shared library or a program for a known processor")
    binary = Binary(label, file, facts, source=Candidate(Folder(file.path.parent, Found.LOADER), label))
    suppliers = Suppliers(choices, Platform(facts.architecture, libc_of(label, facts), facts.system), [binary])
    search = Search(Sources([], Host(None, None), run), suppliers, with_digests=False)
    graph = Resolver(suppliers, run, search).resolve()
    survey = survey_of(label, file, run)
    best_tag, reason = _best_tag(graph, {label: facts}, frozenset(), check_isa)
    binaries = tuple(
        _info(one, map(_dependency, needs), survey if one is binary else None) for one, needs in graph.needs.items()
    )
    gpu, driver = binaries[0].gpu_targets, binaries[0].lowest_driver
    return Inspection(
        file.path,
        None,
        None,
        (),
        file.size,
        file.size,
        1,
        best_tag,
        reason,
        binaries,
        gpu,
        (),
        (),
        lowest_driver=driver,
    )


def _best_tag(
    graph: Graph, binaries: Mapping[str, Facts], claimed: frozenset[str], check_isa: bool
) -> tuple[str | None, str | None]:
    """The most portable true tag, and what rules out the next."""
    judge = judge_for(graph, binaries, check_isa)
    tags, reason = judge.best_tags(claimed)
    if graph.platform.system != "linux":
        return next(iter(tags), None), reason
    for binary, need in graph.edges():
        if tags and need.supplier == "missing" and need.relation == "needed":
            tags, reason = (), f"`{binary.label}` needs `{need.name}`, and {need.why}"
    plain = (tag for tag in sorted(claimed) if tag.startswith("linux_") and not judge.objection_to(tag))
    return tags[0] if tags else next(plain, plain_tag(graph.platform)), reason


def _dependency(need: Need, reachable: bool = True) -> Dependency:
    why = need.why if reachable else need.why + NO_PATH
    target = need.library.label if need.library else None
    provider = need.detail if need.reason is Reason.PROVIDED else None
    return Dependency(need.name, need.relation, need.supplier, target, why, reachable, provider)


def _info(binary: Binary, dependencies: Iterable[Dependency], survey: Survey | None) -> BinaryInfo:
    soname, _, rpath, runpath = binary.facts.linkage
    architecture, size = binary.facts.architecture, binary.blob.size
    info = BinaryInfo(binary.label, architecture, size, soname, rpath, runpath, tuple(dependencies), ())
    lowest = ".".join(map(str, binary.facts.lowest_macos)) if binary.facts.system == "macos" else None
    info = replace(info, format=FORMATS[binary.facts.system], signature=binary.facts.signature, lowest_macos=lowest)
    if survey is None:
        return info
    return replace(
        info,
        gpu_targets=summed([survey.target_sizes()]),
        build_id=survey.build_id.hex() if survey.build_id else None,
        lowest_driver=survey.lowest_driver(binary.facts),
    )


def _size_shares(entries: Mapping[str, Entry]) -> tuple[SizeShare, ...]:
    """The largest first: big files by themselves, and the rest by their folder, two levels deep."""
    large = _LARGE_SHARE * sum(entry.packed_size for entry in entries.values())
    groups: dict[str, list[Entry]] = {}
    for name, entry in entries.items():
        folder = "/".join(name.split("/", 2)[:-1]) + "/"
        groups.setdefault(name if entry.packed_size >= large or folder == "/" else folder, []).append(entry)
    shares = (
        SizeShare(name, len(group), sum(entry.size for entry in group), sum(entry.packed_size for entry in group))
        for name, group in groups.items()
    )
    return tuple(sorted(shares, key=lambda share: (-share.compressed_size, share.name)))

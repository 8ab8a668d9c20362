"""`inspect`: what a wheel or one ELF file needs, which tag is true of it, and where its bytes go."""

from collections.abc import Mapping
from pathlib import Path

from wheelsmith.binary.elf.facts import read_facts
from wheelsmith.binary.elf.records import MAGIC
from wheelsmith.blob import DiskFile
from wheelsmith.errors import ElfError
from wheelsmith.graph import Binary, Graph, Link, Target
from wheelsmith.options.commands import InspectOptions
from wheelsmith.places import Candidate, Folder
from wheelsmith.platforms.linux.host import Host
from wheelsmith.platforms.linux.policy import libc_of
from wheelsmith.platforms.linux.verdict import Judge
from wheelsmith.reports.gpu import summed
from wheelsmith.resolve.installed import resolve_installed
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Finder
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Supply, WheelSupply
from wheelsmith.results import NO_PATH, BinaryInfo, Dependency, GpuTarget, Inspection, SizeShare
from wheelsmith.run import Run
from wheelsmith.wheel.reader import open_wheel
from wheelsmith.wheel.scan import read_gpu_code, reading_elf, scan
from wheelsmith.zip.entry import Entry

# A file is listed by itself from this share of the wheel on.
_LARGE_SHARE = 0.02


def inspect_path(path: Path, options: InspectOptions, run: Run) -> Inspection:
    supply, file = Supply(options), DiskFile(path)
    with file.open() as reader:
        is_elf = reader.read(0, len(MAGIC)) == MAGIC
    check_isa = not options.disable_isa_ext_check
    return _inspect_elf(file, supply, check_isa, run) if is_elf else _inspect_wheel(path, supply, check_isa, run)


def _inspect_wheel(path: Path, supply: Supply, check_isa: bool, run: Run) -> Inspection:
    wheel = open_wheel(path)
    contents = scan(wheel, run, verify=False, elf=True, gpu=True)
    installed = resolve_installed(contents, supply, run)
    graph = installed.graph if installed else None
    unreached = set(installed.unreached()) if installed else set()
    by_member = {binary.label: binary for binary in graph.links} if graph else {}
    binaries = []
    for name, facts in contents.binaries.items():
        binary = by_member.get(name) or Binary(name, wheel.entries[name], facts)
        links = graph.links.get(binary, []) if graph else []
        needs = [_dependency(link, (binary, link) in unreached) for link in links]
        binaries.append(_info(binary, needs, summed([contents.gpu_code[name]])))
    best_tag, reason = _best_tag(graph, wheel.name.tags.platform, check_isa)
    warnings = [
        *(text for _, text in wheel.disagreements),
        *(error.cause for _, error in sorted(contents.damaged.items())),
    ]
    return Inspection(
        path=path,
        name=wheel.name.project,
        version=str(wheel.name.version),
        tags=tuple(wheel.name.tags.expanded()),
        size=wheel.file.size,
        unpacked_size=sum(entry.size for entry in wheel.entries.values()),
        members=len(wheel.entries),
        best_tag=best_tag,
        best_tag_reason=reason,
        binaries=tuple(binaries),
        gpu_targets=summed(contents.gpu_code.values()),
        sizes=size_shares(wheel.entries),
        warnings=tuple(warnings),
    )


def _inspect_elf(file: DiskFile, supply: Supply, check_isa: bool, run: Run) -> Inspection:
    """A loose file has no other home than this host, so its libraries are looked for here."""
    label = str(file.path)
    with file.open() as reader, reading_elf(label):
        facts = read_facts(reader)
    if facts is None:
        raise ElfError("it is not a shared library or a program for a known processor")
    binary = Binary(label, file, facts, source=Candidate(Folder(file.path.parent, "the loader's search"), label))
    target = Target(facts.architecture, libc_of(label, facts))
    wheel_supply = WheelSupply(supply, None, None, facts.linkage.needed, False)
    finder = Finder(Sources([], Host(None, None), run), wheel_supply, target, hashed=False)
    graph = Resolver([binary], target, wheel_supply, run, finder).resolve()
    gpu = summed([read_gpu_code(label, file, run)])
    best_tag, reason = _best_tag(graph, frozenset(), check_isa)
    binaries = tuple(
        _info(one, [_dependency(link, False) for link in links], gpu if one is binary else ())
        for one, links in graph.links.items()
    )
    return Inspection(file.path, None, None, (), file.size, file.size, 1, best_tag, reason, binaries, gpu, (), ())


def _best_tag(graph: Graph | None, claimed: frozenset[str], check_isa: bool) -> tuple[str | None, str | None]:
    if graph is None:
        return None, None
    judge = Judge(graph, check_isa)
    policy, reason = judge.best(claimed)
    plain = [tag for tag in sorted(claimed) if tag.startswith("linux_") and not judge.objection_to(tag)]
    return [*(policy.tags if policy else plain), f"linux_{graph.target.architecture}"][0], reason


def _dependency(link: Link, unreached: bool) -> Dependency:
    why = link.why + NO_PATH if unreached else link.why
    return Dependency(link.name, link.relation, link.supplier, link.target.label if link.target else None, why)


def _info(binary: Binary, needs: list[Dependency], gpu: tuple[GpuTarget, ...]) -> BinaryInfo:
    facts = binary.facts
    soname, _, rpath, runpath = facts.linkage
    return BinaryInfo(binary.label, facts.architecture, binary.blob.size, soname, rpath, runpath, tuple(needs), gpu)


def size_shares(entries: Mapping[str, Entry]) -> tuple[SizeShare, ...]:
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

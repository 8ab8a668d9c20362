"""Rules on the platform tags and on each binary."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from wheelsmith.binary.contents import signature_fault
from wheelsmith.binary.model import Fault, Platform
from wheelsmith.errors import some_of
from wheelsmith.graph import Binary, Graph
from wheelsmith.limits import KIB, MIB
from wheelsmith.options.commands import CheckOptions
from wheelsmith.places import Found, WheelPlace, is_stub_path
from wheelsmith.platforms.judge import Judge
from wheelsmith.platforms.linux.loader import ORIGIN, is_refused_for_its_stack, is_standard_place, varies_by_machine
from wheelsmith.platforms.macos.loader import is_in_system
from wheelsmith.platforms.markers import system_of
from wheelsmith.platforms.systems import judge_for, misfit
from wheelsmith.platforms.windows.runtime import clashes, old_runtimes, programs_without_runtime
from wheelsmith.reports.check import needs
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.resolve.choices import read_choices
from wheelsmith.resolve.data_folders import data_folders
from wheelsmith.resolve.installed import Installed, resolve_scan
from wheelsmith.resolve.providers import provider_at
from wheelsmith.resolve.symbols import binder_for
from wheelsmith.resolve.unbound import doubts_note
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan
from wheelsmith.wheel.scheme import installed_path

_LARGEST_STUB = 2 * MIB
_WITH_LARGE_PAGES, _LARGE_PAGE = ("aarch64", "ppc64le", "ppc64"), 64 * KIB


def findings(
    scan: Scan, siblings: list[Wheel], options: CheckOptions, run: Run, *, is_whole: bool
) -> Iterator[Finding | Note]:
    """`siblings` are the wheels of the call that are installed with it. One piece of a split wheel is not whole."""
    choices = run.once(read_choices, lambda: read_choices(options))
    providers = (provider_at(WheelPlace(wheel.file.path, Found.PROVIDER)) for wheel in siblings)
    installed = resolve_scan(scan, choices._replace(providers=(*choices.providers, *providers)), run)
    tags = scan.wheel.name.tags.platform
    if found := misfit(tags, scan.wheel.entries, scan.binaries):
        yield finding("false-tag", f"{'.'.join(sorted(tags))} is false: {found.objection}", found.member)
    if installed is None or found or system_of(tags) is None:
        return
    graph, code = installed.graph, installed.code
    yield from _false_tags(tags, judge_for(graph, scan.binaries, not options.disable_isa_ext_check))
    if not is_whole:
        return
    unbound = binder_for(graph, installed.suppliers.stacks, code, options.allow_undefined, run).unbound()
    yield from needs.findings(installed, code, unbound)
    yield from doubts_note(unbound)
    yield from _taken_on_trust(installed)
    yield from _signatures(graph, run)
    for old in old_runtimes(graph):
        yield finding("old-runtime" if old.crashes else "older-runtime", str(old), old.binary.label)
    for binary, text in programs_without_runtime(graph):
        yield finding("missing-runtime", text, binary.label, "Most machines have it. For the others, link with `/MT`")
    for binary, text in clashes(graph):
        yield finding("duplicate-runtime", text, binary.label, "Give them different names")
    for binary in installed.graph.needs:
        yield from _loader_faults(binary, installed.graph.platform)
        yield from _vendor_faults(binary, scan, installed.suppliers.stacks)
        yield from _unsafe_entries(binary, installed)


def _taken_on_trust(installed: Installed) -> Iterator[Note]:
    all_needs = installed.graph.all_needs()
    if foreign := sorted(installed.suppliers.foreign):
        yield f"Not checked: {some_of(foreign)}, as not built for its platform"
    if left := sorted({need.name for need in all_needs if need.supplier in ("excluded", "user", "driver")}):
        yield f"Not checked: that the user's machine has {some_of(left)}"
    if trusted := sorted({need.name for need in all_needs if need.provided and not need.provided.file}):
        yield f"Not checked: that its requirements hold {some_of(trusted)}; `--provided-by` takes their wheels"


def _false_tags(tags: frozenset[str], judge: Judge) -> Iterator[Finding]:
    """One finding for each objection, which a tag shares with its aliases."""
    by_objection: dict[str, list[str]] = {}
    for tag in sorted(tags):
        if objection := judge.objection_to(tag):
            by_objection.setdefault(objection, []).append(tag)
    for objection, false in by_objection.items():
        yield finding("false-tag", f"{'.'.join(false)} is false: {objection}", hint=judge.advice_for(tags))


def _signatures(graph: Graph, run: Run) -> Iterator[Finding]:
    sizes = {binary: binary.blob.size for binary in graph.needs if binary.facts.system == "macos"}
    for binary, fault in run.map_by_size(lambda one: signature_fault(one.label, one.blob), sizes).items():
        if fault:
            yield finding("signature", f"`{binary.label}` {fault.value}", binary.label)


def _loader_faults(binary: Binary, platform: Platform) -> Iterator[Finding]:
    name, facts = binary.label, binary.facts
    # The first fault usually causes the others.
    if facts.faults:
        code = "misaligned-segment" if facts.faults[0] is Fault.MISALIGNED else "unloadable"
        hint = "`wheelsmith bundle` removes the second" if facts.faults[0] is Fault.DUPLICATE_RPATH else None
        yield finding(code, f"`{name}` {facts.faults[0].value}", name, hint)
    if facts.system != "linux":
        return
    if is_refused_for_its_stack(binary, platform):
        yield finding("executable-stack", f"`{name}` asks for an executable stack, which glibc 2.41 refuses", name)
    if platform.architecture in _WITH_LARGE_PAGES and facts.largest_page < _LARGE_PAGE and not facts.is_static:
        yield finding("small-pages", f"`{name}` does not load on a kernel with 64 KiB pages", name)


def _vendor_faults(binary: Binary, scan: Scan, stacks: Stacks) -> Iterator[Finding]:
    name = binary.label
    if binary.facts.is_library and stacks.is_driver(binary.plain_name):
        yield finding("bundled-driver", f"`{name}` is part of the GPU driver", name)
    elif stacks.component_of(binary.plain_name) and _is_stub(binary):
        yield finding("bundled-stub", f"`{name}` is a link-time stub", name)
    folders = data_folders(binary, stacks)
    for data in folders if folders and not _leaves_kernels_to_others(scan, stacks) else ():
        folder = posixpath.normpath(f"{binary.folder}/{data.path}") + "/"
        inside = (path[len(folder) :] for path in map(installed_path, scan.wheel.entries) if path.startswith(folder))
        if not (data.optional or any(fnmatchcase(path, data.files) for path in inside)):
            yield finding("missing-data", f"`{name}` reads `{data}`, which the wheel does not have", name)


def _leaves_kernels_to_others(scan: Scan, stacks: Stacks) -> bool:
    """AMD's own wheels, and those that have an extra for each device as its torch does, ship no kernels."""
    extras = scan.wheel.metadata.values("Provides-Extra")
    return stacks.knows_distribution(scan.wheel.name.project) or any(extra.startswith("device-") for extra in extras)


def _is_stub(binary: Binary) -> bool:
    is_small = binary.blob.size < _LARGEST_STUB
    return is_small and (is_stub_path(binary.label) or b"stub version of" in binary.blob.read_all())


def _unsafe_entries(binary: Binary, installed: Installed) -> Iterator[Finding]:
    # Nobody but the vendor may mend a vendor's file.
    if installed.suppliers.stacks.is_unmodified(binary.file_name):
        return
    for entry in binary.facts.linkage.search_path:
        is_meant = is_standard_place(entry) and _leaves_library_to_user(binary, installed.graph)
        is_meant |= binary.facts.system == "macos" and (entry.startswith("@") or is_in_system(entry))
        if varies_by_machine(entry) or not (ORIGIN.match(entry) or is_meant):
            yield finding("unsafe-rpath", f"`{binary.label}` searches {_described(entry)}", binary.label)


def _leaves_library_to_user(binary: Binary, graph: Graph) -> bool:
    return any(need.supplier in ("user", "excluded") for one in graph.closure([binary]) for need in graph.needs[one])


def _described(entry: str) -> str:
    if varies_by_machine(entry):
        return f"`{entry}`, which is another folder on other machines"
    if entry.startswith("/"):
        return f"the build machine's path `{entry}`"
    return f"the relative entry `{entry}`" if entry else "the current folder, by an empty entry"

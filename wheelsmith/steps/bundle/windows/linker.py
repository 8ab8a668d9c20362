"""Points each PE file at its DLLs: by their new names, and by where they lie."""

import posixpath
from collections.abc import Iterator

from wheelsmith.binary.model import Edit
from wheelsmith.binary.names import folded
from wheelsmith.errors import MissingLibraryError, PlatformTagError
from wheelsmith.graph import Binary, Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.platforms.loader import SearchPath
from wheelsmith.platforms.modules import for_other_python
from wheelsmith.platforms.windows.runtime import clashes, is_cxx_runtime, old_runtimes, programs_without_runtime
from wheelsmith.platforms.windows.tags import WindowsJudge
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.steps.bundle.job import Job, Linked
from wheelsmith.steps.bundle.libraries import with_libraries
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.steps.bundle.windows.setup import with_setup
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.scheme import site_path


def with_true_tags(draft: Draft, graph: Graph, plat: str | None, options: BundleOptions, run: Run) -> Draft:
    judge, claimed = WindowsJudge(graph, draft.binaries(run)), frozenset([plat]) if plat else draft.name.tags.platform
    for tag in sorted(claimed):
        if objection := judge.objection_to(tag):
            raise PlatformTagError(f"{tag} cannot be met: {objection}", hint=judge.advice_for(claimed))
    binaries, requires_python = draft.binaries(run), draft.metadata.value("Requires-Python")
    for other in for_other_python(
        draft.name.tags, requires_python, draft.members, lambda name: (draft.members[name].blob, binaries.get(name))
    ):
        if not options.no_verify:
            raise PlatformTagError(other.text, hint="Build it against that Python, or against `python3.lib` for abi3")
    return draft if options.no_update_tags else draft.with_platform_tags(judge.best_tags(claimed).tags)


def linked(draft: Draft, job: Job, run: Run) -> Linked:
    for old in old_runtimes(job.graph):
        if old.runtime.source or old.crashes:
            hint = "Pass the folder `Microsoft.VC*.CRT` of the Visual Studio that built it with `--from`"
            raise MissingLibraryError(str(old), hint=hint)
    placement = job.placement(draft, _shared_folder(draft, job))
    edits = {binary: _edit(binary, placement) for binary in placement.binaries if binary in placement.editable}
    draft = _with_second_names(with_libraries(draft, placement, edits, False, run), placement)
    draft = with_setup(draft, placement, job.routes, job.options.namespace_pkg)
    return Linked(draft.with_warnings(_warnings(placement, job)), placement, edits)


def _warnings(placement: Placement, job: Job) -> Iterator[str]:
    yield from (text for _, text in (*clashes(job.graph), *programs_without_runtime(job.graph)))
    places = [*job.sources.given, *job.sources.host.pointed_folders(SearchPath(), "windows")]
    for name in sorted({need.name for need in job.graph.all_needs() if need.supplier == "system"}):
        file = next((one for place in places for one in place.lookup(name)), None)
        if file and job.suppliers.loader.is_replaceable(name):
            yield f"Windows has a `{name}` of its own, so `{file}` is not copied; `--include {name}` would copy it"
    for copy in placement.copies:
        if "/windows/system32/" in copy.label.lower() and not is_cxx_runtime(copy.plain_name):
            yield f"`{copy.label}` is copied; if it is a part of Windows or of a driver, pass `--exclude`"


def _shared_folder(draft: Draft, job: Job) -> str | None:
    """If all that needs a copy lies in one folder, the loader finds the copies there with no help from Python."""
    graph = job.graph
    users = (one for one in job.suppliers.own if any(other.source for other in graph.closure([one])))
    folders = {posixpath.dirname(site_path(binary.label) or "") for binary in users}
    # At the top of site-packages or in a namespace, they would clash with those of other wheels.
    folder = folders.pop() if len(folders) == 1 and job.options.lib_sdir is None else ""
    return folder if folder and draft.member_at(f"{folder}/__init__.py") else None


def _edit(binary: Binary, placement: Placement) -> Edit:
    needs, old = placement.graph.needs[binary], binary.facts.linkage
    stored = {need.name: placement.file_name(need.library) for need in needs if need.library}
    renamed = {name: new for name, new in stored.items() if name in _renameable(binary) and name != folded(new)}
    linkage = old._replace(needed=tuple(folded(renamed.get(name, name)) for name in old.needed))
    needs_wheels = any(need.library or need.provided for need in needs)
    return Edit(linkage, renamed, free_search=binary.facts.restricts_search and needs_wheels)


def _renameable(binary: Binary | None) -> set[str]:
    return set(binary.facts.linkage.needed).difference(binary.facts.forwarded) if binary else set()


def _with_second_names(draft: Draft, placement: Placement) -> Draft:
    """Identical DLLs are stored once, unless one is asked for by a name that cannot be changed."""
    for library in placement.copies:
        member = placement.members[library]
        for needer, need in placement.uses[library]:
            is_fixed = needer not in placement.editable or need.name not in _renameable(needer)
            second = f"{posixpath.dirname(member)}/{need.name}"
            if is_fixed and folded(second) != folded(member) and second not in draft.members:
                draft = draft.with_members({second: draft.members[member]})
                draft = draft.with_changes([Change(second, "copy of", None, member)])
    return draft

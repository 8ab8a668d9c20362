"""Bundling for macOS: the tag, and the paths by which each Mach-O file names its libraries."""

import os
import posixpath
import re
from collections.abc import Iterator

from wheelsmith.binary.model import Edit
from wheelsmith.binary.names import file_name_of, is_named_by
from wheelsmith.binary.rewriting import has_room
from wheelsmith.errors import BinaryError, OptionError, PlatformTagError
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import matches_any, split_list
from wheelsmith.platforms.linux.loader import is_standard_place
from wheelsmith.platforms.macos.loader import LOADER_PATH, RPATH, is_in_system
from wheelsmith.platforms.macos.tags import FIRST, PROCESSORS, MacosJudge, as_in_tags
from wheelsmith.run import Run
from wheelsmith.steps.bundle.job import Job, Linked
from wheelsmith.steps.bundle.launcher import with_launchers, with_scripts_moved
from wheelsmith.steps.bundle.libraries import with_libraries
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import Draft

_TARGET = "MACOSX_DEPLOYMENT_TARGET"


def with_true_tags(draft: Draft, graph: Graph, plat: str | None, options: BundleOptions, run: Run) -> Draft:
    judge, old = MacosJudge(graph, draft.binaries(run)), draft.name.tags.platform
    best, reason = judge.best_tags(old)
    if not best:
        raise PlatformTagError(f"no tag is true: {reason}")
    for name in split_list(options.require_archs):
        if name not in PROCESSORS:
            raise OptionError(f"`--require-archs {name}` is not x86_64, arm64 or universal2", flags=["--require-archs"])
        # For the processors alone, any version will do.
        if objection := judge.objection_to(f"macosx_999_0_{name}"):
            raise PlatformTagError(f"it is not for {name}: {objection}", flags=["--require-archs"])
    objection = judge.objection_to(plat) if plat else _past_deployment_target(judge, graph)
    if objection and not options.no_verify:
        demand = plat or f"{_TARGET}={os.environ[_TARGET]}"
        raise PlatformTagError(f"{demand} cannot be met: {objection}", hint=judge.advice_for(old))
    if options.no_update_tags:
        return draft
    warnings = [f"the tag {tag} is dropped: {why}" for tag in sorted(old) if (why := judge.objection_to(tag))]
    for version, why in map(judge.lowest_macos, graph.platform.processors):
        warnings += [f"{why}, and no tag can say more than {version[0]}.0"] if as_in_tags(version) != version else []
    note = f"Tagged {plat}: `--plat` asks for it" if plat else f"Tagged {best[0]}: {reason or 'there is no older tag'}"
    return draft.with_platform_tags([plat] if plat else best).with_warnings(warnings).with_notes([note])


def _past_deployment_target(judge: MacosJudge, graph: Graph) -> str | None:
    if not (text := os.environ.get(_TARGET)):
        return None
    found = re.fullmatch(r"(\d{1,3})(?:\.(\d{1,3}))?(\.\d+)?", text.strip())
    if found is None:
        raise OptionError(f"{_TARGET} must be a version such as 11.0, not {text!r}")
    target = int(found[1]), int(found[2] or 0)
    floors = {one: judge.lowest_macos(one) for one in graph.platform.processors}
    return next((why for one, (version, why) in floors.items() if version > max(target, FIRST[one])), None)


def linked(draft: Draft, job: Job, run: Run) -> Linked:
    """A path needs no unique name. Where a header has no room for paths, unique names let shorter ones serve."""
    for keep_names in (True, False):
        placement = job.placement(draft, _folder(draft, job), keep_names=keep_names)
        placement = with_scripts_moved(placement, draft.name, lambda binary, now: _folders_of(binary, now, job))
        edits = {binary: _edit(binary, placement, job) for binary in placement.binaries}
        if all(has_room(binary.facts, edit) for binary, edit in edits.items()):
            break
    draft = with_launchers(with_libraries(draft, placement, edits, False, run), placement)
    return Linked(draft.with_warnings(_warnings(placement)), placement, edits)


def _folder(draft: Draft, job: Job) -> str:
    """delocate's: within the package, if the binaries are all in one."""
    name = ".dylibs" if job.options.lib_sdir is None else job.options.lib_sdir
    tops = {path.partition("/")[0] for binary in job.suppliers.own if (path := scheme.site_path(binary.label))}
    package = tops.pop() if len(tops) == 1 else draft.name.escaped_project
    return f"{package}/{name}" if draft.member_at(f"{package}/__init__.py") else draft.name.escaped_project + name


def _folders_of(binary: Binary, placement: Placement, job: Job) -> Iterator[str]:
    for need in placement.graph.needs[binary]:
        if need.library:
            yield placement.folder(need.library)
        elif need.provided:
            yield from job.routes.by_name[file_name_of(need.name)].folders


def _edit(binary: Binary, placement: Placement, job: Job) -> Edit:
    by_path = _pointed(binary, placement, job, is_short=False)
    return by_path if has_room(binary.facts, by_path) else _pointed(binary, placement, job, is_short=True)


def _pointed(binary: Binary, placement: Placement, job: Job, *, is_short: bool) -> Edit:
    """dyld takes any loaded library that calls itself `@rpath/name`, so that form is for those that may be shared."""
    old, origin = binary.facts.linkage, placement.folder(binary)
    entries = list(_kept_entries(binary, placement, job))
    renamed: dict[str, str] = {}
    needs = [need for need in placement.graph.needs[binary] if need.name in old.needed]
    for need in (need for need in needs if not _works_as_it_is(binary, need, placement)):
        if library := need.library:
            name, folder = placement.file_name(library), _from(origin, placement.folder(library), binary)
            # The wheel's own file is known by its install name already.
            is_unique = library in placement.renamed or (not library.source and need.name == f"{RPATH}/{name}")
            is_by_name = _is_shared(library, job) or (is_short and is_unique)
            entries += [folder] if is_by_name else []
            new = f"{RPATH if is_by_name else folder}/{name}"
        elif need.provided:
            entries += [_from(origin, one, binary) for one in job.routes.by_name[file_name_of(need.name)].folders]
            new = f"{RPATH}/{file_name_of(need.name)}"
        else:
            continue
        # Two links to one library must not become one name twice.
        while new in renamed.values() or (new != need.name and new in old.needed):
            new = new.replace("/", "/./", 1)
        renamed[need.name] = new
    needed = tuple(renamed.get(name, name) for name in old.needed)
    linkage = old._replace(needed=needed, rpath=tuple(dict.fromkeys(entries)) or None)
    if binary.source and old.soname is not None:
        is_by_name = binary in placement.renamed or _is_shared(binary, job)
        name = f"{RPATH}/{placement.file_name(binary)}" if is_by_name else f"/{placement.members[binary]}"
        linkage = linkage._replace(soname=name)
    return Edit(linkage, renamed)


def _is_shared(library: Binary, job: Job) -> bool:
    return library.source is not None and is_named_by(library.plain_name, job.options.keep_name)


def _works_as_it_is(binary: Binary, need: Need, placement: Placement) -> bool:
    """Whether the file's own commands lead to one of the wheel's files, or each entry point has its own for it."""
    loader, library = placement.suppliers.loader, need.library
    if (binary, need.name) in placement.graph.disputed:
        return True
    if library is None or any(placement.members[one] != one.label or one.source for one in (binary, library)):
        return False
    folders = loader.path_for_name(need.name, binary, loader.search_path(binary)).folders
    return placement.suppliers.index.on_path(need.name, folders) is library


def _kept_entries(binary: Binary, placement: Placement, job: Job) -> Iterator[str]:
    """The LC_RPATHs that mean something on a user's machine."""
    has_moved = binary.source is not None or placement.members[binary] != binary.label
    needs = placement.graph.needs[binary]
    leaves_one = any(need.supplier in ("excluded", "user") and need.name.startswith(RPATH) for need in needs)
    for entry in binary.facts.linkage.search_path:
        is_meant = is_in_system(entry) or matches_any(entry, job.options.keep_rpath)
        if not has_moved if entry.startswith("@") else is_meant or (leaves_one and is_standard_place(entry)):
            yield entry


def _from(origin: str, folder: str, binary: Binary) -> str:
    relative = posixpath.relpath(folder, origin)
    if scheme.PYTHON_FOLDER in relative.split("/"):
        raise BinaryError(
            f"`{binary.label}` needs libraries in a folder to which no path leads in every environment",
            hint="Ship the file within the package's own folder, not under `.data`",
        )
    return LOADER_PATH if relative == "." else f"{LOADER_PATH}/{relative}"


def _warnings(placement: Placement) -> Iterator[str]:
    for copy in placement.copies:
        if ".framework/" in copy.label:
            yield f"`{copy.file_name}` is copied without the resources of its framework"
        if placement.stacks.is_one_per_process(copy.plain_name):
            yield f"a process crashes if another wheel, such as torch, loads a second `{copy.plain_name}`"
    for binary, need in placement.graph.edges():
        if need.supplier == "python" and binary.facts.is_library:
            yield f"`{binary.label}` needs `{need.name}`, so it works only with that very Python"
    for need in placement.graph.included:
        if need.library:
            yield f"`{placement.members[need.library]}` is included, and the wheel's code must open it by its path"

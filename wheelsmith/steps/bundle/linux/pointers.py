"""What each editable file must name and search: for its own libraries, and for those that may not be edited."""

from collections.abc import Iterator

from wheelsmith.binary.names import file_name_of, has_hash_suffix
from wheelsmith.graph import Binary, Need, Reason
from wheelsmith.platforms.linux.loader import varies_by_machine
from wheelsmith.platforms.linux.pointing import Pointers
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel.scheme import SITE


def pointers_of(binary: Binary, placement: Placement, routes: Routes) -> Pointers:
    needed: list[str] = []
    renamed: dict[str, str] = {}
    preloads: list[str] = []
    # The needs that this file's search path must meet.
    served: list[Need] = []

    def serve(need: Need) -> None:
        served.append(need)
        if need.provided:
            preloads.extend(routes.by_name[file_name_of(need.name)].preloads)

    included = _included_for(binary, placement)
    for need in (*placement.graph.needs[binary], *included):
        if _works_as_it_is(binary, need, placement):
            needed += [need.name] if need.relation == "needed" else []
            continue
        serve(need)
        # A library that needs libpython fails on the many Pythons that have none.
        if need.relation == "needed" and (need.supplier != "python" or binary in placement.in_programs):
            needed.append(_name_to_need(need, placement))
            if needed[-1] != need.name:
                renamed[need.name] = needed[-1]
        for unmet, must_preload in _unmet_by_fixed_files(placement.library_for(need), placement):
            serve(unmet)
            if must_preload:
                preloads.append(_name_to_need(unmet, placement))
    preloads += [need.name for need in needed_in_place_of_dlopen(binary, placement)]
    needed += [name for name in preloads if name != placement.file_name(binary)]

    libraries = [library for library in map(placement.library_for, served) if library]
    loaded = (need.library for need in served if need.library and need.reason is Reason.LOADED)
    provided = [routes.by_name[file_name_of(need.name)] for need in served if need.provided]
    return Pointers(
        needed=tuple(needed),
        renamed=renamed,
        copy_folders=tuple(placement.folder(library) for library in libraries if library.source),
        own_folders=tuple(placement.folder(library) for library in libraries if not library.source),
        other_folders=tuple(folder for route in provided for folder in route.folders),
        homes={placement.file_name(library): placement.folder(library) for library in libraries},
        loaded=frozenset(map(placement.file_name, loaded)),
    )


def _works_as_it_is(binary: Binary, need: Need, placement: Placement) -> bool:
    """Whether the need is a path within the wheel, or one that each entry point meets with a file of its own."""
    if (binary, need.name) in placement.graph.disputed:
        return True
    stays = all(one and placement.members[one] == one.label for one in (binary, placement.library_for(need)))
    return "/" in need.name and need.reason is Reason.ON_SEARCH_PATH and stays and not varies_by_machine(need.name)


def needed_in_place_of_dlopen(binary: Binary, placement: Placement) -> list[Need]:
    """musl's dlopen searches only the program's path, but it knows the names that have been needed."""
    if not (placement.graph.included and placement.suppliers.loader.is_musl and binary.facts.is_library):
        return []
    if not any("dlopen" in one.imported_names for one in placement.graph.closure([binary])):
        return []
    included = _included_for(binary, placement)
    return [need for need in included if need.library and not placement.is_renamed_system(need.library)]


def _included_for(binary: Binary, placement: Placement) -> list[Need]:
    """Any of the package's own files may be the one that opens what the user included."""
    if not placement.folder(binary).startswith(SITE) or has_hash_suffix(placement.file_name(binary)):
        return []
    return [need for need in placement.graph.included if need.library is not binary]


def _name_to_need(need: Need, placement: Placement) -> str:
    if library := placement.library_for(need):
        return placement.file_name(library)
    # A path of the build machine would lead nowhere.
    return (
        file_name_of(need.name)
        if need.supplier in ("another-wheel", "system", "driver") or need.reason is Reason.MACHINE
        else need.name
    )


def _unmet_by_fixed_files(start: Binary | None, placement: Placement) -> Iterator[tuple[Need, bool]]:
    """From `start` down, what the files that may not be edited cannot find, and whether it must be loaded for them."""
    if start is None or start in placement.editable:
        return

    def leads_to_fixed_file(need: Need) -> bool:
        return need.library in placement.members and need.library not in placement.editable

    for fixed in placement.graph.closure([start], leads_to_fixed_file):
        searched = placement.searched_folders(fixed)
        is_plugin = placement.stacks.is_plugin(fixed.plain_name)
        for need in placement.graph.needs[fixed]:
            library = placement.library_for(need)
            has_that_name = library is None or placement.file_name(library) == need.name
            if need.provided or (library and not (has_that_name and placement.folder(library) in searched)):
                # DT_RPATH is inherited, but only by what a file is the first to load, and never past a RUNPATH.
                inherits = has_that_name and fixed.facts.linkage.runpath is None and need.relation == "needed"
                yield need, need.is_required and not inherits and not is_plugin

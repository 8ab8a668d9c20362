"""A model of ld.so, for a wheel installed on a clean machine. ld.so(8) and musl's ldso/dynlink.c have the rules."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

from wheelsmith.binary.names import is_extension_module
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.wheel import scheme

ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")

_Edge = tuple[Binary, Need]


def folder_of(entry: str, origin: str) -> str | None:
    """Where a search path entry leads from the folder `origin`, if it starts at `$ORIGIN`."""
    found = ORIGIN.match(entry)
    return scheme.join(origin, entry[found.end() :]) if found else None


def search_folders(entries: Iterable[str], origin: str) -> list[str]:
    """The installed folders that a search path leads to."""
    return [folder for entry in entries if (folder := folder_of(entry, origin))]


def absolute_entries(binary: Binary) -> tuple[str, ...]:
    """The folders of the build machine in a binary's search path."""
    return tuple(entry for entry in binary.facts.linkage.search_path if entry.startswith("/"))


def unreached(graph: Graph, folders_of: Callable[[Need], Iterable[str]]) -> list[_Edge]:
    """The needs that fail when some entry point is the first thing that a process loads.

    `folders_of` tells where a need's library is installed. A need with no such folder is not judged.
    """
    paths = {one: frozenset(search_folders(one.facts.linkage.search_path, one.folder)) for one in graph.needs}
    doubtful = {}
    for binary, need in graph.edges():
        folders = frozenset(folders_of(need)) if need.is_required else frozenset()
        if folders and not _is_found(need, folders, paths[binary]):
            doubtful[binary, need] = folders
    # Most wheels give each file all the path that it needs, and need no simulation.
    if not doubtful:
        return []
    needed = {need.library for _, need in graph.edges()}
    entry_points = [binary for binary in graph.needs if binary not in needed or is_extension_module(binary.label)]
    return list(dict.fromkeys(edge for root in entry_points for edge in _simulate(graph, root, paths, doubtful)))


def _is_found(need: Need, folders: frozenset[str], searched: frozenset[str]) -> bool:
    """Whether a search of some folders finds a library that lies in others. It must also have the name asked for."""
    return bool(folders & searched) and (need.library is None or need.library.file_name == need.name)


def _simulate(
    graph: Graph, root: Binary, paths: Mapping[Binary, frozenset[str]], doubtful: Mapping[_Edge, frozenset[str]]
) -> Iterator[_Edge]:
    """Load one binary into an empty process, and yield each need that fails."""
    is_musl = graph.platform.libc == "musl"
    loaded, known_names = {root}, {root.facts.linkage.soname}
    # All that is needed loads breadth first, before any code can call dlopen.
    needed: deque[tuple[Binary, Need, frozenset[str]]] = deque()
    opened: deque[tuple[Binary, Need, frozenset[str]]] = deque()

    def enqueue(binary: Binary, inherited: frozenset[str]) -> None:
        for need in graph.needs[binary]:
            queue = needed if need.relation == "needed" else opened
            queue.append((binary, need, inherited))

    enqueue(root, frozenset())
    while needed or opened:
        binary, need, inherited = (needed or opened).popleft()
        # With glibc, a RUNPATH shuts out the inherited RPATH, and is not passed on itself.
        has_runpath = binary.facts.linkage.runpath is not None and not is_musl
        searched = paths[binary] if has_runpath else paths[binary] | inherited
        folders = doubtful.get((binary, need))
        if folders and need.name not in known_names and not _is_found(need, folders, searched):
            yield binary, need
        known_names.add(need.name)
        if need.library and need.library not in loaded:
            loaded.add(need.library)
            # musl knows a loaded library only by the name that it was searched under.
            if not is_musl:
                known_names.add(need.library.facts.linkage.soname)
            passed_on = inherited if has_runpath else searched
            enqueue(need.library, passed_on if need.relation == "needed" else frozenset())

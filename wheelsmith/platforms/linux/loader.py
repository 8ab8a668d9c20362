"""A model of ld.so, for a wheel installed on a clean machine."""

import re
from collections import deque
from collections.abc import Callable, Iterable

from wheelsmith.graph import Binary, Graph, Link
from wheelsmith.wheel import scheme

ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")
_EXTENSION_MODULE = re.compile(r"\.(cpython-[^.]+|abi3t?|pypy[^.]+)\.so$")


def folder_of(entry: str, origin: str) -> str | None:
    """Where a search path entry leads, if it starts at `$ORIGIN`."""
    found = ORIGIN.match(entry)
    return scheme.join(origin, entry[found.end() :]) if found else None


def search_folders(entries: Iterable[str], origin: str) -> list[str]:
    return [folder for entry in entries if (folder := folder_of(entry, origin))]


def is_extension_module(member: str) -> bool:
    return bool(_EXTENSION_MODULE.search(member))


def unreached(graph: Graph, folders_of: Callable[[Link], Iterable[str]]) -> list[tuple[Binary, Link]]:
    """The links that fail when some entry point is the first thing that a process loads.

    `folders_of` tells where a link's library is installed; links with no such place are not judged.
    """
    needed = {link.target for _, link in graph.edges()}
    roots = [binary for binary in graph.links if binary not in needed or is_extension_module(binary.label)]
    own = {binary: frozenset(search_folders(binary.facts.linkage.search_path, binary.folder)) for binary in graph.links}
    # Most wheels give each file all the path that it needs, and need no simulation.
    doubtful = {
        (binary, link): places
        for binary, link in graph.edges()
        if link.relation in ("needed", "dlopen")
        and (places := frozenset(folders_of(link)))
        and not (places & own[binary] and _is_file_name(link))
    }
    failures: dict[tuple[Binary, Link], None] = {}
    for root in roots if doubtful else ():
        failures.update(dict.fromkeys(_load(graph, root, own, doubtful)))
    return list(failures)


def _is_file_name(link: Link) -> bool:
    return link.target is None or link.target.file_name == link.name


def _load(
    graph: Graph, root: Binary, own: dict[Binary, frozenset[str]], doubtful: dict[tuple[Binary, Link], frozenset[str]]
) -> Iterable[tuple[Binary, Link]]:
    musl = graph.target.libc == "musl"
    loaded, names = {root}, {root.facts.linkage.soname}
    # All that is needed loads breadth first, before any code can call dlopen.
    needed: deque[tuple[Binary, Link, frozenset[str]]] = deque()
    opened: deque[tuple[Binary, Link, frozenset[str]]] = deque()

    def enqueue(binary: Binary, inherited: frozenset[str]) -> None:
        for link in graph.links[binary]:
            (needed if link.relation == "needed" else opened).append((binary, link, inherited))

    enqueue(root, frozenset())
    while needed or opened:
        binary, link, inherited = (needed or opened).popleft()
        has_runpath = binary.facts.linkage.runpath is not None and not musl
        searched = own[binary] if has_runpath else own[binary] | inherited
        places = doubtful.get((binary, link))
        if places and link.name not in names and not (places & searched and _is_file_name(link)):
            yield binary, link
        names.add(link.name)
        if link.target and link.target not in loaded:
            loaded.add(link.target)
            if not musl:
                names.add(link.target.facts.linkage.soname)
            passed_on = inherited if has_runpath else searched
            enqueue(link.target, passed_on if link.relation == "needed" else frozenset())

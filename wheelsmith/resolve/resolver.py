"""Follows every need of a wheel's binaries to whoever supplies it. `bundle`, `inspect` and `check` share this."""

from functools import partial
from typing import TYPE_CHECKING

from wheelsmith.graph import Binary, Graph, Link, Target
from wheelsmith.platforms.linux.policy import is_libc
from wheelsmith.resolve.companions import Request, companions
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.resolve.wheel_index import WheelIndex
from wheelsmith.run import Run

if TYPE_CHECKING:
    from wheelsmith.resolve.search import Finder


# A name, and the build machine's folders that its needer searches.
_Search = tuple[str, tuple[str, ...]]
GUESSED = "the nearest of several different files in the wheel"


def _build_folders(binary: Binary) -> tuple[str, ...]:
    return tuple(entry for entry in binary.facts.linkage.search_path if entry.startswith("/"))


def _is_bare(request: Request) -> bool:
    """A name such as `libnuma.so`, which only a development package's link would answer."""
    return request.relation != "needed" and request.name.endswith(".so")


class Resolver:
    """Without a `finder` it never looks at this host."""

    def __init__(
        self, own: list[Binary], target: Target, supply: WheelSupply, run: Run, finder: "Finder | None" = None
    ) -> None:
        self._supply, self._run, self._finder = supply, run, finder
        self._index = WheelIndex(own)
        self._graph = Graph(target, {}, [])
        self._level = list(own)
        self._found: dict[_Search, Binary] = {}
        self._first_found: dict[str, Binary] = {}
        self._by_content: dict[object, Binary] = {}
        self._needed: set[str] = set()

    def names_to_include(self, pattern: str) -> list[str]:
        assert self._finder
        outside = self._finder.names_given(pattern)
        for opener in self._openers():
            outside = outside or self._finder.names_like(pattern, opener)
        return sorted({*self._index.names_like(pattern), *outside})

    def include(self, name: str, found: Binary | None = None) -> bool:
        """Add a library that the wheel loads by name, and say whether there is one."""
        request = Request(name, "dlopen")
        link = self._in_wheel_or_elsewhere(None, request) if found is None or self._index.by_name(name, None) else None
        if link is None and self._finder:
            for opener in self._openers():
                found = found or self._search(self._finder, opener, request)
            link = Link(name, "dlopen", "host", "", self._adopt(found, None)) if found else None
        if link:
            self._graph.included.append(link._replace(why="--include") if link.target else link)
        return link is not None

    def _openers(self) -> list[Binary | None]:
        """One file for each search path that dlopen may have used on the build machine."""
        by_folders = {_build_folders(binary): binary for binary in self._level if binary.source is None}
        return [*(binary for folders, binary in by_folders.items() if folders), None]

    def resolve(self) -> Graph:
        """Level by level, so that the libraries of one level are read on all cores."""
        while level := self._level:
            self._level = []
            self._needed.update(name for binary in level for name in binary.facts.linkage.needed)
            wanted = dict(zip(level, self._requests(level), strict=True))
            links = {binary: [self._without_search(binary, one) for one in wanted[binary]] for binary in level}
            open_requests = [
                (binary, request)
                for binary in level
                for request, link in zip(wanted[binary], links[binary], strict=True)
                if link is None and self._is_worth_a_search(binary, request)
            ]
            self._search_all(open_requests)
            for binary in level:
                pairs = zip(wanted[binary], links[binary], strict=True)
                self._graph.links[binary] = [link or self._after_search(binary, request) for request, link in pairs]
        return self._graph

    def _requests(self, level: list[Binary]) -> list[list[Request]]:
        def requests_of(binary: Binary) -> list[Request]:
            requests = {name: Request(name, "needed") for name in binary.facts.linkage.needed}
            for request in companions(binary, self._supply, partial(self._names_like, binary)):
                if request.name not in (binary.file_name, binary.plain_name):
                    requests.setdefault(request.name, request)
            return list(requests.values())

        stacks = self._supply.stacks
        slow = [b for b in level if stacks.rule("opens", b.plain_name) or stacks.rule("opens-if-named", b.plain_name)]
        ready = dict(zip(slow, self._run.map(requests_of, slow), strict=True))
        return [ready.get(binary) or requests_of(binary) for binary in level]

    def _names_like(self, needer: Binary, pattern: str, beside_only: bool) -> list[str]:
        inside = self._index.names_like(pattern)
        if self._finder is None or (inside and not needer.source):
            return inside
        return sorted({*inside, *self._finder.names_like(pattern, needer, beside_only)})

    def _without_search(self, needer: Binary, request: Request) -> Link | None:
        name, relation = request
        if target := self._index.on_path(name, needer):
            return Link(name, relation, "wheel", "on its search path", target)
        if included := next((link for link in self._graph.included if link.name == name), None):
            return included._replace(relation=relation)
        if link := self._supply.never_bundled(name, relation, self._graph.target.libc):
            # A file that the build pointed at some folder may well mean the wheel's own libz, not the system's.
            is_own = self._finder and link.supplier == "system" and not is_libc(name) and _build_folders(needer)
            if not (is_own and self._index.by_name(name, needer)):
                return link
        return self._in_wheel_or_elsewhere(needer, request)

    def _in_wheel_or_elsewhere(self, needer: Binary | None, request: Request) -> Link | None:
        name, relation = request
        found = self._index.by_name(name, needer)
        if not found and (link := self._supply.from_elsewhere(name, relation)):
            return link
        found = found or self._index.by_soname(name, needer)
        if not (needer and self._supply.stacks.is_unmodified(needer.file_name)):
            found = found or self._index.by_former_name(name, needer, any_version=_is_bare(request))
        if not found:
            return None
        is_guess = len({(one.blob.size, one.digest) for one in found}) > 1
        return Link(name, relation, "wheel", GUESSED if is_guess else "in the wheel", found[0])

    def _is_optional(self, binary: Binary) -> bool:
        return binary.plain_name not in self._needed and self._supply.stacks.is_plugin(binary.plain_name)

    def _is_worth_a_search(self, needer: Binary, request: Request) -> bool:
        """An optional plugin's needs, such as MPI, are the user's to install, unless they are a vendor's too."""
        return not self._is_optional(needer) or self._supply.stacks.component_of(request.name) is not None

    def _search_key(self, needer: Binary, request: Request) -> _Search:
        return request.name, _build_folders(needer.chain()[0])

    def _search_all(self, requests: list[tuple[Binary, Request]]) -> None:
        finder = self._finder
        if finder is None:
            return
        firsts: dict[_Search, tuple[Binary, Request]] = {}
        for needer, request in requests:
            if (key := self._search_key(needer, request)) not in self._found:
                firsts.setdefault(key, (needer, request))
        # Those with a path go first: in one process, a file with none gets what they loaded.
        for has_path in (True, False):
            batch = [
                key for key in firsts if bool(key[1]) == has_path and (has_path or key[0] not in self._first_found)
            ]
            results = self._run.map(lambda key: self._search(finder, *firsts[key]), batch)
            for key, found in zip(batch, results, strict=True):
                # Files with different paths may mean different libraries, but a vendor's name stands for one.
                is_vendors = self._supply.stacks.component_of(key[0]) is not None
                if found and not (is_vendors and key[0] in self._first_found):
                    self._found[key] = self._adopt(found, firsts[key][0])
                    self._first_found.setdefault(key[0], self._found[key])

    def _search(self, finder: "Finder", needer: Binary | None, request: Request) -> Binary | None:
        found = finder.find(request.name, needer, beside_first=request.relation in ("dlopen", "plugin"))
        if found is None and _is_bare(request):
            versioned = finder.names_like(request.name + ".[0-9]*", needer)
            return finder.find(versioned[0], needer, beside_first=True) if versioned else None
        return found

    def _adopt(self, found: Binary, needer: Binary | None) -> Binary:
        """Several names, by links or by copies, may lead to one library."""
        key = found.digest or (found.source and found.source.real_path)
        if key not in self._by_content:
            self._by_content[key] = found
            found.first_needer = needer
            self._level.append(found)
        return self._by_content[key]

    def _after_search(self, needer: Binary, request: Request) -> Link:
        name, relation = request
        target = self._found.get(self._search_key(needer, request)) or self._first_found.get(name)
        if target and target.source:
            return Link(name, relation, "host", f"found by {target.source.place.kind}", target)
        if self._is_optional(needer):
            return Link(name, relation, "user", f"only the optional plugin {needer.plain_name} needs it")
        return Link(name, relation, "missing", self._supply.why_missing(name))

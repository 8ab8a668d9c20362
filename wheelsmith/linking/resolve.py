"""Follows every need of a wheel's binaries to whoever supplies it. `bundle`, `inspect` and `check` share this."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

from wheelsmith.linking import loader
from wheelsmith.linking.companions import Request, companions
from wheelsmith.linking.graph import Binary, Graph, Link, Target
from wheelsmith.linking.stacks import has_hash_suffix, plain_name
from wheelsmith.linking.supply import WheelSupply
from wheelsmith.workers import Workers

if TYPE_CHECKING:
    from wheelsmith.linking.finder import Finder


class _WheelIndex:
    def __init__(self, binaries: Iterable[Binary]) -> None:
        self.by_place: dict[str, Binary] = {}
        self.by_file_name: dict[str, list[Binary]] = {}
        self._by_soname: dict[str | None, list[Binary]] = {}
        self._by_stem: dict[str, list[Binary]] = {}
        for binary in binaries:
            if binary.facts.is_dynamic and binary.source is None:
                self.by_place[f"{binary.folder}/{binary.file_name}"] = binary
                self.by_file_name.setdefault(binary.file_name, []).append(binary)
                self._by_soname.setdefault(binary.facts.links.soname, []).append(binary)
                self._by_stem.setdefault(binary.plain_name.partition(".so")[0], []).append(binary)

    def on_path(self, name: str, needer: Binary) -> Binary | None:
        if needer.source:
            return None
        if "/" in name:
            return self.by_place.get(loader.folder_of(name, needer.folder) or "")
        folders = loader.search_folders(needer.facts.links.search_path, needer.folder)
        return next(filter(None, (self.by_place.get(f"{folder}/{name}") for folder in folders)), None)

    def by_name(self, name: str, needer: Binary | None) -> Binary | None:
        """The nearest file of that name, whether or not a path leads to it."""
        return _nearest(self.by_file_name.get(name.rpartition("/")[2], []), needer)

    def by_alias(self, request: Request, needer: Binary | None, renamed_too: bool) -> Binary | None:
        """The nearest that answers to the name by its SONAME, or did before a repair tool renamed it."""
        name = request.name.rpartition("/")[2]
        if found := self._by_soname.get(name):
            return _nearest(found, needer)
        namesakes = self._by_stem.get(name.partition(".so")[0], []) if renamed_too else []
        fitting = (b for b in namesakes if b is not needer and f"{b.plain_name}.".startswith(f"{name}."))
        return _nearest([b for b in fitting if _is_bare(request) or has_hash_suffix(b.file_name)], needer)


def _nearest(binaries: list[Binary], needer: Binary | None) -> Binary | None:
    near = needer.folder if needer else "/"
    return max(binaries, key=lambda binary: len(posixpath.commonpath([binary.folder, near])), default=None)


def _is_bare(request: Request) -> bool:
    """A name such as `libnuma.so`, which only a development package's link would answer."""
    return request.relation != "needed" and request.name.endswith(".so")


class Resolver:
    """Without a `finder` it never looks at this host."""

    def __init__(
        self, own: list[Binary], target: Target, supply: WheelSupply, workers: Workers, finder: "Finder | None" = None
    ) -> None:
        self._supply, self._workers, self._finder = supply, workers, finder
        self._index = _WheelIndex(own)
        self._graph = Graph(target, {}, [])
        self._level = list(own)
        self._found: dict[str, Binary | None] = {}
        self._by_content: dict[object, Binary] = {}
        self._needed: set[str] = set()

    def names_inside(self, pattern: str) -> list[str]:
        return [name for name in self._index.by_file_name if fnmatchcase(name, pattern)]

    def include(self, name: str, found: Binary | None = None) -> bool:
        """Add a library that the wheel loads by name, and say whether there is one."""
        target = self._index.by_name(name, None) or self._index.by_alias(Request(name, "dlopen"), None, True)
        if target is None and self._finder:
            found = found or self._search(self._finder, None, Request(name, "dlopen"))
            target = self._found[name] = found and self._adopt(found, None)
        if target:
            self._graph.included.append(Link(name, "dlopen", "host" if target.source else "wheel", "--include", target))
        return target is not None

    def resolve(self) -> Graph:
        """Level by level, so that the libraries of one level are read on all cores."""
        while level := self._level:
            self._level = []
            self._needed.update(name for binary in level for name in binary.facts.links.needed)
            wanted = dict(zip(level, self._requests(level), strict=True))
            links = {binary: [self._without_search(binary, one) for one in wanted[binary]] for binary in level}
            open_requests = [
                (binary, request)
                for binary in level
                for request, link in zip(wanted[binary], links[binary], strict=True)
                if link is None and not self._is_host_matter(binary, request)
            ]
            self._search_all(open_requests)
            for binary in level:
                pairs = zip(wanted[binary], links[binary], strict=True)
                self._graph.links[binary] = [link or self._after_search(binary, request) for request, link in pairs]
        return self._graph

    def _requests(self, level: list[Binary]) -> list[list[Request]]:
        def requests_of(binary: Binary) -> list[Request]:
            requests = {name: Request(name, "needed") for name in binary.facts.links.needed}
            for request in companions(binary, self._supply, partial(self._names_like, binary)):
                if request.name not in (binary.file_name, binary.plain_name):
                    requests.setdefault(request.name, request)
            return list(requests.values())

        stacks = self._supply.stacks
        slow = [b for b in level if stacks.rule("opens", b.plain_name) or stacks.rule("opens-if-named", b.plain_name)]
        ready = dict(zip(slow, self._workers.map(requests_of, slow), strict=True))
        return [ready.get(binary) or requests_of(binary) for binary in level]

    def _names_like(self, needer: Binary, pattern: str, beside_only: bool) -> list[str]:
        inside = self.names_inside(pattern)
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
            return link
        target = self._index.by_name(name, needer)
        if target is None and (link := self._supply.from_elsewhere(name, relation)):
            return link
        can_rename = not self._supply.stacks.is_unmodified(needer.file_name)
        target = target or self._index.by_alias(request, needer, renamed_too=can_rename)
        return Link(name, relation, "wheel", "in the wheel", target) if target else None

    def _is_host_matter(self, needer: Binary, request: Request) -> bool:
        """An optional plugin's needs, such as MPI, are the user's to install. Its own stack's are still ours."""
        stacks = self._supply.stacks
        name = needer.plain_name
        if name in self._needed or not stacks.is_plugin(name):
            return False
        return stacks.component_of(plain_name(request.name)) is None

    def _search_all(self, requests: list[tuple[Binary, Request]]) -> None:
        finder = self._finder
        firsts: dict[str, tuple[Binary, Request]] = {}
        for needer, request in requests:
            if request.name not in self._found:
                firsts.setdefault(request.name, (needer, request))
        if finder:
            results = self._workers.map(lambda pair: self._search(finder, *pair), firsts.values())
            for (needer, request), found in zip(firsts.values(), results, strict=True):
                self._found[request.name] = found and self._adopt(found, needer)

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
        if (target := self._found.get(name)) and target.source:
            return Link(name, relation, "host", f"found by {target.source.place.kind}", target)
        if self._is_host_matter(needer, request):
            return Link(name, relation, "user", f"only the optional plugin {needer.plain_name} needs it")
        return Link(name, relation, "missing", self._supply.why_missing(name))

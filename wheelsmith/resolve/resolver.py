"""Builds the graph: follows every need of a wheel's binaries to its supplier, and on through what the search finds."""

from dataclasses import replace
from typing import NamedTuple

from wheelsmith.graph import Binary, Graph, Need, Reason
from wheelsmith.platforms.linux.loader import absolute_entries
from wheelsmith.resolve.companions import companions_of
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import ELSEWHERE, Request, Suppliers
from wheelsmith.run import Run


class _SearchKey(NamedTuple):
    """Requests for one name that were built with the same absolute search path get the same library."""

    name: str
    build_path: tuple[str, ...]


class Resolver:
    """Builds one graph. Call `include` for what the user adds, then `resolve`. Only a `search` looks at this host."""

    def __init__(self, suppliers: Suppliers, run: Run, search: Search | None = None) -> None:
        self._suppliers, self._stacks, self._run, self._search = suppliers, suppliers.stacks, run, search
        self._unresolved = list(suppliers.own)
        self._included: list[Need] = []
        self._needed_names: set[str] = set()
        # What the search has found: for each request, first for each name, and once for each content.
        self._found: dict[_SearchKey, Binary] = {}
        self._first_found: dict[str, Binary] = {}
        self._by_content: dict[object, Binary] = {}

    def include(self, name: str, library: Binary | None = None) -> bool:
        """Add a library that the wheel opens by name, and say whether there is one. The user may give the `library`."""
        request, need = Request(name, "dlopen"), None
        if library is None or self._suppliers.index.by_name(name, None):
            need = self._suppliers.find(request, among=("wheel", *ELSEWHERE))
        if need is None and self._search:
            library = library or self._search.find_for_any_opener(request)
            need = self._found_need(request, self._adopt(library, None)) if library else None
        if need:
            self._included.append(need._replace(is_included=need.library is not None))
        return need is not None

    def resolve(self) -> Graph:
        """Go level by level, so that the libraries of one level are read on all cores."""
        needs: dict[Binary, tuple[Need, ...]] = {}
        while level := self._unresolved:
            self._unresolved = []
            self._needed_names.update(name for binary in level for name in binary.facts.linkage.needed)
            requests = self._requests(level)
            answers = {request: self._suppliers.find(request) for binary in level for request in requests[binary]}
            self._search_for([request for request, need in answers.items() if need is None])
            for binary in level:
                needs[binary] = tuple(answers[request] or self._after_search(request) for request in requests[binary])
        return Graph(self._suppliers.platform, needs, tuple(self._included))

    def _requests(self, level: list[Binary]) -> dict[Binary, list[Request]]:
        """What each binary asks for: the names in its header, then the companions that it opens."""
        included = {need.name: need for need in reversed(self._included)}

        def requests_of(binary: Binary) -> list[Request]:
            needed = binary.facts.linkage.needed
            requests = {name: Request(name, "needed", binary, included.get(name)) for name in needed}
            for name, relation in companions_of(binary, self._suppliers, self._search):
                if name not in (binary.file_name, binary.plain_name):
                    requests.setdefault(name, Request(name, relation, binary, included.get(name)))
            return list(requests.values())

        # These have their strings read, which takes long enough to be worth a thread.
        rules = {binary: self._stacks.rules_for(binary.plain_name) for binary in level}
        slow = [binary for binary in level if rules[binary].opens or rules[binary].opens_if_named]
        ready = self._run.map_to_dict(requests_of, slow)
        return {binary: ready.get(binary) or requests_of(binary) for binary in level}

    def _search_for(self, requests: list[Request]) -> None:
        if self._search is None:
            return
        new: dict[_SearchKey, Request] = {}
        for request in requests:
            # An optional plugin's needs, such as MPI, are the user's to install, unless they are a vendor's too.
            if not self._optional_plugin(request) or self._stacks.component_of(request.name):
                new.setdefault(_search_key(request), request)
        with_path = [request for key, request in new.items() if key.build_path and key not in self._found]
        self._search_batch(self._search, with_path)
        # These go second: in one process, a file with no path gets what the others have loaded.
        without_path = [
            request for key, request in new.items() if not (key.build_path or key.name in self._first_found)
        ]
        self._search_batch(self._search, without_path)

    def _search_batch(self, search: Search, requests: list[Request]) -> None:
        for request, library in self._run.map_to_dict(search.find, requests).items():
            # Files with different paths may mean different libraries, but a vendor's name stands for one.
            is_settled = request.name in self._first_found and self._stacks.component_of(request.name)
            if library and not is_settled:
                library = self._found[_search_key(request)] = self._adopt(library, request.needer)
                self._first_found.setdefault(request.name, library)

    def _adopt(self, library: Binary, needer: Binary | None) -> Binary:
        """Take a library into the graph, once: several names, by links or by copies, may lead to one."""
        assert library.source
        content = library.digest or library.source.real_path
        if content not in self._by_content:
            self._by_content[content] = replace(library, needed_by=needer)
            self._unresolved.append(self._by_content[content])
        return self._by_content[content]

    def _after_search(self, request: Request) -> Need:
        if library := self._found.get(_search_key(request)) or self._first_found.get(request.name):
            return self._found_need(request, library)
        if plugin := self._optional_plugin(request):
            return request.met(Reason.ONLY_FOR_PLUGIN, plugin)
        return self._suppliers.missing(request)

    def _found_need(self, request: Request, library: Binary) -> Need:
        assert library.source
        return request.met(Reason.FOUND, library.source.place.kind, by=library)

    def _optional_plugin(self, request: Request) -> str | None:
        """The name of the needer, if it is a vendor's plugin that nothing links."""
        name = request.needer.plain_name if request.needer else ""
        return name if name not in self._needed_names and self._stacks.is_plugin(name) else None


def _search_key(request: Request) -> _SearchKey:
    return _SearchKey(request.name, absolute_entries(request.needer.chain()[0]) if request.needer else ())

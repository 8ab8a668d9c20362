"""Builds the graph: follows every need of a wheel's binaries to its supplier, and on through what the search finds."""

import os
from collections.abc import Hashable, Iterable, Iterator
from functools import cache

from wheelsmith.binary.contents import build_of
from wheelsmith.binary.model import Symbol
from wheelsmith.graph import Binary, Graph, Need, PassedOver, Process, Reason
from wheelsmith.platforms.loader import Names
from wheelsmith.resolve.companions import companions_of
from wheelsmith.resolve.consensus import Consensus
from wheelsmith.resolve.processes import Answer, Loading, Turn, joined, next_roots
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import Request, Suppliers
from wheelsmith.results import Relation
from wheelsmith.run import Run


class Resolver:
    """Builds one graph. Call `include` for what the user adds, then `resolve`. Only a `search` looks at this host."""

    def __init__(self, suppliers: Suppliers, run: Run, search: Search | None = None) -> None:
        self._suppliers, self._stacks, self._run, self._search = suppliers, suppliers.stacks, run, search
        self._included: list[Need] = []
        self._needed_by = cache(suppliers.loader.needs_of)
        self._needed_names: set[str] = set()
        self._opened: dict[Binary, Names] = {}
        # What the search has found: for each request, once for each content, and first for each vendor's name.
        self._found: dict[Hashable, Binary | None] = {}
        self._by_content: dict[object, Binary] = {}
        self._vendors_files: dict[str, Binary] = {}
        # The files that lack a symbol, for each kind of request; and all that were passed over, for the user.
        self._lacking: dict[Hashable, frozenset[str]] = {}
        self._passed_over: list[PassedOver] = []
        self._by_table: dict[Request, tuple[Request, Need | None]] = {}
        # Of the round of loading that is under way, or was the last.
        self._consensus = Consensus(())
        self._answers: dict[Turn, list[Answer]] = {}
        self._choices: dict[Request, Binary] = {}

    def include(self, name: str, library: Binary | None = None) -> bool:
        """Add a library that the wheel opens by name, and say whether there is one. The user may give the `library`."""
        request, need = Request(name, "dlopen"), None
        # An earlier run may have copied the given file under another name.
        earlier = self._suppliers.index.by_former_name(name, None, any_version=True) if library else []
        is_in_wheel = library and any(build_of(one.label, one.blob) == build_of(name, library.blob) for one in earlier)
        if library is None or is_in_wheel or self._suppliers.index.by_name(name, None):
            need = self._suppliers.find(request, among=("wheel", "another-wheel", "user"))
        if self._search and (need is None or need.reason is Reason.MACHINE):
            library = library or self._search.find_for_any_opener(request)
            need = self._found_need(request, library) if library else None
        if need:
            self._included.append(need._replace(is_included=need.library is not None))
        return need is not None

    def resolve(self) -> Graph:
        """Load all entry points; again if one has settled a name that an earlier one could only guess at."""
        self._consensus = Consensus(frozenset(self._suppliers.own))
        while True:
            self._consensus.begin_round()
            self._choices = {}
            processes = self._load_all()
            if not self._consensus.has_late_news:
                graph = joined(self._suppliers.platform, self._suppliers.own, self._included, processes)
                return graph._replace(passed_over=tuple(dict.fromkeys(self._passed_over)))

    def open_choices(self) -> dict[Request, Binary]:
        """The requests of the last graph for which another file of the name could be taken, and the file that was."""
        # A vendor's libraries only work with those of their own release.
        return {request: file for request, file in self._choices.items() if not self._stacks.component_of(request.name)}

    def candidates(self, request: Request) -> Iterator[Binary]:
        """The files that could meet a request, in the order in which they are taken."""
        while file := self._first_choice(request).file:
            yield file
            request = request.passing_over(file)

    def pass_over(self, request: Request, files: Iterable[Binary], taken: Binary, symbol: Symbol) -> None:
        """From the next graph on, skip some files for lack of a symbol, in all requests that search alike."""
        for file in files:
            key = _choice_key(request, is_outside=file.source is not None)
            self._lacking[key] = self._lacking.get(key, frozenset()) | {file.label}
            self._passed_over.append(PassedOver(file.label, taken.label, symbol))

    def _load_all(self) -> list[Process]:
        processes: list[Process] = []
        included = (need.library for need in self._included if need.library)
        unloaded = list(dict.fromkeys([*self._suppliers.own, *included]))
        while unloaded:
            self._note_names(unloaded)
            roots = next_roots(unloaded, lambda binary: self._needed_by(binary) + self._opened[binary])
            starters = [root for root in roots if root.may_be_module or not root.facts.is_library]
            processes += self._load(starters or roots)
            if starters:
                self._consensus.modules_are_loaded()
            loaded = {binary for process in processes for binary in process.needs}
            unloaded = [binary for binary in unloaded if binary not in loaded]
        return processes

    def _load(self, roots: list[Binary]) -> list[Process]:
        """All processes go level by level together, so that the libraries of one level are read on all cores."""
        self._answers = {}
        loadings = active = [Loading(root, self._suppliers, self._needed_by) for root in roots]
        while active:
            self._note_names(turn.binary for loading in active for turn in loading.linking)
            levels = [(loading, turns) for loading in active if (turns := loading.next_turns(self._opened.__getitem__))]
            if self._search:
                self._search_ahead({loading.as_of_now(turn): None for loading, turns in levels for turn in turns})
            for loading, turns in levels:
                for turn in map(loading.as_of_now, turns):
                    if turn not in self._answers:
                        self._answers[turn] = list(map(self._answer, self._requests(turn)))
                    loading.take(turn, self._answers[turn])
            active = [loading for loading, _ in levels]
        return [loading.finished() for loading in loadings]

    def _note_names(self, binaries: Iterable[Binary]) -> None:
        """Note what the new ones among some binaries need and open."""

        def opened_by(binary: Binary) -> Names:
            known = {binary.file_name, binary.plain_name, *binary.facts.linkage.needed}
            companions: dict[str, Relation] = {}
            for name, relation in companions_of(binary, self._suppliers, self._search):
                if name not in known:
                    companions.setdefault(name, relation)
            return tuple(companions.items())

        new = {binary: self._stacks.rules_for(binary.plain_name) for binary in binaries if binary not in self._opened}
        self._needed_names.update(name for binary in new for name in binary.facts.linkage.needed)
        # These have their strings read, which takes long enough to be worth a thread.
        slow = [binary for binary, rules in new.items() if rules.opens or rules.opens_if_named]
        self._opened |= self._run.map_to_dict(opened_by, slow)
        self._opened |= {binary: opened_by(binary) for binary in new if binary not in self._opened}

    def _requests(self, turn: Turn) -> Iterator[Request]:
        loader = self._suppliers.loader
        path = loader.search_path(turn.file, turn.inherited)
        for (name, relation), loaded in zip(turn.names, turn.loaded, strict=True):
            included = next((need for need in self._included if need.name == name), None)
            request = Request(name, relation, turn.file, loader.path_for_name(name, turn.file, path), loaded, included)
            if self._lacking:
                keys = (_choice_key(request, is_outside=is_outside) for is_outside in (False, True))
                request = request._replace(passed_over=frozenset().union(*(self._lacking.get(key, ()) for key in keys)))
            yield request

    def _search_ahead(self, turns: Iterable[Turn]) -> None:
        assert self._search
        requests = (request for turn in turns if turn not in self._answers for request in self._requests(turn))
        unmet = (request for request, need in map(self._ask_table, requests) if need is None)
        new: dict[Hashable, Request] = {}
        for request in filter(self._is_to_be_searched, unmet):
            if (key := self._search_key(request)) not in self._found:
                new.setdefault(key, request)
        self._found.update(zip(new, self._run.map(self._search.find, new.values()), strict=True))

    def _answer(self, request: Request) -> Answer:
        answer = self._first_choice(request)
        if self._search:
            answer = self._consensus.answer(request, answer)
            if answer.need.library and not answer.need.is_included:
                self._choices[request] = answer.need.library
        return answer

    def _first_choice(self, request: Request) -> Answer:
        request, need = self._ask_table(request)
        if need:
            return Answer(need, need.library)
        if file := self._find(request):
            assert file.source
            paths = (os.path.abspath(file.label).replace(os.sep, "/"), file.source.real_path)  # noqa: PTH100 (links are to stay)
            if path := self._suppliers.choices.excluded_path(paths):
                return Answer(request.met(Reason.EXCLUDED_PATH, path), None)
            return Answer(self._found_need(request, file), file)
        if plugin := self._optional_plugin(request):
            return Answer(request.met(Reason.ONLY_FOR_PLUGIN, plugin), None)
        return Answer(self._suppliers.missing(request), None)

    def _ask_table(self, asked: Request) -> tuple[Request, Need | None]:
        """The table's answer, and the request as it stands once the wheel's files that have a rival are passed over."""
        if asked not in self._by_table:
            request, need = asked, self._suppliers.find(asked)
            while need and need.library and (rival := self._rival_of(need, request)):
                self._passed_over.append(PassedOver(need.library.label, rival.label))
                request = request.passing_over(need.library)
                need = self._suppliers.find(request)
            self._by_table[asked] = request, need
        return self._by_table[asked]

    def _rival_of(self, need: Need, request: Request) -> Binary | None:
        """This host has system and vendors' libraries anyway, so its having them says nothing against the wheel's."""
        if self._search is None or request.loaded or need.is_included or need.supplier != "wheel":
            return None
        name, suppliers = request.file_name, self._suppliers
        is_common = suppliers.loader.is_system_library(name) or self._stacks.belongs_to_machine(name)
        if is_common or self._stacks.component_of(name) or suppliers.choices.is_excluded(name):
            return None
        return self._search.rival_of(need, request)

    def _find(self, request: Request) -> Binary | None:
        if self._search and self._is_to_be_searched(request):
            key = self._search_key(request)
            if key not in self._found:
                self._found[key] = self._search.find(request)
            # Files with different paths may mean different libraries, but a vendor's name stands for one.
            if not ((file := self._found[key]) and self._stacks.component_of(request.name)):
                return file
            self._vendors_files.setdefault(request.name, file)
        return self._vendors_files.get(request.name)

    def _is_to_be_searched(self, request: Request) -> bool:
        if self._stacks.component_of(request.name):
            return request.name not in self._vendors_files
        # An optional plugin's needs, such as MPI, are the user's to install.
        return not self._optional_plugin(request)

    def _search_key(self, request: Request) -> Hashable:
        """All that the search depends on. Of one of the wheel's own needers, only a vendor's tells it anything."""
        needer = request.needer
        is_telling = needer and (needer.source or self._stacks.component_of(needer.plain_name))
        key = request.name, request.relation, request.path.on_host(), request.passed_over, request.processors
        return key, is_telling and needer

    def _found_need(self, request: Request, file: Binary) -> Need:
        """Several names, by links or by copies, may lead to one library."""
        assert file.source
        library = self._by_content.setdefault(file.digest or file.source.real_path, file)
        return request.met(Reason.FOUND, file.source.place.kind, by=library)

    def _optional_plugin(self, request: Request) -> str | None:
        """The name of the needer, if it is a vendor's plugin that nothing links."""
        name = request.needer.plain_name if request.needer else ""
        return name if name not in self._needed_names and self._stacks.is_plugin(name) else None


def _choice_key(request: Request, *, is_outside: bool) -> Hashable:
    """Modules that searched this host alike must go on sharing a library, even if only one needs the better file."""
    return request.name, (request.path.on_host() if is_outside else request.path).folders, is_outside

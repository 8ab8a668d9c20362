"""Loads each entry point of a wheel into a process of its own, in the loader's order, and joins these into a graph."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelsmith.binary.model import Platform
from wheelsmith.binary.names import file_name_of, folded, is_extension_module
from wheelsmith.graph import Binary, Graph, Need, Needs, Process, closure
from wheelsmith.platforms.loader import Names
from wheelsmith.resolve.suppliers import Suppliers


class Answer(NamedTuple):
    """A need, with its library as it was found. Equal files are one library, but each has its own `$ORIGIN`."""

    need: Need
    file: Binary | None


class Turn(NamedTuple):
    """A binary's turn to ask for libraries. `file` is the binary as this process has found it.

    `loaded` has, for each name, the library that the process holds already.
    """

    binary: Binary
    file: Binary
    inherited: tuple[str, ...]
    names: Names
    loaded: tuple[Binary | None, ...] = ()


class Loading:
    """One process while it loads. All that is needed comes breadth first, before any code can call dlopen."""

    def __init__(self, root: Binary, suppliers: Suppliers, needed_by: Callable[[Binary], Names]) -> None:
        self._root, self._loader, self._index, self._needed_by = root, suppliers.loader, suppliers.index, needed_by
        self._needs: dict[Binary, tuple[Need, ...]] = {}
        self._folders: dict[Binary, tuple[str, ...]] = {}
        self._by_name: dict[str, Binary] = {}
        self.linking: list[Turn] = []
        self.opening: list[Turn] = []
        self._load(root, root, ())

    def next_turns(self, opened_by: Callable[[Binary], Names]) -> list[Turn]:
        """The turns of the next level; none once all is loaded."""
        if self.linking:
            turns, self.linking = self.linking, []
            self.opening += turns
            return turns
        turns, self.opening = self.opening, []
        return [turn._replace(names=names) for turn in turns if (names := opened_by(turn.binary))]

    def as_of_now(self, turn: Turn) -> Turn:
        return turn._replace(loaded=tuple([self._by_name.get(name) for name, _ in turn.names]))

    def take(self, turn: Turn, answers: Sequence[Answer]) -> None:
        """Note what a binary's names stand for, and load the libraries that are new."""
        self._needs[turn.binary] += tuple([answer.need for answer in answers])
        for need, file in answers:
            if need.library is None or file is None:
                continue
            # The table answers for an included library each time, since not every needer gets it.
            if not need.is_included and self._loader.remembers_names():
                self._by_name.setdefault(need.name, need.library)
            if need.library not in self._needs:
                # Nothing is inherited through dlopen.
                is_linked = need.name in turn.file.facts.linkage.needed
                inherited = self._loader.passed_on(turn.file, turn.inherited) if is_linked else ()
                self._load(need.library, file, inherited, is_included=need.is_included)
                for variant in self._index.variants_of(need.library):
                    self._load(variant, variant, inherited)

    def finished(self) -> Process:
        return Process(self._root, self._needs, self._folders)

    def _load(self, binary: Binary, file: Binary, inherited: tuple[str, ...], *, is_included: bool = False) -> None:
        self._needs[binary], self._folders[binary] = (), self._loader.search_path(file, inherited).folders
        self.linking.append(Turn(binary, file, inherited, self._needed_by(binary)))
        if (name := self._loader.name_once_loaded(binary)) and not is_included:
            self._by_name.setdefault(name, binary)


def next_roots(unloaded: Sequence[Binary], names_of: Callable[[Binary], Names]) -> list[Binary]:
    """Of the binaries that no process holds yet, those to start one from."""
    asked = {file_name_of(name) for one in unloaded for name, _ in names_of(one) if name != one.file_name}
    roots = [
        one for one in unloaded if _is_entry_point(one) or not {folded(one.file_name), one.facts.linkage.soname} & asked
    ]
    # They all need each other. A module is likelier to start the cycle than a library.
    return roots or [max(unloaded, key=lambda binary: binary.may_be_module)]


def _is_entry_point(binary: Binary) -> bool:
    return not binary.facts.is_library or is_extension_module(binary.label)


def joined(platform: Platform, own: Sequence[Binary], included: Sequence[Need], processes: list[Process]) -> Graph:
    """The graph of all the processes that can really occur."""
    roots = dict.fromkeys([*own, *(need.library for need in included if need.library)])
    processes = _without_inner_roots(processes, roots)
    if disputed := _disputed(processes):
        processes = _with_copies_told_apart(processes, {binary for binary, _ in disputed})
        disputed = _disputed(processes)
    needs: dict[Binary, tuple[Need, ...]] = {}
    for process in reversed(processes):
        needs.update(process.needs)
    ordered = {binary: needs[binary] for binary in (*closure(needs, roots), *needs)}
    return Graph(platform, ordered, tuple(included), tuple(processes), disputed)


def _without_inner_roots(processes: list[Process], roots: Container[Binary]) -> list[Process]:
    """Drop each process whose root has turned out to be a library that another one loads. All `roots` stay in some."""
    holders = Counter(binary for process in processes for binary in process.needs)
    kept = []
    # Of two roots that load each other, the first stays.
    for process in reversed(processes):
        must_stay_loaded = (one for one in process.needs if one in roots)
        if _is_entry_point(process.root) or any(holders[one] == 1 for one in must_stay_loaded):
            kept.append(process)
        else:
            holders.subtract(process.needs.keys())
    return kept[::-1]


def _libraries(needs: Iterable[Need]) -> tuple[Binary | None, ...]:
    return tuple([need.library for need in needs])


def _disputed(processes: list[Process]) -> dict[tuple[Binary, str], dict[Binary | None, Binary]]:
    """Each need whose library depends on the process, with the first root that leads to each of its libraries."""
    first: dict[Binary, Process] = {}
    disputed: dict[tuple[Binary, str], dict[Binary | None, Binary]] = {}
    for process in processes:
        for binary, needs in process.needs.items():
            earlier = first.setdefault(binary, process)
            if earlier.needs[binary] == needs:
                continue
            for one, other in zip(earlier.needs[binary], needs, strict=True):
                if one.library is not other.library:
                    disputed.setdefault((binary, one.name), {one.library: earlier.root}).setdefault(
                        other.library, process.root
                    )
    return disputed


def _with_copies_told_apart(processes: list[Process], disputed: set[Binary]) -> list[Process]:
    """Make an outside library one binary for each set of libraries that it leads to, so that each gets its copy."""
    twins: dict[Binary, dict[object, Binary]] = {}

    def twin_of(binary: Binary, needs: Needs) -> Binary:
        if binary.source is None:
            return binary
        copies = closure(needs, [binary], lambda need: need.supplier == "host")
        outcome = frozenset((copy, _libraries(needs[copy])) for copy in copies if copy in disputed)
        known = twins.setdefault(binary, {outcome: binary})
        return known.setdefault(outcome, replace(binary))

    told_apart = []
    for root, needs, folders in processes:
        twin = {binary: twin_of(binary, needs) for binary in needs}
        new_needs = {
            twin[binary]: tuple(need._replace(library=twin[need.library]) if need.library else need for need in own)
            for binary, own in needs.items()
        }
        told_apart.append(Process(twin[root], new_needs, {twin[binary]: folders[binary] for binary in needs}))
    return told_apart

"""Binds the symbols of PE and Mach-O files, which name the library that each must come from."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from wheelsmith.binary.contents import exports_of
from wheelsmith.binary.model import Exports, Symbol
from wheelsmith.binary.reading import facts_of
from wheelsmith.graph import Binary, Graph, Need, Process, Reason
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.linux.libc import is_python_api
from wheelsmith.resolve.scope import Library, blob_of, file_of, label_of
from wheelsmith.resolve.unbound import Doubt, Unbound
from wheelsmith.run import Run

# What the system and the interpreter define is taken on trust. A missing library is reported as that.
_NOT_WORTH_A_NOTE = ("system", "python", "driver", "missing")


class DirectBinder:
    """Binds the symbols of one graph. Those that match a glob in `allowed` need no definition."""

    def __init__(self, graph: Graph, allowed: Sequence[str], run: Run) -> None:
        self._graph, self._allowed, self._run = graph, allowed, run
        self._processes = {binary: process for process in reversed(graph.processes) for binary in process.needs}
        self._lacking: set[Symbol] = set()

    def unbound(self) -> list[Unbound]:
        imports = list(self._imports())
        wanted: defaultdict[Library, set[Symbol]] = defaultdict(set)
        for _, _, need, symbols in imports:
            if library := file_of(need):
                wanted[library].update(symbols)
        lacking = self._run.map_to_dict(lambda library: self._lacked_by(library, wanted[library], ()), wanted)
        found = []
        for process, binary, need, symbols in imports:
            library = file_of(need)
            left = frozenset(lacking[library].intersection(symbols) if library else symbols)
            if library and left and need.reason is not Reason.NEAREST_IN_WHEEL:
                found.append(Unbound(binary, left, process, blamed=f"`{label_of(library)}`"))
                self._lacking |= left
            elif left and need.supplier not in _NOT_WORTH_A_NOTE:
                found.append(Unbound(binary, left, process, Doubt.UNREAD_LIBRARY, (need.name,)))
        return [*found, *self._from_anywhere()]

    def _from_anywhere(self) -> Iterator[Unbound]:
        """`-undefined dynamic_lookup` leaves symbols to whatever the process holds, the system's libraries included."""
        for binary, process in self._processes.items():
            named = {symbol.name for _, symbols in binary.facts.imports.by_library for symbol in symbols}
            if names := [name for name in binary.imported_names - named if not is_python_api(name)]:
                yield Unbound(binary, frozenset(map(Symbol, names)), process, Doubt.HOST)

    def exports(self, library: Library) -> Exports:
        """Which of the unbound symbols a library defines."""
        return _exports(library, self._lacking)

    def _imports(self) -> Iterator[tuple[Process, Binary, Need, list[Symbol]]]:
        for binary, process in self._processes.items():
            needs = {need.name: need for need in process.needs[binary]}
            for name, symbols in binary.facts.imports.by_library:
                if name in needs:
                    yield (
                        process,
                        binary,
                        needs[name],
                        [one for one in symbols if not matches_any(one.name, self._allowed)],
                    )

    def _lacked_by(self, library: Library, symbols: set[Symbol], seen: tuple[Library, ...]) -> set[Symbol]:
        """What neither a library nor those that it re-exports define. A slice that it lacks is the tag's concern."""
        self._run.advance(0)
        exports = _exports(library, symbols)
        left = {one for one in symbols - exports.symbols if one.version in (None, *exports.versions)}
        if isinstance(library, Binary) and library not in seen:
            left |= self._lost_in_forwarding(library, exports, (*seen, library))
        if not left:
            return left
        facts = library.facts if isinstance(library, Binary) else facts_of(str(library), library.blob(), self._run)
        needs = self._graph.needs[library] if isinstance(library, Binary) else ()
        for name in facts.reexported if facts else ():
            other = next((file_of(need) for need in needs if need.name == name), None)
            if other is None:
                return set()
            if other not in seen:
                left = self._lacked_by(other, left, (*seen, library))
        return left

    def _lost_in_forwarding(self, library: Binary, exports: Exports, seen: tuple[Library, ...]) -> set[Symbol]:
        lost: set[Symbol] = set()
        for need in self._graph.needs[library]:
            targets = {one: target for one, (name, target) in exports.forwards.items() if name == need.name}
            if targets and (other := file_of(need)):
                lacking = self._lacked_by(other, set(targets.values()), seen)
                lost.update(one for one, target in targets.items() if target in lacking)
        return lost


def _exports(library: Library, symbols: Collection[Symbol]) -> Exports:
    wanted: defaultdict[str, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        wanted[symbol.name].append(symbol)
    return exports_of(label_of(library), blob_of(library), wanted)

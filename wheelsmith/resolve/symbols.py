"""Binds every strong undefined symbol of a graph as the loader would, and says which it cannot."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from wheelsmith.binary.model import Exports, Symbol, VersionNeed
from wheelsmith.binary.names import is_extension_module
from wheelsmith.binary.reading import exported_symbols, exports_of, required_symbols
from wheelsmith.blob import Blob
from wheelsmith.graph import Binary, Graph, Need, Needs, Process, closure
from wheelsmith.options.globs import matches_any
from wheelsmith.places import Candidate
from wheelsmith.platforms.linux.libc import is_python_api, libc_symbols
from wheelsmith.platforms.linux.policy import is_libc
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.python_code import PythonCode

# A library whose symbols can be read: one of the graph, or a provider's.
Library = Binary | Candidate

_CXX_NAMESPACE = re.compile(r"_Z(?:T[VIS]|GV)?N[KRO]*(\d{1,3})")
_C_PREFIX = re.compile(r"_*(?:[A-Z]{2,4}|[A-Za-z][a-z0-9]*)")
_MAKES_SYMBOLS_GLOBAL = re.compile(rb"RTLD_GLOBAL|setdlopenflags")
# A library of this size is worth a thread.
_LARGE = 1 << 20


class Doubt(Enum):
    """Why it cannot be known whether a symbol will be there."""

    UNREAD_LIBRARY = auto()
    HOST = auto()


class Unbound(NamedTuple):
    """Symbols that a binary imports, and that nothing in its process is known to define.

    With a `doubt`, something may: one of the `unread` libraries, or whatever loads it. Otherwise it does not load, and
    `blamed` is the library that should have had them, if that can be told.
    """

    binary: Binary
    symbols: tuple[Symbol, ...]
    process: Process
    doubt: Doubt | None = None
    unread: tuple[str, ...] = ()
    blamed: str | None = None

    def causes(self) -> Iterator[str]:
        lacking = f"{self.blamed} does not define" if self.blamed else "nothing that it loads defines"
        return (f"`{self.binary.label}` needs `{symbol}`, which {lacking}" for symbol in self.symbols)


class Binder:
    """Binds the symbols of one graph. Those that match a glob in `allowed` need no definition."""

    def __init__(self, graph: Graph, stacks: Stacks, code: PythonCode, allowed: Sequence[str], run: Run) -> None:
        self._graph, self._stacks, self._code, self._allowed, self._run = graph, stacks, code, allowed, run
        self._is_musl = graph.platform.libc == "musl"
        self._imports = {binary: self._to_bind(binary) for binary in graph.needs}
        self._wanted: defaultdict[str, set[Symbol]] = defaultdict(set)
        for symbols in self._imports.values():
            for symbol in symbols:
                self._wanted[symbol.name].add(symbol)
        self._exports: dict[Library, Exports] = {}
        self._required = cache(lambda binary: required_symbols(binary.label, binary.blob))
        self._families = cache(lambda library: set(map(_family, exported_symbols(*_opened(library)))))

    def unbound(self) -> list[Unbound]:
        """All that is not bound. Most symbols are found among a binary's own libraries, whichever process it is in."""
        graph, found = self._graph, []
        asked = (need.library for binary, need in graph.edges() if self._imports[binary])
        self._run.map(self.exports, {library for library in asked if library and library.blob.size > _LARGE})
        left: dict[object, tuple[set[Symbol], list[VersionNeed]]] = {}
        seen = set()
        for process in graph.processes:
            for binary in process.needs:
                key = (binary, process.root) if graph.disputed else binary
                if key not in left:
                    left[key] = (
                        self._left_by_own_libraries(binary, process.needs),
                        self._refused_versions(binary, process),
                    )
                symbols, refused = left[key]
                for one in self._judged(binary, symbols, refused, process) if symbols or refused else ():
                    if (binary, one.symbols, one.doubt) not in seen:
                        seen.add((binary, one.symbols, one.doubt))
                        found.append(one)
        return found

    def exports(self, library: Library) -> Exports:
        if library not in self._exports:
            self._run.advance(0)
            self._exports[library] = exports_of(*_opened(library), self._wanted)
        return self._exports[library]

    def _to_bind(self, binary: Binary) -> frozenset[Symbol]:
        """The imports that neither the interpreter nor libc answers. The tag judges the system's versioned ones."""
        imports, system = (
            binary.facts.imports,
            {one.name for one in self._graph.needs[binary] if one.supplier == "system"},
        )
        names = set(imports.unversioned)
        symbols: set[Symbol] = set()
        for library, version, versioned in imports.versioned:
            if self._is_musl:
                # musl ignores versions.
                names.update(versioned)
            elif library not in system and not is_libc(library):
                symbols.update(Symbol(name, version) for name in versioned or [""])
        symbols.update(map(Symbol, names - libc_symbols(self._graph.platform.libc or "glibc") if names else ()))
        return frozenset(symbol for symbol in symbols if not is_python_api(symbol.name))

    def _left_by_own_libraries(self, binary: Binary, needs: Needs) -> set[Symbol]:
        left = {symbol for symbol in self._imports[binary] if symbol.name}
        left = self._left_by(left, _files(needs[binary]))
        return self._left_by(left, _scope(needs, closure(needs, [binary]))) if left else left

    def _left_by(self, symbols: set[Symbol], libraries: Iterable[Library]) -> set[Symbol]:
        for library in libraries:
            if not symbols:
                break
            symbols = symbols - self.exports(library).symbols
        return symbols

    def _refused_versions(self, binary: Binary, process: Process) -> list[VersionNeed]:
        """The versions that glibc does not find in the library that it is told to look in, whoever else has them."""
        if self._is_musl or not self._imports[binary]:
            return []
        files, refused = _files_by_name(process.needs[binary]), []
        for need in binary.facts.imports.versioned:
            if need.library in files:
                exports = self.exports(files[need.library])
                # A library with no versions of its own only earns a warning, but one with no table fails an assertion.
                is_lacking = need.version not in exports.versions if exports.versions else not exports.has_version_table
                if is_lacking and (exports.versions or need.symbols):
                    refused.append(need)
        return refused

    def _judged(
        self, binary: Binary, left: set[Symbol], refused: list[VersionNeed], process: Process
    ) -> Iterator[Unbound]:
        """Judge what a binary's own libraries have left, by all that one process holds."""
        files = _files_by_name(process.needs[binary])
        for library, version, names in refused:
            symbols = tuple(Symbol(name, version) for name in names or [""])
            left = left - set(symbols)
            yield Unbound(binary, symbols, process, blamed=f"`{_label(files[library])}`")
        unread = self._unread(process)
        if not unread or self._has_provided_files(binary, process):
            left = self._left_by(left, _scope(process.needs, process.needs))
            left = self._left_by(left, _providers_other_files(process))
        globs = [*self._allowed, *self._described(process)]
        left = {symbol for symbol in left if not matches_any(symbol.name, globs)}
        by_fate: defaultdict[tuple[Doubt | None, str | None], list[Symbol]] = defaultdict(list)
        for symbol in sorted(left, key=str):
            doubt, blamed = self._fate(symbol, binary, process, bool(unread))
            if doubt is Doubt.UNREAD_LIBRARY or symbol.name in self._required(binary):
                by_fate[doubt, blamed].append(symbol)
        for (doubt, blamed), fated in by_fate.items():
            yield Unbound(binary, tuple(fated), process, doubt, unread, blamed)

    def _fate(
        self, symbol: Symbol, binary: Binary, process: Process, has_unread: bool
    ) -> tuple[Doubt | None, str | None]:
        """For a symbol that the process lacks: why it may be there all the same, or else who should have defined it."""
        files = _files_by_name(process.needs[binary])
        if symbol.version:
            named = next(
                need.library
                for need in binary.facts.imports.versioned
                if need.version == symbol.version and symbol.name in need.symbols
            )
            return (None, f"`{_label(files[named])}`") if named in files else (Doubt.UNREAD_LIBRARY, None)
        # An unversioned symbol names no library, but a provider answers for the names of its own kind.
        suspects = [file for file in files.values() if isinstance(file, Candidate) or not has_unread]
        akin = next((file for file in suspects if _family(symbol.name) in self._families(file)), None)
        if has_unread and akin is None:
            return Doubt.UNREAD_LIBRARY, None
        if self._is_musl and symbol.name in libc_symbols("glibc"):
            return None, "musl, unlike glibc,"
        if not has_unread and (self._has_host(symbol, process) or (akin is None and self._may_be_plugin(process))):
            return Doubt.HOST, None
        blamed = akin or (suspects[0] if len(suspects) == 1 else None)
        return None, f"`{_label(blamed)}`" if blamed else None

    def _has_host(self, symbol: Symbol, process: Process) -> bool:
        """Whether a file of the wheel defines the symbol, and could be what loads the process's root."""
        # A namesake of one of its libraries cannot be in the same process.
        names = {binary.plain_name for binary in process.needs}
        others = (binary for binary in self._graph.needs if binary.plain_name not in names)
        definers = [binary for binary in others if symbol in self.exports(binary).symbols]
        may_open = any(not binary.facts.is_library or "dlopen" in binary.imported_names for binary in definers)
        return may_open or (bool(definers) and self._code.mentions(_MAKES_SYMBOLS_GLOBAL))

    def _may_be_plugin(self, process: Process) -> bool:
        """Whether the process's root could be meant for a larger process than its own needs make."""
        root = process.root
        if not root.facts.is_library:
            return False
        # A name such as `ext.so` tells little, so such a file is held to account only if a library can be at fault.
        is_module = is_extension_module(root.label) or any(map(is_python_api, root.imported_names))
        is_judged = root.may_be_module and (is_module or any(map(_files, process.needs.values())))
        return not is_judged or self._code.mentions(_MAKES_SYMBOLS_GLOBAL)

    def _has_provided_files(self, binary: Binary, process: Process) -> bool:
        return any(isinstance(file, Candidate) for file in _files(process.needs[binary]))

    def _outside(self, process: Process) -> list[Need]:
        """The libraries that the process links, and whose files are not at hand."""
        linked = {need.name: need for needs in process.needs.values() for need in needs if need.relation == "needed"}
        return [need for need in linked.values() if _file(need) is None and need.supplier != "python"]

    def _unread(self, process: Process) -> tuple[str, ...]:
        """The names of those among them that could define anything."""
        known = (need for need in self._outside(process) if not self._stacks.rules_for(need.name).defines)
        return tuple(need.name for need in known if not is_libc(need.name))

    def _described(self, process: Process) -> list[str]:
        """The globs of what the others define."""
        return [glob for need in self._outside(process) for glob in self._stacks.rules_for(need.name).defines]


def _file(need: Need) -> Library | None:
    """A need's library, if it can be read and there is no doubt which it is."""
    if need.provided:
        return need.provided.file
    return need.library


def _files_by_name(needs: Iterable[Need]) -> dict[str, Library]:
    return {need.name: file for need in needs if (file := _file(need))}


def _files(needs: Iterable[Need]) -> list[Library]:
    return list(_files_by_name(needs).values())


def _scope(needs: Needs, binaries: Iterable[Binary]) -> Iterator[Library]:
    """Some binaries, and the providers' files that they need."""
    for binary in binaries:
        yield binary
        yield from (need.provided.file for need in needs[binary] if need.provided and need.provided.file)


def _providers_other_files(process: Process) -> Iterator[Library]:
    """What a provider's library needs is not followed, so any of the provider's may be in the process."""
    places = {file.place: None for file in _scope(process.needs, process.needs) if isinstance(file, Candidate)}
    return (file for place in places for name in place.names() for file in place.lookup(name))


def _label(library: Library) -> str:
    return library.label if isinstance(library, Binary) else str(library)


def _opened(library: Library) -> tuple[str, Blob]:
    return _label(library), library.blob if isinstance(library, Binary) else library.blob()


def _family(symbol: str) -> str:
    """A C++ name's outermost namespace, or a C name's first word."""
    if found := _CXX_NAMESPACE.match(symbol):
        return symbol[found.end() : found.end() + int(found[1])]
    found = None if symbol.startswith("_Z") else _C_PREFIX.match(symbol)
    return found[0] if found else symbol


def doubts_note(unbound: Sequence[Unbound]) -> list[str]:
    """One sentence on all that could not be known, or none."""
    doubted = [one for one in unbound if one.doubt]
    if not doubted:
        return []
    sources = sorted({f"`{name}`" for one in doubted if one.doubt is Doubt.UNREAD_LIBRARY for name in one.unread})
    if len(sources) > 4:
        sources[3:] = [f"{len(sources) - 3} more libraries"]
    if any(one.doubt is Doubt.HOST for one in doubted):
        sources.append("whatever is loaded before them")
    binaries = list(dict.fromkeys(one.binary.label for one in doubted))
    who = f"`{binaries[0]}`" + (f" and {len(binaries) - 1} more" if len(binaries) > 1 else "")
    return [f"Not checked: symbols of {who} that must come from {', '.join(sources)}"]

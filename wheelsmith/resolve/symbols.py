"""Binds every strong undefined symbol of a graph as the loader would, and says which it cannot."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from wheelsmith.binary.contents import exported_symbols, exports_of, required_symbols
from wheelsmith.binary.model import Exports, Symbol
from wheelsmith.binary.names import is_extension_module
from wheelsmith.binary.reading import facts_of
from wheelsmith.graph import Binary, Graph, Process, closure
from wheelsmith.options.globs import matches_any
from wheelsmith.places import Candidate
from wheelsmith.platforms.linux.libc import is_python_api, libc_symbols
from wheelsmith.platforms.linux.policy import is_libc
from wheelsmith.resolve.direct_symbols import DirectBinder
from wheelsmith.resolve.scope import Library, Scope, blob_of, files_by_name, label_of
from wheelsmith.resolve.unbound import Binder, Doubt, Unbound
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.python_code import PythonCode

_CXX_NAMESPACE = re.compile(r"_Z(?:T[VIS]|GV)?N[KRO]*(\d{1,3})")
_C_PREFIX = re.compile(r"_*(?:[A-Z]{2,4}|[A-Za-z][a-z0-9]*)")
_MAKES_SYMBOLS_GLOBAL = re.compile(rb"RTLD_GLOBAL|setdlopenflags")
# A library of this size is worth a thread.
_LARGE = 1 << 20


class _Fate(NamedTuple):
    """Of a symbol that a process lacks: why it may be there all the same, or else who should have defined it."""

    doubt: Doubt | None
    blamed: str | None = None


def binder_for(graph: Graph, stacks: Stacks, code: PythonCode, allowed: Sequence[str], run: Run) -> Binder:
    """The symbols that match a glob in `allowed` need no definition."""
    if graph.platform.system == "linux":
        return _ScopeBinder(graph, stacks, code, allowed, run)
    return DirectBinder(graph, allowed, run)


class _ScopeBinder:
    """Binds ELF symbols, each of which may come from any library in its scope."""

    def __init__(self, graph: Graph, stacks: Stacks, code: PythonCode, allowed: Sequence[str], run: Run) -> None:
        self._graph, self._stacks, self._code, self._allowed, self._run = graph, stacks, code, allowed, run
        self._is_musl = graph.platform.libc == "musl"
        self._imports = {binary: self._to_bind(binary) for binary in graph.needs}
        self._wanted: defaultdict[str, list[Symbol]] = defaultdict(list)
        for symbol in frozenset().union(*self._imports.values()):
            self._wanted[symbol.name].append(symbol)
        self._exports: dict[Library, Exports] = {}
        self._required = cache(lambda binary: required_symbols(binary.label, binary.blob))
        self._named_libraries = cache(_named_libraries)
        self._facts = cache(lambda file: facts_of(str(file), file.blob(), run))
        self._families = cache(lambda one: set(map(_family, exported_symbols(label_of(one), blob_of(one)))))

    def unbound(self) -> list[Unbound]:
        """All that is not bound. What a binary's own libraries define is there in every process, and is sought once."""
        graph = self._graph
        asked = (need.library for binary, need in graph.edges() if self._imports[binary])
        self._run.map(self.exports, {library for library in asked if library and library.blob.size > _LARGE})
        found: dict[object, Unbound] = {}
        left: dict[Binary, frozenset[Symbol]] = {}
        for process in graph.processes:
            scope = None
            for binary in process.needs:
                unbound: list[Unbound] = []
                if binary not in left or graph.disputed:
                    unbound += self._refused_versions(binary, process)
                    left[binary] = self._left_by_own_libraries(binary, process).difference(
                        *(one.symbols for one in unbound)
                    )
                if left[binary]:
                    scope = scope or Scope(process.needs, process.needs.keys(), self._stacks)
                    unbound += self._judged(binary, left[binary], process, scope)
                for one in unbound:
                    found.setdefault((binary, one.symbols, one.doubt), one)
        return list(found.values())

    def exports(self, library: Library) -> Exports:
        if library not in self._exports:
            self._run.advance(0)
            self._exports[library] = exports_of(label_of(library), blob_of(library), self._wanted)
        return self._exports[library]

    def _to_bind(self, binary: Binary) -> frozenset[Symbol]:
        """The imports that neither the interpreter nor libc answers. The tag judges the system's versioned ones."""
        system = {need.name for need in self._graph.needs[binary] if need.supplier == "system"}
        names = {name for name in binary.facts.imports.unversioned if not is_python_api(name)}
        symbols: set[Symbol] = set()
        for library, version, versioned in binary.facts.imports.versioned:
            if self._is_musl:
                # musl ignores versions.
                names.update(versioned)
            elif library not in system and not is_libc(library):
                symbols.update(Symbol(name, version) for name in versioned)
        if names:
            symbols.update(map(Symbol, names - libc_symbols(self._graph.platform.libc or "glibc")))
        if self._allowed:
            return frozenset(symbol for symbol in symbols if not matches_any(symbol.name, self._allowed))
        return frozenset(symbols)

    def _refused_versions(self, binary: Binary, process: Process) -> Iterator[Unbound]:
        """The versions that glibc does not find in the library that it is told to look in, whoever else has them."""
        files = {} if self._is_musl else files_by_name(process.needs[binary])
        for library, version, names in binary.facts.imports.versioned:
            if library in files:
                exports = self.exports(files[library])
                lacks_it = bool(exports.versions) and version not in exports.versions
                # A library with no versions of its own only earns a warning, but one with no table fails an assertion.
                fails_assertion = bool(names) and not exports.has_version_table
                if lacks_it or fails_assertion:
                    symbols = frozenset(Symbol(name, version) for name in names or [""])
                    yield Unbound(binary, symbols, process, blamed=f"`{label_of(files[library])}`")

    def _left_by_own_libraries(self, binary: Binary, process: Process) -> frozenset[Symbol]:
        left = self._left_by(self._imports[binary], files_by_name(process.needs[binary]).values())
        if not left:
            return left
        scope = Scope(process.needs, closure(process.needs, [binary]), self._stacks)
        left = frozenset(symbol for symbol in left if not scope.describes(symbol.name))
        return self._left_by(left, (library for library in scope.libraries if library is not binary))

    def _left_by(self, symbols: frozenset[Symbol], libraries: Iterable[Library]) -> frozenset[Symbol]:
        for library in libraries:
            if not symbols:
                break
            symbols -= self.exports(library).symbols
        return symbols

    def _judged(self, binary: Binary, left: frozenset[Symbol], process: Process, scope: Scope) -> Iterator[Unbound]:
        """Judge what a binary's own libraries have left, by all that one process holds."""
        files = files_by_name(process.needs[binary])
        # Beside an unread library, only a version or a provider can tell whose a symbol is.
        suspects = [file for file in files.values() if isinstance(file, Candidate) or not scope.unread]
        named = {symbol: files[name] for symbol, name in self._named_libraries(binary, left).items() if name in files}
        if scope.unread and not suspects and not named:
            yield Unbound(binary, left, process, Doubt.UNREAD_LIBRARY, scope.unread)
            return
        others = (library for library in scope.libraries if library is not binary)
        by_fate: defaultdict[_Fate, set[Symbol]] = defaultdict(set)
        for symbol in sorted(self._left_by(left, [*others, *self._loaded_by_providers(scope)]), key=str):
            if symbol.name in self._required(binary) and not scope.describes(symbol.name):
                is_named = symbol in named
                fate = (
                    _Fate(None, f"`{label_of(named[symbol])}`")
                    if is_named
                    else self._fate(symbol, suspects, process, scope)
                )
                by_fate[fate].add(symbol)
        for (doubt, blamed), symbols in by_fate.items():
            yield Unbound(binary, frozenset(symbols), process, doubt, scope.unread, blamed)

    def _loaded_by_providers(self, scope: Scope) -> list[Candidate]:
        """The providers' files in a scope, and those of the same providers that they need."""
        files = [file for file in scope.libraries if isinstance(file, Candidate)]
        for file in files:
            facts = self._facts(file)
            needed = (one for name in (facts.linkage.needed if facts else ()) for one in file.place.lookup(name))
            files += [one for one in needed if one not in files]
        return files

    def _fate(self, symbol: Symbol, suspects: list[Library], process: Process, scope: Scope) -> _Fate:
        """An unversioned symbol names no library, but one that defines others of its family answers for it."""
        akin = next((file for file in suspects if _family(symbol.name) in self._families(file)), None)
        if scope.unread and (akin is None or symbol.version):
            return _Fate(Doubt.UNREAD_LIBRARY)
        if self._is_musl and symbol.name in libc_symbols("glibc"):
            return _Fate(None, "musl")
        # A provider's own code may load any of its libraries for all to use.
        if akin is None and any(symbol in self.exports(file).symbols for file in scope.providers_files()):
            return _Fate(Doubt.HOST)
        if self._has_host(symbol, process) or (akin is None and self._may_be_plugin(process, scope)):
            return _Fate(Doubt.HOST)
        blamed = akin or (suspects[0] if len(suspects) == 1 else None)
        return _Fate(None, f"`{label_of(blamed)}`" if blamed else None)

    def _has_host(self, symbol: Symbol, process: Process) -> bool:
        """Whether a file of the wheel defines the symbol, and could be what loads the process's root."""
        # A namesake of one of its libraries cannot be in the same process.
        names = {binary.plain_name for binary in process.needs}
        others = (binary for binary in self._graph.needs if binary.plain_name not in names)
        definers = [binary for binary in others if symbol in self.exports(binary).symbols]
        may_open = any(not binary.facts.is_library or "dlopen" in binary.imported_names for binary in definers)
        return may_open or (bool(definers) and self._code.mentions(_MAKES_SYMBOLS_GLOBAL))

    def _may_be_plugin(self, process: Process, scope: Scope) -> bool:
        """Whether the process's root could be meant for a larger process than its own needs make."""
        root = process.root
        if not root.facts.is_library:
            return False
        # A name such as `ext.so` tells little, so such a file is held to account only if a library can be at fault.
        is_module = is_extension_module(root.label) or any(map(is_python_api, root.facts.imports.unversioned))
        is_judged = root.may_be_module and (is_module or len(scope.libraries) > 1)
        return not is_judged or self._code.mentions(_MAKES_SYMBOLS_GLOBAL)


def _named_libraries(binary: Binary, symbols: frozenset[Symbol]) -> dict[Symbol, str]:
    """For the versioned ones among a binary's imports, the name of the library that they were linked from."""
    versioned = (
        (Symbol(name, need.version), need.library) for need in binary.facts.imports.versioned for name in need.symbols
    )
    return {symbol: library for symbol, library in versioned if symbol in symbols}


def _family(symbol: str) -> str:
    """A C++ name's outermost namespace, or a C name's first word."""
    if found := _CXX_NAMESPACE.match(symbol):
        return symbol[found.end() : found.end() + int(found[1])]
    found = None if symbol.startswith("_Z") else _C_PREFIX.match(symbol)
    return found[0] if found else symbol

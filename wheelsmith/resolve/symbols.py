"""Checks that a provider's libraries define the symbols that the wheel takes from them."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from wheelsmith.binary.reading import exported_symbols, exported_versions
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.places import Candidate
from wheelsmith.platforms.linux.policy import is_runtime_library

_PYTHON_API = re.compile(r"_?Py")
_CXX_NAMESPACE = re.compile(r"_Z(?:T[VIS]|GV)?N[KRO]*(\d{1,3})")
_C_PREFIX = re.compile(r"_*[A-Za-z][a-z0-9]*")


class MissingSymbol(NamedTuple):
    """A symbol that a binary imports, and that the provider or file named does not export."""

    binary: Binary
    symbol: str
    provider: str

    def __str__(self) -> str:
        return f"`{self.binary.label}` needs `{self.symbol}`, which `{self.provider}` does not define"


class _Exports(NamedTuple):
    """Of the symbols asked about, those that a library defines; and all the families and versions that it has."""

    symbols: set[str]
    families: set[str]
    versions: set[str]


def _read_exports(wanted: set[str], library: Binary | Candidate) -> _Exports:
    """Only the `wanted` symbols are kept, to save memory."""
    label, blob = (library.label, library.blob) if isinstance(library, Binary) else (str(library), library.blob())
    exports = _Exports(set(), set(), exported_versions(label, blob))
    for symbol in exported_symbols(label, blob):
        exports.families.add(_family(symbol))
        if symbol in wanted:
            exports.symbols.add(symbol)
    return exports


def missing_symbols(graph: Graph, host_libraries: list[Candidate]) -> Iterator[MissingSymbol]:
    """Find what the providers lack. `host_libraries` are asked about symbols that would otherwise be blamed on one."""
    users = {binary: files for binary, needs in graph.needs.items() if (files := _provided_files(needs))}
    exports = cache(partial(_read_exports, {symbol for binary in users for symbol in _imported_symbols(binary)}))
    for binary, files in users.items():
        for library, version, symbols in binary.facts.imports.versioned:
            if file := files.get(library):
                lacking = [symbol for symbol in symbols if symbol not in exports(file).symbols]
                if lacking or version not in exports(file).versions:
                    example = (lacking or symbols)[:1]
                    yield MissingSymbol(binary, "@".join([*example, version]), str(file))
        yield from _missing_unversioned(graph, binary, list(files.values()), host_libraries, exports)


def _missing_unversioned(
    graph: Graph,
    binary: Binary,
    files: list[Candidate],
    host_libraries: list[Candidate],
    exports: Callable[..., _Exports],
) -> Iterator[MissingSymbol]:
    """Such a symbol names no library, so any that the process could hold may define it."""
    undefined = {symbol for symbol in binary.facts.imports.unversioned if not _PYTHON_API.match(symbol)}
    all_provided = [found for file in files for name in file.place.names() for found in file.place.lookup(name)]
    libraries: list[Binary | Candidate] = [*files, *graph.needs, *host_libraries, *all_provided]
    for library in libraries:
        if undefined and library is not binary:
            undefined -= exports(library).symbols
    if _loads_unread_libraries(graph, binary):
        # Then a symbol may be theirs, and only names of the provider's own kind can be held against it.
        families = {family for file in files for family in exports(file).families}
        undefined = {symbol for symbol in undefined if _family(symbol) in families}
    return (MissingSymbol(binary, symbol, files[0].place.label) for symbol in sorted(undefined))


def _family(symbol: str) -> str:
    """A C++ name's outermost namespace, or a C name's first word."""
    if found := _CXX_NAMESPACE.match(symbol):
        return symbol[found.end() : found.end() + int(found[1])]
    found = None if symbol.startswith("_Z") else _C_PREFIX.match(symbol)
    return found[0] if found else symbol


def _provided_files(needs: tuple[Need, ...]) -> dict[str, Candidate]:
    return {need.name: need.provided.file for need in needs if need.provided and need.provided.file}


def _imported_symbols(binary: Binary) -> list[str]:
    imports = binary.facts.imports
    return [*imports.unversioned, *(symbol for need in imports.versioned for symbol in need.symbols)]


def _loads_unread_libraries(graph: Graph, binary: Binary) -> bool:
    needs = (need for one in graph.closure([binary]) for need in graph.needs[one])
    return not all(
        need.library or (need.provided and need.provided.file) or is_runtime_library(need.name) for need in needs
    )

"""Checks that a provider's libraries define what the wheel takes from them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.records import MAGIC
from wheelsmith.binary.elf.symbols import defined_versions, exported_names
from wheelsmith.blob import Blob
from wheelsmith.graph import Binary, Graph, Link
from wheelsmith.places import Candidate
from wheelsmith.wheel.scan import reading_elf

_PYTHON_API = re.compile(r"_?Py")
# A C++ name's outermost namespace, or a C name's first word.
_CXX_NAMESPACE = re.compile(r"_Z(?:T[VIS]|GV)?N[KRO]*(\d{1,3})")
_C_PREFIX = re.compile(r"_*[A-Za-z][a-z0-9]*")
# Linking without -lm or -ldl leaves such references unversioned, and the interpreter's libraries answer them.
VERSIONED_LIBRARIES = (
    "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1", "libstdc++.so.6",
    "libgcc_s.so.1", "libatomic.so.1",
)  # fmt: skip


class MissingSymbol(NamedTuple):
    binary: Binary
    symbol: str
    provider: str

    def __str__(self) -> str:
        return f"`{self.binary.label}` needs `{self.symbol}`, which {self.provider} does not define"


class _Exports(NamedTuple):
    """Of the names asked about, those that a library defines; and which families of names it has at all."""

    names: set[str]
    families: set[str]
    versions: set[str]


def _family(symbol: str) -> str:
    if found := _CXX_NAMESPACE.match(symbol):
        return symbol[found.end() : found.end() + int(found[1])]
    found = None if symbol.startswith("_Z") else _C_PREFIX.match(symbol)
    return found[0] if found else symbol


def _read_exports(label: str, blob: Blob, wanted: set[str]) -> _Exports:
    exports = _Exports(set(), set(), set())
    with blob.open() as reader, reading_elf(label):
        # A provider may hold linker scripts and other text under a library's name.
        if reader.read(0, len(MAGIC)) == MAGIC:
            image = Image(reader)
            exports.versions.update(defined_versions(image))
            for name in exported_names(image):
                exports.families.add(_family(name))
                if name in wanted:
                    exports.names.add(name)
    return exports


def missing_symbols(graph: Graph, host_libraries: list[Candidate]) -> Iterator[MissingSymbol]:
    """`host_libraries` are asked last, about symbols that would otherwise be blamed on a provider."""
    users = {binary: files for binary in graph.links if (files := _provider_files(graph.links[binary]))}
    wanted = {symbol for binary in users for symbol in _imports(binary)}
    cache: dict[object, _Exports] = {}

    def exports(owner: Binary | Candidate) -> _Exports:
        if owner not in cache:
            label, blob = (owner.label, owner.blob) if isinstance(owner, Binary) else (str(owner), owner.blob())
            cache[owner] = _read_exports(label, blob, wanted)
        return cache[owner]

    for binary, files in users.items():
        for library, version, symbols in binary.facts.imports.versioned:
            if file := files.get(library):
                lacking = [s for s in symbols if s not in exports(file).names]
                if lacking or version not in exports(file).versions:
                    yield MissingSymbol(binary, "@".join([*(lacking or symbols)[:1], version]), f"`{file}`")
        open_symbols = {s for s in binary.facts.imports.unversioned if not _PYTHON_API.match(s)}
        place = next(iter(files.values())).place
        provided = (
            found for file in files.values() for name in file.place.names() for found in file.place.lookup(name)
        )
        owners: list[Binary | Candidate] = [*files.values(), *graph.links, *host_libraries, *provided]
        for owner in owners:
            if open_symbols and owner is not binary:
                open_symbols -= exports(owner).names
        if _sees_unread_libraries(graph, binary):
            families = {family for file in files.values() for family in exports(file).families}
            open_symbols = {symbol for symbol in open_symbols if _family(symbol) in families}
        yield from (MissingSymbol(binary, symbol, f"`{place.label}`") for symbol in sorted(open_symbols))


def _provider_files(links: list[Link]) -> dict[str, Candidate]:
    return {link.name: link.provision.file for link in links if link.provision and link.provision.file}


def _imports(binary: Binary) -> list[str]:
    imports = binary.facts.imports
    return [*imports.unversioned, *(symbol for need in imports.versioned for symbol in need.symbols)]


def _sees_unread_libraries(graph: Graph, binary: Binary) -> bool:
    """Then an open symbol may be theirs, and only names of the provider's own kind can be held against it."""
    return any(
        not (
            link.target
            or (link.provision and link.provision.file)
            or link.name in VERSIONED_LIBRARIES
            or link.name.startswith("ld-linux")
        )
        for member in graph.closure([binary])
        for link in graph.links[member]
    )

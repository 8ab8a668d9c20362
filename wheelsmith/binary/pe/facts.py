"""Reads the facts of a PE file."""

from collections.abc import Iterator

from wheelsmith.binary.model import Exports, Facts, Imports, Linkage, Symbol, Wanted
from wheelsmith.binary.pe import symbols
from wheelsmith.binary.pe.image import CERTIFICATES, DOT_NET, LOAD_CONFIG, WORD, Image, header_offset
from wheelsmith.blob import Reader

_ARCHITECTURES = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_IS_DLL = 0x2000
_ONLY_MANAGED_CODE, _FLAGS_IN_DOT_NET = 1, 16
# LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, and either of _USER_DIRS and _DEFAULT_DIRS.
_OWN_FOLDER, _ADDED_FOLDERS = 0x100, 0x1400


def read_facts(reader: Reader) -> Facts | None:
    """Read the facts, or return None for another processor's file, a .NET assembly, or no PE file at all."""
    if header_offset(reader) is None:
        return None
    image = Image(reader)
    dot_net = image.directory(DOT_NET)
    is_managed = dot_net and image.read(dot_net.start + _FLAGS_IN_DOT_NET, 1)[0] & _ONLY_MANAGED_CODE
    if image.machine not in _ARCHITECTURES or is_managed:
        return None
    field = dependent_load_flags_offset(image)
    flags = int.from_bytes(reader.read(field, 2), "little") if field else 0
    forwards = symbols.forwards(image, symbols.exports(image, with_names=False))
    forwarded, imports = sorted({library for library, _ in forwards.values()}), symbols.descriptors(image)
    names = symbols.imported_names(image, imports)
    by_library = tuple((one.name, tuple(map(Symbol, own))) for one, own in zip(imports, names, strict=True))
    at_once = {*forwarded, *(one.name for one in imports if not one.is_delayed)}
    needed = tuple(dict.fromkeys([*(one.name for one in imports), *forwarded]))
    return Facts(
        architecture=_ARCHITECTURES[image.machine],
        is_static=False,
        is_library=bool(image.flags & _IS_DLL),
        linkage=Linkage(None, needed, None, None),
        imports=Imports((), tuple(name for own in names for name in own), by_library),
        system="windows",
        signature="certificate" if image.directory(CERTIFICATES) else None,
        delayed=tuple(name for name in needed if name not in at_once),
        forwarded=tuple(forwarded),
        restricts_search=bool(flags) and not (flags & _OWN_FOLDER and flags & _ADDED_FOLDERS),
        linker_version=image.linker_version,
    )


def dependent_load_flags_offset(image: Image) -> int | None:
    """They lie in the load configuration, which starts with its own size."""
    table, position = image.directory(LOAD_CONFIG), 0x4E if image.is_64_bit else 0x36
    has_field = table and WORD.unpack(image.read(table.start, WORD.size))[0] >= position + 2
    return image.offset_of(table.start + position) if has_field else None


def exported_names(reader: Reader) -> Iterator[str]:
    return iter(symbols.exports(Image(reader), with_names=True))


def read_exports(reader: Reader, wanted: Wanted) -> Exports:
    image = Image(reader)
    found = {name: address for name, address in symbols.exports(image, with_names=True).items() if name in wanted}
    forwards = {Symbol(name): (library, Symbol(to)) for name, (library, to) in symbols.forwards(image, found).items()}
    return Exports(frozenset(symbol for name in found for symbol in wanted[name]), forwards=forwards)

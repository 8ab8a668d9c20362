"""What a PE file imports and exports. A symbol that has only a number is named as `#12`."""

from collections.abc import Iterator, Mapping
from struct import Struct, iter_unpack
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.pe.image import DELAY_IMPORTS, EXPORTS, IMPORTS, Image
from wheelsmith.binary.tables import names_at
from wheelsmith.errors import BinaryError

# lookup table, name, address table
_IMPORT, _NAME_IN_IMPORT = Struct("<I8xII"), 12
# attributes, name, lookup table
_DELAY_IMPORT, _NAME_IN_DELAY_IMPORT = Struct("<II8xI12x"), 4
# first ordinal, number of addresses, number of names, address table, name table, each name's index
_EXPORTS = Struct("<16xIIIIII")
_HINT_SIZE = 2
_STEP = 1024


class Descriptor(NamedTuple):
    """One imported DLL. `name_field` is where in the file the address of its name lies."""

    name: str
    name_field: int
    lookup_table: int
    is_delayed: bool


def descriptors(image: Image) -> list[Descriptor]:
    rows = []
    for offset, (lookup, name, addresses) in _rows(image, IMPORTS, _IMPORT):
        rows.append((image.offset_of(name), offset + _NAME_IN_IMPORT, lookup or addresses, False))
    for offset, (attributes, name, lookup) in _rows(image, DELAY_IMPORTS, _DELAY_IMPORT):
        # Without this bit, the addresses are absolute, as they were before 2002.
        if attributes & 1:
            rows.append((image.offset_of(name), offset + _NAME_IN_DELAY_IMPORT, lookup, True))
    names = names_at(image.reader, (row[0] for row in rows))
    return [Descriptor(_dll_name(names[name]), field, table, is_delayed) for name, field, table, is_delayed in rows]


def _rows(image: Image, directory: int, row: Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each row's offset and fields, up to the one that has no name."""
    table = image.directory(directory)
    for count in range(limits.NEEDED_LIBRARIES + 2 if table else 0):
        address = table.start + count * row.size
        fields = row.unpack(image.read(address, row.size))
        if not fields[1]:
            return
        limits.enforce("the number of needed libraries", count + 1, limits.NEEDED_LIBRARIES)
        yield image.offset_of(address), fields


def _dll_name(name: str) -> str:
    """As the loader takes it: in any case, and with `.dll` if it has no extension."""
    return name.lower() if "." in name else f"{name.lower()}.dll"


def imported_names(image: Image, imports: list[Descriptor]) -> list[list[str]]:
    """The symbols that are taken from each DLL."""
    by_ordinal = 1 << (63 if image.is_64_bit else 31)
    tables: list[list[int]] = []
    total = 0
    for descriptor in imports:
        tables.append(list(_lookup_table(image, descriptor.lookup_table)))
        total += len(tables[-1])
        limits.enforce("the number of symbols", total, limits.SYMBOLS)
    offsets = {entry: image.offset_of(entry) + _HINT_SIZE for table in tables for entry in table if entry < by_ordinal}
    names = names_at(image.reader, offsets.values())
    return [
        [names[offsets[entry]] if entry in offsets else f"#{entry & 0xFFFF}" for entry in table] for table in tables
    ]


def _lookup_table(image: Image, address: int) -> Iterator[int]:
    entry = Struct("<Q" if image.is_64_bit else "<I")
    start = image.offset_of(address)
    for offset in range(start, start + (limits.SYMBOLS + 1) * entry.size if address else 0, _STEP):
        data = image.reader.read(offset, _STEP)
        for (value,) in entry.iter_unpack(data[: len(data) - len(data) % entry.size]):
            if not value:
                return
            yield value
        if len(data) < _STEP:
            raise BinaryError("it is truncated: its imports run past the end of the file")


def exports(image: Image, *, with_names: bool) -> dict[str, int]:
    """The address of each export, by its ordinal and by its name."""
    if not (directory := image.directory(EXPORTS)):
        return {}
    first, count, name_count, addresses, names, indexes = _EXPORTS.unpack(image.read(directory.start, _EXPORTS.size))
    limits.enforce("the number of symbols", max(count, name_count), limits.SYMBOLS)
    table = [address for (address,) in iter_unpack("<I", image.read(addresses, 4 * count))]
    found = {f"#{ordinal}": address for ordinal, address in enumerate(table, first) if address}
    if with_names:
        offsets = [image.offset_of(address) for (address,) in iter_unpack("<I", image.read(names, 4 * name_count))]
        rows = zip(offsets, iter_unpack("<H", image.read(indexes, 2 * name_count)), strict=True)
        texts = names_at(image.reader, offsets)
        found |= {texts[offset]: table[index] for offset, (index,) in rows if index < count}
    return found


def forwards(image: Image, addresses: Mapping[str, int]) -> dict[str, tuple[str, str]]:
    """An export whose address lies within the export directory is a text, `library.symbol`."""
    directory = image.directory(EXPORTS)
    offsets = {name: image.offset_of(address) for name, address in addresses.items() if address in directory}
    texts = names_at(image.reader, offsets.values())
    parts = {name: texts[offset].rpartition(".") for name, offset in offsets.items()}
    return {name: (_forwarded_name(library.lower()), symbol) for name, (library, _, symbol) in parts.items()}


def _forwarded_name(library: str) -> str:
    return library if library.endswith((".dll", ".exe", ".pyd")) else f"{library}.dll"

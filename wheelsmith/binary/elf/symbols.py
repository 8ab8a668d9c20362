"""The symbols that an ELF file imports and defines."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, repeat
from struct import Struct

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.model import Exports, Imports, Symbol, VersionNeed, Wanted
from wheelsmith.errors import ElfError

_LOCAL, _GLOBAL, _WEAK, _UNIQUE = 0, 1, 2, 10
_VERSION_INDEX, _HIDDEN = 0x7FFF, 0x8000
# The indexes below the first version's both mean none.
_FIRST_VERSION = 2
_WEAK_VERSION = 2
_CHAIN_STEP = 4096


def read_imports(image: Image) -> Imports:
    table = _dynamic_symbols(image)
    codec = image.formats.symbol
    name, info, section = map(codec.fields.index, ("name", "info", "shndx"))
    copied = _copied_indexes(image, table)
    undefined = [
        (index, symbol[name], symbol[info] >> 4 == _WEAK)
        for index, symbol in enumerate(codec.struct.iter_unpack(table))
        if symbol[name] and (not symbol[section] or index in copied)
    ]
    versions: tuple[int, ...] = ()
    if undefined and elf.DT_VERSYM in image.tags:
        versions = _version_marks(image, undefined[-1][0] + 1)
    needs = [(need.file, aux) for _, need, auxes in image.version_needs for aux in auxes]
    names = image.strings(
        [*(name for _, name, _ in undefined), *(file for file, _ in needs), *(aux.name for _, aux in needs)]
    )
    by_version: defaultdict[int, list[str]] = defaultdict(list)
    for index, name, weak in undefined:
        version = versions[index] & _VERSION_INDEX if versions else 0
        if version >= _FIRST_VERSION:
            by_version[version].append(sys.intern(names[name]))
        elif not weak:
            by_version[0].append(sys.intern(names[name]))
    versioned = tuple(
        VersionNeed(names[file], names[aux.name], tuple(by_version[aux.other & _VERSION_INDEX]) if aux.other else ())
        for file, aux in needs
        if not aux.flags & _WEAK_VERSION
    )
    return Imports(versioned, tuple(by_version[0]))


def relocated_imports(image: Image) -> set[str]:
    """The imports that the loader fails without: it only looks up what a relocation names, and a weak one may lack."""
    table = _dynamic_symbols(image)
    symbols, copied = list(image.formats.symbol.unpack_all(table)), _copied_indexes(image, table)
    # MIPS binds through its global offset table, without relocations.
    named = range(len(symbols)) if image.header.machine == elf.EM_MIPS else {index for index, _ in _relocations(image)}
    imported = (one for index, one in enumerate(symbols) if index in named and (not one.shndx or index in copied))
    return set(image.strings(one.name for one in imported if one.info >> 4 != _WEAK).values())


def overridable_names(image: Image) -> set[str]:
    """The file's own strong symbols that it looks up like imports, so that an earlier file's namesake would win."""
    named = {index for index, _ in _relocations(image)}
    symbols = enumerate(image.formats.symbol.unpack_all(_dynamic_symbols(image)))
    own = (one.name for index, one in symbols if index in named and one.shndx and one.info >> 4 == _GLOBAL)
    return set(image.strings(own).values())


def unique_bindings(image: Image) -> Iterator[tuple[int, bytes]]:
    """For each symbol that is one in the whole process, the offset of its binding, and the byte for an ordinary one."""
    codec = image.formats.symbol
    for index, symbol in enumerate(codec.unpack_all(_dynamic_symbols(image))):
        if symbol.info >> 4 == _UNIQUE:
            start = image.offset_of(image.tags[elf.DT_SYMTAB]) + index * codec.size
            yield start + (4 if image.formats.bits == 64 else 12), bytes([_GLOBAL << 4 | symbol.info & 0xF])


def _copied_indexes(image: Image, table: bytes) -> set[int]:
    """A program defines the variables that it imports, and has the loader fill each by a relocation at its address."""
    if image.segment(elf.PT_INTERP) is None:
        return set()
    codec = image.formats.symbol
    named = ((index, address) for index, address in _relocations(image) if 0 < index < len(table) // codec.size)
    symbols = ((index, address, codec.unpack(table, index * codec.size)) for index, address in named)
    return {index for index, address, symbol in symbols if symbol.shndx and symbol.value == address}


def _relocations(image: Image) -> Iterator[tuple[int, int]]:
    """The symbol index and the address of each. The many that name no symbol come first, and are skipped."""
    tags, is_wide = image.tags, image.formats.bits == 64
    tables = (
        (elf.DT_REL, elf.DT_RELSZ, tags.get(elf.DT_RELCOUNT, 0), False),
        (elf.DT_RELA, elf.DT_RELASZ, tags.get(elf.DT_RELACOUNT, 0), True),
        (elf.DT_JMPREL, elf.DT_PLTRELSZ, 0, tags.get(elf.DT_PLTREL) == elf.DT_RELA),
    )
    for address, size, skipped, has_addend in tables:
        record = Struct(image.formats.order + ("Q" if is_wide else "I") * (3 if has_addend else 2))
        count = tags.get(size, 0) // record.size - skipped
        if tags.get(address) and count > 0:
            table = image.read(image.offset_of(tags[address]) + skipped * record.size, count * record.size)
            yield from ((fields[1] >> (32 if is_wide else 8), fields[0]) for fields in record.iter_unpack(table))


def read_exports(image: Image, wanted: Wanted) -> Exports:
    """Find which of the `wanted` references the file answers. Keeping all that it defines would take much memory."""
    table, codec = _dynamic_symbols(image), image.formats.symbol
    name, info, section = map(codec.fields.index, ("name", "info", "shndx"))
    offsets = [
        symbol[name] if symbol[section] and symbol[info] >> 4 != _LOCAL else 0
        for symbol in codec.struct.iter_unpack(table)
    ]
    names: dict[int, str] = {}
    for batch, texts in image.string_batches(filter(None, offsets)):
        names.update(compress(zip(batch, texts, strict=True), map(wanted.__contains__, texts)))
    has_table, versions = elf.DT_VERSYM in image.tags, _defined_versions(image)
    marks = _version_marks(image, len(offsets)) if has_table and names else repeat(0)
    answered = (
        symbol
        for offset, mark in compress(zip(offsets, marks, strict=False), map(names.__contains__, offsets))
        for symbol in wanted[names[offset]]
        if _answers(mark, versions, symbol)
    )
    return Exports(frozenset(answered), frozenset(versions.values()), has_table)


def _answers(mark: int, versions: dict[int, str], reference: Symbol) -> bool:
    """Whether a definition with this entry of the version table answers a reference, as glibc's check_match decides."""
    index, is_hidden = mark & _VERSION_INDEX, mark & _HIDDEN
    if reference.version is None:
        # A file from before the library had versions gets the first one, or else the default.
        return index <= _FIRST_VERSION or not is_hidden
    return versions.get(index) == reference.version if index >= _FIRST_VERSION else not is_hidden


def _version_marks(image: Image, count: int) -> tuple[int, ...]:
    """The version table's entries for the first `count` symbols."""
    return image.formats.numbers("H", image.read(image.offset_of(image.tags[elf.DT_VERSYM]), 2 * count))


def exported_names(image: Image) -> Iterator[str]:
    return _defined(image, _dynamic_symbols(image), image.string_table, local=False)


def defined_names(image: Image) -> Iterator[str]:
    """What `nm` shows as defined: the exports and, unless the file is stripped, the local symbols."""
    yield from exported_names(image)
    section = next((section for section in image.sections if section.type == elf.SHT_SYMTAB), None)
    if section and section.link < len(image.sections):
        names = image.sections[section.link]
        table = image.read(section.offset, section.size - section.size % image.formats.symbol.size)
        yield from _defined(image, table, range(names.offset, names.offset + names.size), local=True)


def _defined_versions(image: Image) -> dict[int, str]:
    """The names of the file's own versions, by their index."""
    if elf.DT_VERDEF not in image.tags:
        return {}
    chain = image.chain(image.formats.verdef, image.offset_of(image.tags[elf.DT_VERDEF]))
    offsets = {entry.ndx: image.formats.numbers("I", image.read(at + entry.aux, 4))[0] for at, entry in chain}
    names = image.strings(offsets.values())
    return {index: names[offset] for index, offset in offsets.items()}


def last_section_with_exports(image: Image) -> int:
    """The highest section index that a dynamic symbol holds."""
    codec = image.formats.symbol
    field = codec.fields.index("shndx")
    indexes = {symbol[field] for symbol in codec.struct.iter_unpack(_dynamic_symbols(image))}
    if elf.SHN_XINDEX in indexes:
        return len(image.sections) - 1
    return max((index for index in indexes if index < elf.SHN_LORESERVE), default=0)


def _defined(image: Image, table: bytes, names: range, local: bool) -> Iterator[str]:
    codec = image.formats.symbol
    name, info, section = map(codec.fields.index, ("name", "info", "shndx"))
    indexes = [
        symbol[name]
        for symbol in codec.struct.iter_unpack(table)
        if symbol[section] and symbol[name] and (local or symbol[info] >> 4 != _LOCAL)
    ]
    return (text for _, text in image.iter_strings(indexes, names))


def _dynamic_symbols(image: Image) -> bytes:
    if elf.DT_SYMTAB not in image.tags:
        return b""
    address = image.tags[elf.DT_SYMTAB]
    return image.read(image.offset_of(address), _count(image, address) * image.formats.symbol.size)


def _count(image: Image, address: int) -> int:
    """Count the dynamic symbols. Nothing that the loader reads says; failing a section, the hash table implies it."""
    for section in image.sections:
        if section.type == elf.SHT_DYNSYM and section.addr == address:
            return section.size // image.formats.symbol.size
    if elf.DT_HASH in image.tags:
        wide = image.header.machine == elf.EM_S390 and image.formats.bits == 64
        start = image.read(image.offset_of(image.tags[elf.DT_HASH]), 16 if wide else 8)
        return image.formats.numbers("Q" if wide else "I", start)[1]
    if elf.DT_GNU_HASH in image.tags:
        return _count_by_gnu_hash(image, image.offset_of(image.tags[elf.DT_GNU_HASH]))
    return 0


def _count_by_gnu_hash(image: Image, offset: int) -> int:
    bucket_count, first_hashed, bloom_words = image.formats.numbers("I", image.read(offset, 12))
    buckets = offset + 16 + bloom_words * image.formats.bits // 8
    index = max(image.formats.numbers("I", image.read(buckets, 4 * bucket_count)), default=0)
    if index < first_hashed:
        return first_hashed
    last_chain = buckets + 4 * (bucket_count + index - first_hashed)
    for length, link in enumerate(image.formats.numbers("I", image.reader.read(last_chain, 4 * _CHAIN_STEP)), 1):
        if link & 1:
            return index + length
    raise ElfError("its symbol hash table does not end")

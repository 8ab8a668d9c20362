"""The symbols that an ELF file imports and defines."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.model import Imports, VersionNeed
from wheelsmith.errors import ElfError

_LOCAL, _WEAK = 0, 2
_VERSION_INDEX = 0x7FFF
_WEAK_VERSION = 2
_CHAIN_STEP = 4096


def read_imports(image: Image) -> Imports:
    table = _dynamic_symbols(image)
    codec = image.formats.symbol
    name, info, section = map(codec.fields.index, ("name", "info", "shndx"))
    undefined = [
        (index, symbol[name], symbol[info] >> 4 == _WEAK)
        for index, symbol in enumerate(codec.struct.iter_unpack(table))
        if not symbol[section] and symbol[name]
    ]
    versions: tuple[int, ...] = ()
    if undefined and elf.DT_VERSYM in image.tags:
        raw = image.read(image.offset_of(image.tags[elf.DT_VERSYM]), 2 * undefined[-1][0] + 2)
        versions = image.formats.numbers("H", raw)
    needs = [(need.file, aux) for _, need, auxes in image.version_needs for aux in auxes]
    names = image.strings(
        [*(name for _, name, _ in undefined), *(file for file, _ in needs), *(aux.name for _, aux in needs)]
    )
    by_version: defaultdict[int, list[str]] = defaultdict(list)
    for index, name, weak in undefined:
        version = versions[index] & _VERSION_INDEX if versions else 0
        # The indexes 0 and 1 both mean no version.
        if version > 1:
            by_version[version].append(sys.intern(names[name]))
        elif not weak:
            by_version[0].append(sys.intern(names[name]))
    versioned = tuple(
        VersionNeed(names[file], names[aux.name], tuple(by_version[aux.other & _VERSION_INDEX]) if aux.other else ())
        for file, aux in needs
        if not aux.flags & _WEAK_VERSION
    )
    return Imports(versioned, tuple(by_version[0]))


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


def defined_versions(image: Image) -> set[str]:
    if elf.DT_VERDEF not in image.tags:
        return set()
    chain = image.chain(image.formats.verdef, image.offset_of(image.tags[elf.DT_VERDEF]))
    indexes = [image.formats.numbers("I", image.read(offset + entry.aux, 4))[0] for offset, entry in chain]
    return set(image.strings(indexes).values())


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

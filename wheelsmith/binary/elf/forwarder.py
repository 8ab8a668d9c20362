"""Builds a library that only needs another one.

Wheels cannot hold symbolic links, and a second copy of a library would be loaded a second time. `dlsym` on a
handle searches its dependencies too, so this serves as the second name.
"""

import struct

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image, encode
from wheelsmith.binary.elf.records import Dynamic, Section, Segment, align_up
from wheelsmith.blob import Reader

_SECTION_NAMES = (".hash", ".dynsym", ".dynstr", ".dynamic", ".shstrtab")
_ALIGNMENT = 1 << 16


def _string_table(*texts: str) -> tuple[bytes, list[int]]:
    table, indexes = b"\0", []
    for text in texts:
        indexes.append(len(table))
        table += encode(text) + b"\0"
    return table, indexes


def build_forwarder(model: Reader, name: str, library: str, search_path: str) -> bytes:
    """A library called `name`, for the same machine as `model`, that loads `library` from `search_path`."""
    image = Image(model)
    formats = image.formats
    strings, (soname, needed, rpath) = _string_table(name, library, search_path)
    section_names, name_indexes = _string_table(*_SECTION_NAMES)
    word = "Q" if image.header.machine == elf.EM_S390 and formats.bits == 64 else "I"
    empty_hash = struct.pack(f"{formats.order}4{word}", 1, 1, 0, 0)

    hash_at = formats.header.size + 3 * formats.segment.size
    symbols_at = hash_at + len(empty_hash)
    strings_at = symbols_at + formats.symbol.size
    dynamic_at = align_up(strings_at + len(strings), 8)
    tags = {
        elf.DT_NEEDED: needed, elf.DT_SONAME: soname, elf.DT_RPATH: rpath, elf.DT_HASH: hash_at,
        elf.DT_STRTAB: strings_at, elf.DT_SYMTAB: symbols_at, elf.DT_STRSZ: len(strings),
        elf.DT_SYMENT: formats.symbol.size, elf.DT_NULL: 0,
    }  # fmt: skip
    dynamic = formats.dynamic.pack(*map(Dynamic._make, tags.items()))
    end = dynamic_at + len(dynamic)
    sections_at = align_up(end + len(section_names), 8)

    writable, allocated, changing = elf.PF_R | elf.PF_W, elf.SHF_ALLOC, elf.SHF_ALLOC | elf.SHF_WRITE
    segments = formats.segment.pack(
        Segment(elf.PT_LOAD, writable, 0, 0, 0, end, end, _ALIGNMENT),
        Segment(elf.PT_DYNAMIC, writable, dynamic_at, dynamic_at, dynamic_at, len(dynamic), len(dynamic), 8),
        Segment(elf.PT_GNU_STACK, writable, 0, 0, 0, 0, 0, 16),
    )
    described = (
        (0, 0, 0, 0, 0, 0, 0, 0, 0),
        (elf.SHT_HASH, allocated, hash_at, hash_at, len(empty_hash), 2, 0, 4, len(empty_hash) // 4),
        (elf.SHT_DYNSYM, allocated, symbols_at, symbols_at, formats.symbol.size, 3, 1, 4, formats.symbol.size),
        (elf.SHT_STRTAB, allocated, strings_at, strings_at, len(strings), 0, 0, 1, 0),
        (elf.SHT_DYNAMIC, changing, dynamic_at, dynamic_at, len(dynamic), 3, 0, 8, formats.dynamic.size),
        (elf.SHT_STRTAB, 0, 0, end, len(section_names), 0, 0, 1, 0),
    )
    sections = [Section(index, *rest) for index, rest in zip([0, *name_indexes], described, strict=True)]
    header = image.header._replace(
        type=elf.ET_DYN, entry=0, phoff=formats.header.size, phnum=3, shoff=sections_at,
        shentsize=formats.section.size, shnum=len(sections), shstrndx=len(sections) - 1,
    )  # fmt: skip
    loaded = formats.header.pack(header) + segments + empty_hash + bytes(formats.symbol.size) + strings
    content = loaded.ljust(dynamic_at, b"\0") + dynamic + section_names
    return content.ljust(sections_at, b"\0") + formats.section.pack(*sections)

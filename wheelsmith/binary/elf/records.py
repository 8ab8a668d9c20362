"""The constants and records of elf(5), for every class and byte order."""

from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from struct import Struct
from typing import Generic, NamedTuple, TypeVar

ET_EXEC, ET_DYN = 2, 3
PT_NULL, PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 0, 1, 2, 3, 4, 6
PT_GNU_EH_FRAME, PT_GNU_STACK, PT_GNU_PROPERTY = 0x6474E550, 0x6474E551, 0x6474E553
PF_X, PF_W, PF_R = 1, 2, 4
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_HASH, SHT_DYNAMIC = 0, 1, 2, 3, 4, 5, 6
SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 7, 8, 9, 11
SHF_WRITE, SHF_ALLOC, SHF_INFO_LINK = 1, 2, 0x40
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_STRSZ, DT_SYMENT = 0, 1, 4, 5, 6, 7, 10, 11
DT_SONAME, DT_RPATH, DT_REL, DT_DEBUG, DT_JMPREL, DT_RUNPATH, DT_RELR = 14, 15, 17, 21, 23, 29, 36
DT_PLTRELSZ, DT_RELASZ, DT_RELSZ, DT_PLTREL = 2, 8, 18, 20
DT_GNU_HASH, DT_VERSYM, DT_FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
DT_RELACOUNT, DT_RELCOUNT = 0x6FFFFFF9, 0x6FFFFFFA
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
DT_AUXILIARY, DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF
DF_1_PIE = 0x08000000
EM_386, EM_MIPS, EM_PPC64, EM_S390, EM_ARM, EM_X86_64 = 3, 8, 21, 22, 40, 62
EM_AARCH64, EM_RISCV, EM_LOONGARCH = 183, 243, 258
SMALLEST_PAGE = 4096
# The tags whose value is a string, and those that alone point at a table.
NAME_TAGS = (DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH)
TABLE_TAGS = frozenset({DT_HASH, DT_GNU_HASH, DT_SYMTAB, DT_STRTAB, DT_VERSYM, DT_VERDEF, DT_VERNEED})


class Block(NamedTuple):
    """Bytes of the file that move together."""

    start: int
    end: int
    alignment: int

    def holds(self, offset: int, size: int) -> bool:
        return size > 0 and self.start <= offset and offset + size <= self.end


class FileHeader(NamedTuple):
    """Elf_Ehdr."""

    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Segment(NamedTuple):
    """Elf_Phdr: a program header."""

    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int

    @property
    def end(self) -> int:
        """The offset just past its bytes in the file."""
        return self.offset + self.filesz


class Section(NamedTuple):
    """Elf_Shdr: a section header."""

    name: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int

    @property
    def end(self) -> int:
        """The offset just past its bytes in the file."""
        return self.offset if self.type in (SHT_NULL, SHT_NOBITS) else self.offset + self.size

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SHF_ALLOC)

    @property
    def block(self) -> Block:
        return Block(self.offset, self.end, self.addralign)


class Dynamic(NamedTuple):
    """Elf_Dyn: an entry of the dynamic section."""

    tag: int
    val: int


class Symbol(NamedTuple):
    """Elf_Sym."""

    name: int
    info: int
    other: int
    shndx: int
    value: int
    size: int


class Verneed(NamedTuple):
    """Elf_Verneed: a library from which symbol versions are needed."""

    version: int
    cnt: int
    file: int
    aux: int
    next: int


class Vernaux(NamedTuple):
    """Elf_Vernaux: one of those versions."""

    hash: int
    flags: int
    other: int
    name: int
    next: int


class Verdef(NamedTuple):
    """Elf_Verdef: a version that the file defines."""

    version: int
    flags: int
    ndx: int
    cnt: int
    hash: int
    aux: int
    next: int


Record = TypeVar("Record", FileHeader, Segment, Section, Dynamic, Symbol, Verneed, Vernaux, Verdef)
# ELF32 has the fields of these two in another order.
_SEGMENT_32 = ("type", "offset", "vaddr", "paddr", "filesz", "memsz", "flags", "align")
_SYMBOL_32 = ("name", "value", "size", "info", "other", "shndx")


class Codec(Generic[Record]):
    """Packs and unpacks one kind of record. `fields` is their order in the file, if that is not the record's own."""

    def __init__(self, record: type[Record], layout: str, fields: tuple[str, ...] = ()) -> None:
        self._record: type[Record] = record
        self.fields = fields or record._fields
        self.struct = Struct(layout)
        self.size = self.struct.size
        self._from_file = itemgetter(*map(self.fields.index, record._fields))
        self._to_file = itemgetter(*map(record._fields.index, self.fields))

    def unpack(self, data: bytes, offset: int = 0) -> Record:
        return self._record._make(self._from_file(self.struct.unpack_from(data, offset)))

    def unpack_all(self, data: bytes) -> Iterator[Record]:
        return map(self._record._make, map(self._from_file, self.struct.iter_unpack(data)))

    def pack(self, *records: Record) -> bytes:
        return b"".join(self.struct.pack(*self._to_file(record)) for record in records)


class Formats:
    """The codecs for one ELF class and byte order."""

    def __init__(self, bits: int, little_endian: bool) -> None:
        self.bits, self.little_endian = bits, little_endian
        self.order = order = "<" if little_endian else ">"
        word = "Q" if bits == 64 else "I"
        self.header = Codec(FileHeader, f"{order}16sHHI3{word}I6H")
        self.section = Codec(Section, f"{order}II4{word}II2{word}")
        self.dynamic = Codec(Dynamic, f"{order}2{word}")
        self.segment = Codec(Segment, f"{order}II6Q") if bits == 64 else Codec(Segment, f"{order}8I", _SEGMENT_32)
        self.symbol = Codec(Symbol, f"{order}IBBHQQ") if bits == 64 else Codec(Symbol, f"{order}IIIBBH", _SYMBOL_32)
        self.verneed = Codec(Verneed, f"{order}HHIII")
        self.vernaux = Codec(Vernaux, f"{order}IHHII")
        self.verdef = Codec(Verdef, f"{order}HHHHIII")

    def numbers(self, code: str, data: bytes) -> tuple[int, ...]:
        """Unpack as many numbers of one `struct` code as the data holds."""
        return Struct(f"{self.order}{len(data) // Struct('=' + code).size}{code}").unpack_from(data)


formats_for = cache(Formats)


def align_up(value: int, alignment: int) -> int:
    return value + -value % max(alignment, 1)

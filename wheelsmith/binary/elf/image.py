"""The structure of one ELF file, read as the loader does: from program headers, with sections optional."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat, takewhile
from typing import Generic, TypeVar

from wheelsmith import limits
from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.records import Codec, Dynamic, Record, Section, Segment, Vernaux, Verneed
from wheelsmith.binary.model import ELF_MAGIC
from wheelsmith.blob import Reader
from wheelsmith.errors import ElfError

_STRING_WINDOW = 64 * limits.KIB
_NAMES_AT_ONCE = 4096
_LARGE_PAGE_MACHINES = (elf.EM_PPC64, elf.EM_AARCH64, elf.EM_LOONGARCH)


Value = TypeVar("Value")


class _lazy(Generic[Value]):
    """A cached property. Python 3.11's has one lock for all instances, so only one file could inflate at a time."""

    def __init__(self, compute: Callable[["Image"], Value]) -> None:
        self._compute = compute

    def __get__(self, image: "Image", owner: type) -> Value:
        value = vars(image)[self._compute.__name__] = self._compute(image)
        return value


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


class Image:
    """An open ELF file. Each table is read when it is first asked for, and checked against the limits."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        ident = self.read(0, 16)
        if ident[:4] != ELF_MAGIC or ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise ElfError("it has no valid ELF header")
        self.formats = elf.formats_for(32 * ident[4], ident[5] == 1)
        self.header = self.record(self.formats.header, 0)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.reader.size:
            raise ElfError("it is truncated: a table lies past the end of the file")
        limits.enforce("the size of an ELF table", size, limits.ELF_TABLE_BYTES)
        return self.reader.read(offset, size)

    def record(self, codec: Codec[Record], offset: int) -> Record:
        return codec.unpack(self.read(offset, codec.size))

    def table(self, codec: Codec[Record], offset: int, count: int) -> list[Record]:
        return list(codec.unpack_all(self.read(offset, count * codec.size)))

    @_lazy
    def segments(self) -> list[Segment]:
        if self.header.phnum and self.header.phentsize != self.formats.segment.size:
            raise ElfError("its program headers have the wrong size")
        return self.table(self.formats.segment, self.header.phoff, self.header.phnum)

    @_lazy
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == elf.PT_LOAD]

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    @_lazy
    def sections(self) -> list[Section]:
        """The section headers; none if their table is absent or unusable, which the loader does not mind."""
        header, codec = self.header, self.formats.section
        if not header.shoff or header.shentsize != codec.size or header.shoff + codec.size > self.reader.size:
            return []
        count = header.shnum or self.record(codec, header.shoff).size
        if header.shoff + count * codec.size > self.reader.size:
            return []
        limits.enforce("the number of ELF sections", count, limits.ELF_SECTIONS)
        return self.table(codec, header.shoff, count)

    @_lazy
    def names_index(self) -> int | None:
        """The index of the section that holds the names of the sections."""
        index = self.header.shstrndx
        if index == elf.SHN_XINDEX and self.sections:
            index = self.sections[0].link
        return index if 0 < index < len(self.sections) else None

    @_lazy
    def section_names(self) -> bytes:
        """The string table that the sections' names index."""
        if self.names_index is None:
            return b""
        table = self.sections[self.names_index]
        return self.read(table.offset, table.size)

    def sections_named(self, *names: str) -> list[Section]:
        wanted = tuple(encode(name) + b"\0" for name in names)
        return [s for s in self.sections if s.type != elf.SHT_NOBITS and self.section_names.startswith(wanted, s.name)]

    @property
    def program_headers(self) -> range:
        """Where the table of segments lies in the file."""
        return range(self.header.phoff, self.header.phoff + len(self.segments) * self.formats.segment.size)

    @property
    def largest_page(self) -> int:
        """The largest page size that the file must be ready for: that of its segments, or of its kernels."""
        kernels = 1 << 16 if self.header.machine in _LARGE_PAGE_MACHINES else elf.SMALLEST_PAGE
        return max([kernels, *(load.align for load in self.loads)])

    def offset_of(self, address: int) -> int:
        """Where in the file the bytes at an address come from."""
        for load in self.loads:
            if load.vaddr <= address < load.vaddr + load.filesz:
                return load.offset + address - load.vaddr
        raise ElfError(f"its dynamic section points at {address:#x}, which no segment holds")

    @_lazy
    def dynamic(self) -> list[Dynamic]:
        segment, codec = self.segment(elf.PT_DYNAMIC), self.formats.dynamic
        if segment is None:
            return []
        count = segment.filesz // codec.size
        limits.enforce("the number of dynamic entries", count, limits.ELF_DYNAMIC_ENTRIES)
        return list(takewhile(lambda entry: entry.tag != elf.DT_NULL, self.table(codec, segment.offset, count)))

    @_lazy
    def tags(self) -> dict[int, int]:
        """The last value of each tag, which is the one that the loader takes."""
        return dict(self.dynamic)

    @_lazy
    def string_table(self) -> range:
        """Where in the file the dynamic string table lies."""
        if elf.DT_STRTAB not in self.tags:
            return range(0)
        start = self.offset_of(self.tags[elf.DT_STRTAB])
        end = start + self.tags.get(elf.DT_STRSZ, 0)
        if end > self.reader.size:
            raise ElfError("it is truncated: its string table lies past the end of the file")
        return range(start, end)

    def strings(self, indexes: Iterable[int], table: range | None = None) -> dict[int, str]:
        return dict(self.iter_strings(indexes, table))

    def iter_strings(self, indexes: Iterable[int], table: range | None = None) -> Iterator[tuple[int, str]]:
        for offsets, strings in self.string_batches(indexes, table):
            yield from zip(offsets, strings, strict=True)

    def string_batches(
        self, indexes: Iterable[int], table: range | None = None
    ) -> Iterator[tuple[list[int], list[str]]]:
        """Read the strings at these offsets, in order and a window at a time: the table may be huge."""
        table = self.string_table if table is None else table
        offsets, done, total = sorted(set(indexes)), 0, 0
        while done < len(offsets):
            start = offsets[done]
            window = self._names_from(start, table)
            stop = bisect_left(offsets, start + len(window), done, min(done + _NAMES_AT_ONCE, len(offsets)))
            batch, done = offsets[done:stop], stop
            starts = [offset - start for offset in batch]
            ends = list(map(window.find, repeat(0), starts))
            # Names may overlap, so their sum is not bounded by the table's size.
            total += sum(ends) - sum(starts)
            limits.enforce("the size of the names in an ELF table", total, 4 * limits.ELF_TABLE_BYTES)
            names = map(window.__getitem__, map(slice, starts, ends))
            # Decoding them as one text is several times faster.
            yield batch, decode(b"\0".join(names)).split("\0")

    def _names_from(self, index: int, table: range) -> bytes:
        """A window of whole names that starts at an index of a string table."""
        left, size = table.stop - table.start - index, _STRING_WINDOW
        while left > 0:
            limits.enforce("the length of an ELF name", size // 4, limits.ELF_STRING_BYTES)
            window = self.read(table.start + index, min(size, left))
            if end := window.rfind(0) + 1:
                return window[:end]
            if size >= left:
                break
            size *= 4
        raise ElfError("a name lies outside its string table")

    def chain(self, codec: Codec[Record], offset: int) -> Iterator[tuple[int, Record]]:
        """Follow records that each end in the distance to the next, and yield each with its offset."""
        for _ in range(limits.ELF_DYNAMIC_ENTRIES):
            record = self.record(codec, offset)
            yield offset, record
            distance = record[-1]
            if not distance:
                return
            offset += distance
        raise ElfError("its symbol version table does not end")

    @_lazy
    def version_needs(self) -> list[tuple[int, Verneed, list[Vernaux]]]:
        """Each record with its offset and the versions that it asks for."""
        if elf.DT_VERNEED not in self.tags:
            return []
        needs, total = [], 0
        for offset, need in self.chain(self.formats.verneed, self.offset_of(self.tags[elf.DT_VERNEED])):
            versions = [aux for _, aux in self.chain(self.formats.vernaux, offset + need.aux)]
            total += len(versions)
            limits.enforce("the number of symbol versions", total, limits.ELF_DYNAMIC_ENTRIES)
            needs.append((offset, need, versions))
        return needs

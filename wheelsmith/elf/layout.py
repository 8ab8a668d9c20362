"""Finds room in an ELF file for longer tables, in a way that survives `strip`.

All that grows goes into one new segment at the end. The program header table, which must list that segment,
grows where it is, and the tables in its way move out. Code and data never move.
"""

from typing import NamedTuple

from wheelsmith.elf import records as elf
from wheelsmith.elf.image import Image
from wheelsmith.elf.records import Dynamic, Section, Segment, align_up
from wheelsmith.errors import ElfError

Write = tuple[int, bytes | range]

# Tables that only a dynamic tag points at.
_TABLE_TAGS = frozenset(
    {elf.DT_HASH, elf.DT_GNU_HASH, elf.DT_SYMTAB, elf.DT_STRTAB, elf.DT_VERSYM, elf.DT_VERDEF, elf.DT_VERNEED}
)
# Contents that only a program header points at.
_NOTE_SEGMENTS = (elf.PT_INTERP, elf.PT_NOTE, elf.PT_GNU_PROPERTY)
# aarch64, ppc64 and loongarch64 kernels may use 64 KiB pages.
_LARGE_PAGE_MACHINES = (21, 183, 258)
# llvm-strip takes a section at a segment's very start to belong to the segment before.
_PADDING = 16
# patchelf 0.17, run on our output, grows the table without seeing what follows it.
_SPARE_HEADERS = 4
_SECTION_NAMES_LIMIT = 1 << 24
_PAGE = 4096


class _Block(NamedTuple):
    """Bytes of the file that move together."""

    start: int
    end: int
    alignment: int


class Layout:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._formats = image.formats
        self._header = image.header
        self._segments = list(image.segments)
        self._sections = list(image.sections)
        self._overwrites: list[tuple[int, bytes]] = []
        self._new_headers: list[Segment] = []
        self._tail: list[Write] = []
        self._end = image.source.size
        self._address_shift = 0
        self.dynamic = list(image.dynamic)

    def overwrite(self, offset: int, data: bytes) -> None:
        self._overwrites.append((offset, data))

    def clear_execstack(self) -> None:
        if self._image.segment(elf.PT_GNU_STACK) is None:
            self._new_headers.append(Segment(elf.PT_GNU_STACK, elf.PF_R | elf.PF_W, 0, 0, 0, 0, 0, 16))
        self._segments = [
            segment._replace(flags=segment.flags & ~elf.PF_X) if segment.type == elf.PT_GNU_STACK else segment
            for segment in self._segments
        ]

    def writes(self, new_strings: bytes) -> list[Write]:
        image, formats = self._image, self._formats
        dynamic = self._dynamic_segment()
        outgrown = (len(self.dynamic) + 1) * formats.dynamic.size > dynamic.filesz
        if new_strings or outgrown or self._new_headers:
            self._append_segment(new_strings, outgrown)
        if self.dynamic != image.dynamic:
            dynamic = self._dynamic_segment()
            self.overwrite(dynamic.offset, formats.dynamic.pack(*self.dynamic).ljust(dynamic.filesz, b"\0"))
        if self._segments != image.segments:
            self.overwrite(self._header.phoff, formats.segment.pack(*self._segments))
        if self._header != image.header:
            self.overwrite(0, formats.header.pack(self._header))
        for index, (old, new) in enumerate(zip(image.sections, self._sections, strict=True)):
            if old != new:
                self.overwrite(self._header.shoff + index * formats.section.size, formats.section.pack(new))
        return [*self._tail, *self._overwrites]

    def _dynamic_segment(self) -> Segment:
        return next(segment for segment in self._segments if segment.type == elf.PT_DYNAMIC)

    def _append(self, data: bytes | range, alignment: int = 1) -> int:
        offset = align_up(self._end, alignment)
        self._tail += [(at, part) for at, part in ((self._end, bytes(offset - self._end)), (offset, data)) if part]
        self._end = offset + len(data)
        return offset

    def _append_segment(self, new_strings: bytes, move_dynamic: bool) -> None:
        image = self._image
        refuse_payload(image)
        smallest_page = 1 << 16 if self._header.machine in _LARGE_PAGE_MACHINES else _PAGE
        alignment = max(smallest_page, *(load.align for load in image.loads))
        top = align_up(max(load.vaddr + load.memsz for load in image.loads), alignment)
        start = self._append(bytes(_PADDING), _PADDING)
        self._address_shift = top + start % alignment - start

        strings = _Block(image.string_table.start, image.string_table.stop, 1)
        in_the_way = self._make_room(1 + len(self._new_headers))
        dynamic = self._dynamic_segment()
        if any(b.start < dynamic.offset + dynamic.filesz and dynamic.offset < b.end for b in (strings, *in_the_way)):
            raise ElfError("its dynamic section overlaps another table")
        for block in in_the_way:
            if block.start != strings.start:
                self._move(block)
        if new_strings or any(block.start == strings.start for block in in_the_way):
            self._move(strings, new_strings)
            size = len(image.string_table) + len(new_strings)
            self.dynamic = [Dynamic(tag, size if tag == elf.DT_STRSZ else val) for tag, val in self.dynamic]
        if move_dynamic:
            growth = (len(self.dynamic) + 1) * self._formats.dynamic.size - dynamic.filesz
            self._move(_Block(dynamic.offset, dynamic.offset + dynamic.filesz, self._formats.bits // 8), bytes(growth))

        flags = elf.PF_R | elf.PF_W if move_dynamic else elf.PF_R
        address, size = start + self._address_shift, self._end - start
        last_load = max(index for index, segment in enumerate(self._segments) if segment.type == elf.PT_LOAD)
        self._segments.insert(
            last_load + 1, Segment(elf.PT_LOAD, flags, start, address, address, size, size, alignment)
        )
        self._segments += self._new_headers
        self._header = self._header._replace(phnum=len(self._segments))
        self._point_at_program_headers()
        self._move_section_names()

    def _make_room(self, count: int) -> list[_Block]:
        """Free `count` program headers, and return what must move for that."""
        size = self._formats.segment.size
        table_end = self._header.phoff + len(self._segments) * size
        for room in (count + _SPARE_HEADERS, count):
            blocks = self._blocks_in(table_end, table_end + room * size)
            if blocks is not None:
                return blocks
        # A note's slot costs little: only debuggers read notes from memory. The property note must stay.
        notes = [segment for segment in self._segments if segment.type == elf.PT_NOTE]
        spare = sorted(notes, key=lambda note: note.align)
        if not self._image.segment(elf.PT_GNU_PROPERTY):
            spare = [note for note in spare if note.align < 8]
        if len(spare) >= count:
            for note in spare[:count]:
                self._segments.remove(note)
        else:
            self._relocate_program_headers(count)
        return []

    def _relocate_program_headers(self, count: int) -> None:
        """The last resort: it loads, but GNU strip may not keep it loadable."""
        if self._image.segment(elf.PT_INTERP):
            # Kernels before 5.18 look for a program's table at the first segment's distance from the file.
            first = self._image.loads[0]
            gap = self._address_shift - (first.vaddr - first.offset)
            if gap:
                raise ElfError(
                    "its program header table cannot grow, and it has no note whose slot could be taken",
                    hint="Link it with `-Wl,--build-id`",
                )
        size = (len(self._segments) + count) * self._formats.segment.size
        self._header = self._header._replace(phoff=self._append(bytes(size), 8))

    def _blocks_in(self, start: int, end: int) -> list[_Block] | None:
        """What lies between the two offsets, or None if any of it cannot move."""
        image = self._image
        holder = next((s for s in image.loads if s.offset <= self._header.phoff < s.offset + s.filesz), None)
        if holder is None or end > holder.offset + holder.filesz:
            return None
        notes = [
            _Block(segment.offset, segment.offset + segment.filesz, segment.align)
            for segment in image.segments
            if segment.type in _NOTE_SEGMENTS
        ]
        tables = {entry.val for entry in image.dynamic if entry.tag in _TABLE_TAGS}
        blocks = [block for block in notes if block.start < end and block.end > start]
        for section in image.sections[1:]:
            block = _Block(section.offset, section.offset + section.size, section.addralign)
            if section.type == elf.SHT_NOBITS or block.start >= end or block.end <= start:
                continue
            if section.flags & elf.SHF_ALLOC and section.addr in tables:
                blocks.append(block)
            elif not any(note.start <= block.start and block.end <= note.end for note in notes):
                return None
        merged = _merge(blocks)
        covered = sum(min(block.end, end) - max(block.start, start) for block in merged)
        # Without sections, bytes that no header explains may be anything.
        if not image.sections and covered < end - start:
            return None
        if any(block.end > image.source.size or block.alignment > _PAGE for block in merged):
            return None
        return merged

    def _move(self, block: _Block, growth: bytes = b"") -> None:
        """Copy a block into the new segment, and point every header and tag at the copy."""
        self._append(bytes(block.start % max(block.alignment, 1)), block.alignment)
        target = self._append(range(block.start, block.end))
        self._append(growth)
        distance = target - block.start

        def inside(offset: int, size: int) -> bool:
            return size > 0 and block.start <= offset and offset + size <= block.end

        def moved_segment(segment: Segment) -> Segment:
            if segment.type not in (*_NOTE_SEGMENTS, elf.PT_DYNAMIC) or not inside(segment.offset, segment.filesz):
                return segment
            offset, size = segment.offset + distance, segment.filesz + len(growth)
            address = offset + self._address_shift
            return segment._replace(offset=offset, vaddr=address, paddr=address, filesz=size, memsz=size)

        def moved_section(section: Section) -> Section:
            if section.type == elf.SHT_NOBITS or not section.flags & elf.SHF_ALLOC:
                return section
            if growth and section.offset == block.start and section.size:
                section = section._replace(size=block.end - block.start + len(growth))
            elif not inside(section.offset, section.size):
                return section
            offset = section.offset + distance
            return section._replace(offset=offset, addr=offset + self._address_shift)

        old_tags = self._image.tags
        addresses = {
            tag: offset + distance + self._address_shift
            for tag in _TABLE_TAGS & old_tags.keys()
            if inside(offset := self._image.offset_of(old_tags[tag]), 1)
        }
        self.dynamic = [Dynamic(tag, addresses.get(tag, val)) for tag, val in self.dynamic]
        self._segments = list(map(moved_segment, self._segments))
        self._sections = list(map(moved_section, self._sections))
        self._overwrites = [(at + distance if inside(at, len(data)) else at, data) for at, data in self._overwrites]

    def _point_at_program_headers(self) -> None:
        size = len(self._segments) * self._formats.segment.size
        for index, segment in enumerate(self._segments):
            if segment.type == elf.PT_PHDR:
                if segment.offset != self._header.phoff:
                    address = self._header.phoff + self._address_shift
                    segment = segment._replace(offset=self._header.phoff, vaddr=address, paddr=address)
                self._segments[index] = segment._replace(filesz=size, memsz=size)

    def _move_section_names(self) -> None:
        """patchelf, run on our output, takes the last section of the file to be one that it may displace."""
        index = self._image.names_index
        if index is None:
            return
        names = self._sections[index]
        fits = names.size < _SECTION_NAMES_LIMIT and names.offset + names.size <= self._image.source.size
        if fits and not names.flags & elf.SHF_ALLOC:
            self._sections[index] = names._replace(offset=self._append(range(names.offset, names.offset + names.size)))


def _merge(blocks: list[_Block]) -> list[_Block]:
    merged: list[_Block] = []
    for block in sorted(blocks):
        if merged and block.start < merged[-1].end:
            first = merged.pop()
            block = _Block(first.start, max(first.end, block.end), max(first.alignment, block.alignment))
        merged.append(block)
    return merged


def refuse_payload(image: Image) -> None:
    """Some programs find a payload by seeking from their own end."""
    if not image.sections:
        return
    explained = max(
        image.header.shoff + len(image.sections) * image.formats.section.size,
        *(segment.offset + segment.filesz for segment in image.segments),
        *(section.offset + section.size for section in image.sections[1:] if section.type != elf.SHT_NOBITS),
    )
    extra = image.source.size - explained
    last = image.source.read(max(explained, image.source.size - _PAGE), _PAGE)
    # patchelf pads with these two.
    if last.strip(b"\0X"):
        raise ElfError(
            f"it ends in {extra:,} bytes that are no part of the ELF file, and that an edit would bury or drop",
            hint="Give it the right RPATH and NEEDED entries before the payload is appended",
        )

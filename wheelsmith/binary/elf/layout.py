"""Finds room in an ELF file for longer tables, in a way that survives strip and patchelf.

All that grows goes to the end of the last segment, or into a new one if that segment cannot be extended. The program
header table, which must list a new segment, grows where it is, and the tables in its way move out. Code and data never
move. docs/architecture.md has the reasons for each rule.
"""

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.records import Block, Dynamic, Section, Segment, align_up
from wheelsmith.binary.elf.unloaded import append_block, append_section_table, loaded_blocks, merged, refuse_payload
from wheelsmith.blob import Rope
from wheelsmith.errors import ElfError
from wheelsmith.limits import MIB

# Contents that only a program header points at.
_NOTE_SEGMENTS = (elf.PT_INTERP, elf.PT_NOTE, elf.PT_GNU_PROPERTY)
# Its value counts from its own place in the dynamic section.
_DT_MIPS_RLD_MAP_REL = 0x70000035
# llvm-strip aligns a segment like any other that starts at the same offset, so no table starts ours.
_PADDING = 16
# patchelf 0.17, run on our output, grows the table without seeing what follows it.
_SPARE_HEADERS = 4
# A hole costs nothing in a wheel, but does once installed.
_LARGEST_HOLE = 16 * MIB
_PADDING_NAME = b".padding\0"


class Layout:
    """The headers and tables of one file while it is edited. Change `dynamic` and the rest, then call `finish`."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._formats = image.formats
        self._header = image.header
        self._segments = list(image.segments)
        self._sections = list(image.sections)
        self._section_names = b""
        self._overwrites: list[tuple[int, bytes]] = []
        self._new_headers: list[Segment] = []
        self._output = Rope([range(image.reader.size)])
        # What to add to an offset in the growing segment to get its address.
        self._address_shift = 0
        self.dynamic = list(image.dynamic)

    def overwrite(self, offset: int, data: bytes) -> None:
        self._overwrites.append((offset, data))

    def reserve_header(self) -> None:
        """Add a program header that says nothing yet."""
        self._new_headers.append(Segment(elf.PT_NULL, 0, 0, 0, 0, 0, 0, 0))

    def clear_execstack(self) -> None:
        if self._image.segment(elf.PT_GNU_STACK) is None:
            self._new_headers.append(Segment(elf.PT_GNU_STACK, elf.PF_R | elf.PF_W, 0, 0, 0, 0, 0, 16))
        self._segments = [
            segment._replace(flags=segment.flags & ~elf.PF_X) if segment.type == elf.PT_GNU_STACK else segment
            for segment in self._segments
        ]

    def finish(self, new_strings: bytes) -> Rope:
        """The edited file, with `new_strings` at the end of its string table."""
        image, formats = self._image, self._formats
        outgrown = (len(self.dynamic) + 1) * formats.dynamic.size > self._dynamic_segment().filesz
        if new_strings or outgrown or self._new_headers:
            self._grow(new_strings, outgrown)
        if self.dynamic != image.dynamic:
            self._write_dynamic()
        if self._segments != image.segments:
            self.overwrite(self._header.phoff, formats.segment.pack(*self._segments))
        if self._header != image.header:
            self.overwrite(0, formats.header.pack(self._header))
        for offset, data in self._overwrites:
            if offset + len(data) > self._output.size:
                raise ElfError("one of its tables lies outside its segments")
            self._output.overwrite(offset, data)
        return self._output

    def _dynamic_segment(self) -> Segment:
        return next(segment for segment in self._segments if segment.type == elf.PT_DYNAMIC)

    def _write_dynamic(self) -> None:
        old, new, codec = self._image.segment(elf.PT_DYNAMIC), self._dynamic_segment(), self._formats.dynamic
        assert old
        entries = list(self.dynamic)
        for index, entry in enumerate(entries):
            if entry.tag == _DT_MIPS_RLD_MAP_REL and self._header.machine == elf.EM_MIPS:
                distance = new.vaddr - old.vaddr + (index - self._image.dynamic.index(entry)) * codec.size
                entries[index] = entry._replace(val=(entry.val - distance) % (1 << self._formats.bits))
        self.overwrite(new.offset, codec.pack(*entries).ljust(new.filesz, b"\0"))

    def _grow(self, new_strings: bytes, move_dynamic: bool) -> None:
        """Insert the tables that grow between the loaded bytes and the unloaded ones."""
        image = self._image
        if image.sections:
            refuse_payload(image)
            self._section_names = image.section_names
        loaded_end = loaded_blocks(image)[-1].end
        strings = Block(image.string_table.start, image.string_table.stop, 1)
        # What GNU strip leaves of a segment with no section. Another strip would misalign it.
        self._segments = [segment for segment in self._segments if segment.type != elf.PT_LOAD or segment.memsz]

        # From here on, each call appends to the output: first to the growing segment, then what follows it.
        in_the_way: list[Block] = []
        if growing := self._extensible_segment(loaded_end):
            # A string table that an earlier edit left at the very end grows in place.
            overwrite_strings = bool(new_strings) and strings.end == loaded_end and strings.start >= growing.offset
            self._output = Rope([range(strings.start if overwrite_strings else loaded_end)])
            self._address_shift = growing.vaddr - growing.offset
        else:
            self._output = Rope([range(loaded_end)])
            has_room, in_the_way = self._make_room(1 + len(self._new_headers))
            growing = self._add_segment(relocate_headers=not has_room)
        self._anchor(growing)
        self._move_tables(in_the_way, strings, new_strings, move_dynamic)

        size = self._output.size - growing.offset
        # The loader writes to the dynamic section.
        flags = growing.flags | elf.PF_W if move_dynamic else growing.flags
        self._segments[self._segments.index(growing)] = growing._replace(flags=flags, filesz=size, memsz=size)
        self._list_loads_first()
        self._count_program_headers()
        self._append_unloaded(loaded_end)

    def _extensible_segment(self, loaded_end: int) -> Segment | None:
        """The last segment, if it ends the file's loaded bytes and its memory alike, as an earlier edit's does."""
        loads = [segment for segment in self._segments if segment.type == elf.PT_LOAD]
        if self._new_headers or len(loads) < 2:
            return None
        last = loads[-1]
        is_extensible = last.end == loaded_end and last.filesz == last.memsz and not last.flags & elf.PF_X
        return last if is_extensible else None

    def _add_segment(self, relocate_headers: bool) -> Segment:
        """Start a segment above the others, and return it while it is still empty."""
        image, output, page = self._image, self._output, self._image.largest_page
        if page > _LARGEST_HOLE:
            raise ElfError(f"its segments are aligned to {page:,} bytes")
        address = align_up(max(load.vaddr + load.memsz for load in image.loads), page)
        if relocate_headers:
            # GNU strip extends such a segment downwards, by up to a page.
            address += page
            start = self._offset_for_program_headers(address)
        else:
            start = align_up(output.size, _PADDING)
            address += start % page
        output.append_zeros(start - output.size)
        self._address_shift = address - start
        segment = Segment(elf.PT_LOAD, elf.PF_R, start, address, address, 0, 0, page)
        last_load = max(index for index, one in enumerate(self._segments) if one.type == elf.PT_LOAD)
        self._segments.insert(last_load + 1, segment)
        self._segments += self._new_headers
        if relocate_headers:
            self._relocate_program_headers(segment)
        else:
            output.append_zeros(_PADDING)
        return segment

    def _anchor(self, growing: Segment) -> None:
        """Give the segment a section that stays when a later patchelf moves the tables out."""
        stays = (one for one in self._sections if one.type == elf.SHT_PROGBITS and one.addr >= growing.vaddr)
        if self._sections and not any(one.is_loaded for one in stays):
            offset = self._output.append(bytes(_PADDING))
            self._sections.append(self._padding_section(growing, offset, offset + _PADDING))

    def _padding_section(self, load: Segment, start: int, end: int) -> Section:
        if _PADDING_NAME not in self._section_names:
            self._section_names += _PADDING_NAME
        name, address = self._section_names.index(_PADDING_NAME), load.vaddr + start - load.offset
        flags = elf.SHF_ALLOC | elf.SHF_WRITE if load.flags & elf.PF_W else elf.SHF_ALLOC
        return Section(name, elf.SHT_PROGBITS, flags, address, start, end - start, 0, 0, 1, 0)

    def _list_loads_first(self) -> None:
        """patchelf lists a table before the segment that it starts, and llvm-strip then misaligns that segment."""
        starts = {segment.offset for segment in self._segments if segment.type == elf.PT_LOAD and segment.offset}
        self._segments.sort(key=lambda one: one.type not in (elf.PT_LOAD, elf.PT_PHDR) and one.offset in starts)

    def _move_tables(self, in_the_way: list[Block], strings: Block, new_strings: bytes, move_dynamic: bool) -> None:
        dynamic = self._dynamic_segment()
        if any(block.start < dynamic.end and dynamic.offset < block.end for block in (strings, *in_the_way)):
            raise ElfError("its dynamic section overlaps another table")
        for block in in_the_way:
            if block.start != strings.start:
                self._move(block)
        if move_dynamic:
            growth = (len(self.dynamic) + 1) * self._formats.dynamic.size - dynamic.filesz
            self._move(Block(dynamic.offset, dynamic.end, self._formats.bits // 8), bytes(growth))
        if new_strings or any(block.start == strings.start for block in in_the_way):
            self._move(strings, new_strings)
            size = strings.end - strings.start + len(new_strings)
            self.dynamic = [Dynamic(tag, size if tag == elf.DT_STRSZ else val) for tag, val in self.dynamic]

    def _make_room(self, count: int) -> tuple[bool, list[Block]]:
        """Make room for `count` more program headers. Return whether there is any, and what must move for it."""
        size = self._formats.segment.size
        count -= len(self._image.segments) - len(self._segments)
        if count <= 0:
            return True, []
        table_end = self._image.program_headers.stop
        for room in (count + _SPARE_HEADERS, count):
            blocks = self._blocks_in(table_end, table_end + room * size)
            if blocks is not None:
                return True, blocks
        # A note's slot costs little: only debuggers read notes from memory. The property note must stay.
        notes = [segment for segment in self._segments if segment.type == elf.PT_NOTE]
        spare = sorted(notes, key=lambda note: note.align)
        if not self._image.segment(elf.PT_GNU_PROPERTY):
            spare = [note for note in spare if note.align < 8]
        if len(spare) < count:
            return False, []
        for note in spare[:count]:
            self._segments.remove(note)
        return True, []

    def _offset_for_program_headers(self, address: int) -> int:
        """Where in the file a segment at this address must start, if it is to hold the program headers."""
        if not self._image.segment(elf.PT_INTERP):
            return align_up(self._output.size, self._image.largest_page)
        # Kernels before 5.18 look for a program's table at the first segment's distance from the file.
        first = self._image.loads[0]
        offset = address - (first.vaddr - first.offset)
        if not 0 <= offset - self._output.size <= _LARGEST_HOLE:
            raise ElfError(
                "its program header table cannot grow, and it has no note whose slot could be taken",
                hint="Link it with `-Wl,--build-id`",
            )
        return offset

    def _relocate_program_headers(self, holder: Segment) -> None:
        """Put the table at the start of a new segment, right before a section, as GNU strip expects.

        Without a PT_PHDR, glibc would read it through any segment that shares its page of the file, even from bss.
        That entry has its holder's alignment because llvm-strip aligns the holder by it.
        """
        others = [segment for segment in self._segments if segment.type != elf.PT_PHDR]
        self._segments = [holder._replace(type=elf.PT_PHDR), *others]
        size = len(self._segments) * self._formats.segment.size
        self._header = self._header._replace(phoff=self._output.append(bytes(size)))

    def _blocks_in(self, start: int, end: int) -> list[Block] | None:
        """What lies between the two offsets, or None if any of it cannot move."""
        image = self._image
        holder = next((load for load in image.loads if load.offset <= self._header.phoff < load.end), None)
        if holder is None or end > holder.end:
            return None
        notes = [Block(one.offset, one.end, one.align) for one in image.segments if one.type in _NOTE_SEGMENTS]
        tables = {entry.val for entry in image.dynamic if entry.tag in elf.TABLE_TAGS}
        blocks = [block for block in notes if block.start < end and block.end > start]
        for section in image.sections:
            if section.offset >= end or section.end <= max(start, section.offset):
                continue
            if section.is_loaded and section.addr in tables:
                blocks.append(section.block)
            elif not any(note.holds(section.offset, section.size) for note in notes):
                return None
        blocks = merged(blocks)
        covered = sum(min(block.end, end) - max(block.start, start) for block in blocks)
        # Without sections, bytes that no header explains may be anything.
        if not image.sections and covered < end - start:
            return None
        return None if any(block.alignment > elf.SMALLEST_PAGE for block in blocks) else blocks

    def _move(self, block: Block, growth: bytes = b"") -> None:
        """Copy a block to the end of the growing segment, and point every header and tag at the copy."""
        image = self._image
        distance = append_block(self._output, image, block)
        self._output.append(growth)
        # Old places decide what moves: a new one may lie where another block was.
        for index, old in enumerate(image.sections):
            grows = bool(growth) and old.offset == block.start and old.end > old.offset
            if old.is_loaded and (grows or block.holds(old.offset, old.end - old.offset)):
                offset = old.offset + distance
                size = block.end - block.start + len(growth) if grows else old.size
                self._sections[index] = old._replace(offset=offset, addr=offset + self._address_shift, size=size)
        for index, segment in enumerate(self._segments):
            is_movable = segment.type in (*_NOTE_SEGMENTS, elf.PT_DYNAMIC) and segment in image.segments
            if is_movable and block.holds(segment.offset, segment.filesz):
                offset, size = segment.offset + distance, segment.filesz + len(growth)
                address = offset + self._address_shift
                self._segments[index] = segment._replace(
                    offset=offset, vaddr=address, paddr=address, filesz=size, memsz=size
                )
        addresses = {
            tag: offset + distance + self._address_shift
            for tag in elf.TABLE_TAGS & image.tags.keys()
            if block.holds(offset := image.offset_of(image.tags[tag]), 1)
        }
        self.dynamic = [Dynamic(tag, addresses.get(tag, val)) for tag, val in self.dynamic]
        self._overwrites = [
            (at + distance if block.holds(at, len(data)) else at, data) for at, data in self._overwrites
        ]

    def _count_program_headers(self) -> None:
        self._header = self._header._replace(phnum=len(self._segments))
        size = len(self._segments) * self._formats.segment.size
        for index, segment in enumerate(self._segments):
            if segment.type == elf.PT_PHDR:
                self._segments[index] = segment._replace(filesz=size, memsz=size)

    def _append_unloaded(self, loaded_end: int) -> None:
        """Put back what followed the loaded bytes."""
        image = self._image
        if not image.sections:
            self._output.append(range(loaded_end, image.reader.size))
            return
        following = [
            index
            for index, section in enumerate(image.sections)
            if not section.is_loaded and section.end > loaded_end and index != image.names_index
        ]
        if following:
            starts, ends, alignments = zip(*(image.sections[index].block for index in following), strict=True)
            distance = append_block(self._output, image, Block(min(starts), max(ends), max(alignments)))
            for index in following:
                self._sections[index] = image.sections[index]._replace(offset=image.sections[index].offset + distance)
        self._cover_empty_segments()
        self._header = append_section_table(
            self._output, image, self._header, self._sections, image.names_index, self._section_names
        )

    def _cover_empty_segments(self) -> None:
        """Give a section to each segment that has none left: GNU strip would empty the segment, and misalign it."""
        addresses = [section.addr for section in self._sections if section.is_loaded and section.size]
        headers_end = self._header.phoff + len(self._segments) * self._formats.segment.size
        for load in self._segments:
            if load.type != elf.PT_LOAD or any(load.vaddr <= one < load.vaddr + load.memsz for one in addresses):
                continue
            start = headers_end if load.offset <= self._header.phoff < load.end else load.offset
            if start < load.end:
                self._sections.append(self._padding_section(load, start, load.end))

"""Puts smaller blocks in the place of a section's blocks, and takes the freed pages out of the file.

The blocks move together only where relocations are all that points at them. Otherwise each stays where it is, with
zeros after it. Nothing outside the section ever changes its address.
"""

from collections.abc import Iterator, Mapping, Sequence
from struct import Struct
from typing import NamedTuple

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.layout import Layout
from wheelsmith.binary.elf.records import Section, Segment
from wheelsmith.binary.elf.unloaded import refuse_payload
from wheelsmith.blob import CHUNK, Part, Rope
from wheelsmith.errors import ElfError

# The relocation that adds the load address to its addend.
_RELATIVE = {elf.EM_X86_64: 8, elf.EM_AARCH64: 1027}
# Elf64_Rela: the address to fill, the kind, the addend. An Elf64_Sym is as long, with its value in the middle.
_TRIPLE = Struct("<QQQ")
_WORD = Struct("<Q")


class Row(NamedTuple):
    """A section, by its `span` in the file, and the `blocks` that it holds. It `is_whole` if the rest is padding."""

    span: range
    blocks: Sequence[range]
    is_whole: bool


class _Pointer(NamedTuple):
    """A relocation at `offset` in the file, which fills the address `slot` with that of the file offset `target`."""

    offset: int
    slot: int
    target: int


def plan_replacement(
    image: Image, rows: Sequence[Row], new: Mapping[range, Sequence[Part]]
) -> tuple[Rope, dict[int, int]]:
    """The file with new content for some blocks, at its old size; and by index, how much of each section is used."""
    output, used = Rope(), {}
    overwrites: list[tuple[int, bytes]] = []
    for row in (row for row in rows if any(block in new for block in row.blocks)):
        index, section = next(pair for pair in enumerate(image.sections) if _span(pair[1]) == row.span)
        if row.span.start < output.size or not section.is_loaded:
            continue
        pointers = list(_pointers_into(image, section))
        starts, targets = {block.start for block in row.blocks}, {pointer.target for pointer in pointers}
        can_move = row.is_whole and starts == targets and not _has_symbols(image, section)
        output.append(range(output.size, row.span.start))
        moved = {}
        for block in row.blocks:
            if can_move:
                alignment = min(block.start & -block.start, max(section.addralign, 1))
                output.append_zeros(-output.size % alignment)
            else:
                output.append(range(output.size, block.start))
            moved[block.start] = output.size
            is_pointed_into = not can_move and any(target in block[1:] for target in targets - starts)
            for part in [block] if is_pointed_into else new.get(block, [block]):
                output.append(part)
            output.append_zeros(0 if can_move else block.stop - output.size)
        if can_move:
            used[index] = output.size - row.span.start
            output.append_zeros(row.span.stop - output.size)
            for pointer in pointers:
                address = _WORD.pack(section.addr + moved[pointer.target] - section.offset)
                overwrites += [(pointer.offset + 2 * _WORD.size, address), (image.offset_of(pointer.slot), address)]
    output.append(range(output.size, image.reader.size))
    for offset, data in overwrites:
        if offset + len(data) > output.size:
            raise ElfError("a relocation lies outside the file")
        output.overwrite(offset, data)
    return output, used


def _span(section: Section) -> range:
    return range(section.offset, section.end)


def _triples(image: Image, start: int, size: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    step = CHUNK - CHUNK % _TRIPLE.size
    for offset in range(start, start + size, step):
        data = image.read(offset, min(step, start + size - offset) // _TRIPLE.size * _TRIPLE.size)
        yield from zip(range(offset, offset + len(data), _TRIPLE.size), _TRIPLE.iter_unpack(data), strict=True)


def _pointers_into(image: Image, section: Section) -> Iterator[_Pointer]:
    """Only RELA is read. With any other kind of relocation, some pointers would be missed, so none is given."""
    relative = _RELATIVE.get(image.header.machine)
    is_plain = image.header.type == elf.ET_DYN and image.formats.bits == 64 and image.formats.little_endian
    if relative and is_plain and elf.DT_RELA in image.tags and not image.tags.keys() & {elf.DT_REL, elf.DT_RELR}:
        first, end = section.addr, section.addr + section.size
        table = _triples(image, image.offset_of(image.tags[elf.DT_RELA]), image.tags.get(elf.DT_RELASZ, 0))
        for offset, (slot, kind, addend) in table:
            if first <= slot < end:
                # The section holds a pointer of its own. No block starts at this target.
                yield _Pointer(offset, slot, -1)
            elif first <= addend < end and kind == relative:
                yield _Pointer(offset, slot, section.offset + addend - first)


def _has_symbols(image: Image, section: Section) -> bool:
    """Whether other binaries could point into it."""
    tables = (_triples(image, one.offset, one.size) for one in image.sections if one.type == elf.SHT_DYNSYM)
    return any(section.addr <= value < section.addr + section.size for table in tables for _, (_, value, _) in table)


def worth_cutting(image: Image, used: Mapping[int, int]) -> dict[int, int]:
    """Those of the sections whose unused end has whole pages, and can go without disturbing another header."""
    cuttable = {}
    for index, size in used.items():
        section = image.sections[index]
        overlapping = [one for one in image.segments if one.offset < section.end and section.offset < one.end]
        is_alone = len(overlapping) == 1 and overlapping[0] in image.loads and overlapping[0].end >= section.end
        # Kernels before 5.18 compute the address of a program's headers from their offset.
        moves_headers = image.header.phoff > section.offset and image.segment(elf.PT_INTERP) is not None
        if is_alone and not moves_headers and section.size - size >= 2 * image.largest_page:
            cuttable[index] = size
    return cuttable


def plan_headers(image: Image, used: Mapping[int, int]) -> Rope:
    """The file with a spare program header for each segment that `plan_cuts` will split."""
    refuse_payload(image)
    layout = Layout(image)
    splits = sum(
        _upper_part(image.sections, _holder(image.segments, image.sections[one]), one) is not None for one in used
    )
    for _ in range(splits - sum(segment.type == elf.PT_NULL for segment in image.segments)):
        layout.reserve_header()
    return layout.finish(b"")


def plan_cuts(image: Image, used: Mapping[int, int]) -> Rope:
    """The file with each of these sections cut to its used size, and the segment that holds it split there."""
    header, segments, sections = image.header, list(image.segments), list(image.sections)
    output = Rope([range(image.reader.size)])
    for index, size in used.items():
        section = sections[index]
        load, start = _holder(segments, section), section.offset + size
        cut = (section.size - size) // image.largest_page * image.largest_page
        upper = _upper_part(sections, load, index)
        if upper:
            segments.remove(next(segment for segment in segments if segment.type == elf.PT_NULL))
        lower, at = load._replace(filesz=start - load.offset, memsz=start - load.offset), segments.index(load)
        segments[at : at + 1] = [lower, upper] if upper else [lower]
        sections[index] = section._replace(size=size)

        def moved(offset: int, start: int = start, cut: int = cut) -> int:
            return offset - cut if offset >= start + cut else offset

        segments = [one._replace(offset=moved(one.offset)) for one in segments]
        sections = [one._replace(offset=moved(one.offset)) for one in sections]
        header = header._replace(phoff=moved(header.phoff), shoff=moved(header.shoff))
        output = Rope([*output.between(0, start), *output.between(start + cut, output.size)])
    output.overwrite(header.shoff, image.formats.section.pack(*sections))
    output.overwrite(header.phoff, image.formats.segment.pack(*segments))
    output.overwrite(0, image.formats.header.pack(header))
    return output


def _holder(segments: Sequence[Segment], section: Section) -> Segment:
    loads = (one for one in segments if one.type == elf.PT_LOAD)
    holder = next((one for one in loads if one.offset <= section.offset and section.end <= one.end), None)
    if holder is None or holder.vaddr - holder.offset != section.addr - section.offset:
        raise ElfError("its GPU code lies in no segment")
    return holder


def _upper_part(sections: Sequence[Section], load: Segment, index: int) -> Segment | None:
    """What follows a section in its segment. GNU strip expects a segment to start with a section."""
    end = sections[index].addr + sections[index].size
    if end == load.vaddr + load.memsz:
        return None
    following = (one.addr for one in sections if one.is_loaded and one.size and end <= one.addr)
    address = min((one for one in following if one <= load.vaddr + load.filesz), default=end)
    skipped = address - load.vaddr
    return load._replace(
        offset=load.offset + skipped,
        vaddr=address,
        paddr=load.paddr + skipped,
        filesz=load.filesz - skipped,
        memsz=load.memsz - skipped,
    )

"""Drops the debug sections and the symbol table of an ELF file, and leaves all that is loaded as it is."""

from bisect import bisect_right

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image, encode
from wheelsmith.binary.elf.records import Block, Section
from wheelsmith.binary.elf.symbols import last_section_with_exports
from wheelsmith.binary.elf.unloaded import append_block, append_section_table, loaded_blocks, merged, refuse_payload
from wheelsmith.blob import Reader, Rope
from wheelsmith.errors import ElfError

_DEBUG_PREFIXES = (b".debug", b".zdebug", b".gnu.debuglto_", b".stab", b".line\0", b".gdb_index\0")
_INACTIVE = Section(0, elf.SHT_NULL, 0, 0, 0, 0, 0, 0, 0, 0)


def debug_sections(image: Image) -> set[int]:
    """The indexes of the sections that stripping drops, and that a separate debug file would have to hold."""
    unloaded = {
        index: section
        for index, section in enumerate(image.sections)
        if index and not section.is_loaded and index != image.names_index
    }
    tables = {index for index, section in unloaded.items() if section.type == elf.SHT_SYMTAB}
    dropped = tables | {unloaded[index].link for index in tables if unloaded[index].link in unloaded}
    for index, section in unloaded.items():
        # Relocations that the linker was told to keep, and the like, mean nothing without their symbols.
        if section.link in tables or image.section_names.startswith(_DEBUG_PREFIXES, section.name):
            dropped.add(index)
    return dropped


def plan_strip(reader: Reader) -> Rope:
    """The stripped file. The build ID and the debug link stay, so that a debugger can find a separate debug file."""
    image = Image(reader)
    dropped = debug_sections(image)
    if not dropped:
        return Rope([range(reader.size)])
    refuse_payload(image)
    output = Rope()
    loaded = _append_loaded(output, image)
    staying = (one for index, one in enumerate(image.sections) if index not in dropped and index != image.names_index)
    kept = [section.block for section in staying if not section.is_loaded and section.end > section.offset]
    unloaded = _Shifts({block.start: append_block(output, image, block) for block in merged(kept)})

    numbers = _new_numbers(image, dropped)
    names, name_offsets = _new_names(image, [index for index in numbers if index not in dropped])
    sections = []
    for index in numbers:
        section = image.sections[index]
        if index in dropped or section.type == elf.SHT_NULL:
            sections.append(_INACTIVE)
            continue
        offset = min((loaded if section.is_loaded else unloaded).moved(section.offset), output.size)
        sections.append(_renumbered(section, numbers, dropped)._replace(name=name_offsets[section.name], offset=offset))

    header = image.header._replace(phoff=loaded.moved(image.header.phoff))
    header = append_section_table(output, image, header, sections, numbers[image.names_index or 0], names)
    segments = [segment._replace(offset=loaded.moved(segment.offset)) for segment in image.segments]
    if segments != image.segments:
        output.overwrite(header.phoff, image.formats.segment.pack(*segments))
    output.overwrite(0, image.formats.header.pack(header))
    return output


class _Shifts:
    """Maps old offsets to new ones, given how far the block at each old offset has moved."""

    def __init__(self, distances: dict[int, int]) -> None:
        self._distances = {0: 0} | distances
        self._starts = list(self._distances)

    def moved(self, offset: int) -> int:
        return offset + self._distances[self._starts[bisect_right(self._starts, offset) - 1]]


def _append_loaded(output: Rope, image: Image) -> _Shifts:
    """Copy the loaded bytes. patchelf adds segments after the debug sections, so those move down by whole pages."""
    starts = sorted(one.offset for one in image.sections if not one.is_loaded and one.end > one.offset)
    distances = {}
    end = 0
    for block in loaded_blocks(image):
        if bisect_right(starts, end - 1) == bisect_right(starts, block.start - 1):
            output.append(range(end, block.start))
        else:
            output.append_zeros(_smallest_gap(image, block, block.start - end))
        distances[block.start] = output.append(range(block.start, block.end)) - block.start
        end = block.end
    return _Shifts(distances)


def _smallest_gap(image: Image, block: Block, gap: int) -> int:
    """How much of the gap before a block must stay."""
    page, headers = image.largest_page, image.header.phoff
    if headers < block.start:
        return gap % page
    if image.segment(elf.PT_INTERP):
        # Kernels before 5.18 compute the address of a program's headers from their offset.
        return gap
    # The program headers must not come to share a page with the bss of the segment before.
    return min(gap, gap % page + page)


def _new_numbers(image: Image, dropped: set[int]) -> dict[int, int]:
    """The new index of each section that stays in the table.

    Dynamic symbols hold section indexes and are loaded, so a dropped section before theirs stays as an inactive one.
    """
    fixed = last_section_with_exports(image)
    staying = [index for index in range(len(image.sections)) if index <= fixed or index not in dropped]
    return {old: new for new, old in enumerate(staying)}


def _renumbered(section: Section, numbers: dict[int, int], dropped: set[int]) -> Section:
    def number(index: int) -> int:
        return 0 if index in dropped else numbers.get(index, 0)

    info_is_section = section.type in (elf.SHT_REL, elf.SHT_RELA) or section.flags & elf.SHF_INFO_LINK
    return section._replace(link=number(section.link), info=number(section.info) if info_is_section else section.info)


def _new_names(image: Image, indexes: list[int]) -> tuple[bytes, dict[int, int]]:
    """A table with the names of these sections alone, and where each old offset leads in it."""
    if image.names_index is None:
        raise ElfError("its sections have no names, so its debug sections cannot be told from the others")
    old = image.sections[image.names_index]
    table, offsets = bytearray(), {}
    wanted = [0, *(image.sections[index].name for index in indexes)]
    for offset, name in image.iter_strings(wanted, range(old.offset, old.end)):
        offsets[offset] = len(table)
        table += encode(name) + b"\0"
    return bytes(table), offsets

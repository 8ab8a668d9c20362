"""The part of an ELF file that no loader maps: debug sections, symbol table, section names and section headers.

Editing and stripping both write it anew after the loaded bytes, which is where a linker puts it and where strip and
patchelf expect it.
"""

from collections.abc import Iterable

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.records import Block, FileHeader, Section
from wheelsmith.blob import Rope
from wheelsmith.errors import ElfError
from wheelsmith.limits import MIB

# What linkers and patchelf pad with.
_FILLER = b"\0XZ"


def merged(blocks: Iterable[Block]) -> list[Block]:
    """The blocks in order, with those that overlap joined."""
    result: list[Block] = []
    for block in sorted(blocks):
        if result and block.start < result[-1].end:
            first = result.pop()
            block = Block(first.start, max(first.end, block.end), max(first.alignment, block.alignment))
        result.append(block)
    return result


def loaded_blocks(image: Image) -> list[Block]:
    """All that the loader reads, or that is said to be loaded."""
    headers = image.program_headers
    blocks = [Block(0, image.formats.header.size, 1), Block(headers.start, headers.stop, 1)]
    blocks += [Block(segment.offset, segment.end, 1) for segment in image.segments if segment.filesz]
    blocks += [section.block for section in image.sections if section.is_loaded and section.end > section.offset]
    if any(block.end > image.reader.size for block in blocks):
        raise ElfError("it is truncated: a segment lies past the end of the file")
    return merged(blocks)


def append_block(output: Rope, image: Image, block: Block) -> int:
    """Copy a block to the end, as aligned as it was, and return how far it has moved."""
    if block.end > image.reader.size:
        raise ElfError("it is truncated: a section lies past the end of the file")
    alignment = min(max(block.alignment, 1), elf.SMALLEST_PAGE)
    output.append_zeros((block.start - output.size) % alignment)
    return output.append(range(block.start, block.end)) - block.start


def append_section_table(
    output: Rope, image: Image, header: FileHeader, sections: list[Section], names_index: int | None, names: bytes
) -> FileHeader:
    """End the file with the sections' names and headers, and return a file header that points at them."""
    sections = list(sections)
    if names_index is not None:
        offset = output.append(names)
        sections[names_index] = sections[names_index]._replace(flags=0, addr=0, offset=offset, size=len(names))
    # Numbers that are too large for the file header go in the first section header.
    count, index = len(sections), names_index or 0
    count_fits, index_fits = count < elf.SHN_LORESERVE, index < elf.SHN_LORESERVE
    sections[0] = sections[0]._replace(size=0 if count_fits else count, link=0 if index_fits else index)
    output.append_zeros(-output.size % 8)
    return header._replace(
        shoff=output.append(image.formats.section.pack(*sections)),
        shnum=count if count_fits else 0,
        shstrndx=index if index_fits else elf.SHN_XINDEX,
    )


def refuse_payload(image: Image) -> None:
    """Some programs carry data after their last section, and find it by an offset that would no longer hold."""
    explained = max(
        image.header.shoff + len(image.sections) * image.formats.section.size,
        *(segment.end for segment in image.segments),
        *(section.end for section in image.sections),
    )
    for offset in range(explained, image.reader.size, MIB):
        if image.reader.read(offset, MIB).strip(_FILLER):
            raise ElfError(
                f"it ends in {image.reader.size - explained:,} bytes that are no part of the ELF file, "
                "and that an edit would move or drop",
                hint="Make this change in the build, before the payload is appended",
            )

"""Separate debug files, as `objcopy --only-keep-debug` makes them, and the link that leads a debugger to one."""

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image, encode
from wheelsmith.binary.elf.records import Section
from wheelsmith.binary.elf.unloaded import append_block, append_section_table
from wheelsmith.blob import Rope

_LINK_SECTION = ".gnu_debuglink"


def plan_debug_file(image: Image) -> Rope:
    """A file with every header of the binary, and of its content only the notes and all that is not loaded."""
    formats = image.formats
    output = Rope([bytes(formats.header.size + len(image.program_headers))])
    sections, note_offsets = [], {}
    for index, section in enumerate(image.sections):
        if section.type == elf.SHT_NULL or index == image.names_index:
            sections.append(section)
        elif section.end == section.offset or (section.is_loaded and section.type != elf.SHT_NOTE):
            kind = elf.SHT_NOBITS if section.is_loaded else section.type
            sections.append(section._replace(type=kind, offset=output.size))
        else:
            sections.append(section._replace(offset=section.offset + append_block(output, image, section.block)))
            note_offsets[section.offset] = sections[-1].offset
    segments = [
        one._replace(offset=note_offsets[one.offset])
        if one.type == elf.PT_NOTE and one.offset in note_offsets
        else one._replace(offset=one.vaddr % max(one.align, 1), filesz=0)
        for one in image.segments
    ]
    header = image.header._replace(phoff=formats.header.size)
    header = append_section_table(output, image, header, sections, image.names_index, image.section_names)
    output.overwrite(0, formats.header.pack(header) + formats.segment.pack(*segments))
    return output


def plan_debug_link(image: Image, name: str, crc: int) -> Rope:
    """A stripped file with a link to a debug file. It replaces an older link, whose file lacks what was stripped."""
    assert image.names_index
    # Stripping has put the sections' names and headers last.
    output = Rope([range(image.sections[image.names_index].offset)])
    output.append_zeros(-output.size % 4)
    text = encode(name) + b"\0"
    content = text + bytes(-len(text) % 4) + crc.to_bytes(4, "little" if image.formats.little_endian else "big")
    names, sections = image.section_names, list(image.sections)
    link = Section(len(names), elf.SHT_PROGBITS, 0, 0, output.append(content), len(content), 0, 0, 4, 0)
    if old := image.sections_named(_LINK_SECTION):
        sections[sections.index(old[0])] = link._replace(name=old[0].name)
    else:
        names += encode(_LINK_SECTION) + b"\0"
        sections.append(link)
    header = append_section_table(output, image, image.header, sections, image.names_index, names)
    output.overwrite(0, image.formats.header.pack(header))
    return output

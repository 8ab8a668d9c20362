"""Renames the DLLs that a PE file imports. No address changes: the new names go into spare bytes or a new section."""

from collections.abc import Iterable

from wheelsmith.binary.model import Edit
from wheelsmith.binary.pe import image as pe
from wheelsmith.binary.pe.facts import dependent_load_flags_offset, read_facts
from wheelsmith.binary.pe.image import DIRECTORY, SECTION, WORD, Image, Section
from wheelsmith.binary.pe.symbols import descriptors
from wheelsmith.binary.tables import encode
from wheelsmith.blob import Reader, Rope, RopeReader
from wheelsmith.errors import BinaryError

_DATA, _DISCARDABLE, _EXECUTABLE, _READABLE, _WRITABLE = 0x40, 0x2000000, 0x20000000, 0x40000000, 0x80000000
_SYMBOL_SIZE = 18
_LARGEST_ALIGNMENT = 0x10000
_KEEP_NAMES = "Pass `--keep-name` for the DLLs that it imports, so that it need not change"


def plan_edit(reader: Reader, edit: Edit) -> Rope:
    image = Image(reader)
    renamed = {one.name_field: edit.renamed[one.name] for one in descriptors(image) if one.name in edit.renamed}
    output = _without_certificates(image)
    # Bound imports hold the old names, and lie where another section header would go.
    if bound := image.directory(pe.BOUND_IMPORTS):
        output.overwrite(image.directory_offset(pe.BOUND_IMPORTS), bytes(DIRECTORY.size))
        if bound.stop <= min(image.field(pe.HEADERS_SIZE), output.size):
            output.overwrite(bound.start, bytes(len(bound)))
    names = {name: encode(name) + b"\0" for name in renamed.values()}
    addresses = _in_spare_bytes(image, output, names)
    if addresses is None:
        output, addresses = _in_new_section(image, output, names)
    for field, name in renamed.items():
        output.overwrite(field, WORD.pack(addresses[name]))
    if edit.free_search and (flags := dependent_load_flags_offset(image)):
        output.overwrite(flags, bytes(2))
    if image.field(pe.CHECKSUM):
        output.overwrite(image.start + pe.CHECKSUM, bytes(WORD.size))
        output.overwrite(image.start + pe.CHECKSUM, WORD.pack(_checksum(RopeReader(output, reader))))
    return output


def verify_edit(result: Reader, edit: Edit) -> None:
    facts = read_facts(result)
    if facts is None or set(facts.linkage.needed) != set(map(str.lower, edit.linkage.needed)):
        raise BinaryError("it does not read back with the new names: one may be that of a forwarded export")


def _sections_end(image: Image) -> int:
    return max([image.field(pe.HEADERS_SIZE), *(section.end for section in image.sections if section.file_size)])


def _without_certificates(image: Image) -> Rope:
    """Any edit voids an Authenticode signature. It ends the file."""
    table, size = image.directory(pe.CERTIFICATES), image.reader.size
    if _sections_end(image) > size:
        raise BinaryError("it is truncated within its headers")
    output = Rope([range(table.start if table and _sections_end(image) <= table.start < size <= table.stop else size)])
    if table:
        output.overwrite(image.directory_offset(pe.CERTIFICATES), bytes(DIRECTORY.size))
    return output


def _in_spare_bytes(image: Image, output: Rope, names: dict[str, bytes]) -> dict[str, int] | None:
    """Put the names into the padding of read-only sections, if they all fit. Return their addresses."""
    used = {index: section.memory_size for index, section in enumerate(image.sections) if _has_padding(image, section)}
    ends = [*(section.address for section in image.sections[1:]), image.field(pe.IMAGE_SIZE)]
    places = {}
    for name, text in names.items():
        sizes = {
            index: min(image.sections[index].file_size, ends[index] - image.sections[index].address) for index in used
        }
        index = next((index for index in used if used[index] + len(text) <= sizes[index]), None)
        if index is None:
            return None
        places[name] = index, used[index]
        used[index] += len(text)
    for name, (index, start) in places.items():
        output.overwrite(image.sections[index].offset + start, names[name])
        # The size in memory follows the section's name of 8 bytes.
        output.overwrite(image.sections_offset + index * SECTION.size + 8, WORD.pack(used[index]))
    return {name: image.sections[index].address + start for name, (index, start) in places.items()}


def _has_padding(image: Image, section: Section) -> bool:
    """Tools that edit resources write that section anew."""
    is_constant = section.flags & (_READABLE | _WRITABLE | _EXECUTABLE | _DISCARDABLE) == _READABLE
    spare = section.file_size - section.memory_size
    if not (is_constant and section.memory_size and 0 < spare <= _LARGEST_ALIGNMENT) or section.title == ".rsrc":
        return False
    return not image.reader.read(section.offset + section.memory_size, spare).strip(b"\0")


def _in_new_section(image: Image, old: Rope, names: dict[str, bytes]) -> tuple[Rope, dict[str, int]]:
    header, end = image.sections_offset + len(image.sections) * SECTION.size, _sections_end(image)
    first = min([image.field(pe.HEADERS_SIZE), *(section.offset for section in image.sections if section.file_size)])
    if header + SECTION.size > first or RopeReader(old, image.reader).read(header, SECTION.size).strip(b"\0"):
        raise BinaryError(
            "it has no spare bytes for longer names, and no room for a section's header", hint=_KEEP_NAMES
        )
    _ensure_overlay_can_move(image, range(end, old.size))
    file_alignment, alignment = image.field(pe.FILE_ALIGNMENT), image.field(pe.SECTION_ALIGNMENT)
    text = b"".join(names.values())
    address = _aligned(image.field(pe.IMAGE_SIZE), alignment)
    size, offset = _aligned(len(text), file_alignment), _aligned(end, file_alignment)
    shift = offset + size - end
    output = Rope([*old.between(0, end), bytes(offset - end) + text.ljust(size, b"\0"), *old.between(end, old.size)])
    fields = {
        pe.IMAGE_SIZE: _aligned(address + len(text), alignment),
        pe.INITIALIZED_SIZE: (image.field(pe.INITIALIZED_SIZE) + size) % (1 << 32),
        pe.SYMBOLS: image.symbols_offset + shift if image.symbols_offset >= end else image.symbols_offset,
    }
    if max(output.size, *fields.values()) >= 1 << 32 or len(image.sections) == 0xFFFF:
        raise BinaryError("it is as large as the format allows", hint=_KEEP_NAMES)
    output.overwrite(header, SECTION.pack(b".dlls", len(text), address, size, offset, _DATA | _READABLE))
    output.overwrite(image.start + pe.SECTION_COUNT, (len(image.sections) + 1).to_bytes(2, "little"))
    for field, value in fields.items():
        output.overwrite(image.start + field, WORD.pack(value))
    return output, dict(zip(names, _starts(address, names.values()), strict=True))


def _ensure_overlay_can_move(image: Image, overlay: range) -> None:
    """Of the bytes after the sections, only MinGW's symbols are known to be found by an offset that can be changed."""
    explained = overlay.start
    if image.symbols_offset == overlay.start:
        strings = overlay.start + _SYMBOL_SIZE * image.field(pe.SYMBOLS + WORD.size)
        explained = min(strings + int.from_bytes(image.reader.read(strings, WORD.size), "little"), overlay.stop)
    if any(chunk.strip(b"\0") for chunk in image.reader.chunks(explained, overlay.stop)):
        raise BinaryError(
            f"it has no spare bytes for longer names, and ends in {overlay.stop - explained:,} bytes that cannot move",
            hint=_KEEP_NAMES,
        )


def _starts(start: int, texts: Iterable[bytes]) -> Iterable[int]:
    for text in texts:
        yield start
        start += len(text)


def _aligned(size: int, alignment: int) -> int:
    if not 0 < alignment <= _LARGEST_ALIGNMENT:
        raise BinaryError(f"its sections are aligned to {alignment:,} bytes")
    return size + -size % alignment


def _checksum(reader: Reader) -> int:
    """The sum of the 16-bit words with each carry added back in, which is their value modulo 65535; and the size."""
    total = sum(int.from_bytes(chunk, "little") % 0xFFFF for chunk in reader.chunks())
    return ((total % 0xFFFF or 0xFFFF) + reader.size) % (1 << 32)

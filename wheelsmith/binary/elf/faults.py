"""What makes the kernel or the dynamic loader refuse an ELF file, or crash on it.

`check` reports these faults, and no writer lets a binary that it changes or adds have one.
"""

from collections.abc import Iterator
from itertools import pairwise

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.records import SMALLEST_PAGE, Segment, align_up
from wheelsmith.binary.model import Fault

# The tags whose value is an address that the loader reads at.
_ADDRESS_TAGS = elf.TABLE_TAGS | {elf.DT_RELA, elf.DT_REL, elf.DT_RELR, elf.DT_JMPREL}
_READ_ONLY_DYNAMIC = (elf.EM_MIPS, elf.EM_RISCV)
_OSABI, _OSABI_GNU = 7, 3


def find_faults(image: Image, is_static: bool) -> Iterator[Fault]:
    """Yield each fault of the file, the plainest first."""
    if any((load.vaddr - load.offset) % max(load.align, SMALLEST_PAGE) for load in image.loads):
        yield Fault.MISALIGNED
    if any(load.filesz > load.memsz for load in image.loads):
        yield Fault.OVERFULL
    if any(_collide(lower, upper) for lower, upper in pairwise(load for load in image.loads if load.memsz)):
        yield Fault.OVERLAP
    if not is_static and not _headers_are_mapped(image):
        yield Fault.HEADERS
    if not _dynamic_is_mapped(image):
        yield Fault.DYNAMIC
    if not _tables_are_mapped(image):
        yield Fault.TABLE
    # Some libraries, such as QtCore, can also be run. Loading them does not read this path.
    interpreter = image.segment(elf.PT_INTERP) if elf.DT_SONAME not in image.tags else None
    if interpreter and (interpreter.filesz < 2 or image.reader.read(interpreter.end - 1, 1) != b"\0"):
        yield Fault.INTERPRETER
    # glibc's start-up code asserts that there is none. musl's, whose files are not marked as GNU's, ignores it.
    if is_static and image.header.ident[_OSABI] == _OSABI_GNU and image.tags.keys() & {elf.DT_RPATH, elf.DT_RUNPATH}:
        yield Fault.STATIC_PATH


def _collide(lower: Segment, upper: Segment) -> bool:
    """Two segments can share a page only if both would fill it with the same bytes."""
    lower_end = lower.vaddr + lower.memsz
    if upper.vaddr >= align_up(lower_end, SMALLEST_PAGE):
        return False
    same_bytes = lower.vaddr - lower.offset == upper.vaddr - upper.offset and lower.filesz == lower.memsz
    return upper.vaddr < lower_end or not same_bytes


def _load_at(image: Image, address: int, size: int) -> Segment | None:
    """The segment that fills these addresses from the file. One with no bss maps the whole of its last page."""
    for load in reversed(image.loads):
        end = load.vaddr + load.filesz
        mapped_end = end if load.memsz > load.filesz else align_up(end, SMALLEST_PAGE)
        if load.vaddr <= address and address + size <= mapped_end:
            return load
    return None


def _is_mapped(image: Image, address: int, offset: int, size: int) -> bool:
    load = _load_at(image, address, size)
    return load is not None and address - load.vaddr == offset - load.offset


def _headers_are_mapped(image: Image) -> bool:
    table = image.program_headers
    if own := image.segment(elf.PT_PHDR):
        return _is_mapped(image, own.vaddr, table.start, len(table))
    # glibc takes the first segment whose pages cover the table. If there is none, it makes a copy.
    for load in image.loads:
        if load.offset - load.offset % SMALLEST_PAGE <= table.start and table.stop <= align_up(load.end, SMALLEST_PAGE):
            return table.stop <= load.end or load.memsz == load.filesz
    return True


def _dynamic_is_mapped(image: Image) -> bool:
    dynamic = image.segment(elf.PT_DYNAMIC)
    if dynamic is None:
        return True
    size = (len(image.dynamic) + 1) * image.formats.dynamic.size
    load = _load_at(image, dynamic.vaddr, size)
    if load is None or not _is_mapped(image, dynamic.vaddr, dynamic.offset, size):
        return False
    is_written = dynamic.flags & elf.PF_W and image.header.machine not in _READ_ONLY_DYNAMIC
    return bool(load.flags & elf.PF_W or not is_written)


def _tables_are_mapped(image: Image) -> bool:
    tables = [(address, 0) for tag, address in image.tags.items() if tag in _ADDRESS_TAGS and address]
    if elf.DT_STRTAB in image.tags:
        tables.append((image.tags[elf.DT_STRTAB], len(image.string_table)))
    read_by_address = (elf.PT_GNU_EH_FRAME, elf.PT_GNU_PROPERTY)
    tables += [(one.vaddr, 0) for one in image.segments if one.type in read_by_address and one.memsz]
    return all(_load_at(image, address, size) for address, size in tables)

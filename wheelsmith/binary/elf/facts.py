"""Reads the facts of an ELF file."""

from collections.abc import Iterator

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf import symbols
from wheelsmith.binary.elf.faults import find_faults
from wheelsmith.binary.elf.image import Image, decode
from wheelsmith.binary.model import Exports, Facts, Linkage, Wanted
from wheelsmith.binary.names import is_loader
from wheelsmith.blob import Reader
from wheelsmith.errors import ElfError

# (e_machine, bits, little-endian), named as in platform tags.
_ARCHITECTURES = {
    (2, 32, False): "sparc",
    (3, 32, True): "i686",
    (8, 32, False): "mips",
    (8, 32, True): "mips",
    (8, 64, False): "mips64",
    (8, 64, True): "mips64",
    (18, 32, False): "sparc",
    (20, 32, False): "ppc",
    (21, 64, False): "ppc64",
    (21, 64, True): "ppc64le",
    (22, 64, False): "s390x",
    (40, 32, True): "armv7l",
    (43, 64, False): "sparc64",
    (62, 64, True): "x86_64",
    (183, 64, True): "aarch64",
    (243, 64, True): "riscv64",
    (258, 64, True): "loongarch64",
}
_NT_GNU_BUILD_ID, _NT_GNU_PROPERTY, _X86_ISA_NEEDED = 3, 5, 0xC0008002
_ARM_EABI_VERSION, _ARM_EABI_5, _ARM_SOFT_FLOAT = 0xFF000000, 0x05000000, 0x200
_LONGEST_NOTES, _MOST_NOTE_SEGMENTS = 1 << 16, 8


def read_facts(reader: Reader) -> Facts | None:
    """Read the facts, or return None for what no loader takes: object files, core dumps, debug files and GPU code."""
    image = Image(reader)
    header, formats = image.header, image.formats
    architecture = _ARCHITECTURES.get((header.machine, formats.bits, formats.little_endian))
    if architecture is None or header.type not in (elf.ET_EXEC, elf.ET_DYN) or _is_debug_file(image):
        return None
    if any(load.filesz and load.offset + load.filesz > reader.size for load in image.loads):
        raise ElfError("it is truncated: a segment lies past the end of the file")
    interpreter = image.segment(elf.PT_INTERP)
    interpreter_path = decode(image.read(interpreter.offset, interpreter.filesz).rstrip(b"\0")) if interpreter else None
    # Read in the order of the file: in a compressed member, going back costs a second pass.
    isa_level = _isa_level(image) if architecture == "x86_64" else 1
    linkage = read_linkage(image)
    static = is_static(image)
    is_program = _is_marked_as_program(image) or (interpreter and not linkage.soname)
    # A static program runs under either convention for passing floats.
    if header.machine == elf.EM_ARM and not static and _is_soft_float(image):
        architecture = "armel"
    return Facts(
        architecture=architecture,
        is_static=static,
        is_library=bool(image.dynamic) and not is_program,
        interpreter=interpreter_path,
        linkage=linkage,
        imports=symbols.read_imports(image),
        executable_stack=has_executable_stack(image),
        faults=tuple(find_faults(image, static)),
        packed_relocations=elf.DT_RELR in image.tags,
        isa_level=isa_level,
        largest_page=min((load.align for load in image.loads), default=0),
        filtees=tuple(image.strings(entry.val for entry in image.dynamic if entry.tag == elf.DT_FILTER).values()),
        auxiliaries=tuple(
            image.strings(entry.val for entry in image.dynamic if entry.tag == elf.DT_AUXILIARY).values()
        ),
    )


def exported_names(reader: Reader) -> Iterator[str]:
    return symbols.exported_names(Image(reader))


def read_exports(reader: Reader, wanted: Wanted) -> Exports:
    return symbols.read_exports(Image(reader), wanted)


def is_static(image: Image) -> bool:
    """Whether no loader links the file. A static PIE and the loader itself have a dynamic section only to relocate."""
    if not image.dynamic:
        return True
    if image.segment(elf.PT_INTERP) or elf.DT_NEEDED in image.tags:
        return False
    return _is_marked_as_program(image) or is_loader(read_linkage(image).soname or "")


def _is_marked_as_program(image: Image) -> bool:
    # Linkers that predate the flag still leave a slot for the debugger in programs alone.
    is_old_pie = elf.DT_DEBUG in image.tags and elf.DT_SONAME not in image.tags and elf.DT_NEEDED not in image.tags
    return image.header.type == elf.ET_EXEC or bool(image.tags.get(elf.DT_FLAGS_1, 0) & elf.DF_1_PIE) or is_old_pie


def _is_soft_float(image: Image) -> bool:
    flags = image.header.flags
    return flags & _ARM_EABI_VERSION != _ARM_EABI_5 or bool(flags & _ARM_SOFT_FLOAT)


def dynamic_names(image: Image) -> dict[int, str]:
    """The names that the dynamic section refers to, by their offset in the string table."""
    return image.strings(entry.val for entry in image.dynamic if entry.tag in elf.NAME_TAGS)


def read_linkage(image: Image) -> Linkage:
    names = dynamic_names(image)
    soname, rpath, runpath = (names[image.tags[tag]] if tag in image.tags else None for tag in elf.NAME_TAGS[1:])
    needed = tuple(names[entry.val] for entry in image.dynamic if entry.tag == elf.DT_NEEDED)
    return Linkage(soname, needed, _split(rpath), _split(runpath))


def has_executable_stack(image: Image) -> bool:
    if stack := image.segment(elf.PT_GNU_STACK):
        return bool(stack.flags & elf.PF_X)
    # Without the header, glibc assumes an executable stack on x86.
    return bool(image.dynamic) and image.header.machine in (elf.EM_386, elf.EM_X86_64)


def _split(path: str | None) -> tuple[str, ...] | None:
    if path is None:
        return None
    return tuple(path.split(":")) if path else ()


def _is_debug_file(image: Image) -> bool:
    dynamic = image.segment(elf.PT_DYNAMIC)
    if dynamic is None:
        return not image.loads
    return not dynamic.filesz or any(
        section.type == elf.SHT_NOBITS and section.addr == dynamic.vaddr and section.size == dynamic.memsz
        for section in image.sections
    )


def _isa_level(image: Image) -> int:
    """The x86-64 micro-architecture level that the file says it needs."""
    for properties in _gnu_notes(image, _NT_GNU_PROPERTY):
        position = 0
        while position + 12 <= len(properties):
            kind, size, value = image.formats.numbers("I", properties[position : position + 12])
            if kind == _X86_ISA_NEEDED:
                return max((value & 0xF).bit_length(), 1)
            position += 8 + elf.align_up(size, 8)
    return 1


def build_id(image: Image) -> bytes | None:
    """The linker's hash of the file, which strips and edits leave as it is."""
    return next(_gnu_notes(image, _NT_GNU_BUILD_ID), None)


def _gnu_notes(image: Image, wanted: int) -> Iterator[bytes]:
    holders = [segment for segment in image.segments if segment.type in (elf.PT_GNU_PROPERTY, elf.PT_NOTE)]
    # Properties are aligned to 8 bytes, so no other segment need be read for them.
    if wanted == _NT_GNU_PROPERTY:
        holders = [segment for segment in holders if segment.align == 8]
    for segment in holders[:_MOST_NOTE_SEGMENTS]:
        notes, position = image.reader.read(segment.offset, min(segment.filesz, _LONGEST_NOTES)), 0
        alignment = 8 if segment.align == 8 else 4
        while position + 16 <= len(notes):
            name_size, size, kind = image.formats.numbers("I", notes[position : position + 12])
            start = elf.align_up(position + 12 + name_size, alignment)
            if kind == wanted and notes[position + 12 : position + 16] == b"GNU\0":
                yield notes[start : start + size]
            position = elf.align_up(start + size, alignment)

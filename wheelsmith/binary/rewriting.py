"""Edits and strips binaries. Each result is read back, so that what the loader would refuse is never written."""

from collections.abc import Iterator
from contextlib import contextmanager

from wheelsmith.binary.elf.debug_file import plan_debug_file, plan_debug_link
from wheelsmith.binary.elf.editor import plan_edit, verify_edit
from wheelsmith.binary.elf.facts import is_static
from wheelsmith.binary.elf.faults import find_faults
from wheelsmith.binary.elf.forwarder import build_forwarder
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.strip import plan_strip
from wheelsmith.binary.formats import system_of
from wheelsmith.binary.model import Edit, Facts
from wheelsmith.blob import Blob, Edited, Memory, Reader, Rope, RopeReader
from wheelsmith.errors import BinaryError, ElfError

_RELINK = "Take the file as the linker wrote it: a tool that edited it since may have damaged it"


def edited(name: str, blob: Blob, edit: Edit) -> Blob:
    """A binary with an edit made; the same object if there was nothing to change."""
    with blob.open() as reader, failing_to_be(name, "edited"):
        system = system_of(reader)
        if system == "linux":
            rope = plan_edit(reader, edit)
            verify_edit(RopeReader(rope, reader), edit)
            return checked(blob, rope, RopeReader(rope, reader))
        # Imported here so that a Linux wheel does not pay for them.
        from wheelsmith.binary.macho import editor as macho
        from wheelsmith.binary.pe import editor as pe

        rope = pe.plan_edit(reader, edit) if system == "windows" else macho.plan_edit(reader, edit, name)
        (pe if system == "windows" else macho).verify_edit(RopeReader(rope, reader), edit)
        return _blob_of(blob, rope)


def validly_signed(name: str, blob: Blob) -> Blob:
    """A Mach-O file with an ad hoc signature wherever its own is stale or lacking; else the same object."""
    from wheelsmith.binary.macho import editor as macho

    with blob.open() as reader, failing_to_be(name, "signed"):
        return _blob_of(blob, macho.plan_edit(reader, None, name))


def has_room(facts: Facts, edit: Edit) -> bool:
    """Whether a Mach-O file's header can hold the names of an edit."""
    from wheelsmith.binary.macho import editor as macho

    return macho.has_room(facts, edit)


def _blob_of(blob: Blob, rope: Rope) -> Blob:
    return blob if rope.parts == [range(blob.size)] else Edited(blob, rope.parts)


def stripped(name: str, blob: Blob) -> Blob:
    """An ELF file without debug sections and symbol table; the same object if it has none."""
    with blob.open() as reader, failing_to_be(name, "stripped"):
        rope = plan_strip(reader)
        return checked(blob, rope, RopeReader(rope, reader))


def debug_file_of(name: str, blob: Blob) -> Blob:
    """The separate debug file of a binary that has not been stripped."""
    with blob.open() as reader, failing_to_be(name, "stripped"):
        return Edited(blob, plan_debug_file(Image(reader)).parts)


def with_debug_link(name: str, stripped_blob: Blob, file_name: str, crc: int) -> Blob:
    with stripped_blob.open() as reader, failing_to_be(name, "stripped"):
        rope = plan_debug_link(Image(reader), file_name, crc)
        return checked(stripped_blob, rope, RopeReader(rope, reader))


def forwarder(name: str, library: Blob, library_name: str, search_path: str) -> Blob:
    """A tiny library called `name` that only loads another, and so serves as that one's second name."""
    with library.open() as reader:
        return Memory(build_forwarder(reader, name, library_name, search_path))


def ensure_loadable(name: str, facts: Facts) -> None:
    """Refuse a binary that is to be added as it is."""
    if facts.faults:
        kind = ElfError if facts.system == "linux" else BinaryError
        raise kind(f"`{name}` would not load: it {facts.faults[0].value}", hint=_RELINK)


def checked(blob: Blob, rope: Rope, result: Reader) -> Blob:
    """The blob that a rope describes, unless the loader would refuse it."""
    if rope.parts == [range(blob.size)]:
        return blob
    image = Image(result)
    if fault := next(find_faults(image, is_static(image)), None):
        raise ElfError(f"it would not load, as it {fault.value}", hint=_RELINK)
    return Edited(blob, rope.parts)


@contextmanager
def failing_to_be(name: str, verb: str) -> Iterator[None]:
    try:
        yield
    except BinaryError as error:
        raise type(error)(f"`{name}` cannot be {verb}: {error.cause}", hint=error.hint) from error

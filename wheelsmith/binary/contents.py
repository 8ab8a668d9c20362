"""Reads what the facts leave out, from binaries of any format: symbols, strings, and what tells builds apart."""

import hashlib
from collections.abc import Iterator

from wheelsmith.binary.elf import symbols
from wheelsmith.binary.elf.facts import build_id
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.formats import section_spans, system_of
from wheelsmith.binary.model import Exports, Fault, Wanted
from wheelsmith.binary.reading import format_of, naming
from wheelsmith.blob import Blob


def defined_symbols(name: str, blob: Blob) -> Iterator[str]:
    """What `nm` shows as defined: the exports and, in an ELF file that is not stripped, the local symbols."""
    with blob.open() as reader, naming(name, reader):
        if system_of(reader) == "linux":
            yield from symbols.defined_names(Image(reader))
        elif kind := format_of(reader):
            yield from kind.exported_names(reader)


def exported_symbols(name: str, blob: Blob) -> Iterator[str]:
    """The symbols that other binaries can bind to. A linker script under a library's name has none."""
    with blob.open() as reader, naming(name, reader):
        if kind := format_of(reader):
            yield from kind.exported_names(reader)


def exports_of(name: str, blob: Blob, wanted: Wanted) -> Exports:
    with blob.open() as reader, naming(name, reader):
        kind = format_of(reader)
        return kind.read_exports(reader, wanted) if kind else Exports()


def signature_fault(name: str, blob: Blob) -> Fault | None:
    """What is wrong with the code signature of a Mach-O file. Finding out takes a pass over it."""
    from wheelsmith.binary.macho import image, signature

    with blob.open() as reader, naming(name, reader):
        return next((fault for one in image.slices_of(reader) for fault in signature.faults_of(one)), None)


def required_symbols(name: str, blob: Blob) -> set[str]:
    """The names of the imports without which the binary does not load."""
    with blob.open() as reader, naming(name, reader):
        return symbols.relocated_imports(Image(reader))


def overridable_symbols(name: str, blob: Blob) -> set[str]:
    """The names that the binary defines and uses, and for which it would use another's that is loaded before it."""
    with blob.open() as reader, naming(name, reader):
        return symbols.overridable_names(Image(reader))


def build_id_of(name: str, blob: Blob) -> bytes | None:
    with blob.open() as reader, naming(name, reader):
        return build_id(Image(reader))


def build_of(name: str, blob: Blob) -> bytes:
    """What tells one build from another, however it was stripped or edited: its ID, or else a hash of its content."""
    with blob.open() as reader, naming(name, reader):
        if system_of(reader) == "linux" and (linkers_id := build_id(Image(reader))):
            return linkers_id
        content = hashlib.sha256()
        for span in section_spans(reader, ".text", ".rodata", ".data", "__text", "__cstring") or [range(blob.size)]:
            for chunk in reader.chunks(span.start, min(span.stop, blob.size)):
                content.update(chunk)
        return content.digest()


def constant_data(blob: Blob) -> Iterator[bytes]:
    """In chunks, the part of a binary that holds its string constants; all of it if that is not marked."""
    with blob.open() as reader:
        span = next(iter(section_spans(reader, ".rodata", ".rdata", "__cstring")), range(blob.size))
        yield from reader.chunks(span.start, min(span.stop, blob.size))

"""Reads binaries of any format. This is where errors get the file's name."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from wheelsmith.binary.elf import facts as elf_facts
from wheelsmith.binary.elf import symbols
from wheelsmith.binary.elf.facts import build_id
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.formats import FORMATS, section_spans, system_of
from wheelsmith.binary.model import Exports, Facts, Fault, Wanted
from wheelsmith.binary.names import is_library_name
from wheelsmith.blob import Blob, Reader
from wheelsmith.errors import BinaryError, LimitError
from wheelsmith.run import Run

if TYPE_CHECKING:
    from wheelsmith.binary.survey import Survey


class _Format(Protocol):
    """What each format's `facts` module offers."""

    def read_facts(self, reader: Reader) -> Facts | None: ...
    def read_exports(self, reader: Reader, wanted: Wanted) -> Exports: ...
    def exported_names(self, reader: Reader) -> Iterator[str]: ...


def _format_of(reader: Reader) -> _Format | None:
    # Imported here so that a Linux wheel does not pay for them.
    system = system_of(reader)
    if system == "windows":
        from wheelsmith.binary.pe import facts as pe_facts

        return pe_facts
    if system == "macos":
        from wheelsmith.binary.macho import facts as macho_facts

        return macho_facts
    return elf_facts if system else None


def facts_of(name: str, blob: Blob, run: Run) -> Facts | None:
    """The facts of these very bytes, read once in a run. None if they are no binary that a loader takes."""
    known = known_facts(run)
    if blob not in known:
        with blob.open() as reader:
            known[blob] = facts_in(name, reader)
    return known[blob]


def known_facts(run: Run) -> dict[Blob, Facts | None]:
    """The cache behind `facts_of`, for code that reads many blobs anyway and can fill it on the way."""
    return run.once(facts_of, dict)


def facts_in(name: str, reader: Reader, is_surely_binary: bool = False) -> Facts | None:
    """Read the facts of an open blob. A damaged one is data, like a test's sample, unless it is named as a library."""
    try:
        with _naming(name, reader):
            kind = _format_of(reader)
            return kind.read_facts(reader) if kind else None
    except BinaryError:
        if is_surely_binary or is_library_name(name):
            raise
        return None


def survey_of(name: str, blob: Blob, run: Run) -> "Survey":
    """The survey of these very bytes, made once in a run."""
    # Imported here so that the commands which make none do not pay for it.
    from wheelsmith.binary.survey import read_survey

    def read() -> "Survey":
        with blob.open() as reader, _naming(name, reader):
            return read_survey(reader, lambda: run.advance(0))

    return run.once((survey_of, blob), read)


def gpu_code_of(name: str, blob: Blob, run: Run) -> dict[str, int]:
    """The bytes of GPU code for each target."""
    return survey_of(name, blob, run).target_sizes()


def kernel_archives(name: str, blob: Blob) -> list[str]:
    """The paths, from the binary's folder, of the archives into which AMD's kpack has moved its GPU code."""
    # Imported here so that `retag` and `edit` do not pay for msgspec.
    from wheelsmith.binary import kpack

    with blob.open() as reader, _naming(name, reader):
        return kpack.archive_paths(reader)


def defined_symbols(name: str, blob: Blob) -> Iterator[str]:
    """What `nm` shows as defined: the exports and, in an ELF file that is not stripped, the local symbols."""
    with blob.open() as reader, _naming(name, reader):
        if system_of(reader) == "linux":
            yield from symbols.defined_names(Image(reader))
        elif kind := _format_of(reader):
            yield from kind.exported_names(reader)


def exported_symbols(name: str, blob: Blob) -> Iterator[str]:
    """The symbols that other binaries can bind to. A linker script under a library's name has none."""
    with blob.open() as reader, _naming(name, reader):
        if kind := _format_of(reader):
            yield from kind.exported_names(reader)


def exports_of(name: str, blob: Blob, wanted: Wanted) -> Exports:
    with blob.open() as reader, _naming(name, reader):
        kind = _format_of(reader)
        return kind.read_exports(reader, wanted) if kind else Exports()


def signature_fault(name: str, blob: Blob) -> Fault | None:
    """What is wrong with the code signature of a Mach-O file. Finding out takes a pass over it."""
    from wheelsmith.binary.macho import image, signature

    with blob.open() as reader, _naming(name, reader):
        return next((fault for one in image.slices_of(reader) for fault in signature.faults_of(one)), None)


def required_symbols(name: str, blob: Blob) -> set[str]:
    """The names of the imports without which the binary does not load."""
    with blob.open() as reader, _naming(name, reader):
        return symbols.relocated_imports(Image(reader))


def overridable_symbols(name: str, blob: Blob) -> set[str]:
    """The names that the binary defines and uses, and for which it would use another's that is loaded before it."""
    with blob.open() as reader, _naming(name, reader):
        return symbols.overridable_names(Image(reader))


def build_id_of(name: str, blob: Blob) -> bytes | None:
    with blob.open() as reader, _naming(name, reader):
        return build_id(Image(reader))


def build_of(name: str, blob: Blob) -> bytes:
    """What tells one build from another, however it was stripped or edited: its ID, or else a hash of its content."""
    with blob.open() as reader, _naming(name, reader):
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


@contextmanager
def _naming(name: str, reader: Reader) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise LimitError(f"in `{name}`, {error.cause}") from error
    except BinaryError as error:
        title = FORMATS[system_of(reader) or "linux"]
        raise type(error)(f"`{name}` is a damaged {title} file: {error.cause}") from error

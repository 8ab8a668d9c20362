"""Reads binaries. This is where a file's first bytes choose its format, and where errors get the file's name."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wheelsmith.binary.elf import symbols
from wheelsmith.binary.elf.facts import build_id, read_facts
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.records import MAGIC
from wheelsmith.binary.model import Exports, Facts, Wanted
from wheelsmith.binary.names import is_library_name
from wheelsmith.blob import Blob, Reader
from wheelsmith.errors import ElfError, LimitError
from wheelsmith.run import Run

if TYPE_CHECKING:
    from wheelsmith.binary.survey import Survey

# How many bytes `starts_like_binary` looks at.
MAGIC_SIZE = len(MAGIC)


def starts_like_binary(start: bytes) -> bool:
    return start.startswith(MAGIC)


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
        with _naming(name):
            return read_facts(reader) if starts_like_binary(reader.read(0, MAGIC_SIZE)) else None
    except ElfError:
        if is_surely_binary or is_library_name(name):
            raise
        return None


def survey_of(name: str, blob: Blob, run: Run) -> "Survey":
    """The survey of these very bytes, made once in a run."""
    # Imported here so that the commands which make none do not pay for it.
    from wheelsmith.binary.survey import read_survey

    def read() -> "Survey":
        with blob.open() as reader, _naming(name):
            return read_survey(reader, lambda: run.advance(0))

    return run.once((survey_of, blob), read)


def gpu_code_of(name: str, blob: Blob, run: Run) -> dict[str, int]:
    """The bytes of GPU code for each target."""
    return survey_of(name, blob, run).target_sizes()


def kernel_archives(name: str, blob: Blob) -> list[str]:
    """The paths, from the binary's folder, of the archives into which AMD's kpack has moved its GPU code."""
    # Imported here so that `retag` and `edit` do not pay for msgspec.
    from wheelsmith.binary import kpack

    with blob.open() as reader, _naming(name):
        return kpack.archive_paths(reader)


def defined_symbols(name: str, blob: Blob) -> Iterator[str]:
    """What `nm` shows as defined: the exports and, unless the file is stripped, the local symbols."""
    with blob.open() as reader, _naming(name):
        yield from symbols.defined_names(Image(reader))


def exported_symbols(name: str, blob: Blob) -> Iterator[str]:
    """The symbols that other binaries can bind to. A linker script under a library's name has none."""
    with blob.open() as reader, _naming(name):
        if starts_like_binary(reader.read(0, MAGIC_SIZE)):
            yield from symbols.exported_names(Image(reader))


def exports_of(name: str, blob: Blob, wanted: Wanted) -> Exports:
    with blob.open() as reader, _naming(name):
        is_binary = starts_like_binary(reader.read(0, MAGIC_SIZE))
        return symbols.read_exports(Image(reader), wanted) if is_binary else Exports()


def required_symbols(name: str, blob: Blob) -> set[str]:
    """The names of the imports without which the binary does not load."""
    with blob.open() as reader, _naming(name):
        return symbols.relocated_imports(Image(reader))


def overridable_symbols(name: str, blob: Blob) -> set[str]:
    """The names that the binary defines and uses, and for which it would use another's that is loaded before it."""
    with blob.open() as reader, _naming(name):
        return symbols.overridable_names(Image(reader))


def build_id_of(name: str, blob: Blob) -> bytes | None:
    with blob.open() as reader, _naming(name):
        return build_id(Image(reader))


def build_of(name: str, blob: Blob) -> bytes:
    """What tells one build from another, however it was stripped or edited: its ID, or else a hash of its content."""
    with blob.open() as reader, _naming(name):
        image, content = Image(reader), hashlib.sha256()
        if linkers_id := build_id(image):
            return linkers_id
        spans = [(section.offset, section.end) for section in image.sections_named(".text", ".rodata", ".data")]
        for start, end in spans or [(0, blob.size)]:
            for chunk in reader.chunks(start, min(end, blob.size)):
                content.update(chunk)
        return content.digest()


def constant_data(blob: Blob) -> Iterator[bytes]:
    """In chunks, the part of a binary that holds its string constants; all of it if that is not marked."""
    with blob.open() as reader:
        sections = Image(reader).sections_named(".rodata")
        start, end = (sections[0].offset, sections[0].end) if sections else (0, blob.size)
        yield from reader.chunks(start, min(end, blob.size))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise LimitError(f"in `{name}`, {error.cause}") from error
    except ElfError as error:
        raise ElfError(f"`{name}` is a damaged ELF file: {error.cause}") from error

"""Reads the facts and the GPU code of binaries of any format. This is where errors get the file's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from wheelsmith.binary.formats import FORMATS, system_of
from wheelsmith.binary.model import Exports, Facts, Wanted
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


def format_of(reader: Reader) -> _Format | None:
    # Imported here so that a wheel pays only for its own, and `retag` for none.
    system = system_of(reader)
    if system == "windows":
        from wheelsmith.binary.pe import facts as pe_facts

        return pe_facts
    if system == "macos":
        from wheelsmith.binary.macho import facts as macho_facts

        return macho_facts
    if system == "linux":
        from wheelsmith.binary.elf import facts as elf_facts

        return elf_facts
    return None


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
        with naming(name, reader):
            kind = format_of(reader)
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
        with blob.open() as reader, naming(name, reader):
            return read_survey(reader, lambda: run.advance(0))

    return run.once((survey_of, blob), read)


def gpu_code_of(name: str, blob: Blob, run: Run) -> dict[str, int]:
    """The bytes of GPU code for each target."""
    return survey_of(name, blob, run).target_sizes()


def kernel_archives(name: str, blob: Blob) -> list[str]:
    """The paths, from the binary's folder, of the archives into which AMD's kpack has moved its GPU code."""
    # Imported here so that `retag` and `edit` do not pay for msgspec.
    from wheelsmith.binary import kpack

    with blob.open() as reader, naming(name, reader):
        return kpack.archive_paths(reader)


@contextmanager
def naming(name: str, reader: Reader) -> Iterator[None]:
    """Say in an error which file it is about."""
    try:
        yield
    except LimitError as error:
        raise LimitError(f"in `{name}`, {error.cause}") from error
    except BinaryError as error:
        title = FORMATS[system_of(reader) or "linux"]
        raise type(error)(f"`{name}` is a damaged {title} file: {error.cause}") from error

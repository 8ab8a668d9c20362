"""Every failure that a user can cause is one of these."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_MOST_NAMED = 3


class WheelsmithError(Exception):
    """What failed (`action`), why (`causes`), and what to try (`hint`). `flags` are the options that are at fault."""

    def __init__(self, *causes: str, hint: str | None = None, flags: Iterable[str] = ()) -> None:
        super().__init__(*causes)
        self.causes = causes
        self.hint = hint
        self.flags = tuple(flags)
        self.action: str | None = None

    @property
    def cause(self) -> str:
        return "\n".join(self.causes)

    def __str__(self) -> str:
        return f"{self.action}: {self.cause}" if self.action else self.cause


class UsageError(WheelsmithError):
    """Options that do not exist, have the wrong type, or contradict each other."""


class OptionError(WheelsmithError):
    """An option's value is invalid, or does not fit the wheel."""


class ConfigError(WheelsmithError):
    """A configuration or stack file is invalid."""


class InvalidWheelError(WheelsmithError):
    """An input is damaged, or is no wheel."""


class BinaryError(WheelsmithError):
    """A shared library or a program is damaged, or cannot be edited safely."""


class ElfError(BinaryError):
    """The same, of an ELF file."""


class LimitError(WheelsmithError):
    """An input is past one of the documented limits."""


class MissingLibraryError(WheelsmithError):
    """Nothing supplies a library, a symbol or a library's data."""


class PlatformTagError(WheelsmithError):
    """The binaries contradict a platform tag."""


class ToolError(WheelsmithError):
    """pip is missing, or failed."""


class FileError(WheelsmithError):
    """A file cannot be read or written."""


def some_of(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    listed = ", ".join(f"`{name}`" for name in names[:_MOST_NAMED])
    return f"{listed} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else listed


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest known word, if any is near."""
    import difflib  # 1 ms that only a failing run needs

    close = difflib.get_close_matches(word, list(known), 1, cutoff=0.78)
    return f"Did you mean `{close[0]}`?" if close else None


@contextmanager
def failing_as(action: str) -> Iterator[None]:
    """Say what was being done when an error escapes, and turn the system's errors into ours."""
    try:
        try:
            yield
        except OSError as error:
            where = f": `{error.filename}`" if error.filename else ""
            raise FileError(f"{error.strerror or error}{where}") from error
    except WheelsmithError as error:
        error.action = error.action or action
        raise

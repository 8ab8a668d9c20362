"""Writes lines, with colour on a terminal. Whatever came from a wheel or a user is shown as plain text."""

import os
import shutil
import textwrap
from typing import TextIO

_STYLES = {
    "bold": "1",
    "dim": "2",
    "red": "1;31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
}
_PIPED_WIDTH = 100
_DEEPEST_HANG = 10

# Text, or text and its style.
Part = str | tuple[str, str]


def printable(text: str) -> str:
    """Control characters, direction marks and undecodable bytes become visible escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(text: str, width: int) -> str:
    """Keeps the end, where a path has its file name."""
    text = printable(text)
    return text if len(text) <= width else "…" + text[len(text) - max(width, 8) + 1 :]


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = self.is_terminal and not os.environ.get("NO_COLOR")
        self.width = max(shutil.get_terminal_size().columns, 40) if self.is_terminal else _PIPED_WIDTH

    def line(self, *parts: Part) -> None:
        self._stream.write("".join(map(self._styled, parts)).rstrip() + "\n")

    def paragraph(self, *lead: Part, text: str, style: str = "") -> None:
        """Text after a lead. It is wrapped on a terminal only, so that a log keeps one fact per line."""
        indent = sum(len(part if isinstance(part, str) else part[0]) for part in lead)
        lines = [printable(text)]
        if self.is_terminal:
            hanging = " " * min(indent, _DEEPEST_HANG)
            lines = textwrap.wrap(
                lines[0],
                self.width,
                initial_indent=" " * indent,
                subsequent_indent=hanging,
                break_long_words=False,
                break_on_hyphens=False,
            )
        for index, line in enumerate(lines or [""]):
            self.line(
                *(lead if index == 0 else ()), (line.lstrip() if index == 0 and self.is_terminal else line, style)
            )

    def _styled(self, part: Part) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m" if style and self._colour else printable(text)

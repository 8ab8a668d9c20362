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
    """Turn control characters, direction marks and undecodable bytes into visible escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, width: int) -> str:
    """Cut a text to a width, keeping its end, where a path has its file name."""
    text = printable(text)
    return text if len(text) <= width else "…" + text[len(text) - max(width, 8) + 1 :]


class Terminal:
    """Standard output or standard error, whether or not it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colour = self.is_terminal and not os.environ.get("NO_COLOR")
        self.width = max(shutil.get_terminal_size().columns, 40) if self.is_terminal else _PIPED_WIDTH

    def line(self, *parts: Part) -> None:
        self._stream.write("".join(map(self._styled, parts)).rstrip() + "\n")

    def paragraph(self, *lead: Part, text: str, style: str = "") -> None:
        """Text after a lead. It is wrapped on a terminal only, so that a log keeps one fact per line."""
        if not self.is_terminal:
            self.line(*lead, (text, style))
            return
        indent = sum(len(part if isinstance(part, str) else part[0]) for part in lead)
        first, *others = textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=" " * indent,
            subsequent_indent=" " * min(indent, _DEEPEST_HANG),
            break_long_words=False,
            break_on_hyphens=False,
        ) or [""]
        self.line(*lead, (first.lstrip(), style))
        for line in others:
            self.line((line, style))

    def _styled(self, part: Part) -> str:
        text, style = (part, "") if isinstance(part, str) else part
        return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m" if style and self._colour else printable(text)

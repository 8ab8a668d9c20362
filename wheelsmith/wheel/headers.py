"""METADATA and WHEEL as bytes: an edit changes the lines asked for and no others."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from wheelsmith import limits
from wheelsmith.errors import OptionError

FIELD_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
# A line break that no continuation line follows.
_FIELD_END = re.compile(rb"\n(?![ \t])|\r(?![\n \t])")
_FIELD_START = re.compile(rb"(?:\xef\xbb\xbf)?([!-9;-~]+):[ \t]*")
_FOLD = re.compile(r"[\r\n]+[ \t]*")
# Everything that some parser takes for a line break, and the other control characters.
_NOT_TEXT = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Field(NamedTuple):
    """One field as it is in the file: the name with its colon, the value with any folding, and the line break."""

    name: str
    prefix: bytes
    text: bytes
    ending: bytes

    @property
    def value(self) -> str:
        return _FOLD.sub(" ", self.text.decode(errors="replace")).strip()

    def is_named(self, name: str) -> bool:
        return self.name.lower() == name.lower()


def _encode(name: str, value: str) -> bytes:
    if _NOT_TEXT.search(value):
        raise OptionError(f"the value for `{name}` has a line break or another control character: {value!r}")
    return value.encode()


class Headers(NamedTuple):
    """A file of e-mail headers and a body. It is `unterminated` if its last header has no line break."""

    fields: tuple[Field, ...]
    body: bytes
    newline: bytes
    unterminated: bool

    def to_bytes(self) -> bytes:
        head = b"".join(field.prefix + field.text + field.ending for field in self.fields)
        return (head.rstrip(b"\r\n") if self.unterminated else head) + self.body

    def values(self, name: str) -> list[str]:
        wanted = name.lower()
        return [field.value for field in self.fields if field.name.lower() == wanted]

    def value(self, name: str) -> str | None:
        return next(iter(self.values(name)), None)

    def rewritten(self, name: str, rewrite: Callable[[str], str | None]) -> Self:
        """Pass each value of a field through `rewrite`, which drops it by returning None."""
        fields = []
        for field in self.fields:
            if not field.is_named(name) or (new := rewrite(field.value)) == field.value:
                fields.append(field)
            elif new is not None:
                fields.append(field._replace(text=_encode(name, new)))
        return self._replace(fields=tuple(fields))

    def without(self, name: str, is_dropped: Callable[[str], bool]) -> Self:
        return self.rewritten(name, lambda value: None if is_dropped(value) else value)

    def added(self, name: str, value: str) -> Self:
        """Put a field after the last of its name, or at the end of the headers."""
        same = [index for index, field in enumerate(self.fields) if field.is_named(name)]
        at = same[-1] + 1 if same else len(self.fields)
        field = Field(name, f"{name}: ".encode(), _encode(name, value), self.newline)
        return self._replace(fields=(*self.fields[:at], field, *self.fields[at:]))

    def with_values(self, name: str, values: list[str]) -> Self:
        """Make these the only values of a field, in the places of the old ones."""
        remaining = iter(values)
        headers = self.rewritten(name, lambda _: next(remaining, None))
        for value in remaining:
            headers = headers.added(name, value)
        return headers


def parse_headers(data: bytes) -> Headers:
    """Parse as the `email` package does: the headers end at the first line that is empty or no header."""
    first_ending = re.search(rb"\r\n|\r|\n", data)
    newline = first_ending[0] if first_ending else b"\n"
    fields: list[Field] = []
    position = 0
    while start := _FIELD_START.match(data, position):
        end = _FIELD_END.search(data, start.end())
        position = end.end() if end else len(data)
        rest = data[start.end() : position]
        text = rest.rstrip(b"\r\n")
        fields.append(Field(start[1].decode(), start[0], text, rest[len(text) :] or newline))
        limits.enforce("the number of metadata fields", len(fields), limits.HEADER_FIELDS)
    unterminated = bool(fields) and data[position - 1] not in b"\r\n"
    return Headers(tuple(fields), data[position:], newline, unterminated)


def parse_wheel_file(data: bytes) -> Headers:
    headers = parse_headers(data)
    if not headers.body.strip():
        return headers
    # Some tools append fields after the blank line that ends the headers.
    return parse_headers(b"".join(re.findall(rb"[^\r\n]+(?:\r\n|\r|\n|\Z)", data)))

"""How an option is declared, and how what a user gives for it is checked."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from pathlib import Path
from typing import Any, NamedTuple

from wheelsmith.errors import UsageError

StrPath = str | os.PathLike[str]


def _as_text(given: Any) -> str:
    text = os.fspath(given)
    if not isinstance(text, str) or "\0" in text:
        raise TypeError
    return text


def as_path(given: Any) -> Path:
    return Path(os.path.expanduser(_as_text(given)))  # noqa: PTH111 (Path's own raises for `~nobody`)


def _as_named_path(given: Any) -> Path:
    """An unset shell variable must not stand for the current folder."""
    if given == "":
        raise ValueError
    return as_path(given)


def names_a_wheel(text: str) -> bool:
    """For an option that takes a wheel or a distribution's name: whether the text is a path."""
    return "/" in text or "\\" in text or text.lower().endswith(".whl")


def _as_switch(given: Any) -> bool:
    if not isinstance(given, bool):
        raise TypeError
    return given


def _as_number(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, int | str):
        raise TypeError
    return int(given)


def _as_seconds(given: Any) -> float:
    if isinstance(given, bool) or not float(given) > 0:
        raise ValueError
    return float(given)


def _as_label(given: Any) -> str:
    """Text that people also write as a whole number. A float is refused: 13.10 would read as 13.1."""
    return str(given) if type(given) is int else _as_text(given)


class Kind(NamedTuple):
    """What an option accepts. `convert` checks one value; an option that repeats takes a list of them too."""

    expected: str
    convert: Callable[[Any], object]
    default: object = None
    repeats: bool = False


SWITCH = Kind("true or false", _as_switch, default=False)
NUMBER = Kind("a whole number", _as_number)
SECONDS = Kind("a number of seconds above 0", _as_seconds)
TEXT = Kind("text in quotes", _as_text)
LABEL = Kind("text in quotes", _as_label)
PATH = Kind("a path", as_path)
NAMED_PATH = Kind("a path", _as_named_path)
TEXTS = Kind("text or a list of texts", _as_text, default=(), repeats=True)
PATHS = Kind("a path or a list of paths", as_path, default=(), repeats=True)


class Option(NamedTuple):
    """One option, as a keyword (`name`), a configuration key (`key`) and a flag."""

    kind: Kind
    group: str
    help: str
    metavar: str | None
    short: str | None = None
    variable: str | None = None
    alias: str | None = None
    name: str = ""
    key: str = ""

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    def checked(self, given: Any) -> Any:
        """The value in the form that the options' dataclass holds."""
        try:
            if not self.kind.repeats:
                return self.kind.convert(given)
            if isinstance(given, Mapping) and "=" in (self.metavar or ""):
                given = [f"{os.fspath(key)}={os.fspath(value)}" for key, value in given.items()]
            is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
            return tuple(map(self.kind.convert, given if is_list else [given]))
        except (TypeError, ValueError):
            raise UsageError(f"`{self.key}` must be {self.kind.expected}, not {given!r}", flags=[self.flag]) from None


def option(kind: Kind, group: str, help: str, metavar: str | None = None, **others: str) -> Any:
    """Declare a field as an option. `others` are a `short` flag, another tool's flag for it (`alias`), an environment
    `variable`, and a `key` that is not the field's name.
    """
    return field(default=kind.default, metadata={Option: Option(kind, group, help, metavar, **others)})


def declared(options_class: Any) -> dict[str, Option]:
    """The options of a command by name: its own first, then those that it shares."""
    options = {}
    own_first = [name for base in options_class.__mro__ for name in vars(base).get("__annotations__", ())]
    for one in sorted(fields(options_class), key=lambda one: own_first.index(one.name)):
        unnamed: Option = one.metadata[Option]
        options[one.name] = unnamed._replace(name=one.name, key=unnamed.key or one.name.replace("_", "-"))
    return options

"""Declares an option once, for the Python functions, the command line and the configuration file."""

import difflib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, dataclass_transform

from wheelsmith.errors import UsageError

Given = TypeVar("Given")
Value = TypeVar("Value")
StrPath = str | os.PathLike[str]


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(word, list(known), 1, cutoff=0.78)
    return f"Did you mean `{close[0]}`?" if close else None


def _as_text(given: Any) -> str:
    text = os.fspath(given)
    if not isinstance(text, str) or "\0" in text:
        raise TypeError
    return text


def as_path(given: Any) -> Path:
    return Path(os.path.expanduser(_as_text(given)))  # noqa: PTH111 (Path's own raises for `~nobody`)


class Option(Generic[Given, Value]):
    """Accepts a `Given`, and reads back as a `Value`."""

    expected: ClassVar[str]
    repeats: ClassVar[bool] = False
    empty: ClassVar[object] = None

    def __init__(
        self, help: str, metavar: str | None = None, *, group: str, flags: str = "", env: str | None = None
    ) -> None:
        self.help, self.metavar, self.group, self.env = help, metavar, group, env
        self.flags = flags.split()

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        if not any(flag.startswith("--") for flag in self.flags):
            self.flags.append("--" + name.replace("_", "-"))
        self.key = self.flags[-1][2:]

    def __get__(self, options: object, owner: type | None = None) -> Value:
        value: Value = vars(options).get(self.name, self.empty)
        return value

    def __set__(self, options: object, given: Given) -> None:
        if given is not None:
            vars(options)[self.name] = self.checked(given)

    def checked(self, given: Any) -> object:
        try:
            if not self.repeats:
                return self.convert(given)
            if isinstance(given, Mapping) and "=" in (self.metavar or ""):
                given = [f"{os.fspath(key)}={os.fspath(value)}" for key, value in given.items()]
            is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
            return tuple(map(self.convert, given if is_list else [given]))
        except (TypeError, ValueError):
            raise UsageError(f"`{self.key}` must be {self.expected}, not {given!r}") from None

    def convert(self, given: Any) -> object:
        return _as_text(given)


class Flag(Option[bool, bool]):
    expected, empty = "true or false", False

    def convert(self, given: Any) -> object:
        if not isinstance(given, bool):
            raise TypeError
        return given


class Number(Option[int | None, int | None]):
    expected = "a whole number"

    def convert(self, given: Any) -> object:
        if isinstance(given, bool) or not isinstance(given, int | str):
            raise TypeError
        return int(given)


class Text(Option[str | None, str | None]):
    expected = "text in quotes"


class Label(Option[str | int | None, str | None]):
    """Text that people also write as a whole number. A float is refused: 13.10 would read as 13.1."""

    expected = "text in quotes"

    def convert(self, given: Any) -> object:
        return str(given) if type(given) is int else super().convert(given)


class Texts(Option[StrPath | Iterable[StrPath] | Mapping[Any, str] | None, tuple[str, ...]]):
    expected, repeats, empty = "text or a list of texts", True, ()


class Location(Option[StrPath | None, Path | None]):
    expected = "a path"

    def convert(self, given: Any) -> object:
        return as_path(given)


class Locations(Option[StrPath | Iterable[StrPath] | None, tuple[Path, ...]]):
    expected, repeats, empty = "a path or a list of paths", True, ()

    def convert(self, given: Any) -> object:
        return as_path(given)


@dataclass_transform(kw_only_default=True)
class Options:
    def __init__(self, **given: object) -> None:
        declared = self.declared()
        for name, value in given.items():
            if name not in declared and name != "progress":
                by_flag = {option.key: option.name for option in declared.values()}
                raise UsageError(
                    f"there is no option `{name}`", hint=did_you_mean(by_flag.get(name.strip("_"), name), declared)
                )
            setattr(self, name, value)

    @classmethod
    def declared(cls) -> dict[str, Option[Any, Any]]:
        members = ((name, value) for base in cls.__mro__ for name, value in vars(base).items())
        return {name: value for name, value in members if isinstance(value, Option)}

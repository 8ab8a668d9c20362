"""Symbols that could not be bound, and what to tell the user of them."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from wheelsmith.binary.model import Exports, Symbol
from wheelsmith.graph import Binary, Process

_MOST_LIBRARIES_NAMED = 3


class Doubt(Enum):
    """Why it cannot be known whether a symbol will be there."""

    UNREAD_LIBRARY = auto()
    HOST = auto()


class Unbound(NamedTuple):
    """Symbols that a binary imports, and that nothing in its process is known to define.

    With a `doubt`, something may: one of the `unread` libraries, or whatever loads it. Otherwise it does not load, and
    `blamed` names the library that should have had them, if that can be told.
    """

    binary: Binary
    symbols: frozenset[Symbol]
    process: Process
    doubt: Doubt | None = None
    unread: tuple[str, ...] = ()
    blamed: str | None = None

    def causes(self) -> Iterator[str]:
        lacking = f"{self.blamed} does not define" if self.blamed else "nothing that it loads defines"
        return (f"`{self.binary.label}` needs `{symbol}`, which {lacking}" for symbol in sorted(map(str, self.symbols)))


class Binder(Protocol):
    """Binds the symbols of one graph as its system's loader would."""

    def unbound(self) -> list[Unbound]: ...

    def exports(self, library: Binary) -> Exports:
        """What a library, which need not be in the graph, has of the symbols that are unbound."""


def doubts_note(unbound: Sequence[Unbound]) -> list[str]:
    """One sentence on all that could not be known, or none."""
    doubted = [one for one in unbound if one.doubt]
    if not doubted:
        return []
    sources = sorted({f"`{name}`" for one in doubted if one.doubt is Doubt.UNREAD_LIBRARY for name in one.unread})
    if len(sources) > _MOST_LIBRARIES_NAMED + 1:
        sources[_MOST_LIBRARIES_NAMED:] = [f"{len(sources) - _MOST_LIBRARIES_NAMED} more libraries"]
    if any(one.doubt is Doubt.HOST for one in doubted):
        sources.append("whatever is loaded first")
    first, *others = dict.fromkeys(one.binary.label for one in doubted)
    who = f"`{first}` and {len(others)} more" if others else f"`{first}`"
    return [f"Not checked: the symbols of {who} that must come from {', '.join(sources)}"]

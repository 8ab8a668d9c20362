"""What the commands ask about platform tags. Each system has its judge, so all commands give the same verdict."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from wheelsmith.graph import Binary


class BestTags(NamedTuple):
    """The most portable true tag with its aliases, if any is true; and what rules out the next more portable."""

    tags: tuple[str, ...]
    reason: str | None


class Judge(ABC):
    """Judges tags for one graph. `claimed` are the tags that the builder vouches for."""

    @abstractmethod
    def objection_to(self, tag: str) -> str | None:
        """Say why a tag is false; None if it is true, or is for another system."""

    @abstractmethod
    def best_tags(self, claimed: frozenset[str]) -> BestTags: ...

    def advice_for(self, claimed: frozenset[str]) -> str:
        """Say what to do about a false tag."""
        if best := self.best_tags(claimed).tags:
            return f"The most portable true tag is {best[0]}, which `wheelsmith retag --platform-tag auto` sets"
        return "No tag is true of these binaries: change the build"


def who(binary: Binary) -> str:
    """Name a binary and, for a copy, the way to it."""
    if binary.needed_by is None:
        return f"`{binary.label}`"
    way = " -> ".join(one.file_name if one.source else one.label for one in binary.chain())
    return f"`{binary.label}` (through {way})"

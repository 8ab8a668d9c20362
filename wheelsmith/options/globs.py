"""The globs and pairs that users type."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate

from wheelsmith.errors import OptionError
from wheelsmith.options.kinds import did_you_mean

_MOST_COMPARED = 5000


def literal_start(glob: str) -> str:
    """All of it, if it has no wildcard."""
    return glob.partition("*")[0].partition("?")[0].partition("[")[0]


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def matching_members(pattern: str, members: Iterable[str]) -> list[str]:
    """`*` crosses folders, a folder stands for all in it, and a pattern with no `/` also matches file names."""
    glob = pattern.removeprefix("./").rstrip("/")
    whole, inside = re.compile(translate(glob)), re.compile(translate(glob + "/*"))
    by_name = "/" not in pattern
    return [
        member
        for member in members
        if member == glob
        or whole.match(member)
        or inside.match(member)
        or (by_name and whole.match(member.rpartition("/")[2]))
    ]


def near_miss(pattern: str, names: Iterable[str]) -> str | None:
    candidates = sorted(set(names))
    longer = [name for name in candidates if fnmatchcase(name, f"*{pattern}*")]
    return f"Did you mean `{longer[0]}`?" if longer else did_you_mean(pattern, candidates[:_MOST_COMPARED])


def split_pair(flag: str, text: str, shape: str) -> tuple[str, str]:
    left, separator, right = text.partition("=")
    if not (separator and left):
        raise OptionError(f"`{flag} {text}` is not of the form {shape}")
    return left, right


def split_list(texts: Iterable[str]) -> list[str]:
    return [item for text in texts for item in re.split(r"[,;\s]+", text) if item]


class GlobUse:
    """Remembers which patterns matched, so that one which fits any wheel of a set counts as used."""

    def __init__(self) -> None:
        self._hints: dict[tuple[str, str], str | None] = {}
        self._used: set[tuple[str, str]] = set()

    def note(self, flag: str, pattern: str, matched: bool, candidates: Iterable[str]) -> None:
        if matched:
            self._used.add((flag, pattern))
        elif (flag, pattern) not in self._used:
            self._hints[flag, pattern] = self._hints.get((flag, pattern)) or near_miss(pattern, candidates)

    def explain(self, flag: str, pattern: str, hint: str) -> None:
        """Give the hint for a pattern, should it turn out to match nothing."""
        self._hints[flag, pattern] = hint

    def members(self, flag: str, pattern: str, members: Iterable[str]) -> list[str]:
        found = matching_members(pattern, members)
        self.note(flag, pattern, bool(found), members)
        return found

    def unused(self) -> list[tuple[str, str | None]]:
        """A sentence for each pattern that matched nothing, with a hint."""
        return [
            (f"`{flag} {pattern}` matches nothing", hint)
            for (flag, pattern), hint in self._hints.items()
            if (flag, pattern) not in self._used
        ]

    def ensure_all_used(self) -> None:
        if unused := self.unused():
            hint = next((hint for _, hint in unused if hint), None)
            raise OptionError(*(text for text, _ in unused), hint=hint)

"""The globs, pairs and lists that users type."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase, translate

from wheelsmith.errors import OptionError, did_you_mean

_MOST_COMPARED = 5000


def literal_start(glob: str) -> str:
    """What comes before the first wildcard: all of it, if there is none."""
    return glob.partition("*")[0].partition("?")[0].partition("[")[0]


def matches_any(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def matching_members(glob: str, members: Iterable[str]) -> list[str]:
    """`*` crosses folders, a folder stands for all in it, and a glob with no `/` also matches file names."""
    path = glob.removeprefix("./").rstrip("/")
    whole, inside = re.compile(translate(path)), re.compile(translate(path + "/*"))
    by_name = "/" not in glob
    return [
        member
        for member in members
        if member == path
        or whole.match(member)
        or inside.match(member)
        or (by_name and whole.match(member.rpartition("/")[2]))
    ]


def split_pair(flag: str, text: str, shape: str) -> tuple[str, str]:
    left, separator, right = text.partition("=")
    if not (separator and left):
        raise OptionError(f"`{flag} {text}` is not of the form {shape}", flags=[flag])
    return left, right


def split_list(texts: Iterable[str]) -> list[str]:
    return [item for text in texts for item in re.split(r"[,;\s]+", text) if item]


def _near_miss(glob: str, names: Iterable[str]) -> str | None:
    candidates = sorted(set(names))
    longer = [name for name in candidates if fnmatchcase(name, f"*{glob}*")]
    return f"Did you mean `{longer[0]}`?" if longer else did_you_mean(glob, candidates[:_MOST_COMPARED])


class GlobUse:
    """Remembers which globs matched, so that one which fits any wheel of a set counts as used."""

    def __init__(self) -> None:
        self._used: set[tuple[str, str]] = set()
        # Each flag and glob that has matched nothing so far, with its hint.
        self._unused: dict[tuple[str, str], str | None] = {}

    def note(self, flag: str, glob: str, matched: bool, candidates: Iterable[str], hint: str | None = None) -> None:
        """Record a glob's fate in one wheel. Without a `hint`, the nearest of the `candidates` becomes one."""
        key = flag, glob
        if matched:
            self._used.add(key)
            self._unused.pop(key, None)
        elif key not in self._used:
            self._unused[key] = hint or self._unused.get(key) or _near_miss(glob, candidates)

    def select(self, flag: str, globs: Iterable[str], members: Collection[str]) -> list[str]:
        """The members that match any of the globs, whose use is recorded."""
        selected: list[str] = []
        for glob in globs:
            found = matching_members(glob, members)
            self.note(flag, glob, bool(found), members)
            selected += found
        return list(dict.fromkeys(selected))

    def warnings(self) -> list[str]:
        """A sentence for each glob that matched nothing."""
        return [
            f"`{flag} {glob}` matches nothing" + (f". {hint}" if hint else "")
            for (flag, glob), hint in self._unused.items()
        ]

    def ensure_all_used(self) -> None:
        if self._unused:
            causes = [f"`{flag} {glob}` matches nothing" for flag, glob in self._unused]
            hint = next(filter(None, self._unused.values()), None)
            raise OptionError(*causes, hint=hint, flags=[flag for flag, _ in self._unused])

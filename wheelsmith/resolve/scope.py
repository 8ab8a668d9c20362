"""The libraries among which the loader looks for a symbol, as far as they are known."""

import re
from collections.abc import Collection, Iterable
from fnmatch import translate
from functools import cache

from wheelsmith.blob import Blob
from wheelsmith.graph import Binary, Need, Needs
from wheelsmith.places import Candidate
from wheelsmith.platforms.linux.policy import is_libc
from wheelsmith.vendors.stacks import Stacks

# A library whose symbols can be read: one of the graph, or a provider's.
Library = Binary | Candidate


class Scope:
    """What some binaries and their needs bring into a process.

    `libraries` can be read. Of the others, the stack data describes some, and the `unread` could define anything.
    """

    def __init__(self, needs: Needs, binaries: Collection[Binary], stacks: Stacks) -> None:
        self.libraries: dict[Library, None] = dict.fromkeys(binaries)
        outside: dict[str, None] = {}
        for need in [need for binary in binaries for need in needs[binary] if not need.library]:
            if file := file_of(need):
                self.libraries[file] = None
            elif need.relation == "needed" and need.supplier != "python":
                outside[need.name] = None
        described = {name: stacks.rules_for(name).defines for name in outside}
        self.unread = tuple(name for name, globs in described.items() if not (globs or is_libc(name)))
        self._globs = frozenset(glob for globs in described.values() for glob in globs)

    def describes(self, name: str) -> bool:
        """Whether the name is of a kind that one of the described libraries defines."""
        return bool(self._globs) and bool(_pattern(self._globs).match(name))

    def providers_files(self) -> list[Candidate]:
        """All the libraries of the providers that have one in the scope."""
        places = {file.place: None for file in self.libraries if isinstance(file, Candidate)}
        return [file for place in places for name in place.names() for file in place.lookup(name)]


@cache
def _pattern(globs: frozenset[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, sorted(globs))))


def file_of(need: Need) -> Library | None:
    return need.provided.file if need.provided else need.library


def files_by_name(needs: Iterable[Need]) -> dict[str, Library]:
    return {need.name: file for need in needs if (file := file_of(need))}


def label_of(library: Library) -> str:
    return library.label if isinstance(library, Binary) else str(library)


def blob_of(library: Library) -> Blob:
    return library.blob if isinstance(library, Binary) else library.blob()

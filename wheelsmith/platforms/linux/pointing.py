"""How a Linux binary is pointed at its libraries: by NEEDED names, and by a DT_RPATH that starts at `$ORIGIN`."""

import posixpath
from collections.abc import Callable, Mapping
from typing import NamedTuple

from wheelsmith.binary.model import Linkage
from wheelsmith.errors import ElfError
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.loader import LinuxLoader, folder_of
from wheelsmith.wheel.scheme import PYTHON_FOLDER

OWN_FOLDER = "$ORIGIN"


class Pointers(NamedTuple):
    """What one binary must name and search for all its libraries to load.

    The folders are as installed: those of this run's copies, of the wheel's own files, and of other wheels. `homes` has
    the folder of each needed name that the wheel holds, and `loaded` those names that another file loads first.
    """

    needed: tuple[str, ...]
    renamed: Mapping[str, str]
    copy_folders: tuple[str, ...]
    own_folders: tuple[str, ...]
    other_folders: tuple[str, ...]
    homes: Mapping[str, str]
    loaded: frozenset[str]

    @property
    def folders(self) -> tuple[str, ...]:
        return *self.copy_folders, *self.own_folders, *self.other_folders


def entry_between(origin: str, folder: str) -> str | None:
    """The search path entry that leads from one installed folder to another, if it is the same in every environment."""
    relative = posixpath.relpath(folder, origin)
    if PYTHON_FOLDER in relative.split("/"):
        return None
    return OWN_FOLDER if relative == "." else f"{OWN_FOLDER}/{relative}"


def pointed(
    binary: Binary,
    origin: str,
    kept_entries: list[str],
    pointers: Pointers,
    loader: LinuxLoader,
    holds: Callable[[str], bool],
) -> Linkage:
    """The linkage of a binary that is installed in `origin`, given the entries of its old search path that stay.

    `holds` tells whether the wheel has a file at an installed path.
    """
    label, old = binary.label, binary.facts.linkage
    reached = {loader.sure_folder(entry, origin): entry for entry in reversed(kept_entries)}

    def entry_for(folder: str) -> str:
        entry = reached.get(folder) or entry_between(origin, folder)
        if entry is None or ":" in entry or "$" in entry[1:]:
            raise ElfError(
                f"`{label}` needs libraries in a folder to which no search path leads in every environment",
                hint="Ship the file within the package's own folder, not under `.data`",
            )
        return entry

    # The wheel's own libraries come before other wheels', which the kept entries may lead to.
    first = [*pointers.copy_folders, *(folder for folder in pointers.own_folders if folder not in reached)]
    path = tuple(dict.fromkeys([*map(entry_for, first), *kept_entries, *map(entry_for, pointers.other_folders)]))
    path = _unshadowed(path, origin, {name: entry_for(home) for name, home in pointers.homes.items()}, pointers, holds)

    new = old
    needed = tuple(dict.fromkeys(pointers.needed))
    # A file that only names a library twice is right already.
    if needed != tuple(dict.fromkeys(old.needed)):
        new = new._replace(needed=needed)
    has_both_tags = bool(old.rpath) and old.runpath is not None
    if pointers.folders or path != old.search_path or has_both_tags:
        # DT_RPATH beats LD_LIBRARY_PATH, and is inherited by files that may not be edited.
        new = new._replace(rpath=path or None, runpath=None)
    return new


def _unshadowed(
    path: tuple[str, ...], origin: str, entries: dict[str, str], pointers: Pointers, holds: Callable[[str], bool]
) -> tuple[str, ...]:
    """Reorder a search path, if need be, so that each name's entry in `entries` comes before those with a namesake."""
    left, ordered = list(path), []

    def shadowed_by(entry: str) -> set[str]:
        folder = folder_of(entry, origin)
        pending = (name for name, own in entries.items() if own in left and pointers.homes[name] != folder)
        return {name for name in pending if holds(f"{folder}/{name}")}

    while len(left) > 1:
        # Where no order serves all names, those that are loaded already can do without.
        entry = min(left, key=lambda one: (bool(shadowed_by(one) - pointers.loaded), bool(shadowed_by(one))))
        left.remove(entry)
        ordered.append(entry)
    return (*ordered, *left)

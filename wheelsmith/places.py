"""Places, which are folders and wheels that may hold a library, and the candidates that are found in them."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of, folded, is_windows_name, may_be_library
from wheelsmith.blob import Blob, DiskFile
from wheelsmith.errors import failing_as
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scheme import installed_path

# The folder of link-time fakes with real names.
STUBS = "stubs"
_MOST_LINKS = 40


class Found(Enum):
    """How a place came to be searched. The words go into SBOMs, so they name no path of this machine."""

    GIVEN = "a source given with --from"
    INCLUDED = "--include"
    DOWNLOADED = "a download"
    TOOLKIT = "the {} toolkit"
    LOADER = "the loader's search"
    INSTALLED = "an installed wheel"
    PROVIDER = "a provider"


class Place(ABC):
    """A folder or a wheel in which to look for libraries.

    `label` names it in messages. `root` is the top of the installation that it is part of, and `vendor` the title of a
    toolkit's stack. It `is_default` if the loader looks there for every file, with nothing pointing at it.
    """

    found: Found
    label: str
    wheel: Wheel | None = None
    root: Path | None = None
    sysroot: Path | None = None
    vendor: str = ""
    is_default = False

    @property
    def kind(self) -> str:
        return self.found.value.format(self.vendor)

    @property
    def is_given(self) -> bool:
        return self.found is Found.GIVEN

    @abstractmethod
    def names(self) -> list[str]:
        """The file names that may be libraries, as a loader compares them."""

    @abstractmethod
    def lookup(self, name: str) -> list["Candidate"]:
        """The files of one name, the likeliest first."""


class Candidate(NamedTuple):
    """A file that has the name sought: a path on disk with `/` between its parts, or a member of the place's wheel."""

    place: Place
    path: str

    def __str__(self) -> str:
        return f"{self.place.label}:{self.path}" if self.place.wheel else self.path

    @property
    def real_path(self) -> str:
        return self.path if self.place.wheel else follow_links(Path(self.path), self.place.sysroot).as_posix()

    def blob(self) -> Blob:
        return self.place.wheel.entries[self.path] if self.place.wheel else DiskFile(Path(self.real_path))

    def is_stub(self) -> bool:
        return is_stub_path(self.path) or is_stub_path(self.real_path)

    def siblings(self) -> Place:
        """The place that holds the files beside this one."""
        place = self.place
        if place.wheel:
            return place
        return Folder(Path(self.path).parent, place.found, place.root, place.sysroot, place.vendor)

    def files_under(self, relative: str, overlays: list[Place]) -> dict[str, "Candidate"]:
        """The files of a folder that is given relative to this file, by their paths within it.

        Wheels among `overlays` count too, as they would be installed into the same folders.
        """
        if self.place.wheel:
            folder = posixpath.normpath(f"{installed_path(self.path)}/../{relative}") + "/"
            return {
                path[len(folder) :]: Candidate(place, member)
                for place in (*overlays, self.place)
                if place.wheel
                for member in place.wheel.entries
                if (path := installed_path(member)).startswith(folder)
            }
        for start in (self.real_path, self.path):
            top = Path(os.path.normpath(Path(start).parent / relative))
            if files := list(_walk(top, frozenset())):
                return {path.relative_to(top).as_posix(): Candidate(self.place, path.as_posix()) for path in files}
        return {}


def is_stub_path(path: str) -> bool:
    """Whether a path is that of a stub. Only the nearest folders count: a whole project may lie below such a folder."""
    parent = posixpath.dirname(path)
    return STUBS in (file_name_of(parent), file_name_of(posixpath.dirname(parent)))


def follow_links(path: Path, sysroot: Path | None) -> Path:
    """Resolve symbolic links. Within a sysroot, an absolute link means a file of that root, not of this host."""
    for _ in range(_MOST_LINKS):
        if not (sysroot and path.is_relative_to(sysroot) and path.is_symlink()):
            break
        target = path.readlink()
        inside = target.is_absolute() and not target.is_relative_to(sysroot)
        path = sysroot / target.relative_to("/") if inside else path.parent / target
    return Path(os.path.realpath(path))


def _walk(top: Path, skipped: frozenset[str]) -> Iterator[Path]:
    """Yield all files below a folder, the shallowest first, through links to folders too."""
    folders, seen = [top], set()
    for folder in folders:
        with suppress(OSError):
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                    if not entry.is_dir():
                        yield Path(entry.path)
                    elif entry.name not in skipped:
                        folders.append(Path(entry.path))


class Folder(Place):
    """One folder, without those below it."""

    def __init__(
        self, path: Path, found: Found, root: Path | None = None, sysroot: Path | None = None, vendor: str = ""
    ) -> None:
        self.path, self.label, self.found = path, str(path), found
        self.root, self.sysroot, self.vendor = root, sysroot, vendor

    def names(self) -> list[str]:
        return sorted(self._spellings)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        try:
            return {folded(name): name for name in sorted(entry.name for entry in self.path.iterdir())}
        except OSError:
            return {}

    def lookup(self, name: str) -> list[Candidate]:
        name = self._spellings.get(folded(name), name) if is_windows_name(name) else name
        path = os.path.join(self.path, name).replace(os.sep, "/")  # noqa: PTH118 (called for each name in each folder)
        return [Candidate(self, path)] if os.path.lexists(path) else []


class Indexed(Place):
    """A place whose libraries may lie at any depth. `paths` lists all its files, the likeliest first."""

    def __init__(self, found: Found, label: str, paths: Callable[[], Iterable[str]], root: Path | None = None) -> None:
        self.found, self.label, self._paths, self.root = found, label, paths, root

    @cached_property
    def _index(self) -> dict[str, list[Candidate]]:
        index: dict[str, list[Candidate]] = {}
        for path in self._paths():
            if may_be_library(name := file_name_of(path)):
                index.setdefault(folded(name), []).append(Candidate(self, path))
        return index

    def names(self) -> list[str]:
        return sorted(self._index)

    def lookup(self, name: str) -> list[Candidate]:
        return self._index.get(folded(name), [])


def tree_at(path: Path) -> Place:
    """A folder given with `--from`, with all below it."""
    return Indexed(Found.GIVEN, f"{path}/**", lambda: map(Path.as_posix, _walk(path, frozenset({STUBS}))), path)


class WheelPlace(Indexed):
    """Another wheel. Its members are read without being unpacked."""

    wheel: Wheel

    def __init__(self, path: Path, found: Found) -> None:
        with failing_as(f"Cannot read `{path}`"):
            self.wheel = open_wheel(path)
        super().__init__(found, path.name, lambda: sorted(self.wheel.entries, key=lambda member: member.count("/")))

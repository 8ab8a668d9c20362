"""Folders and wheels that may hold a library."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelsmith.blob import Blob, DiskFile
from wheelsmith.errors import failing_as
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scheme import installed_path

# Link-time fakes with real names, and copies of the driver.
NEVER_A_SOURCE = frozenset({"stubs", "compat"})
_MOST_LINKS = 40


class Place:
    """`kind` says how the place was found, in words that name no path of this machine."""

    kind: str
    label: str
    wheel: Wheel | None = None
    root: Path | None = None
    sysroot: Path | None = None

    def names(self) -> list[str]:
        raise NotImplementedError

    def lookup(self, name: str) -> list["Candidate"]:
        raise NotImplementedError


class Candidate(NamedTuple):
    """A file on disk, or a member of the place's wheel."""

    place: Place
    path: str

    def __str__(self) -> str:
        return f"{self.place.label}:{self.path}" if self.place.wheel else self.path

    @property
    def real_path(self) -> str:
        return self.path if self.place.wheel else str(follow_links(Path(self.path), self.place.sysroot))

    def blob(self) -> Blob:
        return self.place.wheel.entries[self.path] if self.place.wheel else DiskFile(Path(self.real_path))

    def is_stub(self) -> bool:
        return is_stub_path(self.path) or is_stub_path(self.real_path)

    def siblings(self) -> Place:
        if self.place.wheel:
            return self.place
        return Folder(Path(self.path).parent, self.place.kind, self.place.root, self.place.sysroot)

    def files_under(self, relative: str, overlays: list[Place]) -> dict[str, "Candidate"]:
        """The files of a folder, given from this file's own, by their paths within it."""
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
            if found := {
                path.relative_to(top).as_posix(): Candidate(self.place, str(path)) for path in _walk(top, frozenset())
            }:
                return found
        return {}


def is_stub_path(path: str) -> bool:
    """Only the nearest folders count: a whole project may well lie below one called `compat`."""
    *_, above, parent, _ = "", "", *path.split("/")
    return parent in NEVER_A_SOURCE or above == "stubs"


def follow_links(path: Path, sysroot: Path | None) -> Path:
    """Within a sysroot, an absolute link means a file of that root, not of this host."""
    for _ in range(_MOST_LINKS):
        if not (sysroot and path.is_relative_to(sysroot) and path.is_symlink()):
            break
        target = path.readlink()
        inside = target.is_absolute() and not target.is_relative_to(sysroot)
        path = sysroot / target.relative_to("/") if inside else path.parent / target
    return Path(os.path.realpath(path))


def _walk(top: Path, skipped: frozenset[str]) -> Iterator[Path]:
    """Files, the shallowest first, through links to folders too."""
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
    def __init__(self, path: Path, kind: str, root: Path | None = None, sysroot: Path | None = None) -> None:
        self.path, self.kind, self.root, self.sysroot, self.label = path, kind, root, sysroot, str(path)

    def names(self) -> list[str]:
        try:
            return sorted(entry.name for entry in self.path.iterdir())
        except OSError:
            return []

    def lookup(self, name: str) -> list[Candidate]:
        path = os.path.join(self.path, name)  # noqa: PTH118 (called for each name in each folder)
        return [Candidate(self, path)] if os.path.lexists(path) else []


class Indexed(Place):
    """A place whose libraries may lie at any depth."""

    def _paths(self) -> Iterator[str]:
        raise NotImplementedError

    @cached_property
    def _index(self) -> dict[str, list[Candidate]]:
        index: dict[str, list[Candidate]] = {}
        for path in self._paths():
            if ".so" in (name := path.rpartition("/")[2]):
                index.setdefault(name, []).append(Candidate(self, path))
        return index

    def names(self) -> list[str]:
        return sorted(self._index)

    def lookup(self, name: str) -> list[Candidate]:
        return self._index.get(name, [])


class Tree(Indexed):
    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.root, self.kind, self.label = path, path, kind, f"{path}/**"

    def _paths(self) -> Iterator[str]:
        return map(str, _walk(self.path, NEVER_A_SOURCE))


class WheelPlace(Indexed):
    wheel: Wheel

    def __init__(self, path: Path, kind: str) -> None:
        self.kind, self.label = kind, path.name
        with failing_as(f"Cannot read `{path}`"):
            self.wheel = open_wheel(path)

    def _paths(self) -> Iterator[str]:
        return iter(sorted(self.wheel.entries, key=lambda member: member.count("/")))

"""Reads libraries from outside the wheel, once for a whole set of wheels."""

import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from wheelsmith.binary.model import Facts
from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError
from wheelsmith.places import Candidate, Folder, Place, Tree, WheelPlace
from wheelsmith.platforms.linux.host import Host, site_folders, toolkit_release
from wheelsmith.resolve.fetch import download
from wheelsmith.run import Run
from wheelsmith.vendors.model import Stack
from wheelsmith.vendors.releases import Release, read_release
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.scan import read_blob
from wheelsmith.zip.digest import Digest

Value = TypeVar("Value")
GIVEN, _FETCHED = "a source given with --from", "a download"


class Sources:
    def __init__(self, given: Sequence[Path], host: Host, run: Run, fetches: bool = False) -> None:
        self.host, self.run, self.fetches = host, run, fetches
        self._cleanup = ExitStack()
        self.given = [place for path in given for place in _places_at(path)]
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = compute()
        result: Value = self._results[key]
        return result

    def read(self, candidate: Candidate, hashed: bool = True) -> tuple[Blob, Digest | None, Facts | None]:
        def compute() -> tuple[Blob, Digest | None, Facts | None]:
            blob = candidate.blob()
            return blob, *read_blob(str(candidate), blob, hashed, True, self.run)

        file = candidate.place.wheel.file if candidate.place.wheel else None
        return self.once((file, candidate.real_path, hashed), compute)

    def fetched(self, requirement: str, architecture: str) -> WheelPlace:
        return self.once(
            (requirement, architecture),
            lambda: WheelPlace(download(requirement, architecture, self.scratch(), self.run), _FETCHED),
        )

    def scratch(self) -> Path:
        """A new folder that lasts until the run ends."""
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelsmith-")))

    def close(self) -> None:
        self._cleanup.close()

    def releases_of(self, stack: Stack) -> Iterator[Release]:
        """The releases on offer, in the order in which their libraries would be taken."""
        versioned = [component for component in stack.components if component.data.get("versions") == "release"]
        names = {name for component in versioned for name in component.distributions(stack.majors)}
        found = [
            release_at(place, stack)
            for place in self.given
            if not place.wheel or canonical(place.wheel.name.project) in names
        ]
        found += [toolkit_release(stack, root) for root in self.host.toolkit_roots(stack, Release())]
        for site in site_folders():
            for name in sorted(names):
                found += [read_release(stack, info.stem.rpartition("-")[2]) for info in dist_infos(site, name)]
        return filter(None, found)


def release_at(place: Place, stack: Stack) -> Release | None:
    """For a place that holds a component which is versioned as its stack is."""
    if place.wheel:
        return read_release(stack, place.wheel.name.version.base_version)
    roots = (place.root, place.root.parent) if place.root else ()
    return next(filter(None, (toolkit_release(stack, root) for root in roots)), None)


def dist_infos(site: Path, distribution: str) -> list[Path]:
    return sorted(site.glob(f"{canonical(distribution).replace('-', '_')}-*.dist-info"))


def _places_at(path: Path) -> list[Place]:
    if path.is_file():
        return [WheelPlace(path, GIVEN)]
    if not path.is_dir():
        raise OptionError(f"`--from {path}` is neither a folder nor a wheel")
    wheels = [WheelPlace(wheel, GIVEN) for wheel in sorted(path.glob("*.whl"))]
    wheels.sort(key=lambda place: place.wheel.name.version, reverse=True)
    return [*(Folder(path / part, GIVEN, path) for part in ("", "lib64", "lib")), *wheels, Tree(path, GIVEN)]

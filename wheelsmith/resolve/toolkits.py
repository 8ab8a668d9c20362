"""Vendors' toolkits on this host, such as /usr/local/cuda."""

import os
import re
from contextlib import suppress
from pathlib import Path

from wheelsmith.binary.model import System
from wheelsmith.places import Folder, Found, Place
from wheelsmith.platforms.host import Host
from wheelsmith.vendors.model import Stack, fill
from wheelsmith.vendors.releases import Release, read_release


class Toolkits:
    """Finds each stack's installations, by its variables and its standard roots."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._folders: dict[tuple[Stack, Release, System], list[Folder]] = {}

    def roots(self, stack: Stack, release: Release) -> list[Path]:
        roots = [Path(value) for name in stack.toolkit.variables if (value := os.environ.get(name))]
        for template in stack.toolkit.roots:
            if glob := fill(template, major=release.major, minor=release.minor):
                roots += sorted(self._host.rooted("/").glob(glob.lstrip("/")), reverse=True)
        return roots

    def folders(self, stack: Stack, release: Release, system: System) -> list[Folder]:
        """The library folders of all the roots."""
        if (stack, release, system) not in self._folders:
            self._folders[stack, release, system] = [
                Folder(folder, Found.TOOLKIT, root, self._host.sysroot, stack.title)
                for root in self.roots(stack, release)
                for glob in (stack.toolkit.windows_folders if system == "windows" else stack.toolkit.folders)
                for folder in ([root] if glob == "." else sorted(root.glob(glob)))
            ]
        return self._folders[stack, release, system]


def is_in_standard_root(path: str, stack: Stack) -> bool:
    """Whether a path lies where the vendor's installer puts the stack, on any machine."""
    roots = (re.split(r"-?\{", root)[0] for root in stack.toolkit.roots)
    return any(re.match(rf"{re.escape(root)}(-[\d.]+)?(/|$)", os.path.normpath(path)) for root in roots)


def toolkit_release(stack: Stack, root: Path) -> Release | None:
    """The release that a toolkit's own files give."""
    for file, pattern in stack.toolkit.version_files.items():
        with suppress(OSError, ValueError):
            if found := re.search(pattern, (root / file).read_text("utf-8", "replace")):
                return Release(int(found[1]), int(found[2]))
    return None


def release_at(place: Place, stack: Stack) -> Release | None:
    """The release in a place that holds a component which is versioned as its stack is."""
    if place.wheel:
        return read_release(stack, place.wheel.name.version.base_version)
    roots = (place.root, place.root.parent) if place.root else ()
    return next(filter(None, (toolkit_release(stack, root) for root in roots)), None)

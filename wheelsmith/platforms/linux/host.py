"""Where this machine's loader looks for libraries."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from glob import glob
from pathlib import Path

from wheelsmith.binary.model import Platform
from wheelsmith.places import Folder, Found
from wheelsmith.platforms.linux.loader import SearchPath, library_folders

_MOST_INCLUDES = 8


def _split(path: str | None) -> list[str]:
    return [entry for entry in (path or "").split(":") if entry]


class Host:
    """This machine or, with a `sysroot`, another one's files. `ldpaths` replaces the loader's default folders."""

    def __init__(self, sysroot: Path | None, ldpaths: str | None) -> None:
        self.sysroot = sysroot.resolve() if sysroot else None
        self._ldpaths = ldpaths
        self._defaults: dict[Platform, list[Folder]] = {}

    def rooted(self, path: str) -> Path:
        """An absolute path of the machine, as a path of this one."""
        return self.sysroot / path.lstrip("/") if self.sysroot else Path(path)

    def _folder(self, path: Path) -> Folder:
        return Folder(path, Found.LOADER, sysroot=self.sysroot)

    def folders_at(self, path: str) -> list[Folder]:
        """The folders that a path may mean: after a cross build, one in the sysroot or one of this host."""
        meant = [self.rooted(path), Path(path)] if path.startswith("/") else [Path(path)]
        return [self._folder(one) for one in dict.fromkeys(meant)]

    def loader_folders(self, path: SearchPath, platform: Platform) -> list[Folder]:
        """The folders of this host in which the loader would look, in its order."""
        if platform not in self._defaults:
            self._defaults[platform] = [self._folder(one) for one in dict.fromkeys(self._default_paths(platform))]
            for folder in self._defaults[platform]:
                folder.is_default = True
        return [*self.pointed_folders(path), *self._defaults[platform]]

    def pointed_folders(self, path: SearchPath) -> list[Folder]:
        """Those that a search path or a variable names."""
        recorded, variables = self.recorded_folders(path), self._variable_folders()
        return variables + recorded if path.follows_variables else recorded + variables

    def recorded_folders(self, path: SearchPath) -> list[Folder]:
        return [folder for entry in path.on_host().folders for folder in self.folders_at(entry)]

    def _variable_folders(self) -> list[Folder]:
        entries = _split(os.environ.get("AUDITWHEEL_LD_LIBRARY_PATH"))
        if self.sysroot is None and self._ldpaths is None:
            entries += _split(os.environ.get("LD_LIBRARY_PATH"))
        return [self._folder(Path(entry)) for entry in entries]

    def _default_paths(self, platform: Platform) -> list[Path]:
        if self._ldpaths is not None:
            return [Path(entry) for entry in _split(self._ldpaths)]
        configured: list[str] = []
        if platform.libc == "musl":
            for file in sorted(self.rooted("/etc").glob("ld-musl-*.path")):
                configured += re.findall(r"[^:\s]+", os.fsdecode(file.read_bytes()))
        else:
            configured = [*self._configured(self.rooted("/etc/ld.so.conf"), _MOST_INCLUDES), *self._cached]
        standard = [f"{top}/{folder}" for folder in library_folders(platform) for top in ("", "/usr")]
        return [path for entry in (*configured, *standard, "/usr/local/lib") if (path := self.rooted(entry)).is_dir()]

    def _configured(self, file: Path, depth: int) -> Iterator[str]:
        """The folders that an ld.so.conf names, with those of the files that it includes."""
        with suppress(OSError):
            for line in os.fsdecode(file.read_bytes()).splitlines():
                entry = line.partition("#")[0].strip()
                if entry.startswith("/"):
                    yield entry
                elif entry.startswith("include") and depth:
                    for pattern in entry.split()[1:]:
                        anchored = self.rooted(pattern) if pattern.startswith("/") else file.parent / pattern
                        for included in sorted(glob(str(anchored))):  # noqa: PTH207 (an absolute pattern)
                            yield from self._configured(Path(included), depth - 1)

    @cached_property
    def _cached(self) -> list[str]:
        """Folders that `ldconfig DIR` put in the cache. Processor-specific builds must not be bundled."""
        try:
            cache = self.rooted("/etc/ld.so.cache").read_bytes()
        except OSError:
            return []
        folders = map(os.fsdecode, dict.fromkeys(re.findall(rb"\0(/[^\0]+)/[^/\0]+(?=\0)", cache)))
        return [folder for folder in folders if "glibc-hwcaps" not in folder]

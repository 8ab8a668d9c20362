"""Where this machine's loader looks for libraries."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from glob import glob
from pathlib import Path

from wheelsmith.binary.model import Platform
from wheelsmith.graph import Binary
from wheelsmith.places import Folder, Found
from wheelsmith.platforms.linux.loader import ORIGIN

_MULTIARCH = {
    "i686": "i386",
    "armv7l": "arm",
    "armel": "arm",
    "ppc64le": "powerpc64le",
    "ppc64": "powerpc64",
    "ppc": "powerpc",
}
_ARM_ABIS = {"armv7l": "eabihf", "armel": "eabi"}
_MOST_INCLUDES = 8


def _triplet(platform: Platform) -> str:
    """The name of the platform's folders in Debian's multiarch layout."""
    machine, libc = _MULTIARCH.get(platform.architecture, platform.architecture), platform.libc or "glibc"
    return f"{machine}-linux-{'musl' if libc == 'musl' else 'gnu'}{_ARM_ABIS.get(platform.architecture, '')}"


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
        """The folders that an absolute path may mean: after a cross build, one in the sysroot or one of this host."""
        return [self._folder(one) for one in dict.fromkeys([self.rooted(path), Path(path)])]

    def loader_folders(self, needer: Binary | None, platform: Platform) -> list[Folder]:
        """The folders in which the loader would look for a library that `needer` asks for, in its order.

        For glibc that is RPATH with those inherited, the variables, then the defaults; a RUNPATH comes after the
        variables and shuts RPATH out. musl puts the variables first, and inherits both tags.
        """
        if platform not in self._defaults:
            paths = dict.fromkeys(self._default_paths(platform))
            self._defaults[platform] = [self._folder(path) for path in paths]
        variables, defaults = self._variable_folders(), self._defaults[platform]
        ancestors = needer.chain()[::-1] if needer else []
        if platform.libc == "musl":
            return [*variables, *self._recorded_folders(ancestors), *defaults]
        if needer and needer.facts.linkage.runpath is not None:
            return [*variables, *self._recorded_folders([needer]), *defaults]
        with_rpath = [binary for binary in ancestors if binary.facts.linkage.runpath is None]
        return [*self._recorded_folders(with_rpath), *variables, *defaults]

    def _variable_folders(self) -> list[Folder]:
        entries = _split(os.environ.get("AUDITWHEEL_LD_LIBRARY_PATH"))
        if self.sysroot is None and self._ldpaths is None:
            entries += _split(os.environ.get("LD_LIBRARY_PATH"))
        return [self._folder(Path(entry)) for entry in entries]

    def _recorded_folders(self, binaries: list[Binary]) -> Iterator[Folder]:
        """Where the binaries' own search paths lead on this host."""
        for binary in binaries:
            on_disk = binary.source is not None and binary.source.place.wheel is None
            for entry in binary.facts.linkage.search_path:
                if entry.startswith("/"):
                    yield from self.folders_at(entry)
                elif on_disk and (origin := ORIGIN.match(entry)):
                    yield self._folder(Path(f"{Path(binary.label).parent}{entry[origin.end() :]}"))

    def _default_paths(self, platform: Platform) -> list[Path]:
        if self._ldpaths is not None:
            return [Path(entry) for entry in _split(self._ldpaths)]
        configured: list[str] = []
        if platform.libc == "musl":
            for file in sorted(self.rooted("/etc").glob("ld-musl-*.path")):
                configured += re.findall(r"[^:\s]+", os.fsdecode(file.read_bytes()))
        else:
            configured = [*self._configured(self.rooted("/etc/ld.so.conf"), _MOST_INCLUDES), *self._cached]
        folders = (f"lib/{_triplet(platform)}", "lib64", "lib")
        standard = [f"{top}/{folder}" for folder in folders for top in ("", "/usr")]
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

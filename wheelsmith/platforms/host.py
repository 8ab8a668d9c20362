"""Where this machine's loader looks for libraries."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from wheelsmith.binary.model import Platform, System
from wheelsmith.places import Folder, Found
from wheelsmith.platforms.linux.host import default_folders
from wheelsmith.platforms.loader import SearchPath

_VARIABLES: dict[System, str] = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH"}


def _split(path: str | None) -> list[str]:
    return [entry.strip('"') for entry in (path or "").split(os.pathsep) if entry]


class Host:
    """This machine or, with a `sysroot`, another one's files.

    `ldpaths` replaces the loader's variable and its default folders, and the lists of `added` folders come before all.
    """

    def __init__(self, sysroot: Path | None, ldpaths: str | None, added: Sequence[str] = ()) -> None:
        self.sysroot = sysroot.resolve() if sysroot else None
        self._ldpaths = ldpaths
        self._added = [entry for text in added for part in text.split(";") for entry in _split(part)]
        self._defaults: dict[Platform, list[Folder]] = {}
        self._by_variables: dict[System, list[Folder]] = {}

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
            folders = [self._folder(one) for one in dict.fromkeys(self._default_paths(platform))]
            for folder in folders:
                folder.is_default = True
            self._defaults[platform] = folders
        return [*self.pointed_folders(path, platform.system), *self._defaults[platform]]

    def pointed_folders(self, path: SearchPath, system: System) -> list[Folder]:
        """Those that a search path or a variable names."""
        recorded, variables = self.recorded_folders(path), self._variable_folders(system)
        return variables + recorded if path.follows_variables else recorded + variables

    def recorded_folders(self, path: SearchPath) -> list[Folder]:
        return [folder for entry in path.on_host().folders for folder in self.folders_at(entry)]

    def _variable_folders(self, system: System) -> list[Folder]:
        if system not in self._by_variables:
            entries = self._added + _split(os.environ.get("AUDITWHEEL_LD_LIBRARY_PATH") if system == "linux" else None)
            if self.sysroot is None and self._ldpaths is None and system in _VARIABLES:
                entries += _split(os.environ.get(_VARIABLES[system]))
            self._by_variables[system] = [self._folder(Path(entry)) for entry in entries]
        return self._by_variables[system]

    def _default_paths(self, platform: Platform) -> list[Path]:
        if self._ldpaths is not None:
            return [Path(entry) for entry in _split(self._ldpaths)]
        paths: Iterable[Path]
        if platform.system == "windows":
            # Python ignores PATH, but it is where builds keep their DLLs.
            paths = [self.rooted("/bin")] if self.sysroot else map(Path, _split(os.environ.get("PATH")))
        elif platform.system == "macos":
            paths = map(self.rooted, _split(os.environ.get("DYLD_FALLBACK_LIBRARY_PATH")) or ["/usr/local/lib"])
        else:
            paths = map(self.rooted, default_folders(platform, self.rooted))
        return [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 (Path's raises where access is denied)

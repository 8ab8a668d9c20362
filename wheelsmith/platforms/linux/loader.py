"""A model of where ld.so looks for a library. ld.so(8) and musl's ldso/dynlink.c have the rules."""

import posixpath
import re
from collections.abc import Iterable

from wheelsmith.binary.model import Platform
from wheelsmith.binary.names import file_name_of
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.policy import is_libc, is_libpython, is_system_library
from wheelsmith.platforms.loader import Loader, SearchPath
from wheelsmith.wheel import scheme
from wheelsmith.wheel.name import Tags

ORIGIN = re.compile(r"\$(?:ORIGIN(?!\w)|\{ORIGIN\})")
_LIB = re.compile(r"\$(?:LIB(?!\w)|\{LIB\})")
_PLATFORM = re.compile(r"\$(?:PLATFORM(?!\w)|\{PLATFORM\})")
_PYTHON_FOLDER = re.compile(r"(?<=/)python3\.\d+t?(?=/|$)")
_VARIANT = re.compile(r"/glibc-hwcaps/([^/]+)(?=/[^/]+$)")
_STANDARD_ROOT = re.compile(r"/(opt|usr)/")
_MULTIARCH = {
    "i686": "i386",
    "armv7l": "arm",
    "armel": "arm",
    "ppc64le": "powerpc64le",
    "ppc64": "powerpc64",
    "ppc": "powerpc",
}
_ARM_ABIS = {"armv7l": "eabihf", "armel": "eabi"}


class LinuxLoader(Loader):
    """glibc's loader, or musl's."""

    def __init__(self, platform: Platform, tree: scheme.Tree, tags: Tags | None) -> None:
        self._platform, self._tree, self.is_musl = platform, tree, platform.libc == "musl"
        self._python_folder = _python_folder(tags) if tags else None
        self._own_folders: dict[Binary, tuple[str, ...]] = {}

    def search_path(self, binary: Binary, inherited: tuple[str, ...] = ()) -> SearchPath:
        """With glibc, a RUNPATH shuts out what is inherited. musl inherits both tags, and puts the variables first."""
        if self._shuts_out(binary):
            return SearchPath(self._folders_of(binary), follows_variables=True)
        return SearchPath(self.passed_on(binary, inherited), follows_variables=self.is_musl)

    def passed_on(self, binary: Binary, inherited: tuple[str, ...]) -> tuple[str, ...]:
        return inherited if self._shuts_out(binary) else tuple(dict.fromkeys(self._folders_of(binary) + inherited))

    def is_system_library(self, name: str, path: SearchPath = SearchPath()) -> bool:  # noqa: B008 (it is immutable)
        return is_system_library(file_name_of(name), self._platform.libc)

    def is_replaceable(self, name: str) -> bool:
        return not is_libc(name)

    def is_python(self, name: str) -> bool:
        return is_libpython(file_name_of(name))

    def name_once_loaded(self, binary: Binary) -> str | None:
        # musl knows a loaded library only by the name that it was searched under.
        return None if self.is_musl else binary.facts.linkage.soname

    def path_for_name(self, name: str, needer: Binary, path: SearchPath) -> SearchPath:
        """A name with a slash is a path itself. If that leads nowhere, the file may still be on this host."""
        if "/" not in name:
            return path
        folder = posixpath.dirname(name)
        named = [] if self.is_musl and "$" in folder else self._expanded(folder, needer)
        return SearchPath((*named, *path.on_host().folders))

    def sure_folder(self, entry: str, origin: str) -> str | None:
        """The installed folder to which an entry leads from `origin` on every machine, if there is one."""
        folder = folder_of(entry, origin)
        if folder is None or "$" in entry[1:] or not {*_PYTHON_FOLDER.findall(entry)} <= {self._python_folder}:
            return None
        # The kernel enters a folder before it leaves it by `..`, so the folder must exist.
        parts = entry.split("/")
        left = (index for index in range(1, len(parts)) if parts[index] == ".." != parts[index - 1])
        entered = (folder_of("/".join(parts[:index]), origin) for index in left)
        return folder if all(one == origin or one in self._tree.folders for one in entered) else None

    def is_void(self, entry: str) -> bool:
        """musl ignores a whole search path for one token that it does not know."""
        return self.is_musl and "$" in ORIGIN.sub("", entry)

    def _shuts_out(self, binary: Binary) -> bool:
        return binary.facts.linkage.runpath is not None and not self.is_musl

    def _folders_of(self, binary: Binary) -> tuple[str, ...]:
        if binary not in self._own_folders:
            entries = (
                () if any(map(self.is_void, binary.facts.linkage.search_path)) else binary.facts.linkage.search_path
            )
            self._own_folders[binary] = tuple(folder for entry in entries for folder in self._expanded(entry, binary))
        return self._own_folders[binary]

    def _expanded(self, entry: str, binary: Binary) -> list[str]:
        """The folders that an entry may mean. Each distribution has its own `$LIB`."""
        entry = _PLATFORM.sub(self._platform.architecture, entry)
        if _LIB.search(entry):
            return [
                one for lib in library_folders(self._platform) for one in self._expanded(_LIB.sub(lib, entry), binary)
            ]
        origin = ORIGIN.match(entry)
        if origin is None:
            # To glibc, an empty entry is the current folder.
            return [entry or "."] if entry or not self.is_musl else []
        if binary.source is None:
            folder = self.sure_folder(entry, binary.folder)
            return [folder] if folder else []
        is_on_disk = binary.source.place.wheel is None
        return [(posixpath.dirname(binary.label) or ".") + entry[origin.end() :]] if is_on_disk else []


def library_folders(platform: Platform) -> tuple[str, ...]:
    """What distributions call the folder of a platform's libraries: Debian's name first."""
    machine = _MULTIARCH.get(platform.architecture, platform.architecture)
    system = ("musl" if platform.libc == "musl" else "gnu") + _ARM_ABIS.get(platform.architecture, "")
    return f"lib/{machine}-linux-{system}", "lib64", "lib"


def folder_of(entry: str, origin: str) -> str | None:
    """Where a search path entry points from the folder `origin`, if it starts at `$ORIGIN`."""
    found = ORIGIN.match(entry)
    return scheme.join(origin + entry[found.end() :], ".") if found else None


def search_folders(entries: Iterable[str], origin: str) -> list[str]:
    """The installed folders that a search path points at."""
    return [folder for entry in entries if (folder := folder_of(entry, origin))]


def absolute_entries(binary: Binary) -> tuple[str, ...]:
    """The folders of the build machine in a binary's search path."""
    return tuple(entry for entry in binary.facts.linkage.search_path if entry.startswith("/"))


def varies_by_machine(entry: str) -> bool:
    return bool(_LIB.search(entry) or _PLATFORM.search(entry))


def is_standard_place(entry: str) -> bool:
    """Whether an entry lies where software is installed for all users, and so may be the same on their machines."""
    return bool(_STANDARD_ROOT.match(posixpath.normpath(entry)))


def variant_of(path: str) -> tuple[str, str] | None:
    """For a library in `glibc-hwcaps`, the path of the one that it stands in for, and on which processors."""
    found = _VARIANT.search(path)
    return (path[: found.start()] + path[found.end() :], found[1]) if found else None


def is_refused_for_its_stack(binary: Binary, platform: Platform) -> bool:
    """glibc 2.41 and later open no library that asks for an executable stack. musl pays no heed to it."""
    return binary.facts.executable_stack and binary.facts.is_library and platform.libc != "musl"


def _python_folder(tags: Tags) -> str | None:
    """The `python3.N` of every environment that takes the wheel, if they all have the same."""
    telling = tags.python if tags.abi == {"none"} else tags.abi
    found = re.fullmatch(r"cp3(\d+t?)[a-z]*", min(telling)) if len(telling) == 1 else None
    return f"python3.{found[1]}" if found else None

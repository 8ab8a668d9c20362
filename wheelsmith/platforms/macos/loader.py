"""A model of where dyld looks for a library. Each needed name is a path, which may start at a variable; see dyld(1)."""

import posixpath
import re

from wheelsmith.binary.names import file_name_of
from wheelsmith.graph import Binary
from wheelsmith.platforms.loader import Loader, SearchPath
from wheelsmith.wheel import scheme

RPATH, LOADER_PATH, EXECUTABLE_PATH = "@rpath", "@loader_path", "@executable_path"
# The user's own files are mounted below /System too.
_SYSTEM = re.compile(r"/(usr/lib|System(?!/Volumes/Data(/|$)))(/|$)")
# Those that builds ask for by way of an LC_RPATH to /usr/lib.
_SYSTEM_BY_RPATH = re.compile(r"lib(swift\w+|c\+\+(abi)?(\.1)?|z\.1|iconv\.2|objc\.A|System\.B)\.dylib")
_PYTHON = re.compile(r"lib(python\d(\.\d+)?[a-z]*|pypy[\d.]*-c)\.dylib|Python[3T]?")


class MacosLoader(Loader):
    """dyld."""

    def search_path(self, binary: Binary, inherited: tuple[str, ...] = ()) -> SearchPath:
        return SearchPath(self.passed_on(binary, inherited), follows_variables=True)

    def passed_on(self, binary: Binary, inherited: tuple[str, ...]) -> tuple[str, ...]:
        own = (folder for entry in binary.facts.linkage.search_path for folder in _expanded(entry, binary))
        return tuple(dict.fromkeys([*own, *inherited]))

    def path_for_name(self, name: str, needer: Binary, path: SearchPath) -> SearchPath:
        """If the name leads nowhere, the file may still be in a folder of this host that the needer knows."""
        folder = posixpath.dirname(name)
        start, _, rest = folder.partition("/")
        if start == RPATH:
            return path._replace(folders=tuple(scheme.join(one, rest) for one in path.folders))
        return path._replace(folders=(*_expanded(folder, needer), *path.on_host().folders))

    def is_system_library(self, name: str, path: SearchPath = SearchPath()) -> bool:  # noqa: B008 (it is immutable)
        if name.startswith(RPATH) and _SYSTEM_BY_RPATH.fullmatch(file_name_of(name)):
            return any(map(is_in_system, path.folders[:1])) or (
                "swift" in name and any(map(is_in_system, path.folders))
            )
        return is_in_system(name)

    def is_python(self, name: str) -> bool:
        return bool(_PYTHON.fullmatch(file_name_of(name)))

    def name_once_loaded(self, binary: Binary) -> str | None:
        name = binary.facts.linkage.soname
        return None if name is None or name.startswith((LOADER_PATH, EXECUTABLE_PATH)) else name

    def remembers_names(self) -> bool:
        return False


def is_in_system(path: str) -> bool:
    """Such a library need not be a file on any disk: it is in dyld's cache."""
    return bool(_SYSTEM.match(posixpath.normpath(path)))


def _expanded(entry: str, binary: Binary) -> list[str]:
    """The folders that a path may mean. For a library, the program is Python, whose place is not known."""
    start, slash, rest = entry.partition("/")
    if not start.startswith("@"):
        return [entry] if entry else []
    if start != LOADER_PATH and (start != EXECUTABLE_PATH or binary.facts.is_library):
        return []
    if binary.source is None:
        return [scheme.join(binary.folder, rest)]
    files = () if binary.source.place.wheel else (binary.source.real_path, binary.label)
    return [(posixpath.dirname(file) or ".") + slash + rest for file in dict.fromkeys(files)]

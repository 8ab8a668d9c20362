"""A model of where Windows looks for a DLL on behalf of Python 3.8 or later.

Microsoft's "Dynamic-link library search order" has the rules. No file has a search path. The loader looks beside
the file that Python has asked for, and in the folders of `os.add_dll_directory`. A plain `LoadLibrary`, which is what a
delay load does too, looks in neither: it only finds a DLL that is loaded already.
"""

import re
from functools import cache
from pathlib import Path

from wheelsmith.binary.names import folded, stem_of
from wheelsmith.graph import Binary
from wheelsmith.platforms.loader import Loader, Names, SearchPath
from wheelsmith.wheel.python_code import LOADS_BY_HAND, PythonCode

# The interpreter ships the C runtime, though not that of C++.
_PYTHON = re.compile(r"python3(\d+)?t?(_d)?\.dll|libpypy[\d.]*-c\.dll|python-native\.dll|vcruntime140(_1)?\.dll")
_CORE = re.compile(r"(api-ms-.*|ext-ms-.*|ucrtbase|msvcrt|ntdll|kernel32|kernelbase|user32|gdi32|advapi32)\.dll")
_SETS_PATH = re.compile(rb"environ\[.PATH.\] *\+?=")
_LISTS_DLLS = re.compile(rb"""\*[\w.]*\.dll|["']\.dll["']""")
_ADDS_FOLDERS = re.compile(rb"add_dll_directory|(Add|Set)DllDirectory")


class WindowsLoader(Loader):
    """Windows' loader."""

    def search_path(self, binary: Binary, inherited: tuple[str, ...] = ()) -> SearchPath:
        return SearchPath(self.passed_on(binary, inherited))

    def passed_on(self, binary: Binary, inherited: tuple[str, ...]) -> tuple[str, ...]:
        return inherited or (() if binary.source else (binary.folder,))

    def path_for_name(self, name: str, needer: Binary, path: SearchPath) -> SearchPath:
        # A program's own folder is searched in every case.
        is_shut_out = needer.facts.is_library and (is_opened_by_name(name, needer) or needer.facts.restricts_search)
        return SearchPath() if is_shut_out else path

    def is_system_library(self, name: str, path: SearchPath = SearchPath()) -> bool:  # noqa: B008 (it is immutable)
        name = folded(name)
        return name.startswith(("api-ms-", "ext-ms-")) or name.removesuffix(".dll") in _system_libraries()

    def is_replaceable(self, name: str) -> bool:
        return not _CORE.fullmatch(name)

    def is_python(self, name: str) -> bool:
        return bool(_PYTHON.fullmatch(folded(name)))

    def name_once_loaded(self, binary: Binary) -> str | None:
        return folded(binary.file_name)

    def needs_of(self, binary: Binary) -> Names:
        # msvcp140 loads concrt140 only for code that imports it too.
        unused = ("concrt140.dll",) if binary.plain_name == "msvcp140.dll" else ()
        return tuple(need for need in super().needs_of(binary) if need[0] not in unused)

    def may_be_arranged(self, name: str, needer: Binary, code: PythonCode) -> bool:
        must_be_loaded = is_opened_by_name(name, needer) or needer.facts.restricts_search
        if code.mentions(_SETS_PATH if must_be_loaded else _ADDS_FOLDERS):
            return True
        # A DLL that is loaded by its path finds those beside it.
        stems = [stem_of(name), *([] if needer.may_be_module or must_be_loaded else [stem_of(needer.file_name)])]
        named = re.compile(rb"(?i)\b(%b)\b" % "|".join(map(re.escape, stems)).encode(errors="surrogateescape"))
        return code.mentions(LOADS_BY_HAND) and (code.mentions(_LISTS_DLLS) or code.mentions(named))


def is_opened_by_name(name: str, needer: Binary) -> bool:
    """Whether a binary gets a DLL by a plain `LoadLibrary`."""
    return name in needer.facts.delayed or name not in needer.facts.linkage.needed


@cache
def _system_libraries() -> frozenset[str]:
    """The DLLs of Windows 10 that programs link, without `.dll`."""
    return frozenset((Path(__file__).parent / "data" / "system.txt").read_text("ascii").split())

"""What fails on Windows though every DLL is found: an old or absent C++ runtime, and DLLs that share a name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.binary.names import folded
from wheelsmith.graph import Binary, Graph

_RUNTIME = re.compile(r"(msvcp140(_\w+)?|concrt140|vcomp140|vcamp140|vccorlib140|vcruntime140_threads|mfc140u?)\.dll")
_VISUAL_STUDIO = 14
# From this toolset on, `std::mutex` is laid out in a way that older runtimes crash on.
_NEW_MUTEX = (14, 40)


def is_cxx_runtime(name: str) -> bool:
    """Most machines have it, but neither Windows nor Python brings it."""
    return bool(_RUNTIME.fullmatch(name))


class OldRuntime(NamedTuple):
    """A binary that is from a later Visual Studio than the `runtime` that it would load."""

    binary: Binary
    runtime: Binary

    def __str__(self) -> str:
        ours, theirs = (".".join(map(str, one.facts.linker_version)) for one in self)
        return f"`{self.binary.label}` is from MSVC {ours}, and `{self.runtime.label}` from the older {theirs}"

    @property
    def crashes(self) -> bool:
        is_across = self.runtime.facts.linker_version < _NEW_MUTEX <= self.binary.facts.linker_version
        return is_across and "_Mtx_lock" in self.binary.imported_names


def old_runtimes(graph: Graph) -> Iterator[OldRuntime]:
    """A release of Visual Studio has ten minor versions, as 14.30 to 14.39."""
    for binary, need in graph.edges():
        if need.library and need.library.plain_name == "msvcp140.dll":
            (major, minor), (its_major, its_minor) = binary.facts.linker_version, need.library.facts.linker_version
            if major == its_major == _VISUAL_STUDIO and its_minor // 10 < minor // 10:
                yield OldRuntime(binary, need.library)


def programs_without_runtime(graph: Graph) -> Iterator[tuple[Binary, str]]:
    """Python's own C runtime lies where only Python looks."""
    for binary, need in graph.edges():
        if need.name == "vcruntime140.dll" and need.supplier == "python" and not binary.facts.is_library:
            yield binary, f"the program `{binary.label}` needs `{need.name}`, which a fresh Windows lacks"


def clashes(graph: Graph) -> Iterator[tuple[Binary, str]]:
    """A process holds one DLL of each name, so the module that is imported second gets the first one's."""
    modules = [process.root for process in graph.processes if process.root.may_be_module]
    first: dict[str, Binary] = {}
    for library in graph.closure(modules) if graph.platform.system == "windows" else ():
        if not (library.source or library.may_be_module):
            other = first.setdefault(folded(library.file_name), library)
            if other is not library and other.sha256 != library.sha256:
                yield library, f"`{other.label}` and `{library.label}` differ, and a process can load only one of them"

"""What the rest of wheelsmith knows of a shared library or a program, whatever its format."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import Literal, NamedTuple

Libc = Literal["glibc", "musl"]


class Platform(NamedTuple):
    """The machines that binaries are built for. `libc` is None if none of them tells."""

    architecture: str
    libc: Libc | None


class Linkage(NamedTuple):
    """The names by which the loader connects a binary to others. A search path is None if the file has no such tag."""

    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...] | None
    runpath: tuple[str, ...] | None

    @property
    def search_path(self) -> tuple[str, ...]:
        """The entries that the loader uses: RUNPATH makes it ignore RPATH."""
        return self.runpath if self.runpath is not None else self.rpath or ()


class VersionNeed(NamedTuple):
    """A symbol version that a library must define, with the symbols that are taken at that version."""

    library: str
    version: str
    symbols: tuple[str, ...]


class Imports(NamedTuple):
    """The symbols that a binary takes from others. Weak ones are left out, except to name who asks for a version."""

    versioned: tuple[VersionNeed, ...]
    unversioned: tuple[str, ...]


class Symbol(NamedTuple):
    """A reference to a symbol, at a version or at none."""

    name: str
    version: str | None = None

    def __str__(self) -> str:
        return "@".join(filter(None, self))


# The references that somebody makes, by their name.
Wanted = Mapping[str, Collection[Symbol]]


class Exports(NamedTuple):
    """Of the references asked about, those that a binary answers; and all the versions that it defines."""

    symbols: frozenset[Symbol] = frozenset()
    versions: frozenset[str] = frozenset()
    has_version_table: bool = False


class Fault(Enum):
    """A reason for which the loader would refuse a binary. Each value completes a sentence about the file."""

    MISALIGNED = "has a segment whose offset and address disagree"
    OVERFULL = "has a segment that is larger in the file than in memory"
    OVERLAP = "has segments that overlap in memory, or are out of order"
    HEADERS = "has program headers that are not in memory where the loader reads them"
    DYNAMIC = "has a dynamic section that is not in memory as its header says"
    TABLE = "points at a table that no segment holds"
    INTERPRETER = "has no valid path for its interpreter"
    STATIC_PATH = "is statically linked and has a search path, so it crashes at start"


class Facts(NamedTuple):
    """All that the resolver and the platform tags need to know about a binary. No loader links a static one.

    `largest_page` is the largest page size of a kernel that can map it. The loader takes its symbols from its
    `filtees`, and from its `auxiliaries` if they are there.
    """

    architecture: str
    is_static: bool
    is_library: bool
    interpreter: str | None
    linkage: Linkage
    imports: Imports
    executable_stack: bool
    faults: tuple[Fault, ...]
    packed_relocations: bool
    isa_level: int
    largest_page: int
    filtees: tuple[str, ...]
    auxiliaries: tuple[str, ...]


class Edit(NamedTuple):
    """A change to a binary: the linkage that it is to have, and the needed names whose symbol versions must follow.

    `unshare` turns the symbols that the loader makes one across all libraries (STB_GNU_UNIQUE) into ordinary ones.
    """

    linkage: Linkage
    renamed: Mapping[str, str]
    clear_execstack: bool = False
    unshare: bool = False

    def changes(self, facts: Facts) -> bool:
        """Whether there is anything to do for a binary."""
        return self.linkage != facts.linkage or self.clear_execstack or self.unshare

"""What the rest of wheelsmith knows of a shared library or a program, whatever its format."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import Literal, NamedTuple

Libc = Literal["glibc", "musl"]
ELF_MAGIC = b"\x7fELF"
# Each system has one format: ELF, PE and Mach-O.
System = Literal["linux", "windows", "macos"]
Signature = Literal["ad hoc", "certificate"]
# The architecture of a Mach-O file that has a slice for each of two processors.
UNIVERSAL, UNIVERSAL_SLICES = "universal2", ("x86_64", "arm64")


class Platform(NamedTuple):
    """The machines that binaries are built for. `libc` is None if none of them tells, or if it is not Linux."""

    architecture: str
    libc: Libc | None
    system: System = "linux"

    @property
    def processors(self) -> tuple[str, ...]:
        return UNIVERSAL_SLICES if self.architecture == UNIVERSAL else (self.architecture,)


class Linkage(NamedTuple):
    """The names by which the loader connects a binary to others. A search path is None if the file has no such tag.

    In Mach-O, `soname` is the install name and `rpath` the LC_RPATHs. PE has only `needed`, here in lower case.
    """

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


class Symbol(NamedTuple):
    """A reference to a symbol, at a version or at none. In Mach-O, the slice's processor stands for the version."""

    name: str
    version: str | None = None

    def __str__(self) -> str:
        return "@".join(filter(None, self))


class Imports(NamedTuple):
    """The symbols that a binary takes from others. Weak ones are left out, except to name who asks for a version.

    PE and Mach-O also say which library each must come from: `by_library`.
    """

    versioned: tuple[VersionNeed, ...]
    unversioned: tuple[str, ...]
    by_library: tuple[tuple[str, tuple[Symbol, ...]], ...] = ()


# The references that somebody makes, by their name.
Wanted = Mapping[str, Collection[Symbol]]


class Exports(NamedTuple):
    """Of the references asked about, those that a binary answers; and all the versions that it defines."""

    symbols: frozenset[Symbol] = frozenset()
    versions: frozenset[str] = frozenset()
    has_version_table: bool = False
    # The symbols that a DLL only forwards, each with the DLL and the name that it leads to.
    forwards: Mapping[Symbol, tuple[str, Symbol]] = {}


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
    DUPLICATE_RPATH = "has the same LC_RPATH twice"
    DUPLICATE_LIBRARY = "names the same library twice"
    INSTALL_NAME = "is a dylib with no install name, or a bundle with one"
    UNSIGNED = "has no code signature, which arm64 demands"
    STALE_SIGNATURE = "has a code signature that does not match its content"


class Facts(NamedTuple):
    """All that the resolver and the platform tags need to know about a binary. No loader links a static one."""

    architecture: str
    is_static: bool
    is_library: bool
    linkage: Linkage
    imports: Imports
    faults: tuple[Fault, ...] = ()
    system: System = "linux"
    signature: Signature | None = None

    # ELF. `largest_page` is the largest page size of a kernel that can map it. The loader takes its symbols from its
    # `filtees`, and from its `auxiliaries` if they are there.
    interpreter: str | None = None
    executable_stack: bool = False
    packed_relocations: bool = False
    isa_level: int = 1
    largest_page: int = 0
    filtees: tuple[str, ...] = ()
    auxiliaries: tuple[str, ...] = ()

    # PE. Of the needed names, the `delayed` are loaded at the first call, and some of its exports are `forwarded` to
    # others. It `restricts_search` if its DependentLoadFlags keep the loader from the folders that Python adds.
    delayed: tuple[str, ...] = ()
    forwarded: tuple[str, ...] = ()
    restricts_search: bool = False
    linker_version: tuple[int, int] = (0, 0)

    # Mach-O. Of the needed names, the `weak` may be absent, and it offers the symbols of the `reexported` as its own.
    # Its load commands can grow by `header_room` bytes. A fat file has the facts of its `slices`, and their sum.
    weak: tuple[str, ...] = ()
    reexported: tuple[str, ...] = ()
    lowest_macos: tuple[int, int] = (0, 0)
    header_room: int = 0
    slices: "tuple[Facts, ...]" = ()

    def by_processor(self) -> "dict[str, Facts]":
        return {one.architecture: one for one in self.slices or [self]}


class Edit(NamedTuple):
    """A change to a binary: the linkage that it is to have, and the needed names whose symbol versions must follow.

    `unshare` turns the symbols that the loader makes one across all libraries (STB_GNU_UNIQUE) into ordinary ones.
    `free_search` clears a DLL's DependentLoadFlags.
    """

    linkage: Linkage
    renamed: Mapping[str, str]
    clear_execstack: bool = False
    unshare: bool = False
    free_search: bool = False

    def changes(self, facts: Facts) -> bool:
        """Whether there is anything to do for a binary."""
        is_asked = self.clear_execstack or self.unshare or self.free_search
        return self.linkage != facts.linkage or is_asked or Fault.DUPLICATE_RPATH in facts.faults

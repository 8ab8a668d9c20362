"""What the public functions return. Text and JSON are both made from these, and docs/json.md describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

Supplier = Literal["wheel", "host", "system", "driver", "python", "another-wheel", "user", "excluded", "missing"]
Relation = Literal["needed", "dlopen", "optional", "plugin"]
Level = Literal["error", "warning"]
# The values of `Change.what` for a member that was added or removed, and for a line that gives the version.
WHOLE_FILE, VERSION_LINE = "file", "version"
# Ends a dependency's `why` where the loader would not find the library.
NO_PATH = ", but no search path leads there"


class Progress(NamedTuple):
    """`done` of `total` bytes of the stage that `label` describes. A `total` of 0 means that it is not known."""

    label: str
    done: int
    total: int


@dataclass(frozen=True)
class CopiedFile:
    """A library or data file that `bundle` put into the wheel."""

    member: str
    source: str
    reason: str
    size: int
    sha256: str
    modified: bool
    shadowed: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeftOut:
    """A needed library that something other than the wheel supplies."""

    library: str
    supplier: Supplier
    reason: str


@dataclass(frozen=True)
class Change:
    """One difference in metadata or in a member. `old` is None for something added, and `new` for something removed.

    A summary lists the changes to METADATA and WHEEL and each `VERSION_LINE`. It only counts the other members, as
    removed if `what` is `WHOLE_FILE` and `new` is None, and otherwise as changed.
    """

    member: str
    what: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Saving:
    """The bytes that a step of `shrink` saves in the wheel, roughly, and once installed."""

    step: str
    size: int
    installed_size: int


@dataclass(frozen=True)
class WriteResult:
    """What `bundle`, `shrink`, `retag` or `edit` did to one wheel."""

    path: Path
    source: Path
    name: str
    version: str
    tags: tuple[str, ...]
    size: int | None
    dry_run: bool
    metadata_file: Path | None
    copied: tuple[CopiedFile, ...]
    left_out: tuple[LeftOut, ...]
    changes: tuple[Change, ...]
    warnings: tuple[str, ...]
    hints: tuple[str, ...]
    notes: tuple[str, ...] = ()
    extra_wheels: tuple[Path, ...] = ()
    debug_files: tuple[Path, ...] = ()
    savings: tuple[Saving, ...] = ()
    possible_savings: tuple[Saving, ...] = ()


@dataclass(frozen=True)
class Dependency:
    """A library that a binary asks for, and who supplies it."""

    name: str
    relation: Relation
    supplier: Supplier
    target: str | None
    why: str
    reachable: bool = True
    provider: str | None = None


@dataclass(frozen=True)
class GpuTarget:
    """A GPU architecture, with the bytes of code for it."""

    name: str
    size: int


@dataclass(frozen=True)
class BinaryInfo:
    """A shared library or a program, as `inspect` shows it."""

    member: str
    architecture: str
    size: int
    soname: str | None
    rpath: tuple[str, ...] | None
    runpath: tuple[str, ...] | None
    dependencies: tuple[Dependency, ...]
    gpu_targets: tuple[GpuTarget, ...]
    build_id: str | None = None
    lowest_driver: int | None = None
    format: str = "ELF"
    signature: str | None = None
    lowest_macos: str | None = None


@dataclass(frozen=True)
class SizeShare:
    """One large file, or the other files of a folder."""

    name: str
    files: int
    size: int
    compressed_size: int


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found in a wheel or in one binary."""

    path: Path
    name: str | None
    version: str | None
    tags: tuple[str, ...]
    size: int
    unpacked_size: int
    members: int
    best_tag: str | None
    best_tag_reason: str | None
    binaries: tuple[BinaryInfo, ...]
    gpu_targets: tuple[GpuTarget, ...]
    sizes: tuple[SizeShare, ...]
    warnings: tuple[str, ...]
    vendor_gpu_targets: tuple[GpuTarget, ...] = ()
    lowest_driver: int | None = None
    possible_savings: tuple[Saving, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One thing that `check` or `smoke` holds against a wheel."""

    code: str
    level: Level
    message: str
    hint: str
    member: str | None


@dataclass(frozen=True)
class CheckReport:
    """The verdict of `check` or `smoke` on one wheel. `notes` say what it could not examine."""

    path: Path
    ok: bool
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class MemberDiff:
    """A member that differs. A size is None where that wheel lacks the member."""

    member: str
    status: Literal["added", "removed", "changed"]
    old_size: int | None
    new_size: int | None


@dataclass(frozen=True)
class Difference:
    """What `diff` found between two wheels."""

    old: Path
    new: Path
    old_size: int
    new_size: int
    identical: bool
    unchanged_members: int
    members: tuple[MemberDiff, ...]
    changes: tuple[Change, ...]

"""A wheel that is yet to be written, as an immutable value. Steps turn drafts into drafts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Self

from wheelsmith.binary.model import Facts
from wheelsmith.binary.reading import facts_of, known_facts
from wheelsmith.blob import Blob
from wheelsmith.errors import failing_as
from wheelsmith.results import Change, LeftOut, Saving
from wheelsmith.run import Run
from wheelsmith.wheel import parts
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.mending import mended
from wheelsmith.wheel.name import WheelName, canonical
from wheelsmith.wheel.record import SIGNATURES
from wheelsmith.wheel.sbom import Provenance
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.digest import Digest

EXECUTABLE = 0o111


class Member(NamedTuple):
    """A file of a draft. `time` is None for a new one, and `digest` wherever the writer must work it out."""

    blob: Blob
    execute_bits: int = 0
    time: int | None = None
    digest: Digest | None = None

    def holding(self, blob: Blob) -> Self:
        """The same file with other content."""
        return self if blob is self.blob else self._replace(blob=blob, digest=None)


class Copy(NamedTuple):
    """A member that was taken from outside the wheel, as the result and the SBOM will account for it."""

    member: str
    source: str
    reason: str
    shadowed: tuple[str, ...]
    provenance: Provenance


class Draft(NamedTuple):
    """A wheel's identity and members, and what there is to tell the user about them.

    `members` lacks RECORD, and its METADATA and WHEEL, if any, are outdated by `metadata` and `wheel_file`. The folders
    `dist_info` and `data_dirs` keep the names that users saw in the input until the draft is sealed.

    `source` is the input that the draft is reported under. `as_opened` is the draft before any step, or None for one
    that a step has made from nothing. `parts` are the wheels that its libraries have moved into. `spared` has
    RECORD's SHA-256 for each member of the input that is hashed only if no step replaces it.
    """

    source: Path
    name: WheelName
    metadata: Headers
    wheel_file: Headers
    members: Mapping[str, Member]
    dist_info: str
    data_dirs: tuple[str, ...] = ()
    as_opened: "Draft | None" = None
    spared: Mapping[Blob, str] = {}

    copies: tuple[Copy, ...] = ()
    parts: tuple[WheelName, ...] = ()
    debug_files: Mapping[Path, Blob] = {}
    savings: tuple[Saving, ...] = ()
    possible_savings: tuple[Saving, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    @property
    def original(self) -> "Draft":
        """What the changes are measured against."""
        return self.as_opened or self

    @property
    def was_split(self) -> bool:
        """Whether it is a split wheel, or one of its parts."""
        return f"{self.dist_info}/{parts.FILE}" in self.members

    @property
    def is_part(self) -> bool:
        note = self.members.get(f"{self.dist_info}/{parts.FILE}")
        split = parts.read_split(note.blob if note else None)
        return split is not None and canonical(self.name.project) in split.parts

    def binaries(self, run: Run) -> dict[str, Facts]:
        """The facts of each binary, by member, as its bytes are now."""
        known, binaries = known_facts(run), {}
        for name, member in self.members.items():
            # Looking first spares a call for each of the many members that are no binaries.
            if facts := known[member.blob] if member.blob in known else facts_of(name, member.blob, run):
                binaries[name] = facts
        return binaries

    def equivalent_paths(self, path: str) -> list[str]:
        """The paths in the wheel that are installed where `path` is."""
        moved = (f"{folder}/{scheme}/{path}" for folder in self.data_dirs for scheme in ("purelib", "platlib"))
        return [path, *moved]

    def member_at(self, path: str) -> str | None:
        """The member that is installed where `path` would be."""
        return next((name for name in self.equivalent_paths(path) if name in self.members), None)

    def with_members(self, members: Mapping[str, Member]) -> Self:
        """Add members, or replace those of the same names."""
        return self._replace(members={**self.members, **members}) if members else self

    def with_blobs(self, blobs: Mapping[str, Blob]) -> Self:
        """Give members other content."""
        return self.with_members({name: self.members[name].holding(blob) for name, blob in blobs.items()})

    def without(self, *names: str) -> Self:
        dropped = set(names)
        if not dropped:
            return self
        return self._replace(members={name: member for name, member in self.members.items() if name not in dropped})

    def with_platform_tags(self, tags: Iterable[str]) -> Self:
        return self._replace(name=self.name._replace(tags=self.name.tags._replace(platform=frozenset(tags))))

    def with_changes(self, changes: Iterable[Change]) -> Self:
        return self._replace(changes=(*self.changes, *changes))

    def with_saving(self, step: str, size: int, installed_size: int) -> Self:
        saving = [Saving(step, max(size, 0), max(installed_size, 0))] if size > 0 or installed_size > 0 else []
        return self._replace(savings=(*self.savings, *saving))

    def with_notes(self, texts: Iterable[str]) -> Self:
        """Add lines to the summary that call for no action."""
        return self._replace(notes=(*self.notes, *texts))

    def with_warnings(self, texts: Iterable[str]) -> Self:
        return self._replace(warnings=(*self.warnings, *texts))

    def with_hints(self, texts: Iterable[str]) -> Self:
        return self._replace(hints=(*self.hints, *texts))


# The wheels of one call.
Drafts = tuple[Draft, ...]


def draft_of(scan: Scan) -> Draft:
    """The draft that would write an input again, with its small faults mended."""
    scan.ensure_undamaged()
    wheel = scan.wheel
    members = {
        name: Member(entry, entry.mode & EXECUTABLE, entry.time, scan.digests.get(name))
        for name, entry in wheel.entries.items()
    }
    members.pop(wheel.record_path, None)
    metadata, wheel_file, faults = mended(wheel)
    warnings = [f"{text}: mended" for _, text in (*faults, *scan.record_faults)]
    if odd := next((entry.name for name, entry in wheel.entries.items() if entry.name != name), None):
        warnings.append(f"names such as `{odd}` have `\\` or `./`: mended")
    outcomes = {"tags": "the file name wins", "build": "the file name wins", "folder": "renamed"}
    warnings += [f"{text}: {outcomes[about]}" for about, text in wheel.disagreements if about in outcomes]
    for signature in SIGNATURES:
        if members.pop(f"{wheel.dist_info}/{signature}", None):
            warnings.append(f"`{signature}` is dropped: a rewritten wheel voids its signature")
    draft = Draft(wheel.file.path, wheel.name, metadata, wheel_file, members, wheel.dist_info, wheel.data_dirs)
    spared: dict[Blob, str] = {wheel.entries[name]: sha256 for name, sha256 in scan.spared.items()}
    return draft._replace(as_opened=draft, spared=spared).with_warnings(warnings)


def failing_on(source: Path, run: Run) -> AbstractContextManager[None]:
    """Say in an error which input it is about."""
    return failing_as(f"Cannot {run.command} `{source.name}`")


def for_each(drafts: Drafts, run: Run, change: Callable[[Draft], Draft]) -> Drafts:
    """Change the drafts one by one, so that an error names the wheel that it is about."""
    changed = []
    for draft in drafts:
        with failing_on(draft.source, run):
            changed.append(change(draft))
    return tuple(changed)

"""Rules on a split wheel, which is judged as it is installed: together with its parts."""

from collections.abc import Iterator, Sequence

from wheelsmith.errors import some_of
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.results import Finding
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.parts import main_of, parts_of
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan


def parts_among(wheel: Wheel, siblings: Sequence[Wheel]) -> list[Wheel] | None:
    """Of the wheels that are installed with one, its parts. None if one is missing, or if it is a part itself."""
    names = parts_of(wheel)
    parts = [one for one in siblings if canonical(one.name.project) in names]
    return parts if len(parts) == len(names) and not main_of(wheel) else None


def missing_parts(wheel: Wheel, siblings: Sequence[Wheel]) -> Iterator[Finding]:
    present = {canonical(one.name.project) for one in siblings}
    if missing := [name for name in parts_of(wheel) if name not in present]:
        message = f"its libraries are in {', '.join(missing)}, and no wheel of that is here that it would install"
        yield finding("missing-part", message)


def findings(wheel: Wheel, siblings: Sequence[Wheel]) -> Iterator[Finding | Note]:
    yield from missing_parts(wheel, siblings)
    if main := main_of(wheel):
        yield f"Not checked by itself: what its libraries need and hold, which is checked with {main}"
    if parts := parts_among(wheel, siblings):
        files = some_of([part.file.path.name for part in parts])
        yield f"Its libraries are in {files}: check and upload those too"
    for part in parts or ():
        for tag in sorted(wheel.name.tags.platform):
            if not any(_covers(other, tag) for other in part.name.tags.platform):
                message = f"{tag} is false: its part `{part.file.path.name}` does not install there"
                yield finding("false-tag", message, hint="Retag the wheel before it is split")


def _covers(tag: str, other: str) -> bool:
    """Whether every machine that installs the other tag installs this one."""
    ours, theirs = parse_linux_tag(tag), parse_linux_tag(other)
    if not (ours and ours.version and theirs and theirs.version):
        return ours == theirs
    return (ours.architecture, ours.libc) == (theirs.architecture, theirs.libc) and ours.version <= theirs.version


def joined(main: Scan, parts: Sequence[Scan]) -> Scan:
    """The scan of the wheel as it was before it was split."""
    for part in parts:
        own = f"{part.wheel.dist_info}/"
        entries = {name: entry for name, entry in part.wheel.entries.items() if not name.startswith(own)}
        main = main._replace(
            wheel=main.wheel._replace(entries=entries | main.wheel.entries),
            digests=part.digests | main.digests,
            binaries=dict(sorted((part.binaries | main.binaries).items())),
            gpu_code=part.gpu_code | main.gpu_code,
            damaged=part.damaged | main.damaged,
        )
    return main

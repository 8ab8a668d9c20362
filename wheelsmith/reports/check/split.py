"""Rules on a split wheel, which is judged as it is installed: together with its parts."""

from collections.abc import Iterator, Sequence

from wheelsmith.errors import some_of
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.reports.check.together import WheelSet
from wheelsmith.results import Finding
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.parts import content_of, main_of, parts_of, split_of
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan
from wheelsmith.wheel.scheme import site_path


def parts_among(wheel: Wheel, siblings: Sequence[Wheel]) -> list[Wheel] | None:
    """Of the wheels that are installed with one, its parts. None if one is missing, or if it is a part itself."""
    names = parts_of(wheel)
    parts = [one for one in siblings if canonical(one.name.project) in names]
    return parts if len(parts) == len(names) and not main_of(wheel) else None


def missing_parts(wheel: Wheel, together: WheelSet) -> Iterator[Finding]:
    split, names = split_of(wheel), parts_of(wheel)
    if not (split and names):
        return
    parts = {name: one for one in together.installed_with(wheel) if (name := canonical(one.name.project)) in names}
    held = {site_path(member) for part in parts.values() for member in part.entries}
    hint = "Split all the wheels of a release in one call, into an empty folder"
    if missing := [name for name in names if name not in parts]:
        message = f"its libraries are in {', '.join(missing)}, and no wheel of that is here that it would install"
        yield finding("missing-part", message)
    elif lacking := [path for path in split.libraries if path not in held]:
        yield finding("missing-part", f"its parts here lack {some_of(lacking)}", hint=hint)
    for part in parts.values():
        for rival in (one for one in together.rivals_of(part) if content_of(one) != content_of(part)):
            message = f"an installer may take `{rival.file.path}` or `{part.file.path}`, which hold different files"
            yield finding("missing-part", message, hint=hint)


def findings(wheel: Wheel, together: WheelSet) -> Iterator[Finding | Note]:
    yield from missing_parts(wheel, together)
    if main := main_of(wheel):
        yield f"Not checked by itself: what its libraries need and hold, which is checked with {main}"
    if parts := parts_among(wheel, together.installed_with(wheel)) if parts_of(wheel) else ():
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

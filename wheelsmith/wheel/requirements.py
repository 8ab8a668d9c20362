"""Requires-Dist lines, edited one at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING

from wheelsmith.errors import OptionError
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import PROJECT_NAME, canonical

if TYPE_CHECKING:
    from packaging.requirements import Requirement

FIELD = "Requires-Dist"
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']*)["']|["']([^"']*)["']\s*==\s*extra""")
_NAME_AND_EXTRAS = re.compile(r"[A-Za-z0-9._-]+(\s*\[[^\]]*\])?")
_URL_MARKER = re.compile(r"\s;(.*)")


def project_of(line: str) -> str:
    name = PROJECT_NAME.match(line)
    return canonical(name[0]) if name else ""


def marker_of(line: str) -> str:
    head, _, marker = line.partition(";")
    if "@" in head:
        found = _URL_MARKER.search(line)
        marker = found[1] if found else ""
    return marker.strip()


def extras_gating(line: str) -> frozenset[str]:
    """The wheel's own extras that switch this requirement on."""
    return frozenset(canonical(a or b) for a, b in _EXTRA.findall(marker_of(line)))


def parse(line: str) -> Requirement | None:
    """Parse a requirement, or return None if it is not valid."""
    from packaging.requirements import InvalidRequirement, Requirement  # 6 ms that a plain `retag` need not pay

    try:
        # Python refuses to read a number of thousands of digits, and would do so only when versions are compared.
        return None if re.search(r"[0-9]{200}", line) else Requirement(line)
    except (InvalidRequirement, RecursionError):
        return None


def pinned_to_local_versions(metadata: Headers) -> list[str]:
    return [line for line in metadata.values(FIELD) if re.search(r"==\s*[\w.!]+\+", line.partition(";")[0])]


def with_specifier(line: str, specifier: str) -> str:
    """The line for other versions, with its extras and marker."""
    start, marker = _NAME_AND_EXTRAS.match(line), marker_of(line)
    return f"{start[0] if start else ''}{specifier}" + (f"; {marker}" if marker else "")


def pinned(metadata: Headers, project: str, version: str) -> Headers:
    """Pin each requirement on a project, keeping its extras and marker; add one if there is none."""

    def pin(line: str) -> str:
        return with_specifier(line, f"=={version}") if project_of(line) == canonical(project) else line

    if canonical(project) not in map(project_of, metadata.values(FIELD)):
        return metadata.added(FIELD, f"{project}=={version}")
    return metadata.rewritten(FIELD, pin)


def _is_unbounded(line: str, project: str) -> bool:
    parsed = parse(line) if project_of(line) == canonical(project) and not extras_gating(line) else None
    return parsed is not None and not (parsed.specifier or parsed.url)


def has_unbounded(metadata: Headers, project: str) -> bool:
    """Whether a plain install requires the project in any version."""
    return any(_is_unbounded(line, project) for line in metadata.values(FIELD))


def bounded(metadata: Headers, project: str, specifier: str) -> Headers:
    """Give each such requirement a specifier, keeping its extras and marker."""

    def bound(line: str) -> str:
        start = _NAME_AND_EXTRAS.match(line)
        return start[0] + specifier + line[start.end() :] if start and _is_unbounded(line, project) else line

    return metadata.rewritten(FIELD, bound)


def with_requirements(metadata: Headers, lines: Iterable[str]) -> Headers:
    """Each line replaces the old ones that it stands for, or is added."""
    given: set[str] = set()
    for line in map(str.strip, lines):
        if parse(line) is None:
            hint = "Write it as for pip, such as `torch>=2.9,<3`"
            raise OptionError(f"{line!r} is not a valid requirement", hint=hint)
        metadata = _with_requirement(metadata, line, given)
        given.add(line)
        provided = set(map(canonical, metadata.values("Provides-Extra")))
        for extra in sorted(extras_gating(line) - provided):
            metadata = metadata.added("Provides-Extra", extra)
    return metadata


def _with_requirement(metadata: Headers, line: str, given: set[str]) -> Headers:
    replacements = iter([line])

    def replace(old: str) -> str | None:
        stands_for = old == line or (old not in given and _same_case(old, line))
        return next(replacements, None) if stands_for else old

    metadata = metadata.rewritten(FIELD, replace)
    return metadata.added(FIELD, line) if next(replacements, None) else metadata


def _same_case(old: str, new: str) -> bool:
    """Whether two lines are for one project, under the same extras and, if both have one, the same marker."""
    if project_of(old) != project_of(new) or extras_gating(old) != extras_gating(new):
        return False
    markers = {str(parsed.marker) for line in (old, new) if (parsed := parse(line)) and parsed.marker}
    return len(markers) < 2


def conflict(ours: Sequence[Requirement], theirs: Sequence[Requirement]) -> tuple[Requirement, Requirement] | None:
    """Two requirements on one project that no version meets. Of several lines with markers, any one may be enough."""
    pairs: dict[str, list[tuple[Requirement, Requirement]]] = {}
    for one, other in product(ours, theirs):
        if canonical(one.name) == canonical(other.name):
            pairs.setdefault(canonical(one.name), []).append((one, other))
    for same in pairs.values():
        if all((one.specifier & other.specifier).is_unsatisfiable() for one, other in same):
            return same[0]
    return None

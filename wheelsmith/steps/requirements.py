"""Edits the requirements: as the user asks, and so that those within a set follow its new names and versions."""

import re
from fnmatch import fnmatchcase
from itertools import combinations

from packaging.version import Version

from wheelsmith.errors import OptionError
from wheelsmith.options.commands import WriteOptions
from wheelsmith.run import Run
from wheelsmith.steps.references import Reference, read_reference
from wheelsmith.wheel import requirements
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import PROJECT_NAME, WheelName, canonical, parse_version

_EXACT_PIN = re.compile(r"(===?\s*)([0-9vV][\w.!+-]*)(?![\w.!+*-])")

# A wheel's identity before and after this run.
_Rename = tuple[WheelName, WheelName]


def edit_requirements(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step: drop requirements, follow the renames within the set, then apply `--requires` and `--pin`."""
    renames = [(draft.original.name, draft.name) for draft in drafts]
    pins = [_renamed(read_reference("--pin", text), renames) for text in options.pin]
    for one, other in combinations(pins, 2):
        if canonical(one.project) == canonical(other.project) and one.version != other.version:
            raise OptionError(f"`--pin` gives {one.project} both {one.version} and {other.version}", flags=["--pin"])

    by_project: dict[str, list[_Rename]] = {}
    for rename in renames:
        by_project.setdefault(canonical(rename[0].project), []).append(rename)

    def edited(draft: Draft) -> Draft:
        metadata = _without_requirements(draft.metadata, options.drop_requires, run)
        metadata = metadata.rewritten(
            requirements.FIELD, lambda line: _following(by_project, draft.original.name, line)
        )
        metadata = requirements.with_requirements(metadata, options.requires)
        for pin in pins:
            if canonical(pin.project) != canonical(draft.name.project):
                metadata = requirements.pinned(metadata, pin.project, str(pin.version))
        if not options.strip_local:
            return draft._replace(metadata=metadata)
        label = draft.original.name.version.local
        metadata = metadata.rewritten(requirements.FIELD, lambda line: _without_label(line, label))
        labelled = requirements.pinned_to_local_versions(metadata)
        warnings = [f"`{line}` keeps its label, which is not this wheel's" for line in labelled]
        return draft._replace(metadata=metadata).with_warnings(warnings)

    return for_each(drafts, run, edited)


def _renamed(pin: Reference, renames: list[_Rename]) -> Reference:
    for old, new in renames:
        if (canonical(old.project), old.version) == (canonical(pin.project), pin.version):
            return Reference(new.project, new.version)
    return pin


def _without_label(line: str, label: str | None) -> str:
    def stripped(pin: re.Match[str]) -> str:
        version = parse_version(pin[2])
        return pin[1] + version.public if version and label and version.local == label else pin[0]

    head, separator, marker = line.partition(";")
    return line if "@" in head else _EXACT_PIN.sub(stripped, head) + separator + marker


def _without_requirements(metadata: Headers, globs: tuple[str, ...], run: Run) -> Headers:
    if not globs:
        return metadata
    projects = set(map(requirements.project_of, metadata.values(requirements.FIELD)))
    dropped: set[str] = set()
    for glob in globs:
        matched = {project for project in projects if fnmatchcase(project, canonical(glob))}
        run.globs.note("--drop-requires", glob, bool(matched), projects)
        dropped |= matched
    return metadata.without(requirements.FIELD, lambda line: requirements.project_of(line) in dropped)


def _following(renames: dict[str, list[_Rename]], own: WheelName, line: str) -> str:
    """Give a requirement on a wheel of the set that wheel's new name and version."""
    # The wheel's own rename comes first, so that its pins on itself follow it and no namesake.
    namesakes = sorted(renames.get(requirements.project_of(line), ()), key=lambda rename: rename[0] != own)
    head, separator, marker = line.partition(";")
    if not namesakes or "@" in head:
        return line
    old, new = namesakes[0]
    if new.project != old.project:
        head = PROJECT_NAME.sub(new.project, head, count=1)
    line = _EXACT_PIN.sub(lambda pin: pin[1] + _new_pin(pin[2], namesakes), head) + separator + marker
    parsed = requirements.parse(line)
    if parsed is None or any(parsed.specifier.contains(one.version, prereleases=True) for _, one in namesakes):
        return line
    lost = (new for old, new in namesakes if parsed.specifier.contains(old.version, prereleases=True))
    return next((requirements.with_specifier(line, _range_for(new.version)) for new in lost), line)


def _range_for(version: Version) -> str:
    """What replaces a range that no longer admits a wheel of the set. A nightly goes only with the same night's."""
    if version.is_prerelease or version.is_postrelease:
        return f"=={version.public}"
    return f"~={version.public}" + ".0" * (3 - len(version.release))


def _new_pin(text: str, namesakes: list[_Rename]) -> str:
    pinned = parse_version(text)
    for old, new in namesakes:
        if pinned == old.version:
            return text if str(old.version) == str(new.version) else str(new.version)
    # A pin with no local label admits every label, and so stays without one.
    for old, new in namesakes:
        if pinned == parse_version(old.version.public) and old.version.public != new.version.public:
            return new.version.public
    return text

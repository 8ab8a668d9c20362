"""Describes what differs between two versions of a wheel's metadata, of its tags, or of a binary's linkage."""

from collections import Counter

from wheelsmith.binary.model import Linkage
from wheelsmith.results import Change
from wheelsmith.wheel import requirements
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import WheelName


def _replacements(member: str, what: str, had: Counter[str], has: Counter[str]) -> list[Change]:
    """One change if a single value gave way to another, and otherwise a removal or an addition for each."""
    gone, come = list((had - has).elements()), list((has - had).elements())
    if len(gone) == len(come) == 1:
        return [Change(member, what, gone[0], come[0])]
    removals = [Change(member, what, value, None) for value in gone]
    return removals + [Change(member, what, None, value) for value in come]


def _grouped(headers: Headers, names: set[str]) -> dict[tuple[str, str], Counter[str]]:
    """The values of the named fields. Requirements are grouped by project, so that a new pin reads as one change."""
    groups: dict[tuple[str, str], Counter[str]] = {}
    for field in (field for field in headers.fields if field.name in names):
        project = requirements.project_of(field.value) if field.is_named(requirements.FIELD) else ""
        groups.setdefault((field.name, project), Counter())[field.value] += 1
    return groups


def header_changes(member: str, old: Headers, new: Headers) -> list[Change]:
    had, has = Counter(old.fields), Counter(new.fields)
    names = {field.name for field in (had - has) + (has - had)}
    before, after = _grouped(old, names), _grouped(new, names)
    changes = []
    for key in before | after:
        changes += _replacements(member, key[0], before.get(key, Counter()), after.get(key, Counter()))
    return changes


def tag_changes(old: WheelName, new: WheelName) -> list[Change]:
    compared = (("Tag", str(old.tags), str(new.tags)), ("Build", old.build, new.build))
    return [Change("WHEEL", what, before, after) for what, before, after in compared if before != after]


def linkage_changes(member: str, old: Linkage, new: Linkage) -> list[Change]:
    changes = [Change(member, "SONAME", old.soname, new.soname)] if old.soname != new.soname else []
    changes += _replacements(member, "NEEDED", Counter(old.needed), Counter(new.needed))
    for what, before, after in (("RPATH", old.rpath, new.rpath), ("RUNPATH", old.runpath, new.runpath)):
        if before != after:
            changes.append(Change(member, what, _joined(before), _joined(after)))
    return changes


def _joined(path: tuple[str, ...] | None) -> str | None:
    return None if path is None else ":".join(path)

"""The version as the wheel's own code spells it."""

import re

from packaging.version import Version

from wheelsmith.archive.blob import Memory
from wheelsmith.errors import OptionError
from wheelsmith.limits import MIB
from wheelsmith.opening import read_text
from wheelsmith.patterns import PatternUse
from wheelsmith.plan import Plan
from wheelsmith.results import Change

_LIKELY = re.compile(r"(?:[^/]+/){0,2}(?:_*version_*|__about__)\.(?:py|txt)|[^/]+/__init__\.py|.*\.egg-info/PKG-INFO")
_VERSION_TUPLE = re.compile(rb"(version_tuple_* *= *)\([0-9][^()\n]*\)")
_MOST_NAMED = 5


def _as_tuple(version: Version) -> bytes:
    """As setuptools-scm writes it beside the text."""
    suffixes = [part for part in version.public.removeprefix(version.base_version).split(".") if part]
    return repr((*version.release, *suffixes, *([version.local] if version.local else []))).encode()


def _occurrences(spellings: set[str], new: Version) -> re.Pattern[bytes]:
    """The whole of an old version, not a part of a longer number."""
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    label = r"(?:\+[A-Za-z0-9]+(?:\.[A-Za-z0-9]+)*)?" if new.local else ""
    return re.compile(
        rf"(?<![0-9.])(?<![A-Za-uw-z0-9_])(?:{choices}){label}(?![A-Za-z0-9_]|\.(?:[0-9]|dev|post))".encode()
    )


def with_version_files(plan: Plan, patterns: tuple[str, ...], use: PatternUse) -> Plan:
    old, new = plan.source.name.version, plan.name.version
    spellings = {str(old), plan.source.metadata.value("Version") or str(old)}
    # Code often leaves out the local label that the metadata has.
    occurrences = _occurrences(spellings | ({old.public} if old.public != new.public else set()), new)
    own = f"{plan.source.dist_info}/"
    names = [name for name in plan.members if not name.startswith(own)] if patterns else []
    asked: set[str] = set()
    for pattern in patterns:
        matched, found = use.members("--version-file", pattern, names), False
        for name in matched:
            if name in asked:
                found = True
                continue
            text = read_text(name, plan.members[name].blob)
            replaced, count = (text, 0) if b"\0" in text else occurrences.subn(str(new).encode(), text)
            if count:
                replaced = (
                    _VERSION_TUPLE.sub(lambda start: start[1] + _as_tuple(new), replaced) if new != old else replaced
                )
                found = True
                asked.add(name)
            if replaced != text:
                plan = plan.with_members({name: plan.members[name].holding(Memory(replaced))})
                plan = plan.noting(Change(name, "version", str(old), str(new)))
        if matched and not found:
            raise OptionError(f"`--version-file {pattern}` matches `{matched[0]}`, which does not have the text {old}")
    return plan if old.public == new.public else _hinting_at_leftovers(plan, occurrences, asked)


def _hinting_at_leftovers(plan: Plan, occurrences: re.Pattern[bytes], done: set[str]) -> Plan:
    endings = ("__init__.py", "version.py", "version__.py", "version.txt", "__about__.py", "PKG-INFO")
    leftovers = [
        name
        for name, member in plan.members.items()
        if name.endswith(endings) and _LIKELY.fullmatch(name) and name not in done and member.blob.size < MIB
        if any(b"ersion" in line and occurrences.search(line) for line in member.blob.read_all().lower().splitlines())
    ]
    old = plan.source.name.version
    hints = [f"`{name}` still says {old}; `--version-file {name}` would change it" for name in leftovers[:_MOST_NAMED]]
    return plan.hinting(*hints)

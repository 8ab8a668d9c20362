"""Releases of a stack: reading one from what users type, and the requirements that ask for one."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelsmith.binary.names import abi_of
from wheelsmith.errors import OptionError
from wheelsmith.vendors.model import VERSION_RULES, Component, Stack, for_major
from wheelsmith.wheel.name import canonical

_MINORS = range(40)


class Release(NamedTuple):
    """A version of a stack, such as 13.0. A part that is not known is None."""

    major: int | None = None
    minor: int | None = None

    def __str__(self) -> str:
        return ".".join(str(part) for part in self if part is not None)


def read_release(stack: Stack, text: str) -> Release | None:
    """Read `13.0`, `13.0.3`, `13`, `cu130` or `130`; None if the text is none of these."""
    label = re.escape(stack.name if stack.label is None else stack.label)
    found = re.fullmatch(
        rf"(?:{re.escape(stack.name)}|{label})?-?([0-9]{{1,4}})(?:\.([0-9]{{1,3}})(?:\.[0-9]+)*)?", text.strip().lower()
    )
    if not found:
        return None
    major, minor = found[1], found[2]
    if minor is None and int(major) not in stack.majors:
        for known in map(str, stack.majors):
            if major.startswith(known):
                return Release(int(known), int(major[len(known) :]))
    return Release(int(major), None if minor is None else int(minor))


def parse_release(stack: Stack, text: str) -> Release:
    """Read a release that the user gave, and refuse one that the stack's data does not know."""
    release = read_release(stack, text)
    if release is None:
        hint = f"Write it as `{stack.majors[-1]}.0`, or `auto`"
        raise OptionError(f"`{text}` is not a {stack.title} version", hint=hint)
    if release.major not in stack.majors:
        raise OptionError(
            f"{stack.title} {release} is unknown; the known majors are {', '.join(map(str, stack.majors))}",
            hint="Describe a new major in a file for `--stack`",
        )
    return release


def specifier_for(component: Component, release: Release, library: str) -> str:
    """The versions of a component's distribution that belong to a release or, if that is unknown, have the library."""
    major, minor = release
    rule = for_major(component.table.versions, major) or "any"
    if rule == "soname":
        abi = abi_of(library)
        return f">={abi},<{int(abi) + 1}" if abi.isdecimal() else ""
    if rule not in VERSION_RULES:
        return rule
    if major is None and rule == "release":
        majors = [one for one in component.majors_of(library) if component.distribution(one)]
        return f">={min(majors)},<{max(majors) + 1}" if majors else ""
    if rule == "any" or major is None:
        return ""
    if rule == "table":
        return _range_from_table(component, major, minor)
    if rule == "release" and minor is not None:
        return f"=={major}.{minor}.*"
    return f">={release},<{major + 1}"


def from_version_on(specifier: str, linked: Version) -> str:
    """Narrow a range to start at the version that was linked. Before 1.0, the next minor may break its callers."""
    if linked.major == 0:
        return f">={linked},<0.{linked.minor + 1}"
    upper = (clause for clause in specifier.split(",") if clause and not clause.startswith(">"))
    return ",".join([f">={linked}", *upper])


def release_required(stack: Stack, requirements: Sequence[Requirement]) -> Release | None:
    """The release that some requirements pin, by a component that has the stack's versions."""
    for component in (one for one in stack.components if one.has_stacks_versions):
        for major in stack.majors:
            requirement = requirement_on(component, [major], requirements)
            if requirement and requirement.specifier and (minors := admitted_minors(requirement.specifier, major)):
                return Release(major, minors.pop() if len(minors) == 1 else None)
    return None


def release_in_label(stack: Stack, label: str) -> Release | None:
    """The release that a local label names, as `cu130` does."""
    if not stack.label:
        return None
    found = re.search(rf"(?:^|\.)({re.escape(stack.label)}\d+(?:\.\d{{1,2}}(?![^.]))?)", label)
    return read_release(stack, found[1]) if found else None


def _range_from_table(component: Component, major: int, minor: int | None) -> str:
    """From the component's first version in this release up to its first in a later one."""
    firsts = {
        int(release.partition(".")[2]): Version(versions[component.name])
        for release, versions in component.stack.first_versions.items()
        if release.partition(".")[0] == str(major) and component.name in versions
    }
    if not firsts:
        return ""
    past_all = max(firsts.values()).major + 1
    earlier = [version for known, version in firsts.items() if minor is not None and known <= minor]
    if minor is None or not earlier:
        return f">={min(firsts.values()).major},<{past_all}"
    floor = max(earlier)
    later = [version for known, version in firsts.items() if known > minor and version > floor]
    return f">={floor},<{min(later, default=past_all)}"


def requirement_on(
    component: Component, majors: Iterable[int | None], requirements: Iterable[Requirement]
) -> Requirement | None:
    """The requirement that installs a component: on its own distribution, or on the stack's metapackage."""
    names = component.distributions(majors)
    extra = component.table.extra
    for requirement in requirements:
        name = canonical(requirement.name)
        if name in names:
            return requirement
        if name == component.stack.metapackage and extra is not None:
            # An empty extra means that the metapackage always brings the component.
            extras = set(map(canonical, requirement.extras))
            if not extra or extras & {extra, "all"}:
                return requirement
    return None


def admitted_minors(specifier: SpecifierSet, major: int) -> set[int]:
    """The minor versions of one major that a specifier allows, found by trying them."""
    named = [clause.version.removesuffix(".*") for clause in specifier if clause.operator != "==="]
    trials = [*named, *(f"{major}.{minor}.{patch}" for minor in _MINORS for patch in (0, 9999))]
    return {version.minor for version in map(Version, specifier.filter(trials, True)) if version.major == major}

"""Keeps the requirements of a release's wheels alike: uv and Poetry read one wheel's metadata for all platforms."""

from collections.abc import Callable

from packaging.markers import Marker

from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.platforms.markers import may_hold, python_minors
from wheelsmith.run import Run
from wheelsmith.vendors.model import LINUX_MARKER
from wheelsmith.wheel import requirements
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.requirements import FIELD


def for_each_of_release(drafts: Drafts, run: Run, bundle: Callable[[Draft], Draft]) -> Drafts:
    """Bundle each wheel. The others of a Linux wheel's release pass through, to get the same new requirements."""

    def bundled(draft: Draft) -> Draft:
        has_linux_sibling = any(_architectures(other) and _is_one_release(draft, other) for other in drafts)
        if (
            _architectures(draft)
            or not has_linux_sibling
            or ("any" in draft.name.tags.platform and draft.binaries(run))
        ):
            return bundle(draft)
        if "any" in draft.name.tags.platform:
            return draft
        return draft.with_warnings(["its libraries are not bundled, as it is not for Linux"])

    return with_shared_requirements(drafts, for_each(drafts, run, bundled))


def with_shared_requirements(before: Drafts, after: Drafts) -> Drafts:
    """Give each wheel the requirements that a step has given to any of its release, with markers."""
    pairs = list(zip(before, after, strict=True))
    return tuple(
        _with_all_new_lines(old, new, [pair for pair in pairs if _is_one_release(old, pair[0])]) for old, new in pairs
    )


def _is_one_release(one: Draft, other: Draft) -> bool:
    return (canonical(one.name.project), one.name.version) == (canonical(other.name.project), other.name.version)


def _architectures(draft: Draft) -> set[str]:
    return {tag.architecture for tag in map(parse_linux_tag, draft.name.tags.platform) if tag}


def _with_all_new_lines(old: Draft, new: Draft, release: list[tuple[Draft, Draft]]) -> Draft:
    """`release` has each wheel before and after the step."""
    gainers: dict[str, list[Draft]] = {}
    for before, after in release:
        for line in after.metadata.values(FIELD):
            if line not in before.metadata.values(FIELD):
                gainers.setdefault(line, []).append(after)
    if all(len(drafts) == len(release) for drafts in gainers.values()):
        return new
    lines = []
    for line, drafts in gainers.items():
        others = [after for _, after in release if line not in after.metadata.values(FIELD)]
        if narrowed := _only_for(line, drafts, others):
            lines.append(narrowed)
        elif line in new.metadata.values(FIELD):
            lines.append(line)
    if lines and "any" in new.name.tags.platform:
        new = new.with_warnings(["markers cannot tell musl from glibc, so on musl it has the new requirements too"])
    kept = old.metadata.values(FIELD)
    return new._replace(metadata=new.metadata.with_values(FIELD, [*kept, *(one for one in lines if one not in kept)]))


def _only_for(line: str, drafts: list[Draft], others: list[Draft]) -> str | None:
    """The line with a marker that holds for some wheels and not for the others, if markers can tell them apart."""
    machines = sorted({machine for draft in drafts for machine in _architectures(draft)})
    minors = sorted({minor for draft in drafts for minor in python_minors(draft.name.tags)})
    is_per_python = all(python_minors(draft.name.tags) for draft in drafts)
    conditions = [
        LINUX_MARKER,
        " or ".join(f'platform_machine == "{machine}"' for machine in machines),
        " or ".join(f'python_version == "3.{minor}"' for minor in minors if is_per_python),
    ]
    requirement = requirements.parse(line)
    assert requirement
    for condition in filter(None, conditions):
        if any(may_hold(requirement, other.name.tags) for other in others) and str(requirement.marker) != condition:
            both = f"({requirement.marker}) and ({condition})"
            requirement.marker = Marker(both if requirement.marker else condition)
    # A pure wheel is installed only where no other fits.
    if any(may_hold(requirement, other.name.tags) for other in others if "any" not in other.name.tags.platform):
        return None
    return line if requirement == requirements.parse(line) else str(requirement)

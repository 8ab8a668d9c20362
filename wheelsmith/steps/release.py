"""Keeps the requirements of a release's wheels alike: uv and Poetry read one wheel's metadata for all platforms."""

from collections.abc import Callable

from packaging.markers import Marker

from wheelsmith.platforms.markers import (
    SYSTEM_MARKERS,
    machine_names,
    may_hold,
    python_minors,
    system_of,
    unconditional,
)
from wheelsmith.platforms.systems import has_code
from wheelsmith.run import Run
from wheelsmith.wheel import requirements
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.requirements import FIELD


def for_each_of_release(drafts: Drafts, run: Run, bundle: Callable[[Draft], Draft]) -> Drafts:
    """Bundle each wheel. Beside those, one with nothing to bundle passes through, and gets its release's new lines."""
    native = [draft for draft in drafts if has_code(draft.binaries(run), draft.name.tags.platform)]
    is_mixed = len({system_of(draft.name.tags.platform) for draft in native} - {None}) > 1

    def bundled(draft: Draft) -> Draft:
        tags = draft.name.tags.platform
        is_unread = "any" not in tags and system_of(tags) is None
        others = (other for other in drafts if other is not draft and system_of(other.name.tags.platform))
        is_beside_others = is_mixed or any(_is_one_release(draft, other) for other in others)
        has_work = system_of(tags) == "linux" or any(draft is other for other in native)
        if not is_beside_others or (has_work and not is_unread):
            return bundle(draft)
        return draft.with_warnings(["its libraries are not bundled: its system is not known"] if is_unread else [])

    return with_shared_requirements(drafts, for_each(drafts, run, bundled))


def with_shared_requirements(before: Drafts, after: Drafts) -> Drafts:
    """Give each wheel the requirements that a step has given to any of its release, with markers."""
    pairs = list(zip(before, after, strict=True))
    return tuple(
        _with_all_new_lines(old, new, [pair for pair in pairs if _is_one_release(old, pair[0])]) for old, new in pairs
    )


def _is_one_release(one: Draft, other: Draft) -> bool:
    return (canonical(one.name.project), one.name.version) == (canonical(other.name.project), other.name.version)


def _with_all_new_lines(old: Draft, new: Draft, release: list[tuple[Draft, Draft]]) -> Draft:
    """`release` has each wheel before and after the step."""
    gainers: dict[str, list[Draft]] = {}
    for before, after in release:
        for line in after.metadata.values(FIELD):
            if line not in before.metadata.values(FIELD) or _is_left_unshared(line, release):
                gainers.setdefault(line, []).append(after)
    if all(len(drafts) == len(release) for drafts in gainers.values()):
        return new
    lines = []
    for line, drafts in gainers.items():
        others = [after for _, after in release if line not in after.metadata.values(FIELD)]
        if narrowed := _only_for(line, drafts, others):
            lines.append(narrowed)
        elif line in new.metadata.values(FIELD) or not unconditional([line], new.name.tags):
            lines.append(line)
        else:
            new = new.with_warnings([f"it lacks `{line}`, as no marker tells it from `{drafts[0].source.name}`"])
    if "any" in new.name.tags.platform and any('"Linux"' in line for line in lines):
        new = new.with_warnings(["markers cannot tell musl from glibc, so on musl it has the new requirements too"])
    kept = [line for line in old.metadata.values(FIELD) if line in lines or line not in gainers]
    return new._replace(metadata=new.metadata.with_values(FIELD, [*kept, *(one for one in lines if one not in kept)]))


def _is_left_unshared(line: str, release: list[tuple[Draft, Draft]]) -> bool:
    """Whether it is as a call for one wheel alone would have added it."""
    is_ours = any(line.endswith(f"; {marker}") for marker in SYSTEM_MARKERS.values())
    return is_ours and any(line not in before.metadata.values(FIELD) for before, _ in release)


def _only_for(line: str, drafts: list[Draft], others: list[Draft]) -> str | None:
    """The line with a marker that holds for some wheels and not for the others, if markers can tell them apart."""
    machines = sorted({machine for draft in drafts for machine in machine_names(draft.name.tags)})
    systems = sorted({system for draft in drafts if (system := system_of(draft.name.tags.platform))})
    minors = sorted({minor for draft in drafts for minor in python_minors(draft.name.tags)})
    is_per_python = all(python_minors(draft.name.tags) for draft in drafts)
    conditions = [
        " or ".join(SYSTEM_MARKERS[system] for system in systems),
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

"""Rules on the wheels of one call together, and which of them supply libraries to which."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_

from packaging.requirements import Requirement

from wheelsmith.platforms.markers import machines_of, may_hold, python_minors, unconditional
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import Tags, canonical
from wheelsmith.wheel.reader import Wheel


class WheelSet:
    """The wheels of one call, by project."""

    def __init__(self, wheels: Sequence[Wheel]) -> None:
        self._by_project: dict[str, list[Wheel]] = {}
        for wheel in wheels:
            self._by_project.setdefault(canonical(wheel.name.project), []).append(wheel)

    def installed_with(self, wheel: Wheel) -> list[Wheel]:
        """The others that a plain install of a wheel brings, also by way of each other."""
        brought = {canonical(wheel.name.project): wheel}
        waiting = [wheel]
        for one in waiting if len(self._by_project) > 1 else ():
            for requirement in unconditional(_lines(one), wheel.name.tags):
                fitting = [other for other in self._meeting(requirement) if _may_meet(other.name.tags, wheel.name.tags)]
                if fitting and canonical(requirement.name) not in brought:
                    brought[canonical(requirement.name)] = max(fitting, key=lambda other: other.name.version)
                    waiting.append(brought[canonical(requirement.name)])
        return waiting[1:]

    def rivals_of(self, wheel: Wheel) -> list[Wheel]:
        """The others of its project and version that an installer could take in its place."""
        namesakes = (one for one in self._by_project[canonical(wheel.name.project)] if one is not wheel)
        return [
            one
            for one in namesakes
            if one.name.version == wheel.name.version and _may_meet(one.name.tags, wheel.name.tags)
        ]

    def findings(self, wheel: Wheel) -> Iterator[Finding]:
        yield from self._unmet(wheel)
        yield from _contradictions(wheel)
        for other in self.installed_with(wheel):
            ours, theirs = (unconditional(_lines(one), wheel.name.tags) for one in (wheel, other))
            if pair := requirements.conflict(ours, theirs):
                message = f"it requires `{pair[0]}`, and `{other.file.path.name}` requires `{pair[1]}`"
                yield finding("unsatisfiable", message, hint="Mend one of them with `wheelsmith retag --requires`")
        namesakes, lines = self._by_project[canonical(wheel.name.project)], _lines(wheel)
        release = [other for other in namesakes if other.name.version == wheel.name.version and _lines(other) != lines]
        if mismatch := next(_lost_requirements(wheel, release), None) or next(_mismatches(wheel, release), None):
            yield mismatch

    def _meeting(self, requirement: Requirement) -> list[Wheel]:
        namesakes = self._by_project.get(canonical(requirement.name), [])
        return [wheel for wheel in namesakes if requirement.specifier.contains(wheel.name.version, prereleases=True)]

    def _applies(self, requirement: Requirement, extras: frozenset[str], wheel: Wheel) -> bool:
        """Whether its marker holds for the wheel, and for one of those of the project that it names."""
        return any(
            may_hold(requirement, wheel.name.tags, extra) and may_hold(requirement, other.name.tags, extra)
            for extra in extras
            for other in self._by_project[canonical(requirement.name)]
        )

    def _unmet(self, wheel: Wheel) -> Iterator[Finding]:
        """Of several lines on one project under the same extras, each may be for another Python, and one is enough."""
        cases: dict[tuple[str, frozenset[str]], list[Requirement]] = {}
        for line in _lines(wheel):
            project, extras = requirements.project_of(line), requirements.extras_gating(line)
            requirement = requirements.parse(line) if project in self._by_project else None
            if requirement and self._applies(requirement, extras or frozenset([""]), wheel):
                cases.setdefault((project, extras), []).append(requirement)
        for (project, _), alternatives in cases.items():
            if not any(map(self._meeting, alternatives)):
                versions = " and ".join(sorted({str(other.name.version) for other in self._by_project[project]}))
                yield finding("unsatisfiable", f"it requires `{alternatives[0]}`, but {project} here is {versions}")


def _lines(wheel: Wheel) -> list[str]:
    return wheel.metadata.values(requirements.FIELD)


def _may_meet(one: Tags, other: Tags) -> bool:
    """Whether two wheels could be for the same machine and Python."""
    pythons, others = python_minors(one), python_minors(other)
    machines = machines_of(one), machines_of(other)
    is_for_any = "any" in one.platform | other.platform
    return (is_for_any or not machines[0].isdisjoint(machines[1])) and bool(
        pythons & others or not (pythons and others)
    )


def _contradictions(wheel: Wheel) -> Iterator[Finding]:
    """Lines with no marker all hold at once."""
    by_project: dict[str, list[str]] = {}
    for line in (line for line in _lines(wheel) if ";" not in line):
        by_project.setdefault(requirements.project_of(line), []).append(line)
    for project, lines in by_project.items():
        parsed = [one for one in map(requirements.parse, lines) if one and one.specifier]
        if parsed and reduce(and_, (one.specifier for one in parsed)).is_unsatisfiable():
            message = f"no version of {project} meets {' and '.join(f'`{line}`' for line in lines)}"
            yield finding("unsatisfiable", message, hint="Mend it with `wheelsmith retag --requires`")


def _lost_requirements(wheel: Wheel, release: list[Wheel]) -> Iterator[Finding]:
    for other in release:
        named = {canonical(one.name) for one in unconditional(_lines(other), wheel.name.tags)}
        for requirement in unconditional(_lines(wheel), wheel.name.tags):
            if canonical(requirement.name) not in named:
                message = f"an installer that reads `{other.file.path.name}` for the release misses `{requirement}`"
                yield finding("lost-requirement", message)


def _mismatches(wheel: Wheel, release: list[Wheel]) -> Iterator[Finding]:
    for other in release:
        ours, theirs = ({str(requirements.parse(line) or line) for line in _lines(one)} for one in (wheel, other))
        if differing := ours ^ theirs:
            message = f"its requirements differ from those of `{other.file.path}`, as in `{min(differing)}`"
            yield finding("release-mismatch", message)

"""Libraries that other wheels supply: the folders to search for them, and the requirements that install them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from wheelsmith.errors import OptionError
from wheelsmith.graph import Graph, Link, Provision
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.vendors.model import LINUX_MARKER, Component, Stack, fill
from wheelsmith.vendors.releases import Release, admitted_minors, requirement_on, specifier_for
from wheelsmith.wheel import requirements, scheme
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.name import canonical


class Reach(NamedTuple):
    """What a file must have for another wheel's library to load: folders to search, and more names to need."""

    folders: list[str]
    needed: list[str]


class Provided:
    def __init__(self, graph: Graph, supply: WheelSupply, gfx: Sequence[str]) -> None:
        self._supply, self._gfx = supply, gfx
        self._added: dict[str, str] = {}
        self._requirements = list(supply.requirements)
        self._hints: list[str] = []
        self._reaches: dict[str, Reach] = {}
        for link in graph.every_link():
            self.reach(link)

    def reach(self, link: Link) -> Reach:
        if link.provision is None:
            return Reach([], [])
        name = link.name.rpartition("/")[2]
        if name not in self._reaches:
            # Entered first, so that companions which name each other end the recursion.
            reach = self._reaches[name] = Reach([], [])
            folders, release = self._arrange(name, link.provision)
            reach.folders.extend(folders)
            for companion in self._companions(name, link.provision, release):
                theirs = self.reach(companion)
                # A vendor's library finds its neighbours, but nothing in another folder unless that is loaded.
                apart = companion.relation == "dlopen" or theirs.folders[:1] != folders[:1]
                reach.needed.extend([companion.name] * apart + theirs.needed)
                reach.folders.extend(theirs.folders)
        return self._reaches[name]

    def _arrange(self, library: str, provision: Provision) -> tuple[list[str], Release]:
        """Make sure that the distribution is required; return its folders, and the release that pip will install."""
        component = provision.component
        if provision.folder and provision.distribution:
            requirement = self._require(provision.distribution, provision.specifier, component, library)
            majors = self._supply.majors_for(component, library) if component else []
            return [provision.folder], _installed_release(
                requirement, component, majors[0] if len(majors) == 1 else None
            )
        assert component
        release = self._release(component, library, provision.distribution)
        distribution = component.distribution(release.major)
        if distribution is None:
            raise OptionError(
                f"no wheel of {component.stack.title} {release} holds `{library}`",
                hint="Use `--mode copy` or `--mode system`",
            )
        requirement = self._require(distribution, specifier_for(component, release, library), component, library)
        folders = [scheme.join(scheme.SITE, folder) for folder in component.folders(release.major)]
        return folders, _installed_release(requirement, component, release.major)

    def _release(self, component: Component, library: str, distribution: str | None) -> Release:
        """A distribution that the user named may settle the major."""
        majors = self._supply.majors_for(component, library)
        named = [major for major in majors if canonical(distribution or "") in component.distributions([major])]
        if len(named) == 1 and len(majors) > 1:
            return Release(named[0])
        return self._supply.definite_release(component, library)

    def _require(self, distribution: str, specifier: str, component: Component | None, library: str) -> Requirement:
        if component is None:
            return self._require_project(distribution, specifier, None)
        self._require_kernels(component, specifier, library)
        present = requirement_on(component, self._supply.majors_for(component, library), self._requirements)
        return present or self._require_project(distribution, specifier, component.stack)

    def _require_project(self, distribution: str, specifier: str, stack: Stack | None) -> Requirement:
        for present in self._requirements:
            if canonical(present.name) == canonical(distribution):
                return present
        marker = stack.marker if stack else LINUX_MARKER
        line = f"{distribution}{specifier}" + (f"; {marker}" if marker else "")
        requirement = requirements.parse(line)
        if requirement is None:
            raise OptionError(f"the stack data gives the invalid requirement {line!r}")
        self._requirements.append(requirement)
        self._added[canonical(distribution)] = line
        if stack and (hint := stack.data.get("link-hint")):
            self._hints.append(hint)
        return requirement

    def _require_kernels(self, component: Component, specifier: str, library: str) -> None:
        stack = component.stack
        if not (stack.data.get("gfx-distribution") and self._supply.stacks.data_trees(library)):
            return
        if not self._gfx:
            self._hints.append(f"`{library}` needs kernels for each GPU; `--gfx` adds the requirements on them")
        extras = {extra for r in self._requirements if r.name == stack.data.get("metapackage") for extra in r.extras}
        for target in self._gfx:
            if not any(extra.endswith(target) for extra in extras):
                self._require_project(str(fill(stack.data["gfx-distribution"], gfx=target)), specifier, stack)

    def _companions(self, library: str, provision: Provision, release: Release) -> Iterator[Link]:
        stacks = self._supply.stacks
        # A name with the minor in it may only be needed where the requirement admits no other minor.
        for template in stacks.rule("preload", library):
            if (name := fill(template, **release._asdict())) and not self._supply.is_excluded(name):
                yield Link(name, "dlopen", "another-wheel", "", None, provision)
        for name in stacks.rule("may-open", library, release.major):
            link = None if self._supply.is_excluded(name) else self._supply.from_elsewhere(name, "optional")
            if link and link.provision:
                yield link

    def with_requirements(self, plan: Plan) -> Plan:
        metadata = plan.metadata
        for _, line in sorted(self._added.items()):
            metadata = metadata.added(requirements.FIELD, line)
        return plan._replace(metadata=metadata).hinting(*dict.fromkeys(self._hints))


def _installed_release(requirement: Requirement, component: Component | None, major: int | None) -> Release:
    """What pip will install, for a component whose versions are those of its stack."""
    if component is None or major is None or not component.follows_releases:
        return Release(major)
    minors = admitted_minors(requirement.specifier, major)
    if not minors:
        raise OptionError(
            f"the wheel links {component.stack.title} {major}, but requires `{requirement}`",
            hint=f"Drop that with `--drop-requires {requirement.name}`, and the right one is added",
        )
    return Release(major, minors.pop() if len(minors) == 1 else None)

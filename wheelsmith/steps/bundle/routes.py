"""Libraries that other wheels supply: the folders to search for them, and the requirements that install them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelsmith.binary.names import file_name_of
from wheelsmith.errors import OptionError
from wheelsmith.graph import Graph, Need, Provided, Reason
from wheelsmith.platforms.markers import SYSTEM_MARKERS
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import ELSEWHERE, Request, Suppliers
from wheelsmith.results import Relation
from wheelsmith.vendors.model import LINUX_MARKER, Component, Stack, fill, for_major
from wheelsmith.vendors.releases import Release, admitted_minors, from_version_on, requirement_on, specifier_for
from wheelsmith.wheel import requirements, scheme
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.name import canonical

_ANY_BEFORE_ONE = ">=0,<1"


class Route(NamedTuple):
    """What a file must have for another wheel's library to load: folders to search, and more names to load first."""

    folders: tuple[str, ...]
    preloads: tuple[str, ...] = ()

    @property
    def home(self) -> str | None:
        """The library's own folder. The others are those of its companions."""
        return self.folders[0] if self.folders else None


class Routes(NamedTuple):
    """The route to each provided library, by its file name, and the requirements that the wheel must gain."""

    by_name: Mapping[str, Route]
    requirements: tuple[str, ...]
    hints: tuple[str, ...]


def plan_routes(graph: Graph, suppliers: Suppliers, search: Search, gfx: Sequence[str]) -> Routes:
    needers = {file_name_of(need.name): binary for binary, need in reversed(list(graph.edges())) if need.provided}
    planner = _Planner(
        suppliers, gfx, lambda name: search.linked_version(name, needers[name]) if name in needers else None
    )
    for need in graph.all_needs():
        if need.provided:
            planner.add_route(file_name_of(need.name), need.provided)
    lines = tuple(line for _, line in sorted(planner.added_requirements.items()))
    return Routes(planner.routes, lines, tuple(dict.fromkeys(planner.hints)))


def with_requirements(draft: Draft, routes: Routes) -> Draft:
    metadata = draft.metadata
    for line in routes.requirements:
        metadata = metadata.added(requirements.FIELD, line)
    return draft._replace(metadata=metadata).with_hints(routes.hints)


class _Planner:
    """Collects routes and requirements. A requirement that one library adds also serves the later ones."""

    def __init__(self, suppliers: Suppliers, gfx: Sequence[str], linked: Callable[[str], Version | None]) -> None:
        self._suppliers, self._releases, self._gfx, self._linked_version = suppliers, suppliers.releases, gfx, linked
        self._requirements = list(suppliers.requirements)
        self.routes: dict[str, Route] = {}
        self.added_requirements: dict[str, str] = {}
        self.hints: list[str] = []

    def add_route(self, library_name: str, provided: Provided) -> Route:
        """Require a library's distribution and those of its companions, and note the way to them."""
        if library_name in self.routes:
            return self.routes[library_name]
        folders, release = self._require_library(library_name, provided)
        # Entered early, so that companions which name each other end the recursion.
        self.routes[library_name] = Route(folders)
        for companion in self._companions(library_name, provided, release):
            assert companion.provided
            theirs = self.add_route(file_name_of(companion.name), companion.provided)
            # On Linux a vendor's library finds its neighbours, but nothing in another folder unless that is loaded.
            is_neighbour = theirs.home == self.routes[library_name].home and self._suppliers.platform.system == "linux"
            must_preload = companion.relation == "dlopen" or not is_neighbour
            preloads = (companion.name, *theirs.preloads) if must_preload else theirs.preloads
            so_far = self.routes[library_name]
            self.routes[library_name] = Route(so_far.folders + theirs.folders, so_far.preloads + preloads)
        return self.routes[library_name]

    def _require_library(self, library_name: str, provided: Provided) -> tuple[tuple[str, ...], Release]:
        """Require the distribution. Return its folders, and the release that pip will then install."""
        component = provided.component
        if provided.folder and provided.distribution:
            # A framework's versions depend on the symbols that are used, and pins.py sets them.
            specifier = "" if component and component.stack.provided else provided.specifier
            requirement = self._require(provided.distribution, specifier, component, library_name)
            majors = self._releases.majors_for(component, library_name) if component else []
            if component and len(majors) > 1:
                majors = [major for major in majors if _is_of_major(provided, major, library_name)]
            major = majors[0] if len(majors) == 1 else None
            return (provided.folder,), _installed_release(requirement, component, major)
        assert component
        release = self._release(component, library_name, provided.distribution)
        majors = self._releases.majors_for(component, library_name)
        distribution = component.distribution(release.major or majors[0])
        if distribution is None:
            hint = "Use `--mode copy` or `--mode system`"
            raise OptionError(f"no wheel of {component.stack.title} {release} holds `{library_name}`", hint=hint)
        relative = component.folders(release.major or majors[0], self._suppliers.platform.system)
        folders = tuple(scheme.join(scheme.SITE, folder) for folder in relative)
        if provided.is_brought:
            # Another build of the framework may bring another minor.
            return folders, Release(release.major)
        specifier = specifier_for(component, release, library_name)
        if not requirement_on(component, majors, self._requirements):
            specifier = self._narrowed(specifier, component, library_name)
        requirement = self._require(distribution, specifier, component, library_name)
        return folders, _installed_release(requirement, component, release.major)

    def _narrowed(self, specifier: str, component: Component, library_name: str) -> str:
        """Start a range at the version that was linked: an older one may lack a symbol."""
        majors = self._releases.majors_for(component, library_name)
        is_pinned = any(requirement_on(component, majors, one.requirements) for one in self._suppliers.frameworks)
        linked = None if is_pinned or component.stack.provided else self._linked_version(library_name)
        if linked and SpecifierSet(specifier).contains(linked, prereleases=True):
            return from_version_on(specifier, linked)
        if specifier == _ANY_BEFORE_ONE:
            distribution = component.distribution(majors[0])
            raise OptionError(
                f"`{library_name}` changes from one minor version to the next, and nothing tells which was linked",
                hint=f"Pass its wheel or its folder with `--from`, or `--requires` a version of {distribution}",
            )
        return specifier

    def _release(self, component: Component, library_name: str, named_distribution: str | None) -> Release:
        """The release to require. A distribution that the user named may settle the major."""
        majors = self._releases.majors_for(component, library_name)
        named = [major for major in majors if canonical(named_distribution or "") in component.distributions([major])]
        if len(named) == 1 and len(majors) > 1:
            return Release(named[0])
        return self._releases.definite_release(component, library_name, self._suppliers.requirements)

    def _require(
        self, distribution: str, specifier: str, component: Component | None, library_name: str
    ) -> Requirement:
        """Return the requirement that installs a library, after adding it if there is none."""
        if component is None:
            return self._require_project(distribution, specifier, None)
        self._require_kernels(component, specifier, library_name)
        present = requirement_on(component, self._releases.majors_for(component, library_name), self._requirements)
        return present or self._require_project(distribution, specifier, component.stack)

    def _require_project(self, distribution: str, specifier: str, stack: Stack | None) -> Requirement:
        for present in self._requirements:
            if canonical(present.name) == canonical(distribution):
                return present
        has_own_marker = stack is not None and stack.marker != LINUX_MARKER
        marker = stack.marker if stack and has_own_marker else SYSTEM_MARKERS[self._suppliers.platform.system]
        line = f"{distribution}{specifier}; {marker}" if marker else f"{distribution}{specifier}"
        requirement = requirements.parse(line)
        if requirement is None:
            raise OptionError(f"the stack data gives the invalid requirement {line!r}")
        self._requirements.append(requirement)
        self.added_requirements[canonical(distribution)] = line
        if stack and stack.link_hint:
            self.hints.append(stack.link_hint)
        return requirement

    def _require_kernels(self, component: Component, specifier: str, library_name: str) -> None:
        """AMD ships the kernel data for each GPU in a distribution of its own."""
        stack = component.stack
        if not (
            stack.gfx_distribution
            and (component.table.needs_device or self._suppliers.stacks.rules_for(library_name).data)
        ):
            return
        if not self._gfx:
            self.hints.append(f"`{library_name}` needs kernels for each GPU; `--gfx` adds the requirements on them")
        extras = {extra for one in self._requirements if one.name == stack.metapackage for extra in one.extras}
        for target in self._gfx:
            if not any(extra.endswith(target) for extra in extras):
                self._require_project(str(fill(stack.gfx_distribution, gfx=target)), specifier, stack)

    def _companions(self, library_name: str, provided: Provided, release: Release) -> Iterator[Need]:
        """What a provided library links or opens, and another wheel supplies too."""
        rules, choices = self._suppliers.stacks.rules_for(library_name), self._suppliers.choices
        for template in rules.preload:
            # A name with the minor in it may only be needed where the requirement admits no other minor.
            name = fill(template, major=release.major, minor=release.minor)
            if name and not choices.is_excluded(name):
                yield Need(name, "dlopen", Reason.PROVIDED, provided=provided)
        tables: dict[Relation, dict[str, tuple[str, ...]]] = {"needed": rules.links, "optional": rules.may_open}
        for relation, table in tables.items():
            for name in for_major(table, release.major) or ():
                need = None if choices.is_excluded(name) else self._suppliers.find(Request(name, relation), ELSEWHERE)
                if need and need.provided:
                    yield need
                elif relation == "needed" and not choices.is_excluded(name):
                    # One vendor's wheel cannot use our copy, so what it links comes from a wheel in any mode.
                    yield Need(
                        name, relation, Reason.PROVIDED, provided=Provided(self._suppliers.stacks.component_of(name))
                    )


def _is_of_major(provided: Provided, major: int | None, library_name: str) -> bool:
    """Whether a given wheel of the vendor belongs to a major, by its name and its version."""
    assert provided.component
    versions = SpecifierSet(specifier_for(provided.component, Release(major), library_name))
    is_named = canonical(provided.distribution or "") in provided.component.distributions([major])
    return is_named and not (versions & provided.specifier).is_unsatisfiable()


def _installed_release(requirement: Requirement, component: Component | None, major: int | None) -> Release:
    """What pip will install. The minor is known only for a component whose versions are those of its stack."""
    if not (component and major and for_major(component.table.versions, major) in ("release", "release-or-later")):
        return Release(major)
    minors = admitted_minors(requirement.specifier, major)
    if not minors:
        hint = f"Drop that with `--drop-requires {requirement.name}`, and the right one is added"
        raise OptionError(f"the wheel links {component.stack.title} {major}, but requires `{requirement}`", hint=hint)
    return Release(major, minors.pop() if len(minors) == 1 else None)

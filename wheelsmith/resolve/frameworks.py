"""Frameworks, such as torch: a stack that always comes from its own distribution, and brings a vendor's libraries."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from wheelsmith.places import Candidate
from wheelsmith.resolve.choices import Choices
from wheelsmith.resolve.providers import Provider, installed_provider
from wheelsmith.vendors.model import Component, Stack
from wheelsmith.vendors.releases import Release, release_in_label, release_required, requirement_on
from wheelsmith.wheel.name import Tags


class Framework(NamedTuple):
    """One that a wheel links, by the `libraries` named. If its files are at hand, it has a `provider`.

    `requirements` are then what installing it brings.
    """

    component: Component
    libraries: tuple[str, ...]
    provider: Provider | None
    requirements: Sequence[Requirement]

    @property
    def distribution(self) -> str:
        return self.component.distribution(None) or ""

    def installed_file(self, library: str, distributions: Iterable[str]) -> Candidate | None:
        """A vendor's library as it is installed beside the framework, where its symbols can be read."""
        if not (self.provider and self.provider.place and self.provider.place.root):
            return None
        places = (one.place for one in map(installed_provider, distributions) if one)
        beside = (place for place in places if place and place.root == self.provider.place.root)
        return next((file for place in beside for file in place.lookup(library)), None)

    def release_of(self, stack: Stack) -> Release | None:
        """The release of a vendor's stack that it was built for."""
        label = self.provider.version.local if self.provider and self.provider.version else None
        return release_in_label(stack, label or "") or release_required(stack, self.requirements)


def is_frameworks(library: str, choices: Choices) -> bool:
    """Whether a library is one of a framework's own."""
    component = choices.stacks.component_of(library)
    return bool(component and component.stack.provided and component.has_wheels) and not choices.is_excluded(library)


def linked_frameworks(choices: Choices, needed: Collection[str], project: str, tags: Tags) -> list[Framework]:
    """`needed` are the names that the binaries of the wheel of `project` need."""
    libraries: dict[Component, list[str]] = {}
    for name in needed:
        component = choices.stacks.component_of(name)
        if component and is_frameworks(name, choices) and not component.is_shipped_as(project):
            libraries.setdefault(component, []).append(name)
    frameworks = []
    for component, names in libraries.items():
        provider = next((one for one in choices.providers if one.place and component.is_shipped_as(one.name)), None)
        frameworks.append(Framework(component, tuple(names), provider, provider.requirements(tags) if provider else ()))
    return frameworks


def pinned_for(framework: Framework, pinned: Sequence[Provider]) -> Provider | None:
    """The framework's wheel among those of `--pin`, if it is one for Linux. Users will get no other."""
    namesakes = (one for one in pinned if not framework.provider and framework.component.is_shipped_as(one.name))
    return next((one for one in namesakes if one.place and any(map(one.place.lookup, framework.libraries))), None)


def installed_for(framework: Framework, requirements: Sequence[Requirement]) -> Provider | None:
    """The framework as installed here, if it could be the one that was linked: by its version, and its libraries."""
    provider = None if framework.provider else installed_provider(framework.distribution)
    if not (provider and provider.place and provider.version and all(map(provider.place.lookup, framework.libraries))):
        return None
    requirement = requirement_on(framework.component, [None], requirements)
    return provider if requirement is None or requirement.specifier.contains(provider.version, True) else None

"""The search for one wheel's libraries, in the order that docs/bundling.md gives."""

import os
from collections.abc import Iterator
from fnmatch import filter as filter_names
from itertools import islice
from pathlib import Path

from wheelsmith.graph import Binary, Target
from wheelsmith.places import Candidate, Folder, Place
from wheelsmith.platforms.linux.host import site_folders
from wheelsmith.platforms.linux.policy import libc_of
from wheelsmith.resolve.sources import GIVEN, Sources, dist_infos
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.vendors.model import Component
from wheelsmith.vendors.releases import requirement_on, specifier_for
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import canonical

_INSTALLED = "an installed wheel"
_MOST_SHADOWED = 3


class Finder:
    def __init__(self, sources: Sources, supply: WheelSupply, target: Target, hashed: bool = True) -> None:
        self._sources, self._supply, self._target, self._hashed = sources, supply, target, hashed
        self.searched: dict[str, list[str]] = {}
        self.rejected: dict[str, list[str]] = {}

    def find(self, name: str, needer: Binary | None, beside_first: bool = False) -> Binary | None:
        file_name = name.rpartition("/")[2]
        searched, rejected = self.searched.setdefault(name, []), self.rejected.setdefault(name, [])
        for place in self._places(name, needer, beside_first):
            searched.append(place.label)
            for candidate in place.lookup(file_name):
                binary = self.take(candidate)
                if isinstance(binary, Binary):
                    binary.shadowed = self._shadowed(name, needer, candidate)
                    return binary
                rejected.append(f"`{candidate}` {binary}")
        return None

    def names_like(self, pattern: str, needer: Binary | None, beside_only: bool = False) -> list[str]:
        """The matching names in the first place that has any."""
        beside = [needer.source.siblings()] if needer and needer.source else []
        for place in beside if beside_only else self._places(pattern, needer, beside_first=True):
            if names := filter_names(place.names(), pattern):
                return names
        return []

    def names_given(self, pattern: str) -> list[str]:
        return [name for place in self._sources.given for name in filter_names(place.names(), pattern)]

    def names_on_offer(self) -> list[str]:
        return [name for place in self._places("", None, False) for name in place.names()]

    def take(self, candidate: Candidate) -> Binary | str:
        """The library, or what is wrong with the file."""
        if candidate.is_stub():
            return "is a stub or a copy of the driver"
        on_disk = candidate.place.wheel is None
        if on_disk and not Path(candidate.real_path).is_file():
            return "is not a file"
        blob, digest, facts = self._sources.read(candidate, self._hashed and not on_disk)
        if facts is None or not facts.is_library:
            return "is not a shared library"
        if facts.architecture != self._target.architecture:
            return f"is built for {facts.architecture}"
        if self._target.libc and (libc := libc_of(candidate.path, facts)) not in (None, self._target.libc):
            return f"is built against {libc}"
        if self._hashed and on_disk:
            blob, digest, _ = self._sources.read(candidate)
        return Binary(str(candidate), blob, facts, digest, candidate)

    def _shadowed(self, name: str, needer: Binary | None, winner: Candidate) -> tuple[str, ...]:
        """What the loader would have taken, had a source not been given."""
        if winner.place.kind != GIVEN:
            return ()
        folders = self._sources.host.loader_folders(needer, self._target)
        others = (found.real_path for folder in folders for found in folder.lookup(name.rpartition("/")[2]))
        return tuple(islice(dict.fromkeys(path for path in others if path != winner.real_path), _MOST_SHADOWED))

    def _places(self, name: str, needer: Binary | None, beside_first: bool) -> Iterator[Place]:
        host, stacks = self._sources.host, self._supply.stacks
        component = stacks.component_of(name)
        needer_component = stacks.component_of(needer.plain_name) if needer else None
        beside = [needer.source.siblings()] if needer and needer.source else []
        # A vendor's libraries only work with those of their own release.
        related = needer_component and component and needer_component.stack is component.stack
        if beside and (beside_first or (related and beside[0].kind == GIVEN)):
            yield from beside
        majors = self._supply.majors_for(component, name) if component else []
        yield from (place for place in self._sources.given if not _is_for_another_major(place, component, majors))
        if component and (fetched := self._fetch(component, name, majors)):
            yield fetched
        if name.startswith("/"):
            yield from host.folders_at(os.path.dirname(name))  # noqa: PTH120
        if related:
            yield from beside
        for stack in dict.fromkeys([*(c.stack for c in (component, needer_component) if c), *self._supply.chosen]):
            yield from host.toolkit_folders(stack, self._supply.release(stack))
        yield from host.loader_folders(needer, self._target)
        yield from beside
        if component:
            yield from _installed(component, majors)

    def _fetch(self, component: Component, library: str, majors: list[int | None]) -> Place | None:
        if not (self._sources.fetches and component.has_wheels):
            return None
        release = self._supply.definite_release(component, library)
        distribution = component.distribution(release.major)
        if distribution is None:
            return None
        architecture, wanted = (self._target.architecture, requirement_on(component, majors, self._supply.requirements))
        if wanted and canonical(wanted.name) != canonical(distribution):
            # The metapackage that the wheel requires pins the exact version that it was built with.
            metapackage = self._sources.fetched(f"{wanted.name}{wanted.specifier}", architecture)
            pins = map(requirements.parse, metapackage.wheel.metadata.values(requirements.FIELD))
            wanted = next((pin for pin in pins if pin and canonical(pin.name) == canonical(distribution)), None)
        specifier = wanted.specifier if wanted and wanted.specifier else specifier_for(component, release, library)
        return self._sources.fetched(f"{distribution}{specifier}", architecture)


def _other_distributions(component: Component, majors: list[int | None]) -> set[str]:
    return component.distributions(component.stack.majors) - component.distributions(majors)


def _is_for_another_major(place: Place, component: Component | None, majors: list[int | None]) -> bool:
    """cuDNN and NCCL have one library name for all releases of their stack."""
    if not (place.wheel and component and majors):
        return False
    return canonical(place.wheel.name.project) in _other_distributions(component, majors)


def _installed(component: Component, majors: list[int | None]) -> Iterator[Place]:
    for site in site_folders():
        for major in majors:
            own = dist_infos(site, component.distribution(major) or "-")
            if own or not any(dist_infos(site, other) for other in _other_distributions(component, majors)):
                for folder in component.folders(major):
                    if (site / folder).is_dir() and (own or not folder.startswith("..")):
                        yield Folder(Path(os.path.normpath(site / folder)), _INSTALLED, own[0] if own else None)

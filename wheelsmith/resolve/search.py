"""The search of this host for one wheel's libraries. `_places` has its order, which docs/bundling.md repeats."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from fnmatch import filter as filter_names
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from wheelsmith.binary.contents import build_of
from wheelsmith.graph import Binary, Need, Reason
from wheelsmith.places import Candidate, Found, Place
from wheelsmith.platforms.linux.policy import libc_of
from wheelsmith.platforms.loader import SearchPath
from wheelsmith.platforms.systems import TITLES, as_loaded_on
from wheelsmith.platforms.windows.runtime import is_cxx_runtime
from wheelsmith.resolve.site_packages import installed_folders, version_of
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Request, Suppliers
from wheelsmith.vendors.model import Component
from wheelsmith.vendors.releases import requirement_on, specifier_for
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import canonical

_MOST_SHADOWED = 3


class Unfit(Enum):
    """Why a file of the right name is not taken. Each value completes a sentence about the file."""

    STUB = "is a link-time stub"
    NO_FILE = "is not a file"
    NO_LIBRARY = "is not a shared library"
    OTHER_ARCHITECTURE = "is built for {}"
    OTHER_LIBC = "is built against {}"


class Rejection(NamedTuple):
    """A candidate that the search passed over."""

    candidate: Candidate
    reason: Unfit
    detail: str | None = None

    @property
    def why(self) -> str:
        return self.reason.value.format(self.detail)


class Search:
    """Finds libraries outside the wheel. For each name it records where it `searched` and what it `rejected`."""

    def __init__(self, sources: Sources, suppliers: Suppliers, *, with_digests: bool = True) -> None:
        self._sources, self._suppliers, self._with_digests = sources, suppliers, with_digests
        self._platform, self._releases = suppliers.platform, suppliers.releases
        self.searched: dict[str, list[str]] = {}
        self.rejected: dict[str, list[Rejection]] = {}

    def find(self, request: Request) -> Binary | None:
        library = self._find(request, beside_first=request.relation in ("dlopen", "plugin"))
        if library is None and request.takes_any_version:
            versions = self.names_like(f"{request.name}.[0-9]*", request.needer)
            return self._find(request._replace(name=versions[0]), beside_first=True) if versions else None
        return library

    def find_for_any_opener(self, request: Request) -> Binary | None:
        """Find a library that some file of the wheel opens, when it is not known which."""
        requests = (request._replace(needer=opener, path=self._path_of(opener)) for opener in self._openers())
        return next(filter(None, map(self.find, requests)), None)

    def rival_of(self, need: Need, request: Request) -> Binary | None:
        """Another build that this host has, and that the needer was using in place of the wheel's file.

        A file that the needer's path reaches yields only to an earlier entry of that path. One that is a guess by its
        name yields to the variables too, and one under another name also to `--from`.
        """
        assert need.library
        host, folders = self._sources.host, request.path.folders
        places: list[Place] = []
        if need.reason is Reason.ON_SEARCH_PATH:
            places += host.recorded_folders(SearchPath(folders[: folders.index(need.library.folder)]))
        elif need.is_guess:
            places += self._sources.given if need.reason is Reason.RENAMED else []
            places += host.pointed_folders(request.path, self._platform.system)
        candidates = (found for place in places for found in place.lookup(request.file_name))
        taken = (self.take(found, with_digest=False) for found in candidates if str(found) not in request.passed_over)
        rival = next((one for one in taken if isinstance(one, Binary)), None)
        is_another = rival and build_of(rival.label, rival.blob) != build_of(need.library.label, need.library.blob)
        return rival if is_another else None

    def linked_version(self, name: str, needer: Binary | None) -> Version | None:
        """The version of the vendor's library that a build on this host would have linked, if anything tells it."""
        component = self._suppliers.stacks.component_of(name)
        places = self._places(
            Request(name, "needed", needer, self._path_of(needer)), beside_first=False, may_fetch=False
        )
        file = next((one for place in places for one in place.lookup(name) if not one.is_stub()), None)
        return version_of(file, component, self._releases.majors_for(component, name)) if file and component else None

    def names_to_include(self, glob: str) -> list[str]:
        """The names that an `--include` glob stands for: in the wheel, and in the sources or else on this host."""
        given = [name for place in self._sources.given for name in filter_names(place.names(), glob)]
        elsewhere = (self.names_like(glob, opener) for opener in self._openers())
        return sorted({*self._suppliers.index.names_like(glob), *(given or next(filter(None, elsewhere), []))})

    def names_like(self, glob: str, needer: Binary | None, *, only_beside: bool = False) -> list[str]:
        """The matching names in the first place that has any."""
        request = Request(glob, "dlopen", needer, self._path_of(needer))
        for place in _beside(needer) if only_beside else self._places(request, beside_first=True):
            if names := filter_names(place.names(), glob):
                return names
        return []

    def names_on_offer(self) -> list[str]:
        return [name for place in self._places(Request("", "dlopen"), beside_first=False) for name in place.names()]

    def take(
        self, candidate: Candidate, *, with_digest: bool = True, processors: Sequence[str] = ()
    ) -> Binary | Rejection:
        """Read a candidate, and see whether it is a library for the wheel's platform, or for some of its processors."""
        # The user's word counts for more than a folder's name, unless a vendor is known to put stubs there.
        is_vouched_for = candidate.place.found is Found.INCLUDED and not self._suppliers.stacks.component_of(
            candidate.path
        )
        if candidate.is_stub() and not is_vouched_for:
            return Rejection(candidate, Unfit.STUB)
        with_digest &= self._with_digests
        on_disk = candidate.place.wheel is None
        if on_disk and not Path(candidate.real_path).is_file():
            return Rejection(candidate, Unfit.NO_FILE)
        # A member must be inflated anyway, so it is hashed at once. A file is hashed only if it is taken.
        blob, digest, facts = self._sources.read(candidate, with_digest=with_digest and not on_disk)
        if facts is None or not facts.is_library:
            return Rejection(candidate, Unfit.NO_LIBRARY)
        if facts.system != self._platform.system:
            return Rejection(candidate, Unfit.OTHER_ARCHITECTURE, TITLES[facts.system])
        if not facts.by_processor().keys() >= set(processors or self._platform.processors):
            return Rejection(candidate, Unfit.OTHER_ARCHITECTURE, facts.architecture)
        if self._platform.libc and (libc := libc_of(candidate.path, facts)) not in (None, self._platform.libc):
            return Rejection(candidate, Unfit.OTHER_LIBC, libc)
        facts = as_loaded_on(self._platform, candidate.path, facts) or facts
        if with_digest and on_disk:
            blob, digest, _ = self._sources.read(candidate, with_digest=True)
        return Binary(str(candidate), blob, facts, digest, candidate)

    def _find(self, request: Request, *, beside_first: bool) -> Binary | None:
        files = self._files(request, beside_first=beside_first)
        # PATH often leads to an old C++ runtime first, such as Java's. A later one serves all that an earlier one does.
        if is_cxx_runtime(request.name):
            return max(files, key=lambda file: file.facts.linker_version, default=None)
        return next(files, None)

    def _files(self, request: Request, *, beside_first: bool) -> Iterator[Binary]:
        processors = request.processors or ([request.needer.facts.architecture] if request.needer else [])
        processors = [one for one in processors if one in self._platform.processors]
        for place in self._places(request, beside_first=beside_first):
            self.searched.setdefault(request.name, []).append(place.label)
            for candidate in place.lookup(request.file_name):
                taken = None if str(candidate) in request.passed_over else self.take(candidate, processors=processors)
                if isinstance(taken, Binary):
                    yield replace(taken, shadowed=self._shadowed(request, candidate), needed_by=request.needer)
                elif taken:
                    self.rejected.setdefault(request.name, []).append(taken)

    def _places(self, request: Request, *, beside_first: bool, may_fetch: bool = True) -> Iterator[Place]:
        """Where to look for a name, in order. The places come one by one, as a download may be among them."""
        name, needer, sources, stacks = request.name, request.needer, self._sources, self._suppliers.stacks
        component = stacks.component_of(name)
        needers_component = stacks.component_of(needer.plain_name) if needer else None
        majors = self._releases.majors_for(component, name) if component else []
        beside = _beside(needer)
        # A vendor's libraries only work with those of their own release.
        is_same_stack = component and needers_component and component.stack is needers_component.stack

        if beside_first or (is_same_stack and beside and beside[0].is_given):
            yield from beside
        yield from (place for place in sources.given if not _is_for_another_major(place, component, majors))
        if component and component.has_wheels and sources.may_fetch and may_fetch:
            yield from self._fetched(component, name, majors)
        if name.startswith("/"):
            yield from sources.host.folders_at(os.path.dirname(name))  # noqa: PTH120 (Path would tidy the name)
        if is_same_stack:
            yield from beside
        concerned = [one.stack for one in (component, needers_component) if one]
        for stack in dict.fromkeys([*concerned, *stacks.chosen]):
            yield from sources.toolkits.folders(stack, self._releases.release(stack), self._platform.system)
        yield from sources.host.loader_folders(request.path, self._platform)
        yield from beside
        if component:
            yield from installed_folders(component, majors, self._platform.system)

    def _fetched(self, component: Component, library: str, majors: list[int | None]) -> Iterator[Place]:
        """Download the vendor's wheel for a component, in the version that the wheel at hand requires."""
        required = self._suppliers.requirements
        release = self._releases.definite_release(component, library, required)
        distribution = component.distribution(release.major)
        if distribution is None:
            return
        wanted = requirement_on(component, majors, required)
        if wanted and canonical(wanted.name) != canonical(distribution) and not component.stack.lockstep:
            # The metapackage that the wheel requires pins the exact version that it was built with.
            metapackage = self._sources.fetched(f"{wanted.name}{wanted.specifier}", self._platform)
            pins = map(requirements.parse, metapackage.wheel.metadata.values(requirements.FIELD))
            wanted = next((pin for pin in pins if pin and canonical(pin.name) == canonical(distribution)), None)
        specifier = wanted.specifier if wanted and wanted.specifier else specifier_for(component, release, library)
        yield self._sources.fetched(f"{distribution}{specifier}", self._platform)

    def _openers(self) -> list[Binary | None]:
        """One file for each search path that dlopen may have used on the build machine, and then none."""
        by_path = {self._path_of(binary).on_host().folders: binary for binary in self._suppliers.own}
        return [*(binary for path, binary in by_path.items() if path), None]

    def _path_of(self, opener: Binary | None) -> SearchPath:
        return self._suppliers.loader.path_as_found(opener) if opener else SearchPath()

    def _shadowed(self, request: Request, winner: Candidate) -> tuple[str, ...]:
        """What the loader would have taken, had a source not been given."""
        if not winner.place.is_given:
            return ()
        folders = self._sources.host.loader_folders(request.path, self._platform)
        others = (found.real_path for folder in folders for found in folder.lookup(request.file_name))
        return tuple(islice(dict.fromkeys(path for path in others if path != winner.real_path), _MOST_SHADOWED))


def _beside(needer: Binary | None) -> list[Place]:
    """The place that an outside library itself was found in."""
    return [needer.source.siblings()] if needer and needer.source else []


def _is_for_another_major(place: Place, component: Component | None, majors: list[int | None]) -> bool:
    """cuDNN and `libsvml` have one name for all releases of their stack, so only the wheel's name or version tells."""
    if not (place.wheel and component and majors):
        return False
    project, major = canonical(place.wheel.name.project), place.wheel.name.version.major
    if component.has_stacks_versions and component.is_shipped_as(project) and major in component.stack.majors:
        return major not in majors
    return project in component.other_distributions(majors)

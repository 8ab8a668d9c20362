"""Who supplies a library: one ordered table of rules, `_RULES`, which docs/bundling.md repeats for users."""

from collections.abc import Callable, Collection, Container, Sequence
from enum import Flag, auto
from typing import NamedTuple

from packaging.requirements import Requirement

from wheelsmith.binary.model import Platform, Symbol, Wanted
from wheelsmith.binary.names import file_name_of, is_unversioned
from wheelsmith.graph import Binary, Need, Provided, Reason
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.linux.loader import absolute_entries
from wheelsmith.platforms.loader import SearchPath
from wheelsmith.platforms.markers import unconditional
from wheelsmith.platforms.systems import loader_for, plain_tag
from wheelsmith.resolve.choices import Choices
from wheelsmith.resolve.frameworks import linked_frameworks
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.wheel_index import WheelIndex
from wheelsmith.resolve.wheel_releases import WheelReleases
from wheelsmith.results import Relation, Supplier
from wheelsmith.vendors.model import Component
from wheelsmith.vendors.releases import requirement_on
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.requirements import FIELD
from wheelsmith.wheel.scheme import Tree

# The suppliers whose libraries are never copied, and those that stand in for a copy.
NEVER_BUNDLED: tuple[Supplier, ...] = ("system", "python", "driver", "excluded")
ELSEWHERE: tuple[Supplier, ...] = ("another-wheel", "user")
_NO_PATH = SearchPath()


class Question(Flag):
    """What the table is asked."""

    # Who should supply it, once `bundle` has added paths and requirements?
    TO_BUNDLE = auto()
    # Who supplies it if the wheel is installed as it is?
    AS_INSTALLED = auto()
    EITHER = TO_BUNDLE | AS_INSTALLED


class Request(NamedTuple):
    """A name whose supplier is sought, with the `path` that its needer has in some process.

    `loaded` is the library that the process has under that name already, and `included` what `--include` has found
    under it. `passed_over` are the labels of the files that may not be taken.
    """

    name: str
    relation: Relation
    needer: Binary | None = None
    path: SearchPath = _NO_PATH
    loaded: Binary | None = None
    included: Need | None = None
    passed_over: frozenset[str] = frozenset()

    @property
    def file_name(self) -> str:
        return file_name_of(self.name)

    @property
    def takes_any_version(self) -> bool:
        """Code that opens `libnuma.so` is content with `libnuma.so.1`."""
        return self.relation != "needed" and is_unversioned(self.name)

    @property
    def processors(self) -> tuple[str, ...]:
        """The slices of a fat needer that ask for it."""
        slices = self.needer.facts.slices if self.needer else ()
        return tuple(one.architecture for one in slices if self.name in one.linkage.needed)

    def passing_over(self, library: Binary) -> "Request":
        return self._replace(passed_over=self.passed_over | {library.label})

    def met(self, reason: Reason, detail: str = "", *, by: Binary | Provided | None = None) -> Need:
        if isinstance(by, Binary):
            return Need(self.name, self.relation, reason, detail, library=by)
        return Need(self.name, self.relation, reason, detail, provided=by)


class Suppliers:
    """All that could supply the libraries of one wheel, short of a search: its own files, the system, other wheels.

    `own` are the wheel's binaries for the platform, and `foreign` the names of its others. `sources` are given only to
    answer `Question.TO_BUNDLE`. `indirect` are the libraries of frameworks that only the copies need.
    """

    def __init__(
        self,
        choices: Choices,
        platform: Platform,
        own: Sequence[Binary],
        wheel: Wheel | Draft | None = None,
        foreign: Collection[str] = (),
        sources: Sources | None = None,
        indirect: Sequence[str] = (),
    ) -> None:
        names = {library for binary in own for library in binary.facts.linkage.needed}.union(indirect)
        needed = sorted({file_name_of(name) if name.startswith("@") else name for name in names})
        choices = choices._replace(stacks=choices.stacks.beside([*needed, *(binary.plain_name for binary in own)]))
        self.choices, self.stacks, self.platform, self.own = choices, choices.stacks, platform, own
        self.question = Question.TO_BUNDLE if sources else Question.AS_INSTALLED
        self.project = canonical(wheel.name.project) if wheel else ""
        tags = wheel.name.tags._replace(platform=frozenset([plain_tag(platform)])) if wheel else None
        self.requirements = unconditional(wheel.metadata.values(FIELD), tags) if wheel and tags else []
        self.foreign = foreign
        tree = Tree(wheel.members if isinstance(wheel, Draft) else wheel.entries if wheel else ())
        self.loader = loader_for(platform, tree, wheel.name.tags if wheel else None)
        self.index = WheelIndex(own, tree, self.loader.is_musl, foreign)
        self.vendor_wheels = sources.providers if sources else []
        outside = [library for library in needed if not self.index.by_name(library, None)]
        self.frameworks = linked_frameworks(choices, outside, self.project, tags) if tags else []
        label = wheel.name.version.local if wheel else None
        self.releases = WheelReleases(choices, label or "", needed, self.frameworks, sources)
        self._preloaders = [library for library in needed if self.stacks.rules_for(library).loads]
        self._rules = [rule for rule in _RULES if self.question in rule.questions]

    def find(self, request: Request, among: Container[Supplier] | None = None) -> Need | None:
        """Apply the first rule that fits, of all or of those for some suppliers. If none does, a search may follow."""
        for rule in self._rules:
            if (among is None or rule.supplier in among) and (need := rule.apply(self, request)):
                return need
        return None

    def missing(self, request: Request) -> Need:
        """The need as it stands when neither a rule nor the search has met it."""
        component = self.stacks.component_of(request.name)
        names = component.distributions(self.releases.majors_for(component, request.name)) if component else set()
        if names and self.question is Question.AS_INSTALLED and self.project not in names:
            return request.met(Reason.NOT_REQUIRED, " or ".join(sorted(names)))
        return request.met(Reason.NOT_FOUND)

    def imports(self) -> Wanted:
        """All that the wheel's binaries import, at any version."""
        return {name: [Symbol(name)] for binary in self.own for name in binary.imported_names}

    def from_vendor(self, component: Component, library: str, *, is_brought: bool = False) -> Provided:
        """A library in its vendor's wheel. If a framework settles that wheel's version, its file may be at hand."""
        majors = self.releases.majors_for(component, library)
        settling = (one for one in self.frameworks if _installs(component, majors, one.requirements))
        files = (one.installed_file(library, sorted(component.distributions(majors))) for one in settling)
        return Provided(component, file=next(filter(None, files), None), is_brought=is_brought)

    def preloader_of(self, library: str) -> str | None:
        """The distribution that has loaded a library by the time the wheel asks for it, as torch has CUDA's."""
        for other in self._preloaders:
            component = self.stacks.component_of(other)
            loads_it = other != library and matches_any(library, self.stacks.rules_for(other).loads)
            if loads_it and component and component.stack.provided and self.find(Request(other, "needed"), ELSEWHERE):
                return component.distribution(None)
        return None


def _loaded_already(suppliers: Suppliers, request: Request) -> Need | None:
    """A process holds one library of each name, whatever the later needers' paths lead to."""
    library = request.loaded
    if library is None or library.label in request.passed_over:
        return None
    if library.source:
        return request.met(Reason.FOUND, library.source.place.kind, by=library)
    # Wheels hold a copy for each link, so `libz.so` may have been loaded where `libz.so.1` would be found.
    on_path = suppliers.index.on_path(request.name, request.path.folders)
    if on_path and (on_path.folder, on_path.blob.size) == (library.folder, library.blob.size):
        return request.met(Reason.ON_SEARCH_PATH, by=on_path)
    return request.met(Reason.LOADED, by=library)


def _on_search_path(suppliers: Suppliers, request: Request) -> Need | None:
    library = suppliers.index.on_path(request.name, request.path.folders, request.passed_over)
    return request.met(Reason.ON_SEARCH_PATH, by=library) if library else None


def _included_by_user(suppliers: Suppliers, request: Request) -> Need | None:
    if request.included is None:
        return None
    # A copy of a system library is renamed, and a file that may not be edited cannot ask for the new name.
    if _is_fixed(suppliers, request) and suppliers.loader.is_system_library(request.name):
        return None
    return request.included._replace(relation=request.relation)


def _own_build_of_system_library(suppliers: Suppliers, request: Request) -> Need | None:
    """A file that the build pointed at some folder may well mean the wheel's own libz, not the system's."""
    name, needer, loader = request.file_name, request.needer, suppliers.loader
    # A DLL has no path that could tell.
    is_pointed = needer and (absolute_entries(needer) or needer.facts.system == "windows")
    if is_pointed and loader.is_system_library(name) and loader.is_replaceable(name):
        return _in_wheel_by_name(suppliers, request)
    return None


def _promised_by_tag(suppliers: Suppliers, request: Request) -> Need | None:
    return request.met(Reason.PROMISED) if suppliers.loader.is_system_library(request.name, request.path) else None


def _part_of_interpreter(suppliers: Suppliers, request: Request) -> Need | None:
    return request.met(Reason.INTERPRETER) if suppliers.loader.is_python(request.name) else None


def _part_of_driver(suppliers: Suppliers, request: Request) -> Need | None:
    return request.met(Reason.DRIVER) if suppliers.stacks.is_driver(request.file_name) else None


def _excluded(suppliers: Suppliers, request: Request) -> Need | None:
    return request.met(Reason.EXCLUDED) if suppliers.choices.is_excluded(request.name) else None


def _in_wheel_by_name(suppliers: Suppliers, request: Request) -> Need | None:
    return _first_of(suppliers.index.by_name(request.name, request.needer), request)


def _in_named_provider(suppliers: Suppliers, request: Request) -> Need | None:
    """In link mode, the vendor's wheels that were given as sources count as providers too."""
    component = suppliers.stacks.component_of(request.name)
    providers = list(suppliers.choices.providers)
    if component and suppliers.choices.mode_of(component.stack) == "link":
        providers += suppliers.vendor_wheels
    for provider in providers:
        if canonical(provider.name) != suppliers.project and (
            provided := provider.find(request.file_name, component, suppliers.imports)
        ):
            return request.met(Reason.PROVIDED, provider.name, by=provided)
    return None


def _lacking_in_framework(suppliers: Suppliers, request: Request) -> Need | None:
    """The files of a framework count for more than the list of its libraries: a CPU build lacks some."""
    component = suppliers.stacks.component_of(request.name)
    provider = next((one.provider for one in suppliers.frameworks if one.component == component), None)
    return request.met(Reason.NOT_IN_PROVIDER, str(provider)) if provider else None


def _brought_by_framework(suppliers: Suppliers, request: Request) -> Need | None:
    """A second copy of CUDA beside torch's would be half a gigabyte, and could not share its handles."""
    component = _component_from_vendor(suppliers, request)
    is_bundling = suppliers.question is Question.TO_BUNDLE
    if component is None or (is_bundling and suppliers.choices.mode):
        return None
    majors = suppliers.releases.majors_for(component, request.file_name)
    for framework in suppliers.frameworks:
        # The list holds for every build that has the libraries which the wheel links. The requirements hold for one.
        is_listed = any(
            matches_any(request.file_name, suppliers.stacks.rules_for(one).brings) for one in framework.libraries
        )
        is_required = _installs(component, majors, framework.requirements) is not None
        if is_listed and (is_required or framework.provider is None):
            provided = suppliers.from_vendor(component, request.file_name, is_brought=True)
            return request.met(Reason.BROUGHT_BY, framework.distribution, by=provided)
        if is_required and is_bundling:
            provided = suppliers.from_vendor(component, request.file_name)
            return request.met(Reason.PROVIDED, " or ".join(sorted(component.distributions(majors))), by=provided)
    return None


def _on_users_machine(suppliers: Suppliers, request: Request) -> Need | None:
    component = suppliers.stacks.component_of(request.name)
    if component and not component.stack.provided and suppliers.choices.mode_of(component.stack) == "system":
        return request.met(Reason.USERS_STACK, component.stack.title)
    return None


def _in_vendor_wheel_to_require(suppliers: Suppliers, request: Request) -> Need | None:
    component = _component_from_vendor(suppliers, request)
    if component and (component.stack.provided or suppliers.choices.mode_of(component.stack) == "link"):
        names = sorted(component.distributions(suppliers.releases.majors_for(component, request.file_name)))
        provided = suppliers.from_vendor(component, request.file_name)
        return request.met(Reason.PROVIDED, " or ".join(names) or component.stack.title, by=provided)
    return None


def _in_required_vendor_wheel(suppliers: Suppliers, request: Request) -> Need | None:
    component = _component_from_vendor(suppliers, request)
    if component is None:
        return None
    majors = suppliers.releases.majors_for(component, request.file_name)
    requirement = _installs(component, majors, suppliers.requirements)
    if requirement or any(suppliers.project in one.distributions(majors) for one in _bringers(component)):
        return request.met(
            Reason.PROVIDED, requirement.name if requirement else "a requirement", by=Provided(component)
        )
    return None


def _installs(
    component: Component, majors: list[int | None], requirements: Sequence[Requirement]
) -> Requirement | None:
    """The requirement that installs a component, be it by way of another."""
    found = (requirement_on(one, majors, requirements) for one in (component, *_bringers(component)))
    return next(filter(None, found), None)


def _bringers(component: Component) -> list[Component]:
    return [other for other in component.stack.components if component.name in other.table.brings]


def _loaded_by_provider(suppliers: Suppliers, request: Request) -> Need | None:
    distribution = suppliers.preloader_of(request.file_name)
    return request.met(Reason.LOADED_BY, distribution) if distribution else None


def _in_wheel_by_soname(suppliers: Suppliers, request: Request) -> Need | None:
    return _first_of(suppliers.index.by_soname(request.name, request.needer), request)


def _in_wheel_by_former_name(suppliers: Suppliers, request: Request) -> Need | None:
    """A file that may not be edited can never be made to ask for the new name."""
    if _is_fixed(suppliers, request):
        return None
    candidates = suppliers.index.by_former_name(request.name, request.needer, request.takes_any_version)
    return _first_of(candidates, request, Reason.RENAMED)


def _part_of_machine(suppliers: Suppliers, request: Request) -> Need | None:
    return request.met(Reason.MACHINE) if suppliers.stacks.belongs_to_machine(request.file_name) else None


def _on_excluded_path(suppliers: Suppliers, request: Request) -> Need | None:
    path = suppliers.choices.excluded_path(f"{folder}/{request.file_name}" for folder in request.path.on_host().folders)
    return request.met(Reason.EXCLUDED_PATH, path) if path else None


def _is_fixed(suppliers: Suppliers, request: Request) -> bool:
    return request.needer is not None and suppliers.stacks.is_unmodified(request.needer.file_name)


def _first_of(candidates: list[Binary], request: Request, reason: Reason = Reason.IN_WHEEL) -> Need | None:
    left = [candidate for candidate in candidates if candidate.label not in request.passed_over]
    if not left:
        return None
    is_one_of_several = any(other.sha256 != left[0].sha256 for other in left[1:])
    return request.met(Reason.NEAREST_IN_WHEEL if is_one_of_several else reason, by=left[0])


def _component_from_vendor(suppliers: Suppliers, request: Request) -> Component | None:
    """The library's component, if the vendor ships it in a wheel, and that is not the wheel at hand."""
    component = suppliers.stacks.component_of(request.name)
    if component is None or not component.has_wheels:
        return None
    is_own = suppliers.project in component.distributions(suppliers.releases.majors_for(component, request.file_name))
    return None if is_own else component


class _Rule(NamedTuple):
    """A row of the table: a test, the supplier that it finds, and the questions for which it counts."""

    apply: Callable[[Suppliers, Request], Need | None]
    supplier: Supplier
    questions: Question = Question.EITHER


_RULES = (
    _Rule(_loaded_already, "wheel"),
    _Rule(_on_search_path, "wheel"),
    _Rule(_included_by_user, "host", Question.TO_BUNDLE),
    _Rule(_own_build_of_system_library, "wheel", Question.TO_BUNDLE),
    _Rule(_promised_by_tag, "system"),
    _Rule(_part_of_interpreter, "python"),
    _Rule(_part_of_driver, "driver"),
    _Rule(_excluded, "excluded"),
    _Rule(_in_wheel_by_name, "wheel"),
    _Rule(_in_named_provider, "another-wheel"),
    _Rule(_lacking_in_framework, "missing"),
    _Rule(_on_users_machine, "user"),
    _Rule(_brought_by_framework, "another-wheel"),
    _Rule(_in_vendor_wheel_to_require, "another-wheel", Question.TO_BUNDLE),
    _Rule(_in_required_vendor_wheel, "another-wheel", Question.AS_INSTALLED),
    _Rule(_loaded_by_provider, "another-wheel", Question.AS_INSTALLED),
    _Rule(_in_wheel_by_soname, "wheel"),
    _Rule(_in_wheel_by_former_name, "wheel"),
    _Rule(_part_of_machine, "user"),
    _Rule(_on_excluded_path, "excluded", Question.AS_INSTALLED),
)

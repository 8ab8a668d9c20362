"""Who is to supply a library that the wheel does not hold, according to the options and the wheel's metadata."""

import re
from collections.abc import Iterable
from typing import Literal, cast, get_args

from wheelsmith.errors import UsageError
from wheelsmith.graph import Link, Provision
from wheelsmith.options.commands import STACK_OPTIONS, SupplyOptions
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.linux.policy import is_system_library
from wheelsmith.platforms.linux.tags import Libc
from wheelsmith.resolve.providers import Provider, open_provider
from wheelsmith.resolve.wheel_releases import WheelReleases
from wheelsmith.results import Relation, Supplier
from wheelsmith.vendors.model import Component, Stack, Stacks, load_stacks
from wheelsmith.vendors.releases import parse_release, requirement_on
from wheelsmith.wheel import requirements
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import WheelName, canonical

Mode = Literal["copy", "link", "system"]
_LIBPYTHON = re.compile(r"libpython\d(\.\d+)?[a-z]*\.so[.\d]*")


class Supply:
    """What the options say, for all wheels of a set."""

    def __init__(self, options: SupplyOptions) -> None:
        if options.mode not in (None, *get_args(Mode)):
            raise UsageError(f"`--mode {options.mode}` is not one of {', '.join(get_args(Mode))}")
        self.mode = cast(Mode, options.mode or "copy")
        stacks = load_stacks(options.stack)
        choices = {stack: getattr(options, stack.name) for stack in stacks if stack.name in STACK_OPTIONS}
        self.chosen = [stack for stack, choice in choices.items() if isinstance(choice, str) or choice is True]
        self.automatic = [stack for stack in self.chosen if str(choices[stack]).lower() == "auto"]
        self.asked = {
            stack: parse_release(stack, choice)
            for stack, choice in choices.items()
            if isinstance(choice, str) and stack not in self.automatic
        }
        self.stacks = Stacks(stacks, [stack.name for stack in self.chosen])
        self.providers = [open_provider(text, self.stacks) for text in options.provided_by]
        self.vendor_wheels: list[Provider] = []
        self.exclude = options.exclude


class WheelSupply(WheelReleases):
    """`planning` asks what `bundle` should arrange; otherwise, what holds for the wheel as it is."""

    def __init__(
        self,
        supply: Supply,
        name: WheelName | None,
        metadata: Headers | None,
        needed: Iterable[str],
        planning: bool,
    ) -> None:
        self._supply, self._planning = supply, planning
        self.chosen = supply.chosen
        self._project = canonical(name.project) if name else ""
        names = sorted(set(needed))
        required = requirements.unconditional(metadata, name.tags) if metadata and name else []
        super().__init__(supply.stacks, supply.asked, name.version.local if name else None, required, names)
        self._loaders = [name for name in names if self.stacks.rule("loads", name)]

    def mode_of(self, stack: Stack) -> Mode:
        """`--cuda 13 --mode link` says nothing about the other stacks that have an option."""
        is_unchosen = self.chosen and stack.name in STACK_OPTIONS and stack not in self.chosen
        return "copy" if is_unchosen or stack.data.get("always-copied") else self._supply.mode

    def is_excluded(self, library: str) -> bool:
        return any(matches_any(name, self._supply.exclude) for name in (library, library.rpartition("/")[2]))

    def never_bundled(self, library: str, relation: Relation, libc: Libc | None) -> Link | None:
        name = library.rpartition("/")[2]
        found: tuple[Supplier, str] | None = None
        if is_system_library(name, libc):
            found = "system", "the platform tag promises it"
        elif _LIBPYTHON.fullmatch(name):
            found = "python", "it is part of the interpreter"
        elif self.stacks.listed("driver", name):
            found = "driver", "it must match the user's GPU driver"
        elif self.is_excluded(library):
            found = "excluded", "it matches --exclude"
        return Link(library, relation, *found) if found else None

    def from_elsewhere(self, library: str, relation: Relation) -> Link | None:
        name = library.rpartition("/")[2]
        component = self.stacks.component_of(name)
        linking = component is not None and self.mode_of(component.stack) == "link"
        for provider in (*self._supply.providers, *(self._supply.vendor_wheels if linking else ())):
            if canonical(provider.name) != self._project and (provision := provider.provision(name, component)):
                return Link(library, relation, "another-wheel", f"provided by {provider.name}", None, provision)
        if component and not component.stack.provided and self.mode_of(component.stack) == "system":
            return Link(library, relation, "user", f"the user's machine has {component.stack.title}")
        if component and component.has_wheels and (why := self._from_vendor(component, name)):
            return Link(library, relation, "another-wheel", why, None, Provision(component))
        if not self._planning and (loader := self._loaded_by_another(name)):
            return Link(library, relation, "another-wheel", f"loaded by {loader}")
        return None

    def _from_vendor(self, component: Component, library: str) -> str | None:
        majors = self.majors_for(component, library)
        distributions = component.distributions(majors)
        if self._project in distributions:
            return None
        if self._planning:
            wanted = component.stack.provided or self.mode_of(component.stack) == "link"
            return f"provided by {' or '.join(sorted(distributions)) or component.stack.title}" if wanted else None
        bringers = [other for other in component.stack.components if component.name in other.data.get("brings", ())]
        for one in (component, *bringers):
            requirement = requirement_on(one, majors, self.requirements)
            if requirement or self._project in one.distributions(majors):
                return f"provided by {requirement.name if requirement else 'a requirement'}"
        return None

    def _loaded_by_another(self, library: str) -> str | None:
        for other in self._loaders:
            if matches_any(library, self.stacks.rule("loads", other)):
                component = self.stacks.component_of(other)
                if component and component.stack.provided and other != library and self.from_elsewhere(other, "needed"):
                    return component.distribution(None)
        return None

    def is_preloaded(self, library: str) -> bool:
        component = self.stacks.component_of(library)
        return bool((component and component.stack.provided) or self._loaded_by_another(library))

    def knows_contents_of(self, project: str) -> bool:
        given = (canonical(provider.name) for provider in self._supply.providers)
        return canonical(project) in given or self.stacks.knows(project)

    def why_missing(self, library: str) -> str:
        component = self.stacks.component_of(library)
        names = sorted(component.distributions(self.majors_for(component, library))) if component else []
        if names and not self._planning and self._project not in names:
            return f"the wheel does not require {' or '.join(names)}"
        return "nothing supplies it"

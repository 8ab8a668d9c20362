"""Which release of each stack a wheel is for, by the options, its label and the names that it links."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from wheelsmith.errors import OptionError
from wheelsmith.options.commands import STACK_OPTIONS
from wheelsmith.vendors.model import Component, Stack, Stacks, plain_name
from wheelsmith.vendors.releases import Release, read_release, requirement_on


class WheelReleases:
    def __init__(
        self,
        stacks: Stacks,
        asked: dict[Stack, Release],
        label: str | None,
        required: list[Requirement],
        needed: Iterable[str],
    ) -> None:
        self.stacks, self.requirements, self._asked, self._label = stacks, required, asked, label or ""
        self._releases = dict(asked)
        self._linked: dict[Stack, set[int]] = {}
        for library in needed:
            if component := self.stacks.component_of(plain_name(library)):
                known = self._linked.get(component.stack, set(component.stack.majors))
                self._linked[component.stack] = known & component.majors_of(library)

    def detect(self, stack: Stack, offered: Iterable[Release]) -> None:
        """Settle `auto`: by the wheel's local label, or else the first release on offer that fits what it links."""
        fitting = self._linked.get(stack, set(stack.majors))
        labelled = self.labelled(stack)
        for release in [*([labelled] if labelled else []), *offered]:
            if release.major in fitting:
                self._releases[stack] = release
                return

    def labelled(self, stack: Stack) -> Release | None:
        label = stack.data.get("label")
        found = label and re.search(rf"(?:^|\.)({re.escape(label)}\d+(?:\.\d{{1,2}}(?![^.]))?)", self._label)
        return read_release(stack, found[1]) if found else None

    def release(self, stack: Stack) -> Release:
        """As far as it is known."""
        if stack in self._releases:
            return self._releases[stack]
        linked, labelled = self._linked.get(stack, set(stack.majors)), self.labelled(stack)
        if labelled and labelled.major in linked:
            return labelled
        return Release(next(iter(linked))) if len(linked) == 1 else Release()

    def majors_for(self, component: Component, library: str) -> list[int | None]:
        """The releases that a library may be from, the newest first."""
        if not component.stack.majors:
            return [None]
        possible = component.majors_of(library)
        narrowed = possible & (
            {self.release(component.stack).major} - {None} or self._linked.get(component.stack, possible)
        )
        return [*sorted(narrowed or possible, reverse=True)]

    def definite_release(self, component: Component, library: str) -> Release:
        stack, majors = component.stack, self.majors_for(component, library)
        required = [major for major in majors if requirement_on(component, [major], self.requirements)]
        if len(majors) > 1 and len(required) == 1:
            majors = required
        if not majors:
            raise OptionError(
                f"`{library}` belongs to no known release of {stack.title}", hint="Describe it in a file for `--stack`"
            )
        if len({(component.distribution(major), *component.folders(major)) for major in majors}) > 1:
            raise OptionError(
                f"`{library}` does not tell which release of {stack.title} the wheel is for",
                hint=f"Say which with `--{stack.name}`"
                if stack.name in STACK_OPTIONS
                else "Say which with `--requires`",
            )
        release = self.release(stack)
        return release if release.major in majors else Release(majors[0] if len(majors) == 1 else None)

    def contradiction(self, library: str) -> str | None:
        component = self.stacks.component_of(plain_name(library))
        asked = self._asked.get(component.stack) if component else None
        if not (component and asked) or asked.major in (majors := component.majors_of(library)):
            return None
        title = component.stack.title
        actual = f"{title} {' or '.join(map(str, sorted(majors)))}" if majors else f"an unknown release of {title}"
        return f"`{library}`, which is from {actual}, not {title} {asked}"

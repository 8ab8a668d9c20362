"""Which release of each stack one wheel is for."""

from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement

from wheelsmith.binary.names import plain_name
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import STACK_OPTIONS
from wheelsmith.resolve.choices import Choices
from wheelsmith.resolve.frameworks import Framework
from wheelsmith.resolve.sources import Sources
from wheelsmith.vendors.model import Component, Stack
from wheelsmith.vendors.releases import Release, release_in_label, release_required, requirement_on


class WheelReleases:
    """Tells a release by a linked framework, the options, the wheel's local label, or the names that it needs.

    For `auto`, the releases that the `sources` offer come after the label. Without sources, `auto` says nothing.
    """

    def __init__(
        self,
        choices: Choices,
        label: str,
        needed: Iterable[str],
        frameworks: Sequence[Framework],
        sources: Sources | None,
    ) -> None:
        self._choices, self._label = choices, label
        # The majors that have every one of the needed names.
        self._fitting: dict[Stack, set[int]] = {}
        for library in needed:
            if component := choices.stacks.component_of(plain_name(library)):
                self._fitting[component.stack] = self._fitting_majors(component.stack) & component.majors_of(library)
        self._settled = dict(choices.releases)
        for stack in choices.automatic:
            candidates = filter(None, [self.labelled(stack), *sources.releases_of(stack)]) if sources else ()
            if release := next((one for one in candidates if one.major in self._fitting_majors(stack)), None):
                self._settled[stack] = release
        self._followed = {
            stack: (release, framework)
            for framework in frameworks
            for stack in choices.stacks.all
            if framework.provider and (release := framework.release_of(stack))
        }
        self._settled |= {
            stack: one
            for stack, (one, _) in self._followed.items()
            if one.minor is not None or stack not in self._settled
        }

    def _fitting_majors(self, stack: Stack) -> set[int]:
        return self._fitting.get(stack, set(stack.majors))

    def labelled(self, stack: Stack) -> Release | None:
        """The release that the local label names, as `cu130` does."""
        return release_in_label(stack, self._label)

    def release(self, stack: Stack) -> Release:
        """The stack's release, as far as it is known."""
        if stack in self._settled:
            return self._settled[stack]
        fitting, labelled = self._fitting_majors(stack), self.labelled(stack)
        if labelled and labelled.major in fitting:
            return labelled
        return Release(*fitting) if len(fitting) == 1 else Release()

    def majors_for(self, component: Component, library: str) -> list[int | None]:
        """The majors that a library may be from, the newest first. A stack without versions has the one major None."""
        if not component.stack.majors:
            return [None]
        possible, known = component.majors_of(library), self.release(component.stack).major
        likely = self._fitting.get(component.stack, possible) if known is None else {known}
        return [*sorted(possible & likely or possible, reverse=True)]

    def definite_release(self, component: Component, library: str, requirements: Sequence[Requirement]) -> Release:
        """A release that is exact enough to name the library's distribution and folder. Not to know one is an error."""
        stack, majors = component.stack, self.majors_for(component, library)
        required = [major for major in majors if requirement_on(component, [major], requirements)]
        if len(required) == 1:
            majors = required
        elif (pinned := release_required(stack, requirements)) and pinned.major in majors:
            majors = [pinned.major]
        if not majors:
            hint = "Describe it in a file for `--stack`"
            raise OptionError(f"`{library}` belongs to no known release of {stack.title}", hint=hint)
        if len({(component.distribution(major), *component.folders(major)) for major in majors}) > 1:
            flag = stack.name if stack.name in STACK_OPTIONS else "requires"
            hint = f"Say which with `--{flag}`"
            raise OptionError(f"`{library}` does not tell which release of {stack.title} the wheel is for", hint=hint)
        release = self.release(stack)
        if release.major in majors:
            return release
        # Where each major has its own range, none can cover them all, and the newest is taken.
        return Release(majors[0]) if len(majors) == 1 or len(component.table.versions) > 1 else Release()

    def contradiction(self, library: str) -> str | None:
        """Describe a library that belongs to another release than the one that the user gave, or a framework has."""
        for stack, (release, framework) in self._followed.items():
            given = self._choices.releases.get(stack, release)
            is_other = given.major != release.major or (None not in (*given, *release) and given != release)
            if is_other and library == framework.libraries[0]:
                return f"`{library}`, and {framework.provider} is for {stack.title} {release}, not {given}"
        component = self._choices.stacks.component_of(plain_name(library))
        if component is None:
            return None
        title, majors = component.stack.title, component.majors_of(library)
        actual = f"{title} {' or '.join(map(str, sorted(majors)))}" if majors else f"an unknown release of {title}"
        if (chosen := self._choices.releases.get(component.stack)) and chosen.major not in majors:
            return f"`{library}`, which is from {actual}, not {title} {chosen}"
        if (followed := self._followed.get(component.stack)) and followed[0].major not in majors:
            return f"`{library}`, which is from {actual}, but {followed[1].provider} is for {title} {followed[0]}"
        return None

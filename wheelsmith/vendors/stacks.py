"""Looks a library's name up in all the stacks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from wheelsmith.binary.model import Facts
from wheelsmith.binary.names import file_name_of, folded, plain_name
from wheelsmith.options.commands import STACK_OPTIONS, CommonOptions
from wheelsmith.options.globs import literal_start
from wheelsmith.vendors.model import Component, Rules, Stack, for_major
from wheelsmith.vendors.stack_file import load_stacks

Value = TypeVar("Value")
_NO_RULES = Rules()


class _GlobIndex(Generic[Value]):
    """Values by glob. Compiling some 200 globs would cost a small wheel more than all its other work."""

    def __init__(self, entries: Iterable[tuple[Iterable[str], Value]]) -> None:
        self._entries = [(literal_start(glob), glob, value) for globs, value in entries for glob in map(folded, globs)]
        self._known: dict[str, list[Value]] = {}

    def matching(self, name: str) -> list[Value]:
        if name not in self._known:
            key = folded(name)
            self._known[name] = [
                value for start, glob, value in self._entries if key.startswith(start) and fnmatchcase(key, glob)
            ]
        return self._known[name]


class Stacks:
    """All that is known about vendors' libraries. `chosen` are the stacks that the user named by an option.

    The `implied` ones are those whose libraries a wheel is known to use.
    """

    def __init__(self, stacks: Sequence[Stack], chosen: Sequence[Stack] = (), implied: Collection[Stack] = ()) -> None:
        self.all, self.chosen, self._implied = stacks, chosen, implied
        self._all_components = [component for stack in stacks for component in stack.components]
        recognised = [
            one for one in self._all_components if one.stack in (*chosen, *implied) or not one.table.only_when_chosen
        ]
        rules = [(glob, rules) for stack in stacks for glob, rules in stack.libraries.items()]
        self._components = _GlobIndex((component.table.libraries, component) for component in recognised)
        self._rules = _GlobIndex(([glob], one) for glob, one in rules)
        self._plugins = _GlobIndex(([glob.replace("{abi}", "*") for glob in one.plugins], one) for _, one in rules)
        self._drivers = _GlobIndex((stack.driver, stack) for stack in stacks)
        self._machine = _GlobIndex((stack.machine, stack) for stack in stacks)
        self._one_per_process = _GlobIndex((stack.one_per_process, stack) for stack in stacks)

    def beside(self, libraries: Iterable[str]) -> "Stacks":
        """Beside MKL, `libiomp5` is Intel's. So a stack's common names count once one of its own is in use."""
        used = {component.stack for component in map(self.component_of, libraries) if component}
        new = {one.stack for one in self._all_components if one.table.only_when_chosen and one.stack in used}
        return Stacks(self.all, self.chosen, {*self._implied, *new}) if new - {*self.chosen, *self._implied} else self

    def component_of(self, library: str) -> Component | None:
        name = file_name_of(library)
        for component in self._components.matching(name):
            is_the_machines = component.table.only_when_chosen and self._machine.matching(name)
            if component.stack in self.chosen or not is_the_machines:
                return component
        return None

    def rules_for(self, library: str) -> Rules:
        """The rules of all the globs that match a library, together."""
        matches = self._rules.matching(library)
        if len(matches) < 2:
            return matches[0] if matches else _NO_RULES
        return Rules(
            opens=_joined(rules.opens for rules in matches),
            opens_if_named=_joined(rules.opens_if_named for rules in matches),
            may_open=_joined_by_major([rules.may_open for rules in matches]),
            links=_joined_by_major([rules.links for rules in matches]),
            brings=_joined(rules.brings for rules in matches),
            plugins=_joined(rules.plugins for rules in matches),
            preload=_joined(rules.preload for rules in matches),
            loads=_joined(rules.loads for rules in matches),
            defines=_joined(rules.defines for rules in matches),
            data=_joined(rules.data for rules in matches),
        )

    def knows_distribution(self, project: str) -> bool:
        return any(component.is_shipped_as(project) for component in self._all_components)

    def changeable(self, binaries: Mapping[str, Facts]) -> list[str]:
        """The ELF files that may be made smaller. Static programs may check their own bytes."""
        linked = (name for name, one in binaries.items() if one.system == "linux" and not one.is_static)
        return [name for name in linked if not self.is_unmodified(plain_name(name))]

    def vendors_among(self, members: Iterable[str], project: str) -> set[str]:
        """The members that a project has taken from a vendor."""
        components = {name: self.component_of(plain_name(name)) for name in members}
        return {
            name for name, one in components.items() if one and not (one.stack.provided or one.is_shipped_as(project))
        }

    def has_devices(self, library: str) -> bool:
        """Whether it is of a stack that ships the kernels for each GPU apart."""
        component = self.component_of(library)
        return component is not None and bool(component.stack.gfx_distribution)

    def is_driver(self, library: str) -> bool:
        return bool(self._drivers.matching(library))

    def belongs_to_machine(self, library: str) -> bool:
        """Whether it loads the machine's drivers or plugins. A stack that ships it has its own build for that."""
        return bool(self._machine.matching(library)) and self.component_of(library) is None

    def is_one_per_process(self, library: str) -> bool:
        return bool(self._one_per_process.matching(library))

    def is_plugin(self, library: str) -> bool:
        return bool(self._plugins.matching(library))

    def is_unmodified(self, library: str) -> bool:
        """Whether the vendor's licence allows the file to be passed on only as it is."""
        component = self.component_of(library)
        return component is not None and component.table.unmodified


def chosen_stacks(options: CommonOptions) -> Stacks:
    """The built-in stacks and those of `--stack`, with the ones marked that `--cuda` and its like choose."""
    stacks = load_stacks(getattr(options, "stack", ()))
    chosen = [stack for stack in stacks if choice_for(stack, options) not in (None, False)]
    return Stacks(stacks, chosen)


def choice_for(stack: Stack, options: CommonOptions) -> str | bool | None:
    """The value of the option that bears a stack's name, if there is such an option."""
    choice: str | bool | None = getattr(options, stack.name, None) if stack.name in STACK_OPTIONS else None
    return choice


def _joined(lists: Iterable[tuple[Value, ...]]) -> tuple[Value, ...]:
    return tuple(item for items in lists for item in items)


def _joined_by_major(tables: list[dict[str, tuple[str, ...]]]) -> dict[str, tuple[str, ...]]:
    return {major: _joined(for_major(one, major) or () for one in tables) for table in tables for major in table}

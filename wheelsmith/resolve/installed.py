"""Resolves a wheel as it stands, installed on a clean machine. Nothing here looks at this host's libraries."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wheelsmith.binary.model import Facts, Platform
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.options.commands import SupplierOptions
from wheelsmith.platforms.systems import as_loaded_on, choose_platform
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.run import Run
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.python_code import PythonCode
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan


class Unreached(NamedTuple):
    """A need that fails if `root` is the first thing that a process loads."""

    binary: Binary
    need: Need
    root: Binary


class Installed(NamedTuple):
    """The graph of an installed wheel, with the suppliers that it was made from, and its Python code."""

    graph: Graph
    suppliers: Suppliers
    code: PythonCode

    def unreached(self) -> list[Unreached]:
        """The needs whose library is there, but on no search path that the loader would use in some process."""
        provided = {need: self._folders_of(need) for _, need in self.graph.edges() if need.provided}
        failures, loader = [], self.suppliers.loader
        for process in self.graph.processes:
            asked: set[str] = set()
            for binary, needs in process.needs.items():
                for need in needs:
                    if need.library:
                        fails = need.is_guess
                    elif need.provided and need.name not in asked:
                        asked.add(need.name)
                        fails = bool(provided.get(need)) and set(provided[need]).isdisjoint(process.folders[binary])
                    else:
                        continue
                    if fails and need.is_required and not loader.may_be_arranged(need.name, binary, self.code):
                        failures.append(Unreached(binary, need, process.root))
        return failures

    def _folders_of(self, need: Need) -> list[str]:
        """Where a provider's library is installed; nothing if that is not known, or if the library needs no path."""
        if need.provided is None or self._is_loaded_already(need.name):
            return []
        component = need.provided.component
        if need.provided.folder or component is None:
            return [need.provided.folder or ""]
        majors = self.suppliers.releases.majors_for(component, need.name)
        system = self.graph.platform.system
        return [scheme.join(scheme.SITE, folder) for major in majors for folder in component.folders(major, system)]

    def _is_loaded_already(self, library: str) -> bool:
        """Users import torch before its extensions."""
        component = self.suppliers.stacks.component_of(library)
        return bool(component and component.stack.provided) or self.suppliers.preloader_of(library) is not None


def own_binaries(members: Mapping[str, Member], binaries: Mapping[str, Facts], platform: Platform) -> list[Binary]:
    """The wheel's binaries, in the order of their names. Those for another platform are data: nothing can load them."""
    return [
        Binary(name, members[name].blob, seen, members[name].digest)
        for name, facts in sorted(binaries.items())
        if (seen := as_loaded_on(platform, name, facts))
    ]


def resolve_scan(scan: Scan, choices: Choices, run: Run) -> Installed | None:
    """Resolve an input, or return None if it has no binaries for any platform."""
    members = {name: Member(scan.wheel.entries[name], digest=scan.digests.get(name)) for name in scan.binaries}
    code = PythonCode((name, entry) for name, entry in scan.wheel.entries.items() if name not in scan.damaged)
    return _resolve(scan.wheel, members, scan.binaries, code, choices, run)


def resolve_draft(draft: Draft, run: Run) -> Graph | None:
    """Resolve a draft as `check` would with no options."""
    choices = read_choices(SupplierOptions())
    installed = _resolve(draft, draft.members, draft.binaries(run), PythonCode(()), choices, run)
    return installed.graph if installed else None


def _resolve(
    wheel: Wheel | Draft,
    members: Mapping[str, Member],
    binaries: Mapping[str, Facts],
    code: PythonCode,
    choices: Choices,
    run: Run,
) -> Installed | None:
    platform = choose_platform(binaries, wheel.name.tags.platform) if binaries else None
    if platform is None:
        return None
    own = own_binaries(members, binaries, platform)
    suppliers = Suppliers(choices, platform, own, wheel, foreign_binaries(binaries, own, platform))
    return Installed(Resolver(suppliers, run).resolve(), suppliers, code)


def foreign_binaries(binaries: Mapping[str, Facts], own: Iterable[Binary], platform: Platform) -> set[str]:
    """The members in the platform's format that are built for another processor or libc."""
    return {name for name, facts in binaries.items() if facts.system == platform.system} - {one.label for one in own}

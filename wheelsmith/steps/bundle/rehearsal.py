"""Loads the bundled wheel in the model of the loader, to see that no namesake gets in the way of the plan."""

from collections import Counter
from collections.abc import Mapping

from wheelsmith.binary.model import Edit
from wheelsmith.binary.names import file_name_of, may_be_library
from wheelsmith.errors import MissingLibraryError
from wheelsmith.graph import Binary
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.run import Run
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.wheel.draft import Draft


def ensure_loads_as_planned(draft: Draft, placement: Placement, edits: Mapping[Binary, Edit], run: Run) -> None:
    """`draft` has the copies and the edits. Where each name is one file's, the search paths cannot go wrong."""
    shipped = {
        binary: Binary(member, binary.blob, binary.facts._replace(linkage=edits[binary].linkage), binary.digest)
        if binary in edits
        else Binary(member, binary.blob, binary.facts, binary.digest)
        for binary, member in placement.members.items()
    }
    names = Counter(file_name_of(member) for member in draft.members if may_be_library(member))
    names.update(name for one in shipped.values() if (name := one.facts.linkage.soname) and name != one.file_name)
    needed = {file_name_of(name) for binary in shipped.values() for name in binary.facts.linkage.needed}
    if all(names[name] < 2 for name in needed):
        return
    old = placement.suppliers
    suppliers = Suppliers(old.choices, old.platform, list(shipped.values()), draft, old.foreign)
    processes = {process.root: process.needs for process in Resolver(suppliers, run).resolve().processes}
    for root, needs, _ in placement.graph.processes:
        actual = processes.get(shipped[root], {}) if root in shipped else {}
        for binary in (one for one in needs if one in edits and shipped[one] in actual):
            reached = {need.library for need in actual[shipped[binary]] if not need.is_guess}
            for need in needs[binary]:
                if need.library in shipped and need.relation == "needed" and shipped[need.library] not in reached:
                    raise MissingLibraryError(
                        f"`{binary.label}` needs `{need.library.label}`, but when `{root.label}` is loaded, "
                        "another file of that name gets in its way",
                        hint="Drop the other with `wheelsmith edit --remove`, or rename one in the build",
                    )

"""Tries the bundled wheel in the model of the loader, to see that no namesake of a file or a symbol spoils the plan."""

from collections import Counter
from collections.abc import Mapping

from wheelsmith.binary.contents import exports_of, overridable_symbols
from wheelsmith.binary.model import Edit, Symbol
from wheelsmith.binary.names import file_name_of, may_be_library
from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.run import Run
from wheelsmith.steps.bundle.linux.pointers import needed_in_place_of_dlopen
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


def ensure_included_keep_their_symbols(placement: Placement) -> None:
    """Libraries that dlopen would have kept apart share their symbols once one file needs them all."""
    for opener in filter(placement.editable.__contains__, placement.binaries):
        linked = placement.graph.closure([opener])
        added = {need.library: None for need in needed_in_place_of_dlopen(opener, placement) if need.library}
        earlier = [opener]
        for library in (one for one in added if one not in linked):
            wanted = {name: [Symbol(name)] for name in overridable_symbols(library.label, library.blob)}
            for other in earlier:
                if shared := exports_of(other.label, other.blob, wanted).symbols:
                    raise OptionError(
                        f"on musl, `{opener.label}` can reach `{library.label}` only by needing it, and that library "
                        f"would then use the `{min(shared)}` of `{other.label}` in place of its own",
                        hint="Link it with `-Wl,-Bsymbolic`, or add it with `edit --add` and open it by path",
                    )
            earlier.append(library)

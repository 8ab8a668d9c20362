"""Where in the wheel each library goes, under which name, and which files may be edited."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of, folded, has_hash_suffix, is_named_by, with_hash_suffix
from wheelsmith.errors import OptionError
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.options.commands import BundleOptions
from wheelsmith.platforms.linux.loader import search_folders
from wheelsmith.resolve.data_folders import data_folders
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.vendors.gfx import is_for_targets
from wheelsmith.vendors.model import DataFolder, Stack
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.paths import destination
from wheelsmith.wheel.scheme import installed_folder

_SUFFIX_LENGTH = 8


class Use(NamedTuple):
    """One of the needs that a library meets. It has no `needer` if the user included the library."""

    needer: Binary | None
    need: Need


class Placement(NamedTuple):
    """The binaries of the output.

    `members` has the path in the wheel of each, the wheel's own first. `copies` go into the folder `into`, and the
    `renamed` ones get a hash suffix. `in_programs` are the programs and all that they load. `data` has the
    folders that each copy reads.
    """

    graph: Graph
    suppliers: Suppliers
    stacks_in_use: tuple[Stack, ...]
    uses: Mapping[Binary, Sequence[Use]]
    editable: frozenset[Binary]
    in_programs: frozenset[Binary]
    copies: tuple[Binary, ...]
    renamed: frozenset[Binary]
    into: str
    members: Mapping[Binary, str]
    data: Mapping[Binary, Sequence[DataFolder]]

    @property
    def stacks(self) -> Stacks:
        return self.suppliers.stacks

    @property
    def binaries(self) -> list[Binary]:
        return list(self.members)

    def library_for(self, need: Need) -> Binary | None:
        """A need's library, if it is in the output: `--gfx` drops some plugins."""
        return need.library if need.library in self.members else None

    def file_name(self, binary: Binary) -> str:
        return file_name_of(self.members[binary])

    def folder(self, binary: Binary) -> str:
        """The folder in which a binary of the output is installed."""
        return installed_folder(self.members[binary])

    def is_renamed_system(self, library: Binary) -> bool:
        """Whether it is the wheel's private build of a system library, whose name must go on meaning the system's."""
        is_system = self.suppliers.loader.is_system_library(library.plain_name)
        return is_system and has_hash_suffix(self.file_name(library))

    def searched_folders(self, binary: Binary) -> list[str]:
        """Where a binary's old search path leads from its new place."""
        return search_folders(binary.facts.linkage.search_path, self.folder(binary))


def plan_placement(
    draft: Draft,
    graph: Graph,
    suppliers: Suppliers,
    options: BundleOptions,
    gfx: Sequence[str],
    default_folder: str | None,
    keep_names: bool,
) -> Placement:
    """Decide which files may be edited, then which libraries are copied and where to, and last their names."""
    stacks, own = suppliers.stacks, suppliers.own
    uses: dict[Binary, list[Use]] = {binary: [] for binary in graph.needs}
    for needer, need in (*graph.edges(), *((None, need) for need in graph.included)):
        if need.library:
            uses[need.library].append(Use(needer, need))
    editable = frozenset(binary for binary in graph.needs if _is_editable(binary, graph, uses[binary], stacks))
    in_programs = frozenset(graph.closure(binary for binary in own if not binary.facts.is_library))

    roots = dict.fromkeys([*own, *(need.library for need in graph.included if need.library)])
    wanted = graph.closure(roots, lambda need: need.relation != "plugin" or is_for_targets(need.name, gfx))
    copies = tuple(binary for binary in wanted if binary.source)
    stacks_in_use = _stacks_in_use(graph, wanted, suppliers)
    data = {copy: data_folders(copy, stacks) for copy in copies}
    into = _folder_for_copies(draft, data, options, default_folder)

    kept_names = [*options.keep_name]
    for stack in stacks_in_use:
        kept_names += stack.names_kept_on(graph.platform.architecture)
    kept = {copy for copy in copies if _keeps_its_name(copy, uses[copy], editable, kept_names, suppliers)}
    if keep_names:
        # macOS' file systems ignore case.
        counts = Counter(asked_name(copy, uses[copy]).lower() for copy in copies)
        kept |= {copy for copy in copies if counts[asked_name(copy, uses[copy]).lower()] == 1}
    members = {binary: binary.label for binary in own}
    for copy in copies:
        name = asked_name(copy, uses[copy])
        members[copy] = f"{into}/{name if copy in kept else with_hash_suffix(name, _closure_hash(copy, graph, kept))}"
    renamed = frozenset(copies) - kept
    return Placement(graph, suppliers, stacks_in_use, uses, editable, in_programs, copies, renamed, into, members, data)


def asked_name(copy: Binary, uses: Sequence[Use]) -> str:
    """The one name under which a copy is stored: a linked one before an opened one, and its SONAME before others."""
    relations = {file_name_of(use.need.name): use.need.relation for use in reversed(uses)}
    soname = file_name_of(copy.facts.linkage.soname or "")
    name = min(relations, key=lambda name: (relations[name] != "needed", name != soname, len(name), name))
    return copy.file_name if folded(copy.file_name) == folded(name) else name


def _is_editable(binary: Binary, graph: Graph, uses: Sequence[Use], stacks: Stacks) -> bool:
    if binary.facts.is_static:
        return False
    if binary.source:
        return not stacks.is_unmodified(asked_name(binary, uses))
    if not stacks.is_unmodified(binary.file_name):
        return True
    # A vendor's file needs only its own kind. One that needs more is the project's, under a like name.
    return any(need.supplier == "host" and not stacks.component_of(need.name) for need in graph.needs[binary])


def _stacks_in_use(graph: Graph, binaries: list[Binary], suppliers: Suppliers) -> tuple[Stack, ...]:
    """The stacks that were chosen or have a library in the graph; and, like torch, those that the wheel requires."""
    stacks = suppliers.stacks
    names = {*(need.name for need in graph.all_needs()), *(binary.plain_name for binary in binaries)}
    used = {*stacks.chosen, *(component.stack for component in map(stacks.component_of, names) if component)}
    projects = {suppliers.project, *(canonical(requirement.name) for requirement in suppliers.requirements)}
    for stack in stacks.all:
        if stack.provided and any(projects & component.distributions([None]) for component in stack.components):
            used.add(stack)
    return tuple(stack for stack in stacks.all if stack in used)


def _folder_for_copies(
    draft: Draft, data: Mapping[Binary, Sequence[DataFolder]], options: BundleOptions, default: str | None
) -> str:
    if options.into is not None:
        folder = destination("--into", options.into)
    elif default is not None:
        folder = destination("--lib-sdir", default)
    else:
        suffix = ".libs" if options.lib_sdir is None else options.lib_sdir
        folder = destination("--lib-sdir", draft.name.escaped_project + suffix)
    if re.search(r"[:$]", folder) or folder.partition("/")[0].endswith((".dist-info", ".data")):
        raise OptionError(f"`{folder}` cannot hold libraries: no search path leads there")
    # Data in `../share` must stay within the wheel's own folder.
    climbs = any(one.path.startswith("..") for folders in data.values() for one in folders)
    return f"{folder}/lib" if climbs and options.into is None else folder


def _keeps_its_name(
    copy: Binary, uses: Sequence[Use], editable: frozenset[Binary], globs: list[str], suppliers: Suppliers
) -> bool:
    name = asked_name(copy, uses)
    linked = [use for use in uses if use.needer and use.need.name in use.needer.facts.linkage.needed]
    is_included = any(use.need.is_included for use in uses)
    # Under its own name, a copy of libstdc++ and the system's would each stand in for the other, whichever came first.
    is_opened_by_name = not suppliers.loader.is_system_library(name) if is_included else not linked
    # The name in a DLL's forwarded exports is not edited either.
    has_fixed_needer = any(one and (one not in editable or need.name in one.facts.forwarded) for one, need in linked)
    is_vendors = suppliers.stacks.component_of(name) is not None
    return is_vendors or is_named_by(name, globs) or is_opened_by_name or has_fixed_needer


def _closure_hash(copy: Binary, graph: Graph, kept: set[Binary]) -> str:
    """Two wheels in one process share a library of one name, so the name must also vouch for all that it loads."""
    itself, *others = (
        (one.digest.sha256 if one.source and one.digest else one.label, one in kept) for one in graph.closure([copy])
    )
    return hashlib.sha256(ascii([itself, sorted(others)]).encode()).hexdigest()[:_SUFFIX_LENGTH]

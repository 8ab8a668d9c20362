"""Points each ELF file at its libraries, by its needed names and its search path."""

from collections.abc import Collection, Iterator, Sequence

from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import forwarder
from wheelsmith.graph import Binary
from wheelsmith.options.globs import GlobUse
from wheelsmith.platforms.linux.loader import LinuxLoader
from wheelsmith.platforms.linux.pointing import OWN_FOLDER, pointed
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.steps.bundle.job import Job, Linked
from wheelsmith.steps.bundle.launcher import with_launchers, with_scripts_moved
from wheelsmith.steps.bundle.libraries import with_libraries
from wheelsmith.steps.bundle.linux.entries import EntryRules
from wheelsmith.steps.bundle.linux.pointers import pointers_of
from wheelsmith.steps.bundle.linux.preload import with_preloads
from wheelsmith.steps.bundle.linux.rehearsal import ensure_included_keep_their_symbols, ensure_loads_as_planned
from wheelsmith.steps.bundle.linux.tags import with_true_tags
from wheelsmith.steps.bundle.placement import Placement, asked_name
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member

__all__ = ["linked", "with_true_tags"]


def linked(draft: Draft, job: Job, run: Run) -> Linked:
    options, routes, loader = job.options, job.routes, job.suppliers.loader
    assert isinstance(loader, LinuxLoader)
    placement = with_scripts_moved(
        job.placement(draft), draft.name, lambda binary, now: pointers_of(binary, now, routes).folders
    )
    cleared = _execstacks_to_clear(placement, options.clear_execstack, job.globs)
    entries = EntryRules(placement, loader, options.keep_rpath, job.sources.host)
    edits = _plan_edits(placement, routes, cleared, entries)
    draft = with_libraries(draft, placement, edits, options.strip and not options.debug_dir, run)
    draft = with_launchers(_with_forwarders(draft, placement), placement)
    ensure_loads_as_planned(draft, placement, edits, run)
    ensure_included_keep_their_symbols(placement)
    return Linked(with_preloads(draft, placement, routes), placement, edits)


def _execstacks_to_clear(placement: Placement, globs: Sequence[str], use: GlobUse) -> frozenset[Binary]:
    """The binaries that `--clear-execstack` names: by their member or, for copies, by their original name."""
    by_name = {member: binary for binary, member in placement.members.items() if binary in placement.editable}
    by_name |= {binary.plain_name: binary for binary in by_name.values() if binary.source}
    return frozenset(by_name[name] for name in use.select("--clear-execstack", globs, by_name))


def _plan_edits(
    placement: Placement, routes: Routes, cleared: Collection[Binary], entries: EntryRules
) -> dict[Binary, Edit]:
    """An edit for each editable binary. It changes nothing in one that is right already."""
    edits, loader, index = {}, entries.loader, placement.suppliers.index
    for binary in filter(placement.editable.__contains__, placement.binaries):
        pointers = pointers_of(binary, placement, routes)
        linkage = pointed(binary, placement.folder(binary), entries.kept(binary), pointers, loader, index.holds)
        if binary in placement.renamed:
            linkage = linkage._replace(soname=placement.file_name(binary))
        # A second libstdc++ that shared its locale's tables with the system's would break streams in both.
        unshare = binary in placement.renamed and placement.is_renamed_system(binary)
        edits[binary] = Edit(linkage, pointers.renamed, binary in cleared, unshare)
    return edits


def _with_forwarders(draft: Draft, placement: Placement) -> Draft:
    members, changes = {}, []
    for binary, name in _second_names(placement):
        stored = placement.file_name(binary)
        member = placement.members[binary].removesuffix(stored) + name
        if member not in members and draft.member_at(member) is None:
            members[member] = Member(forwarder(name, binary.blob, stored, OWN_FOLDER), EXECUTABLE)
            changes.append(Change(member, "forwarder", None, stored))
    return draft.with_members(members).with_changes(changes)


def _second_names(placement: Placement) -> Iterator[tuple[Binary, str]]:
    """Each name that a library is opened by, and is not stored under."""
    bare_names = [name for stack in placement.stacks_in_use for name in stack.bare_names]
    for binary in placement.binaries:
        uses = placement.uses[binary]
        names = {use.need.name for use in uses if use.need.relation != "needed"}
        if names and placement.is_renamed_system(binary):
            continue
        if binary.source:
            names |= {bare for bare in bare_names if asked_name(binary, uses).startswith(bare)}
        yield from ((binary, name) for name in sorted(names - {placement.file_name(binary)}))

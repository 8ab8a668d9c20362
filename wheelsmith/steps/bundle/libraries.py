"""Plans the edit of each binary, then makes the edits and puts the copies and their forwarders into the draft."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import edited, ensure_loadable, forwarder, stripped
from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError, some_of
from wheelsmith.graph import Binary
from wheelsmith.options.globs import GlobUse
from wheelsmith.platforms.linux.loader import folder_of
from wheelsmith.platforms.linux.pointing import OWN_FOLDER, pointed
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.steps.bundle.entries import EntryRules
from wheelsmith.steps.bundle.placement import Placement, asked_name
from wheelsmith.steps.bundle.pointers import pointers_of
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel.changes import linkage_changes
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member


def select_execstacks_to_clear(placement: Placement, globs: Sequence[str], use: GlobUse) -> frozenset[Binary]:
    """The binaries that `--clear-execstack` names: by their member or, for copies, by their original name."""
    by_name = {member: binary for binary, member in placement.members.items() if binary in placement.editable}
    by_name |= {binary.plain_name: binary for binary in by_name.values() if binary.source}
    return frozenset(by_name[name] for name in use.select("--clear-execstack", globs, by_name))


def plan_edits(
    placement: Placement, routes: Routes, cleared: Collection[Binary], entries: EntryRules
) -> dict[Binary, Edit]:
    """An edit for each editable binary. It changes nothing in one that is right already."""
    edits, loader, index = {}, placement.suppliers.loader, placement.suppliers.index
    for binary in filter(placement.editable.__contains__, placement.binaries):
        pointers = pointers_of(binary, placement, routes)
        linkage = pointed(binary, placement.folder(binary), entries.kept(binary), pointers, loader, index.holds)
        if binary in placement.renamed:
            linkage = linkage._replace(soname=placement.file_name(binary))
        # A second libstdc++ that shared its locale's tables with the system's would break streams in both.
        unshare = binary in placement.renamed and placement.is_renamed_system(binary)
        edits[binary] = Edit(linkage, pointers.renamed, binary in cleared, unshare)
    return edits


def with_libraries(draft: Draft, placement: Placement, edits: Mapping[Binary, Edit], strip: bool, run: Run) -> Draft:
    def final_blob(binary: Binary) -> Blob:
        blob = binary.blob
        # The strip step has seen to the wheel's own files, but for those that are named like a vendor's.
        if strip and binary in edits and (binary.source or placement.stacks.is_unmodified(binary.file_name)):
            blob = stripped(binary.label, blob)
        if binary in edits and edits[binary].changes(binary.facts):
            return edited(binary.label, blob, edits[binary])
        if binary.source:
            ensure_loadable(binary.label, binary.facts)
        return blob

    moved = {own.label: name for own in placement.suppliers.own if (name := placement.members[own]) != own.label}
    draft = draft.without(*moved).with_changes(Change(old, "moved to", None, new) for old, new in moved.items())
    members: dict[str, Member] = {}
    for binary, blob in run.map_to_dict(final_blob, placement.binaries).items():
        name = placement.members[binary]
        if not binary.source and name == binary.label:
            members[name] = draft.members[name].holding(blob)
        elif name in members or draft.member_at(name):
            is_a_copy = name in members and binary.source
            hint = (
                "Two libraries of one name cannot both keep it: choose one with `--from`"
                if is_a_copy
                else "Choose a folder with `--into`"
            )
            raise OptionError(f"`{binary.label}` would become `{name}`, which is another file already", hint=hint)
        else:
            members[name] = Member(binary.blob, EXECUTABLE, None, binary.digest).holding(blob)
    return _with_forwarders(_with_edits_noted(draft.with_members(members), placement, edits), placement)


def _with_edits_noted(draft: Draft, placement: Placement, edits: Mapping[Binary, Edit]) -> Draft:
    """Tell the user what has changed in the wheel's own files. For a copy, every change is expected."""
    changes: list[Change] = []
    # Each entry that was no path within the wheel, with the files that lose it.
    removed: dict[str, set[Binary]] = {}
    for binary, edit in edits.items():
        if binary.source is None:
            old = binary.facts.linkage
            changes += linkage_changes(placement.members[binary], old, edit.linkage)
            for entry in old.search_path:
                if entry not in edit.linkage.search_path and folder_of(entry, binary.folder) is None:
                    removed.setdefault(entry, set()).add(binary)
    if removed:
        count = len(set().union(*removed.values()))
        files = "1 file" if count == 1 else f"{count:,} files"
        draft = draft.with_notes([f"Removed build paths from {files}: {some_of(list(removed))}"])
    return draft.with_changes(changes)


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

"""Makes the edits, and puts the copies into the draft."""

from collections.abc import Mapping, Sequence

from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import edited, ensure_loadable, stripped, validly_signed
from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError, some_of
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.loader import folder_of
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.wheel.changes import linkage_changes
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member


def with_libraries(draft: Draft, placement: Placement, edits: Mapping[Binary, Edit], strip: bool, run: Run) -> Draft:
    def final_blob(binary: Binary) -> Blob:
        blob = binary.blob
        # The strip step has seen to the wheel's own files, but for those that are named like a vendor's.
        if strip and binary in edits and (binary.source or placement.stacks.is_unmodified(binary.file_name)):
            blob = stripped(binary.label, blob)
        if binary in edits and edits[binary].changes(binary.facts):
            return edited(binary.label, blob, edits[binary])
        if binary.source or binary.facts.system == "macos":
            ensure_loadable(binary.label, binary.facts)
        return validly_signed(binary.label, blob) if binary.facts.system == "macos" else blob

    moved = {own.label: name for own in placement.suppliers.own if (name := placement.members[own]) != own.label}
    draft = draft.without(*moved).with_changes(Change(old, "moved to", None, new) for old, new in moved.items())
    members: dict[str, Member] = {}
    blobs = run.map_by_size(final_blob, {binary: binary.blob.size for binary in placement.binaries})
    draft = _with_signatures_noted(draft, [one for one in placement.binaries if blobs[one] is not one.blob], edits)
    for binary, blob in blobs.items():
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
    return _with_edits_noted(draft.with_members(members), placement, edits)


def _with_signatures_noted(draft: Draft, changed: Sequence[Binary], edits: Mapping[Binary, Edit]) -> Draft:
    if voided := [binary.file_name for binary in changed if binary.facts.signature == "certificate"]:
        draft = draft.with_notes([f"Edited, and so no longer signed with a certificate: {some_of(voided)}"])
    unedited = (one for one in changed if one.facts.system == "macos" and not edits[one].changes(one.facts))
    if signed := [binary.label for binary in unedited]:
        draft = draft.with_notes([f"Signed ad hoc, as the signature was stale or lacking: {some_of(signed)}"])
    return draft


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
                if (
                    entry not in edit.linkage.search_path
                    and folder_of(entry, binary.folder) is None
                    and entry[:1] != "@"
                ):
                    removed.setdefault(entry, set()).add(binary)
    if removed:
        count = len(set().union(*removed.values()))
        files = "1 file" if count == 1 else f"{count:,} files"
        draft = draft.with_notes([f"Removed build paths from {files}: {some_of(list(removed))}"])
    return draft.with_changes(changes)

"""Keeps one copy of a library that a build has packed once for each of its symbolic links."""

import posixpath

from wheelsmith.binary.names import file_name_of, is_library_name, stem_of
from wheelsmith.binary.rewriting import forwarder
from wheelsmith.errors import some_of
from wheelsmith.graph import Binary
from wheelsmith.limits import KIB
from wheelsmith.platforms.linux.pointing import OWN_FOLDER
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.draft import Draft
from wheelsmith.zip.estimate import packed_size

_SMALLEST = 8 * KIB
_FOR_LINKING = (".h", ".hpp", ".cmake", ".pc")


def without_duplicates(draft: Draft, stacks: Stacks, run: Run) -> Draft:
    """The other names become forwarders. Those serve the loader and `dlopen`, but not a linker or a symbol version."""
    # Of a split wheel, the other pieces may need symbol versions.
    facts = {} if draft.was_split else draft.binaries(run)
    groups: dict[object, list[Binary]] = {}
    for name in stacks.changeable(facts):
        binary = Binary(name, draft.members[name].blob, facts[name], draft.members[name].digest)
        if (
            binary.facts.is_library
            and is_library_name(name)
            and not binary.may_be_module
            and binary.blob.size > _SMALLEST
        ):
            groups.setdefault((posixpath.dirname(name), stem_of(binary.file_name), binary.sha256), []).append(binary)
    versioned = {need.library for one in facts.values() for need in one.imports.versioned}
    forwarders: dict[str, Binary] = {}
    for group in groups.values():
        soname = group[0].facts.linkage.soname
        kept = min(group, key=lambda one: (one.file_name != soname, one.file_name not in versioned, -len(one.label)))
        forwarders |= {one.label: kept for one in group if one is not kept and one.file_name not in versioned}
    if forwarders and any(name.endswith(_FOR_LINKING) for name in draft.members):
        names = some_of(sorted(forwarders))
        return draft.with_notes(
            [f"Kept, though identical to others, as its headers suggest that users link them: {names}"]
        )
    old = [draft.members[name].blob for name in forwarders]
    new = {name: forwarder(file_name_of(name), one.blob, one.file_name, OWN_FOLDER) for name, one in forwarders.items()}
    installed = sum(blob.size for blob in old) - sum(blob.size for blob in new.values())
    draft = draft.with_changes(Change(name, "forwarder", None, kept.file_name) for name, kept in forwarders.items())
    return draft.with_blobs(new).with_saving("identical libraries", sum(map(packed_size, old)), installed)

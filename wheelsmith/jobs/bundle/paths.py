"""Gives each ELF file the names and the search path that lead to its libraries, and puts the copies in."""

from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.archive.blob import Memory
from wheelsmith.elf.editor import Edit
from wheelsmith.elf.forwarder import build_forwarder
from wheelsmith.errors import ElfError, OptionError
from wheelsmith.jobs.bundle.arrangement import Arrangement
from wheelsmith.jobs.bundle.launcher import launched_path, launcher_for
from wheelsmith.jobs.bundle.provided import Provided
from wheelsmith.jobs.changes import link_changes
from wheelsmith.linking.graph import Binary, Link
from wheelsmith.linking.host import Host
from wheelsmith.linking.loader import folder_of, search_folders
from wheelsmith.linking.sources import Sources
from wheelsmith.linking.stacks import has_hash_suffix
from wheelsmith.plan import Member, Plan, edited, member_at
from wheelsmith.results import Change
from wheelsmith.wheel import layout

_EXECUTABLE = 0o111


class _Wants(NamedTuple):
    """`first` are the folders that must come before all that the file had."""

    needed: list[str]
    renamed: dict[str, str]
    first: list[str]
    folders: list[str]

    def search(self, arrangement: Arrangement, target: Binary) -> None:
        (self.first if target.source else self.folders).append(arrangement.folder(target))


def with_libraries(plan: Plan, arrangement: Arrangement, provided: Provided, sources: Sources) -> Plan:
    edits: dict[Binary, Edit] = {}
    members: dict[str, Member] = {}
    changes: list[Change] = []
    warnings: list[str] = []
    for binary in filter(arrangement.is_editable, arrangement.binaries):
        wants = _wants(binary, arrangement, provided)
        origin = arrangement.folder(binary)
        if layout.scheme_of(binary.label) == "scripts" and not binary.source and _is_out_of_reach(origin, wants):
            # No relative path leads from the scripts folder to site-packages in every environment.
            arrangement.members[binary] = launched_path(plan.name, binary.label)
            members[binary.label] = Member(Memory(launcher_for(arrangement.members[binary])), _EXECUTABLE)
            changes.append(Change(binary.label, "launcher", None, arrangement.members[binary]))
        rpath, dropped = _search_path(binary, wants, arrangement, sources.host)
        edits[binary] = edit = _edit(binary, wants, rpath, arrangement)
        if not binary.source:
            changes += link_changes(arrangement.members[binary], binary.facts.links, edit.links)
            warnings += [f"`{binary.label}` loses the search path entry {entry!r}" for entry in dropped]

    def member_for(binary: Binary) -> Member:
        blob, edit = arrangement.blobs[binary], edits.get(binary)
        if edit and (edit.links != binary.facts.links or edit.clear_execstack):
            blob = edited(binary.label, blob, edit)
        start = (
            plan.members[binary.label]
            if binary.source is None
            else Member(binary.blob, _EXECUTABLE, None, binary.digest)
        )
        return start.holding(blob)

    for binary, member in zip(arrangement.binaries, sources.workers.map(member_for, arrangement.binaries), strict=True):
        name = arrangement.members[binary]
        if name != binary.label or binary.source:
            _ensure_free(plan, members, name, binary.label)
        members[name] = member
    for name, forwarder, target in _forwarders(arrangement):
        if name not in members and member_at(plan, name) is None:
            members[name] = Member(Memory(forwarder), _EXECUTABLE)
            changes.append(Change(name, "forwarder", None, target))
    return plan.with_members(members).noting(*changes).warning(*warnings)


def _ensure_free(plan: Plan, members: dict[str, Member], name: str, source: str) -> None:
    if name in members or member_at(plan, name):
        raise OptionError(
            f"`{source}` would become `{name}`, which is another file already", hint="Choose a folder with `--into`"
        )


def _is_out_of_reach(origin: str, wants: _Wants) -> bool:
    return any(layout.origin_path(origin, folder) is None for folder in (*wants.first, *wants.folders))


def _wants(binary: Binary, arrangement: Arrangement, provided: Provided) -> _Wants:
    wants = _Wants([], {}, [], [])
    preloads: list[str] = []
    graph = arrangement.graph
    # Any library of the package may be the one that opens what the user included.
    may_open = binary.facts.is_library and not has_hash_suffix(arrangement.file_name(binary))
    may_open &= arrangement.folder(binary).startswith(layout.SITE)
    included = [link for link in graph.included if may_open and link.target is not binary]
    for link in (*graph.links[binary], *included):
        name = link.name
        if link.target in arrangement.members and link.target:
            name = arrangement.file_name(link.target)
            wants.search(arrangement, link.target)
            preloads += _stand_in(link.target, arrangement, wants)
        elif link.provision:
            name, reach = name.rpartition("/")[2], provided.reach(link)
            wants.folders.extend(reach.folders)
            preloads += reach.needed
        elif link.supplier in ("system", "driver"):
            name = name.rpartition("/")[2]
        if link.relation == "needed" and not (link.supplier == "python" and binary.facts.is_library):
            wants.needed.append(name)
            wants.renamed.update({link.name: name} if name != link.name else {})
    wants.needed.extend(name for name in preloads if name != arrangement.file_name(binary))
    return wants


def _stand_in(start: Binary, arrangement: Arrangement, wants: _Wants) -> Iterator[str]:
    """Make up for the search paths that files which may not be edited lack, by loading their needs for them."""
    graph = arrangement.graph

    def is_fixed(link: Link) -> bool:
        return (
            link.target in arrangement.members and link.target is not None and not arrangement.is_editable(link.target)
        )

    for fixed in () if arrangement.is_editable(start) else graph.closure([start], is_fixed):
        own_folders = search_folders(fixed.facts.links.search_path, arrangement.folder(fixed))
        is_optional = arrangement.supply.stacks.is_plugin(fixed.plain_name)
        for link in graph.links[fixed]:
            target = link.target
            if target is None or target not in arrangement.members:
                continue
            is_file_name = arrangement.file_name(target) == link.name
            if is_file_name and arrangement.folder(target) in own_folders:
                continue
            wants.search(arrangement, target)
            # DT_RPATH is inherited, but only by what this file is the first to load, and never past a RUNPATH.
            inherits = is_file_name and fixed.facts.links.runpath is None and link.relation == "needed"
            if link.relation in ("needed", "dlopen") and not inherits and not is_optional:
                yield arrangement.file_name(target)


def _search_path(binary: Binary, wants: _Wants, arrangement: Arrangement, host: Host) -> tuple[list[str], list[str]]:
    """The entries that the file is to have, and those that it loses."""
    origin = arrangement.folder(binary)
    kept, dropped = [], []
    for entry in binary.facts.links.search_path:
        folder = folder_of(entry, origin)
        if binary.source or origin != binary.folder:
            stays = folder == origin or (folder is None and _leads_to_stack(entry, binary, arrangement, host))
        else:
            stays = folder is not None or _leads_to_stack(entry, binary, arrangement, host)
        if stays:
            kept.append(entry)
        elif folder is None:
            dropped.append(entry)

    def entry_for(folder: str) -> str:
        entry = next(
            (entry for entry in kept if folder_of(entry, origin) == folder), layout.origin_path(origin, folder)
        )
        if entry is None or ":" in entry or "$" in entry[1:]:
            raise ElfError(
                f"`{binary.label}` needs libraries in a folder to which no search path leads in every environment",
                hint="Ship the file within the package's own folder, not under `.data`",
            )
        return entry

    # The wheel's own copies come before other wheels', which the entries that it had may lead to.
    inside = {
        arrangement.folder(link.target)
        for link in arrangement.graph.links[binary]
        if link.target in arrangement.members and link.target
    }
    had = search_folders(kept, origin)
    first = [*wants.first, *(folder for folder in wants.folders if folder in inside and folder not in had)]
    entries = [*map(entry_for, first), *kept, *map(entry_for, wants.folders)]
    return list(dict.fromkeys(entries)), dropped


def _leads_to_stack(entry: str, binary: Binary, arrangement: Arrangement, host: Host) -> bool:
    supply = arrangement.supply
    theirs = [link.name for link in arrangement.graph.links[binary] if link.supplier == "user"]
    stacks = [stack for stack in arrangement.stacks_in_use if supply.mode_of(stack) == "system"]
    return any(host.leads_to_stack(entry, stack, theirs) for stack in stacks)


def _edit(binary: Binary, wants: _Wants, rpath: list[str], arrangement: Arrangement) -> Edit:
    old = binary.facts.links
    needed = tuple(dict.fromkeys(wants.needed))
    links = old._replace(needed=old.needed if needed == tuple(dict.fromkeys(old.needed)) else needed)
    if arrangement.is_renamed(binary):
        links = links._replace(soname=arrangement.file_name(binary))
    if wants.first or wants.folders or tuple(rpath) != old.search_path or (old.rpath and old.runpath is not None):
        links = links._replace(rpath=tuple(rpath) or None, runpath=None)
    return Edit(links, wants.renamed, binary in arrangement.stack_cleared)


def _forwarders(arrangement: Arrangement) -> Iterator[tuple[str, bytes, str]]:
    """For each name that a library is opened by and not stored under: the member, its bytes and its target."""
    bare_names = [name for stack in arrangement.stacks_in_use for name in stack.data.get("bare-names", ())]
    for binary in arrangement.binaries:
        stored = arrangement.file_name(binary)
        names = {link.name for _, link in arrangement.requests[binary] if link.relation != "needed"}
        if binary.source:
            names |= {bare for bare in bare_names if arrangement.asked_name(binary).startswith(bare)}
        for name in sorted(names - {stored}):
            with binary.blob.open() as reader:
                forwarder = build_forwarder(reader, name, stored, "$ORIGIN")
            yield arrangement.members[binary].removesuffix(stored) + name, forwarder, stored

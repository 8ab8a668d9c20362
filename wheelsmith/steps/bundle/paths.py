"""Gives each ELF file the names and the search path that lead to its libraries, and puts the copies in."""

from collections.abc import Iterator

from wheelsmith.binary.elf.forwarder import build_forwarder
from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import edited, ensure_loadable, stripped
from wheelsmith.blob import Memory
from wheelsmith.errors import ElfError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.host import Host
from wheelsmith.platforms.linux.loader import folder_of, search_folders
from wheelsmith.resolve.sources import Sources
from wheelsmith.results import Change
from wheelsmith.steps.bundle.launcher import launcher_for, move_scripts, stand_ins
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.steps.bundle.provisions import Provided
from wheelsmith.steps.bundle.wants import Wants, wants_of
from wheelsmith.wheel import scheme
from wheelsmith.wheel.changes import link_changes
from wheelsmith.wheel.draft import Member, Plan, member_at

_EXECUTABLE = 0o111


def with_libraries(plan: Plan, arrangement: Arrangement, provided: Provided, sources: Sources, strip: bool) -> Plan:
    edits: dict[Binary, Edit] = {}
    members: dict[str, Member] = {}
    changes: list[Change] = []
    warnings: list[str] = []
    launchers: dict[str, Member] = {}
    for binary in move_scripts(plan.name, arrangement, provided):
        plan = plan.without(binary.label)
        if not binary.facts.is_library:
            launchers[binary.label] = launcher_for(arrangement.members[binary])
        changes.append(Change(binary.label, "moved to", None, arrangement.members[binary]))
    for binary in filter(arrangement.is_editable, arrangement.binaries):
        wants = wants_of(binary, arrangement, provided)
        rpath, dropped = _search_path(binary, wants, arrangement, sources.host)
        edits[binary] = edit = _edit(binary, wants, rpath, arrangement)
        if not binary.source:
            changes += link_changes(arrangement.members[binary], binary.facts.linkage, edit.linkage)
            warnings += [f"`{binary.label}` loses the search path entry {entry!r}" for entry in dropped]

    def member_for(binary: Binary) -> Member:
        blob, edit = binary.blob, edits.get(binary)
        if edit and strip:
            blob = stripped(binary.label, blob)
        if edit and (edit.linkage != binary.facts.linkage or edit.clear_execstack):
            blob = edited(binary.label, blob, edit)
        if binary.source and blob is binary.blob:
            ensure_loadable(binary.label, binary.facts)
        stays = binary.source is None and binary.label in plan.members
        return (plan.members[binary.label] if stays else Member(binary.blob, _EXECUTABLE, None, binary.digest)).holding(
            blob
        )

    for binary, member in zip(arrangement.binaries, sources.run.map(member_for, arrangement.binaries), strict=True):
        name = arrangement.members[binary]
        if name != binary.label or binary.source:
            _ensure_free(plan, members, name, binary.label)
        members[name] = member
    for name, forwarder, target in _forwarders(arrangement):
        if name not in members and member_at(plan, name) is None:
            members[name] = Member(Memory(forwarder), _EXECUTABLE)
            changes.append(Change(name, "forwarder", None, target))
    plan = plan.with_members(members)
    if launchers:
        libraries = {binary.label for binary in arrangement.own if binary.facts.is_library}
        plan = plan.with_members(stand_ins(plan, libraries) | launchers)
    return plan.noting(*changes).warning(*warnings)


def _ensure_free(plan: Plan, members: dict[str, Member], name: str, source: str) -> None:
    if name in members or member_at(plan, name):
        raise OptionError(
            f"`{source}` would become `{name}`, which is another file already", hint="Choose a folder with `--into`"
        )


def _search_path(binary: Binary, wants: Wants, arrangement: Arrangement, host: Host) -> tuple[list[str], list[str]]:
    """The entries that the file is to have, and those that it loses."""
    origin = arrangement.folder(binary)
    kept, dropped = [], []
    for entry in binary.facts.linkage.search_path:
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
            (entry for entry in kept if folder_of(entry, origin) == folder), scheme.origin_path(origin, folder)
        )
        if entry is None or ":" in entry or "$" in entry[1:]:
            raise ElfError(
                f"`{binary.label}` needs libraries in a folder to which no search path leads in every environment",
                hint="Ship the file within the package's own folder, not under `.data`",
            )
        return entry

    # The wheel's own libraries come before other wheels', which the entries that it had may lead to.
    had = search_folders(kept, origin)
    first = [*wants.copies, *(folder for folder in wants.own if folder not in had)]
    entries = [*map(entry_for, first), *kept, *map(entry_for, wants.others)]
    return list(dict.fromkeys(entries)), dropped


def _leads_to_stack(entry: str, binary: Binary, arrangement: Arrangement, host: Host) -> bool:
    supply = arrangement.supply
    theirs = [link.name for link in arrangement.graph.links[binary] if link.supplier == "user"]
    stacks = [stack for stack in arrangement.stacks_in_use if supply.mode_of(stack) == "system"]
    return any(host.leads_to_stack(entry, stack, theirs) for stack in stacks)


def _edit(binary: Binary, wants: Wants, rpath: list[str], arrangement: Arrangement) -> Edit:
    old = binary.facts.linkage
    needed = tuple(dict.fromkeys(wants.needed))
    links = old._replace(needed=old.needed if needed == tuple(dict.fromkeys(old.needed)) else needed)
    if arrangement.is_renamed(binary):
        links = links._replace(soname=arrangement.file_name(binary))
    if wants.folders or tuple(rpath) != old.search_path or (old.rpath and old.runpath is not None):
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

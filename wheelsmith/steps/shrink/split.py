"""Moves libraries into wheels of their own, the parts, which install to the same paths."""

import re
from collections.abc import Iterator, Sequence

from wheelsmith.errors import OptionError
from wheelsmith.options.commands import SizeOptions
from wheelsmith.options.sizes import format_size, parse_size
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.platforms.markers import machines_of
from wheelsmith.reports.splitting import movable_libraries
from wheelsmith.run import Run
from wheelsmith.steps.release import with_shared_requirements
from wheelsmith.steps.shrink.kernel_data import data_members
from wheelsmith.steps.shrink.paperwork import make_part, paperwork_size, without_moved
from wheelsmith.steps.shrink.too_large import help_for_file
from wheelsmith.vendors.stacks import Stacks, chosen_stacks
from wheelsmith.wheel.draft import Draft, Drafts
from wheelsmith.wheel.name import PROJECT_NAME, WheelName, canonical
from wheelsmith.wheel.packing import packed, with_same_content
from wheelsmith.zip.estimate import packed_size
from wheelsmith.zip.packer import is_copyable
from wheelsmith.zip.splice import recipe_of

# A member's two zip headers with Zip64 fields, and its row of RECORD, less the three times that its name is spelled.
_OVERHEAD = 200


def split_all(drafts: Drafts, project: str, options: SizeOptions, run: Run) -> Drafts:
    """The wheels, and then the parts. Wheels for one machine and version share theirs."""
    if not PROJECT_NAME.fullmatch(project):
        raise OptionError(f"`{project}` is not a valid project name", flags=["--split"])
    stacks, limit = chosen_stacks(options), None if options.max_size is None else parse_size(options.max_size)
    movable = [_movable(draft, stacks, run) for draft in drafts]
    groups: dict[object, list[int]] = {}
    for index in (index for index, names in enumerate(movable) if names):
        name = drafts[index].name
        groups.setdefault((name.version, name.build, machines_of(name.tags)), []).append(index)
    _ensure_splittable(drafts, [drafts[index] for group in groups.values() for index in group], project)
    mains, new_parts = list(drafts), []
    for group in groups.values():
        first = drafts[group[0]]
        names = [
            name for name in movable[group[0]] if all(_is_same(name, first, drafts[other], run) for other in group[1:])
        ]
        if not names:
            hint = "Build them against the same libraries, or split each in a call of its own under another name"
            raise OptionError("the wheels have no library in common to split off", hint=hint, flags=["--split"])
        if limit:
            unpacked = [name for name in names if not is_copyable(first.members[name].blob)]
            first = with_same_content(
                first, packed(first, unpacked, options.zip_compression_level, run, afresh=False), run
            )
        shares = list(_shares(first, names, limit, stacks, run))
        platforms = frozenset().union(*(drafts[index].name.tags.platform for index in group))
        tags = first.name.tags._replace(python=frozenset(["py3"]), abi=frozenset(["none"]), platform=platforms)
        projects = [project, *(f"{project}-{number}" for number in range(2, len(shares) + 1))]
        part_names = [WheelName(one, first.name.version, first.name.build, tags) for one in projects]
        new_parts += [make_part(first, share, part_names, index) for index, share in enumerate(shares)]
        for index in group:
            mains[index] = without_moved(drafts[index], names, part_names)
    return (*with_shared_requirements(drafts, tuple(mains)), *new_parts)


def _movable(draft: Draft, stacks: Stacks, run: Run) -> list[str]:
    """The libraries that know nothing of Python, and the data that they read."""
    libraries = movable_libraries({name: (draft.members[name].blob, one) for name, one in draft.binaries(run).items()})
    is_for_linux = all(map(parse_linux_tag, draft.name.tags.platform))
    return sorted({*libraries, *data_members(draft, libraries, stacks, run)}) if is_for_linux else []


def _ensure_splittable(drafts: Drafts, with_libraries: Sequence[Draft], project: str) -> None:
    projects = sorted({canonical(draft.name.project) for draft in with_libraries})
    if any(draft.was_split for draft in drafts):
        raise OptionError("it has been split already", hint="Start from the wheel that was built", flags=["--split"])
    if not projects:
        cause = "there is no Linux library to split off: extension modules stay in their wheel"
        raise OptionError(cause, hint="`wheelsmith inspect` shows what the other options would save", flags=["--split"])
    if len(projects) > 1:
        cause = f"`--split` gives one name, and both {projects[0]} and {projects[1]} have libraries"
        raise OptionError(cause, hint="Split each project in a call of its own", flags=["--split"])
    for taken in (canonical(draft.name.project) for draft in drafts):
        if re.fullmatch(rf"{re.escape(canonical(project))}(-[0-9]+)?", taken):
            raise OptionError(f"`--split {project}` would give a part the name of {taken}", flags=["--split"])


def _is_same(name: str, one: Draft, other: Draft, run: Run) -> bool:
    if name not in other.members:
        return False
    ours, theirs = (
        member.digest or recipe_of(member.blob, run).digest for member in (one.members[name], other.members[name])
    )
    return ours == theirs


def _shares(draft: Draft, names: list[str], limit: int | None, stacks: Stacks, run: Run) -> Iterator[list[str]]:
    """Fill one part after another, in the order of the names. docs/how-to/too-big.md says what upgrades owe to that."""
    if limit is None:
        yield names
        return
    capacity = limit - paperwork_size(draft)
    share: list[str] = []
    room = capacity
    for name in names:
        size = packed_size(draft.members[name].blob) + 3 * len(name.encode()) + _OVERHEAD
        if size > capacity:
            raise OptionError(
                f"`{name}` takes {format_size(size)} compressed, so no wheel of {format_size(limit)} can hold it",
                hint=help_for_file(name, draft, stacks, run),
                flags=["--max-size"],
            )
        if size > room:
            yield share
            share, room = [], capacity
        share.append(name)
        room -= size
    yield share

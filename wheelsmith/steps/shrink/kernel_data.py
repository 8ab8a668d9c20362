"""The files that AMD's libraries in a wheel read their kernels from, each for some devices."""

import posixpath
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wheelsmith.graph import Binary
from wheelsmith.resolve.data_folders import data_folders
from wheelsmith.results import WHOLE_FILE, Change
from wheelsmith.run import Run
from wheelsmith.vendors.gfx import is_for_targets
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.draft import Draft
from wheelsmith.wheel.scheme import installed_path
from wheelsmith.zip.estimate import packed_size


def data_members(draft: Draft, libraries: Iterable[str], stacks: Stacks, run: Run) -> dict[str, str]:
    """The members that some libraries read, each with its path within its data folder."""
    facts = draft.binaries(run)
    found: dict[str, str] = {}
    for binary in (Binary(name, draft.members[name].blob, facts[name]) for name in libraries):
        for data in data_folders(binary, stacks):
            folder = posixpath.normpath(f"{binary.folder}/{data.path}") + "/"
            paths = ((member, installed_path(member)) for member in draft.members)
            inside = ((member, path.removeprefix(folder)) for member, path in paths if path.startswith(folder))
            found |= {member: path for member, path in inside if fnmatchcase(path, data.files)}
    return found


def with_only_data_for(draft: Draft, devices: Sequence[str], stacks: Stacks, run: Run) -> Draft:
    gfx = [device for device in devices if device.startswith("gfx")]
    members = data_members(draft, draft.binaries(run), stacks, run) if gfx else {}
    dropped = {name: draft.members[name].blob for name, path in members.items() if not is_for_targets(path, gfx)}
    sizes = sum(map(packed_size, dropped.values())), sum(blob.size for blob in dropped.values())
    draft = draft.without(*dropped).with_changes(Change(name, WHOLE_FILE, "kernel data", None) for name in dropped)
    copies = tuple(copy for copy in draft.copies if copy.member not in dropped)
    return draft._replace(copies=copies).with_saving("other GPUs' kernel data", *sizes)

"""Finishes a draft: all that names the wheel is brought into agreement, and the members get their final order."""

import stat
from dataclasses import replace

from wheelsmith.blob import Memory
from wheelsmith.errors import InvalidWheelError
from wheelsmith.wheel import sbom
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.mending import encoding_fault
from wheelsmith.wheel.name import WheelName
from wheelsmith.wheel.paths import find_clash
from wheelsmith.wheel.reader import read_text
from wheelsmith.wheel.scheme import installed_clash
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.lint import REFUSED_IN_NAMES
from wheelsmith.zip.records import MAX16


def sealed(draft: Draft) -> Draft:
    """The draft as it is to be written. No step may follow."""
    own = f"{draft.dist_info}/"
    renamed = (own, *(f"{folder}/" for folder in draft.data_dirs))
    members: dict[str, Member] = {}
    dist_info: dict[str, Member] = {}
    for name, member in _with_true_texts(draft).members.items():
        path = _final_path(draft, name) if name.startswith(renamed) else name
        if path in members:
            raise InvalidWheelError(f"two members would be named `{path}`")
        if name.startswith(own):
            dist_info[path] = member
        else:
            members[path] = member
    # What must still be hashed goes last, so that the rest can be written meanwhile.
    unhashed = [name for name, member in members.items() if member.digest is None]
    for name in sorted(unhashed, key=lambda name: -members[name].blob.size):
        members[name] = members.pop(name)
    members.update(dist_info)
    _ensure_installable(members)
    if fault := encoding_fault("METADATA", draft.metadata) or encoding_fault("WHEEL", draft.wheel_file):
        raise InvalidWheelError(
            f"{fault}, so pip refuses the wheel", hint="Save its source as UTF-8, or use `--set-field`"
        )
    changes = tuple(replace(change, member=_final_path(draft, change.member)) for change in draft.changes)
    data_dirs = (draft.name.data_dir,) if draft.data_dirs else ()
    return draft._replace(members=members, changes=changes, dist_info=draft.name.dist_info, data_dirs=data_dirs)


def _final_path(draft: Draft, member: str) -> str:
    top, _, rest = member.partition("/")
    if top == draft.dist_info:
        return f"{draft.name.dist_info}/{rest}"
    return f"{draft.name.data_dir}/{rest}" if top in draft.data_dirs else member


def _with_true_texts(draft: Draft) -> Draft:
    """Write METADATA and WHEEL, and make each SBOM name the wheel as it is now called."""
    texts = {
        f"{draft.dist_info}/METADATA": draft.metadata.to_bytes(),
        f"{draft.dist_info}/WHEEL": _describing(draft.wheel_file, draft.name).to_bytes(),
    }
    if draft.name.filename != draft.original.name.filename:
        folder = f"{draft.dist_info}/sboms/"
        for name in (name for name in draft.members if name.startswith(folder)):
            texts[name] = sbom.following(read_text(name, draft.members[name].blob), draft.original.name, draft.name)
    members = {}
    for name, text in texts.items():
        old = draft.members.get(name) or Member(Memory(text))
        # Even unchanged, these were just read whole, so `--no-verify` need not take RECORD's word for them.
        members[name] = old._replace(blob=old.blob if old.blob.read_all() == text else Memory(text), digest=None)
    return draft.with_members(members)


def _describing(headers: Headers, name: WheelName) -> Headers:
    """Make WHEEL's tags agree with the file name, leaving lines alone that do already."""
    tags = name.tags.expanded()
    if sorted(headers.values("Tag")) != tags:
        headers = headers.with_values("Tag", tags)
    headers = headers.with_values("Root-Is-Purelib", headers.values("Root-Is-Purelib")[:1])
    return headers.with_values("Build", [name.build] if name.build else [])


def _ensure_installable(members: dict[str, Member]) -> None:
    if REFUSED_IN_NAMES.search("".join(members)):
        name = next(filter(REFUSED_IN_NAMES.search, members))
        raise InvalidWheelError(
            f"the member name {name!r} has a control character or is not UTF-8, which PyPI refuses",
            hint="Drop it with `wheelsmith edit --remove`",
        )
    if len(max(members, key=len).encode()) > MAX16:
        raise InvalidWheelError("a member name is too long for a zip file")
    for name, member in members.items():
        if type(member.blob) is Entry and stat.S_ISLNK(member.blob.mode):
            raise InvalidWheelError(
                f"`{name}` is a symbolic link, which installers turn into a small text file",
                hint="Drop it with `wheelsmith edit --remove`, or replace it with `--add`",
            )
    if clash := find_clash(members) or installed_clash(members, lambda name: members[name].blob):
        raise InvalidWheelError(clash, hint="Drop one with `wheelsmith edit --remove`")

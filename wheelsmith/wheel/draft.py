"""A wheel to be written, as data. Jobs take a plan and return another, so any mix of them is one pass."""

import stat
from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, Self

from wheelsmith.blob import Blob, Memory
from wheelsmith.errors import InvalidWheelError, OptionError
from wheelsmith.results import Change, CopiedFile, LeftOut
from wheelsmith.wheel import sbom
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import WheelName
from wheelsmith.wheel.reader import Wheel, read_text
from wheelsmith.wheel.record import SIGNATURES
from wheelsmith.wheel.scan import Contents
from wheelsmith.wheel.scheme import escapes
from wheelsmith.wheel.wheel_file import describing
from wheelsmith.zip.digest import Digest
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.lint import REFUSED_IN_NAMES

_LONGEST_NAME = 0xFFFF


class Member(NamedTuple):
    """`time` is None for new members, and `digest` wherever the writer must work it out."""

    blob: Blob
    execute_bits: int = 0
    time: int | None = None
    digest: Digest | None = None

    def holding(self, blob: Blob) -> Self:
        return self if blob is self.blob else self._replace(blob=blob, digest=None)


class Plan(NamedTuple):
    """Members keep the input's `.dist-info` and `.data` names until `sealed` gives them the final ones."""

    source: Wheel
    name: WheelName
    metadata: Headers
    wheel_file: Headers
    members: Mapping[str, Member]
    copied: tuple[CopiedFile, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    changes: tuple[Change, ...] = ()
    warnings: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    def with_members(self, members: Mapping[str, Member]) -> Self:
        return self._replace(members={**self.members, **members})

    def without(self, *names: str) -> Self:
        dropped = set(names)
        return self._replace(members={name: member for name, member in self.members.items() if name not in dropped})

    def noting(self, *changes: Change) -> Self:
        return self._replace(changes=(*self.changes, *changes))

    def on_platforms(self, platforms: frozenset[str]) -> Self:
        return self._replace(name=self.name._replace(tags=self.name.tags._replace(platform=platforms)))

    def hinting(self, *texts: str) -> Self:
        return self._replace(hints=(*self.hints, *texts))

    def warning(self, *texts: str) -> Self:
        return self._replace(warnings=(*self.warnings, *texts))


def unchanged(contents: Contents) -> Plan:
    contents.ensure_undamaged()
    wheel, digests = contents.wheel, contents.digests
    members = {
        name: Member(entry, entry.mode & 0o111, entry.time, digests.get(name)) for name, entry in wheel.entries.items()
    }
    members.pop(f"{wheel.dist_info}/RECORD", None)
    warnings = [f"{text}: mended" for _, text in contents.stale]
    outcomes = {"tags": "the file name wins", "folder": "renamed"}
    warnings += [f"{text}: {outcomes[about]}" for about, text in wheel.disagreements if about in outcomes]
    for signature in SIGNATURES:
        if members.pop(f"{wheel.dist_info}/{signature}", None):
            warnings.append(f"`{signature}` is dropped: a rewritten wheel voids its signature")
    return Plan(wheel, wheel.name, wheel.metadata, wheel.wheel_file, members, warnings=tuple(warnings))


def final_path(plan: Plan, member: str) -> str:
    top, _, rest = member.partition("/")
    if top == plan.source.dist_info:
        return f"{plan.name.dist_info}/{rest}"
    return f"{plan.name.data_dir}/{rest}" if top in plan.source.data_dirs else member


def sealed(plan: Plan) -> dict[str, Member]:
    """The members to write, but for RECORD: under their final names, with all that names the wheel in agreement."""
    own = f"{plan.source.dist_info}/"
    renamed = (own, *(f"{folder}/" for folder in plan.source.data_dirs))
    members: dict[str, Member] = {}
    dist_info: dict[str, Member] = {}
    for name, member in plan.members.items():
        path = final_path(plan, name) if name.startswith(renamed) else name
        if path in members:
            raise InvalidWheelError(f"two members would be named `{path}`")
        if name.startswith(own):
            dist_info[path] = _in_agreement(plan, name.removeprefix(own), member)
        else:
            members[path] = member
    # What must still be hashed goes last, so that the rest can be written meanwhile.
    unhashed = [name for name, member in members.items() if member.digest is None]
    for name in sorted(unhashed, key=lambda name: -members[name].blob.size):
        members[name] = members.pop(name)
    members.update(dist_info)
    _ensure_installable(members)
    return members


def _in_agreement(plan: Plan, name: str, member: Member) -> Member:
    if name == "METADATA":
        new = plan.metadata.to_bytes()
    elif name == "WHEEL":
        new = describing(plan.wheel_file, plan.name).to_bytes()
    elif name.startswith("sboms/") and plan.name.filename != plan.source.name.filename:
        new = sbom.following(read_text(name, member.blob), plan.source.name, plan.name)
    else:
        return member
    # Even unchanged, these were just read whole, so `--no-verify` need not take RECORD's word for them.
    same = new == member.blob.read_all()
    return member._replace(blob=member.blob if same else Memory(new), digest=None)


def _ensure_installable(members: dict[str, Member]) -> None:
    if REFUSED_IN_NAMES.search("".join(members)):
        name = next(filter(REFUSED_IN_NAMES.search, members))
        raise InvalidWheelError(
            f"the member name {name!r} has a control character or is not UTF-8, which PyPI refuses",
            hint="Drop it with `wheelsmith edit --remove`",
        )
    if len(max(members, key=len).encode()) > _LONGEST_NAME:
        raise InvalidWheelError("a member name is too long for a zip file")
    for name, member in members.items():
        if type(member.blob) is Entry and stat.S_ISLNK(member.blob.mode):
            raise InvalidWheelError(
                f"`{name}` is a symbolic link, which installers turn into a small text file",
                hint="Drop it with `wheelsmith edit --remove`, or replace it with `--add`",
            )
    if clash := find_clash(members):
        raise InvalidWheelError(clash)


def find_clash(members: Mapping[str, object]) -> str | None:
    names = sorted(members)
    # A name sorts before all that start with it, and that check is the cheaper one.
    for name, following in pairwise(names):
        if following.startswith(name) and has_members_in(name, names):
            return f"`{name}` would be both a file and a folder"
    return None


def has_members_in(folder: str, sorted_names: list[str]) -> bool:
    index = bisect_left(sorted_names, f"{folder}/")
    return index < len(sorted_names) and sorted_names[index].startswith(f"{folder}/")


def destination(flag: str, path: str) -> str:
    """A path within the wheel that the user gave, in its plain form."""
    plain = "/".join(part for part in path.split("/") if part not in ("", "."))
    if escapes(path) or escapes(plain):
        raise OptionError(f"`{flag}` needs a path inside the wheel, and `{path}` is none")
    if not plain.isprintable() or "\\" in plain:
        raise OptionError(f"`{flag}` cannot use {path!r}: it has a backslash or a character that is not printable")
    return plain


def same_places(plan: Plan, path: str) -> list[str]:
    """The paths in the wheel that are installed where `path` is."""
    moved = (f"{folder}/{scheme}/{path}" for folder in plan.source.data_dirs for scheme in ("purelib", "platlib"))
    return [path, *moved]


def member_at(plan: Plan, path: str) -> str | None:
    """The member that is installed where `path` would be."""
    return next((name for name in same_places(plan, path) if name in plan.members), None)

"""The install scheme: where members land when a wheel is installed, in a model environment."""

import posixpath
import re
from collections.abc import Callable, Collection
from functools import cached_property

from wheelsmith.binary.names import may_be_library
from wheelsmith.blob import Blob
from wheelsmith.wheel.paths import find_clash
from wheelsmith.zip.digest import hash_of

# Deep enough that a search path which climbs out of the environment does not fold back into it.
PREFIX = "/_/_/_/_/_/_/_/_/env"
PYTHON_FOLDER = "python3.x"
SITE = f"{PREFIX}/lib/{PYTHON_FOLDER}/site-packages"
SCHEMES = {
    "purelib": SITE,
    "platlib": SITE,
    "scripts": f"{PREFIX}/bin",
    "data": PREFIX,
    "headers": f"{PREFIX}/include/site/{PYTHON_FOLDER}/project",
}
_ANY_PYTHON = re.compile(rf"^({PREFIX})/lib(?:64)?/python3\.\d+t?(?=/|$)")


def scheme_of(member: str) -> str | None:
    """The subfolder of `.data` that holds the member."""
    top, _, rest = member.partition("/")
    return rest.partition("/")[0] if top.endswith(".data") and rest else None


def installed_path(member: str) -> str:
    scheme = scheme_of(member)
    if scheme in SCHEMES and member.count("/") > 1:
        return join(SCHEMES[scheme], member.split("/", 2)[2])
    return join(SITE, member)


def join(folder: str, path: str) -> str:
    """Join and normalise an installed path. Every Python version counts as the one of the model."""
    return _ANY_PYTHON.sub(rf"\1/lib/{PYTHON_FOLDER}", posixpath.normpath(f"{folder}/{path}"))


def installed_folder(member: str) -> str:
    return installed_path(member).rpartition("/")[0]


def site_path(member: str) -> str | None:
    """A member's path from site-packages, if it is installed there."""
    if ".data/" not in member:
        return member
    path = installed_path(member)
    return path.removeprefix(f"{SITE}/") if path.startswith(f"{SITE}/") else None


def installed_clash(members: Collection[str], blob_of: Callable[[str], Blob]) -> str | None:
    """Describe members that get in each other's way once those of `.data` have moved."""
    moved = [(member, path) for member in members if ".data/" in member and (path := site_path(member))]
    if not moved:
        return None
    by_path = {member: member for member in members if ".data/" not in member}
    for member, path in moved:
        other = by_path.setdefault(path, member)
        if other != member and _hash(blob_of(other)) != _hash(blob_of(member)):
            return f"`{other}` and `{member}` differ, and are installed at one place"
    return find_clash(by_path)


def _hash(blob: Blob) -> str:
    with blob.open() as reader:
        return hash_of(reader.chunks())


def is_installed(path: str) -> bool:
    """Whether a path is one of the model environment, and so none of this host."""
    return path.startswith("/_/")


class Tree:
    """The files and folders that a wheel's members become."""

    def __init__(self, members: Collection[str]) -> None:
        self._members = members

    @cached_property
    def libraries(self) -> dict[str, str]:
        """Each member that is named like a library, whatever it holds, by its installed path."""
        return {installed_path(member): member for member in self._members if may_be_library(member)}

    @cached_property
    def folders(self) -> set[str]:
        """Those that hold members, and all above them and above site-packages."""
        one_of_each = {member.rpartition("/")[0]: member for member in self._members}.values()
        folders = set()
        for folder in (SITE, *map(installed_folder, one_of_each)):
            while folder not in folders:
                folders.add(folder)
                folder = posixpath.dirname(folder)
        return folders

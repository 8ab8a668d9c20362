"""Linux platform tags (PEP 600 and PEP 656)."""

import re
from typing import NamedTuple

from wheelsmith.binary.model import Libc
from wheelsmith.errors import OptionError

_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_TAG = re.compile(r"(?:(manylinux|musllinux)_(\d{1,3})_(\d{1,3})|(manylinux(?:1|2010|2014))|linux)_([a-z]\w*)")
_SAME_ELF_MACHINE = {"armv8l": "armv7l", "i386": "i686", "mipsel": "mips", "mips64el": "mips64"}
_OLDER_ARM = re.compile(r"armv[4-6][a-z]*l")


class LinuxTag(NamedTuple):
    """What a tag claims. `libc` and its `version` are None for a plain `linux_*` tag."""

    architecture: str
    libc: Libc | None
    version: tuple[int, int] | None


def parse_linux_tag(tag: str) -> LinuxTag | None:
    found = _TAG.fullmatch(tag)
    if not found:
        return None
    family, major, minor, legacy, architecture = found.groups()
    architecture = "armv7l" if _OLDER_ARM.fullmatch(architecture) else _SAME_ELF_MACHINE.get(architecture, architecture)
    if family:
        return LinuxTag(architecture, "musl" if family == "musllinux" else "glibc", (int(major), int(minor)))
    return LinuxTag(architecture, "glibc", _LEGACY[legacy]) if legacy else LinuxTag(architecture, None, None)


def ensure_linux_tag(tag: str, flag: str) -> None:
    if parse_linux_tag(tag) is None:
        hint = "Write it as `manylinux_2_28_x86_64`"
        raise OptionError(f"`{flag} {tag}` is not a Linux platform tag", hint=hint, flags=[flag])


def is_for_older_arm(tag: str) -> bool:
    """Whether it is a tag such as `linux_armv6l`, whose machines install no manylinux wheel."""
    return bool(_OLDER_ARM.fullmatch(tag.removeprefix("linux_")))

"""Which of a wheel's requirements hold where the wheel can be installed."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.wheel.name import Tags
from wheelsmith.wheel.requirements import extras_gating, parse

_PYTHON_MINORS = range(8, 21)
# By the start of a platform tag: `os_name`, `sys_platform`, `platform_system`, and the values of `platform_machine`.
_LINUX = "posix", "linux", "Linux", ("x86_64", "aarch64", "ppc64le", "s390x")
_OTHER_SYSTEMS = {
    "macosx": ("posix", "darwin", "Darwin", ("x86_64", "arm64")),
    "win": ("nt", "win32", "Windows", ("AMD64", "ARM64", "x86")),
}


def unconditional(requires: Iterable[str], tags: Tags) -> list[Requirement]:
    """What a plain `pip install` brings, for some Python, system and processor that the tags admit."""
    lines = [line for line in requires if not extras_gating(line)]
    return [requirement for requirement in map(parse, lines) if requirement and may_hold(requirement, tags)]


def may_hold(requirement: Requirement, tags: Tags, extra: str = "") -> bool:
    if requirement.marker is None:
        return True
    claimed = sorted({claim.architecture for claim in map(parse_linux_tag, tags.platform) if claim})
    systems = [one for start, one in _OTHER_SYSTEMS.items() if any(tag.startswith(start) for tag in tags.platform)]
    environments = (
        {"os_name": name, "sys_platform": platform, "platform_system": system, "platform_machine": machine}
        | {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0", "extra": extra}
        for name, platform, system, machines in ([_LINUX] if claimed else systems or [_LINUX, *_OTHER_SYSTEMS.values()])
        for machine in claimed or machines
        for minor in python_minors(tags) or _PYTHON_MINORS
    )
    try:
        return any(map(requirement.marker.evaluate, environments))
    except (ValueError, KeyError):
        return True


def cannot_be_evaluated(requirement: Requirement) -> bool:
    """Whether its marker parses, and then makes pip fail."""
    try:
        if requirement.marker:
            requirement.marker.evaluate()
    except (ValueError, KeyError):
        return True
    return False


def python_minors(tags: Tags) -> set[int]:
    """The minor versions of Python 3 that the ABI tags name. There are none if any will do."""
    return {int(found[1]) for abi in tags.abi if (found := re.match(r"cp3([0-9]{1,2})", abi))}


def machines_of(tags: Tags) -> frozenset[tuple[str, bool]]:
    """Each system's name or, for Linux, the processor; and whether it has musl."""
    claims = {tag: parse_linux_tag(tag) for tag in tags.platform}
    return frozenset(
        (one.architecture, one.libc == "musl") if one else (tag.partition("_")[0], False) for tag, one in claims.items()
    )

"""Which of a wheel's requirements hold where the wheel can be installed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from wheelsmith.binary.model import System
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.wheel.name import Tags
from wheelsmith.wheel.requirements import extras_gating, parse

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_PYTHON_MINORS = range(8, 21)
# `os_name`, `sys_platform`, `platform_system`, and the values of `platform_machine`.
_ENVIRONMENTS = {
    "linux": ("posix", "linux", "Linux", ("x86_64", "aarch64", "ppc64le", "s390x")),
    "macos": ("posix", "darwin", "Darwin", ("x86_64", "arm64")),
    "windows": ("nt", "win32", "Windows", ("AMD64", "ARM64", "x86")),
}
# By the end of a tag. A 32-bit Python on Windows gives the name of the machine, not its own.
_MACHINES = {
    "win_amd64": ["AMD64"], "win_arm64": ["ARM64"], "win32": ["x86", "AMD64"], "_0_arm64": ["arm64"],
    "_x86_64": ["x86_64"], "_universal2": ["x86_64", "arm64"],
}  # fmt: skip
SYSTEM_MARKERS: dict[System, str] = {
    "linux": 'platform_system == "Linux"',
    "windows": 'platform_system == "Windows"',
    "macos": 'platform_system == "Darwin"',
}


def system_of_tag(tag: str) -> System | None:
    """None for `any`, and for the systems whose binaries are not read, such as iOS."""
    if tag.startswith(("win32", "win_")):
        return "windows"
    return "macos" if tag.startswith("macosx_") else "linux" if parse_linux_tag(tag) else None


def system_of(tags: Iterable[str]) -> System | None:
    claimed = set(map(system_of_tag, tags))
    return next((system for system in SYSTEM_MARKERS if system in claimed), None)


def unconditional(requires: Iterable[str], tags: Tags) -> list[Requirement]:
    """What a plain `pip install` brings, for some Python, system and processor that the tags admit."""
    lines = [line for line in requires if not extras_gating(line)]
    return [requirement for requirement in map(parse, lines) if requirement and may_hold(requirement, tags)]


def may_hold(requirement: Requirement, tags: Tags, extra: str = "") -> bool:
    if requirement.marker is None:
        return True
    own = system_of(tags.platform)
    environments = (
        {"os_name": name, "sys_platform": platform, "platform_system": system, "platform_machine": machine}
        | {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0", "extra": extra}
        for name, platform, system, machines in ([_ENVIRONMENTS[own]] if own else _ENVIRONMENTS.values())
        for machine in machine_names(tags) or machines
        for minor in python_minors(tags) or _PYTHON_MINORS
    )
    try:
        return any(map(requirement.marker.evaluate, environments))
    except (ValueError, KeyError):
        return True


def machine_names(tags: Tags) -> list[str]:
    """The values of `platform_machine` that the tags admit. There are none if they do not tell."""
    linux = {claim.architecture for claim in map(parse_linux_tag, tags.platform) if claim}
    others = {name for tag in tags.platform for end, names in _MACHINES.items() if tag.endswith(end) for name in names}
    return sorted(linux or others)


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

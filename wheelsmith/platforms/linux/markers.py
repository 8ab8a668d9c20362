"""Which of a wheel's requirements hold on Linux."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.wheel.name import Tags
from wheelsmith.wheel.requirements import extras_gating, parse

_MACHINES = ("x86_64", "aarch64", "ppc64le", "s390x")
_PYTHON_MINORS = range(8, 21)


def unconditional(requires: Iterable[str], tags: Tags) -> list[Requirement]:
    """What a plain `pip install` brings on Linux, for some Python and processor that the tags admit."""
    lines = [line for line in requires if not extras_gating(line)]
    return [requirement for requirement in map(parse, lines) if requirement and _may_hold(requirement, tags)]


def _may_hold(requirement: Requirement, tags: Tags) -> bool:
    machines = {claim.architecture for claim in map(parse_linux_tag, tags.platform) if claim}
    minors = {int(found[1]) for abi in tags.abi if (found := re.match(r"cp3([0-9]{1,2})", abi))}
    linux = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
    environments = (
        linux | {"platform_machine": machine, "python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
        for machine in machines or _MACHINES
        for minor in minors or _PYTHON_MINORS
    )
    try:
        return requirement.marker is None or any(map(requirement.marker.evaluate, environments))
    except (ValueError, KeyError):
        return True

"""GPU targets, summed and in order; and whose they are."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from wheelsmith.binary.names import plain_name
from wheelsmith.results import GpuTarget
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.scan import Scan


def _rank(name: str) -> tuple[bool, str, int, str]:
    """Machine code before what the driver compiles, and then by generation. AMD's last digit is hexadecimal."""
    found = re.match(r"(?P<kind>gfx|[a-z_]*)(?P<number>(?<=gfx)[0-9a-f]*|[0-9]*)", name)
    assert found
    return name.startswith(("compute", "lto")), found["kind"], len(found["number"]), name


def summed(files: Iterable[Mapping[str, int]]) -> tuple[GpuTarget, ...]:
    sizes: Counter[str] = Counter()
    for targets in files:
        sizes.update(targets)
    return tuple(GpuTarget(name, sizes[name]) for name in sorted(sizes, key=_rank))


def vendors_members(scan: Scan, stacks: Stacks) -> set[str]:
    """The binaries that the project has taken from a vendor. That cuBLAS runs on a GPU says nothing of its own code."""
    components = {name: stacks.component_of(plain_name(name)) for name in scan.binaries}
    project = scan.wheel.name.project
    return {name for name, one in components.items() if one and not (one.stack.provided or one.is_shipped_as(project))}

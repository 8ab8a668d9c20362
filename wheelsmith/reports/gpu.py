"""GPU targets, summed and in order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from wheelsmith.results import GpuTarget


def _rank(name: str) -> tuple[bool, str, int, str]:
    """Machine code before what the driver compiles, and then by generation. AMD's last digit is hexadecimal."""
    found = re.match(r"(gfx)([0-9a-f]*)|([a-z_]*)([0-9]*)", name)
    assert found
    return name.startswith(("compute", "lto")), found[1] or found[3], len(found[2] or found[4] or ""), name


def summed(files: Iterable[Mapping[str, int]]) -> tuple[GpuTarget, ...]:
    sizes: Counter[str] = Counter()
    for targets in files:
        sizes.update(targets)
    return tuple(GpuTarget(name, sizes[name]) for name in sorted(sizes, key=_rank))

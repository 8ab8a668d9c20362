"""GPU targets, summed and in order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from wheelsmith.results import GpuTarget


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

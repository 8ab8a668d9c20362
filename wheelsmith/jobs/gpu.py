"""GPU targets, summed and in order."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from wheelsmith.results import GpuTarget


def _natural(name: str) -> list[tuple[str, int]]:
    return [(text, int(number or 0)) for text, number in re.findall(r"(\D*)([0-9]{0,9})", name)]


def summed(files: Iterable[Mapping[str, int]]) -> tuple[GpuTarget, ...]:
    sizes: Counter[str] = Counter()
    for targets in files:
        sizes.update(targets)
    # Machine code first, then what the driver compiles.
    order = sorted(sizes, key=lambda name: (name.startswith(("compute", "lto")), _natural(name)))
    return tuple(GpuTarget(name, sizes[name]) for name in order)

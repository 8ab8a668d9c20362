"""The GPU targets of a wheel's binaries."""

import re
from collections.abc import Iterable, Mapping

from wheelsmith.archive.blob import Blob
from wheelsmith.elf.gpu_code import gpu_targets
from wheelsmith.errors import ElfError
from wheelsmith.results import GpuTarget
from wheelsmith.workers import Workers


def _natural(name: str) -> list[tuple[str, int]]:
    return [(text, int(number or 0)) for text, number in re.findall(r"(\D*)(\d{0,9})", name)]


def targets_of(blobs: Mapping[str, Blob], workers: Workers) -> dict[str, tuple[GpuTarget, ...]]:
    def read(name: str) -> tuple[GpuTarget, ...]:
        with blobs[name].open() as reader:
            try:
                sizes = gpu_targets(reader, lambda: workers.advance(0))
            except ElfError as error:
                raise ElfError(f"`{name}` is a damaged ELF file: {error.cause}") from error
        return summed([[GpuTarget(target, size) for target, size in sizes.items()]])

    largest_first = sorted(blobs, key=lambda name: -blobs[name].size)
    return dict(zip(largest_first, workers.map(read, largest_first), strict=True))


def summed(groups: Iterable[Iterable[GpuTarget]]) -> tuple[GpuTarget, ...]:
    sizes: dict[str, int] = {}
    for group in groups:
        for target in group:
            sizes[target.name] = sizes.get(target.name, 0) + target.size
    # Machine code first, then what the driver compiles.
    order = sorted(sizes, key=lambda name: (name.startswith(("compute", "lto")), _natural(name)))
    return tuple(GpuTarget(name, sizes[name]) for name in order)

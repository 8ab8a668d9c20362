"""What a binary holds that could go: its GPU code and its debug information. Finding out takes a pass over it."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.elf.facts import build_id
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.strip import debug_sections
from wheelsmith.binary.formats import section_spans, system_of
from wheelsmith.binary.gpu import cuda, hip
from wheelsmith.binary.gpu.model import Code, Container, GpuSection, Vendor, walk
from wheelsmith.binary.model import Facts
from wheelsmith.binary.names import plain_name
from wheelsmith.blob import Reader
from wheelsmith.errors import ElfError

# The first drivers of CUDA 11, 12 and 13; and of 12.4, which is the first to read zstd.
_DRIVERS = {"libcudart.so.11.0": 450, "libcudart.so.12": 525, "libcudart.so.13": 580}
ZSTD_DRIVER, CUDA_13_DRIVER = 550, 580


class Survey(NamedTuple):
    """`debug_spans` are where the sections lie that a strip would drop."""

    gpu_sections: tuple[GpuSection, ...]
    debug_spans: tuple[range, ...]
    build_id: bytes | None

    def containers(self, vendor: Vendor | None = None) -> list[Container]:
        sections = (section for section in self.gpu_sections if vendor in (None, section.vendor))
        return [container for section in sections for container in section.containers]

    def codes(self) -> Iterator[Code]:
        return (code for container in self.containers() for code in container.codes)

    def target_sizes(self) -> dict[str, int]:
        """The bytes of GPU code for each target."""
        sizes: Counter[str] = Counter()
        for code in self.codes():
            if code.target:
                sizes[code.target] += len(code.span)
        return dict(sizes)

    def lowest_driver(self, facts: Facts) -> int | None:
        """The first branch of NVIDIA's driver that can run its code, if anything tells."""
        floors = [_DRIVERS.get(plain_name(name), 0) for name in facts.linkage.needed]
        floors += [CUDA_13_DRIVER if one.is_from_cuda_13 else ZSTD_DRIVER if one.is_zstd else 0 for one in self.codes()]
        return max(floors, default=0) or None


def read_survey(reader: Reader, tick: Callable[[], object] = lambda: None) -> Survey:
    """`tick` is called often, so that the caller can stop a long walk."""
    image = Image(reader) if system_of(reader) == "linux" else None
    sections: list[GpuSection] = []
    vendor: Vendor
    for vendor, kind in (("nvidia", cuda), ("amd", hip)):
        for span in section_spans(reader, *kind.SECTIONS)[: len(kind.SECTIONS)]:
            if span.stop > reader.size:
                raise ElfError("it is truncated: its GPU code lies past the end of the file")
            containers, count, has_strays = [], 0, False
            for container in walk(reader, span, kind.MAGICS, kind.read_container):
                tick()
                containers += [container] if container else []
                has_strays |= container is None
                count += 1 + (len(container.codes) if container else 0)
                limits.enforce("the number of pieces of GPU code", count, limits.GPU_CODE_ENTRIES)
            sections.append(GpuSection(vendor, span, tuple(containers), has_strays))
    sections.sort(key=lambda one: one.span.start)
    if image is None:
        return Survey(tuple(sections), (), None)
    dropped = (image.sections[index] for index in sorted(debug_sections(image)))
    debug_spans = tuple(range(one.offset, one.end) for one in dropped if one.end <= reader.size)
    return Survey(tuple(sections), debug_spans, build_id(image))

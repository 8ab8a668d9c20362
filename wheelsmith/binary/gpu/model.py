"""What is known of the GPU code in a binary, for either vendor."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from wheelsmith.blob import Reader
from wheelsmith.limits import KIB

Vendor = Literal["nvidia", "amd"]
# Whether CUDA code becomes zstd. `if-smaller` means smaller in the wheel, which deflates it.
Recompression = Literal["never", "if-smaller", "always"]
_SEARCH_STEP = 64 * KIB


class Code(NamedTuple):
    """The code of one source file for one `target`: `sm_90a`, `compute_90` for PTX, `gfx942`, or None for the rest.

    `span` is where it lies in the file; within a compressed container, it is a share of that. It `can_be_denser` if it
    is CUDA code that is not zstd yet.
    """

    target: str | None
    span: range
    can_be_denser: bool = False
    is_zstd: bool = False
    is_from_cuda_13: bool = False


class Container(NamedTuple):
    """The codes of one source file, which the runtime chooses from. One that is not understood is never changed."""

    span: range
    codes: tuple[Code, ...]
    is_understood: bool = True


class GpuSection(NamedTuple):
    """A row of containers. It `has_strays` if there is more than padding between them."""

    vendor: Vendor
    span: range
    containers: tuple[Container, ...]
    has_strays: bool


def walk(
    reader: Reader, span: range, magics: tuple[bytes, ...], read: Callable[[Reader, int, int], Container | None]
) -> Iterator[Container | None]:
    """The containers in a range, and None for other bytes. `read` takes a start and the end of the range."""
    start = span.start
    while start < span.stop:
        if reader.read(start, max(map(len, magics))).startswith(magics):
            container = read(reader, start, span.stop)
            yield container
            start = container.span.stop if container else start + 1
            continue
        window = reader.read(start, min(_SEARCH_STEP + max(map(len, magics)), span.stop - start))
        skipped = min((hit for magic in magics if (hit := window.find(magic)) >= 0), default=_SEARCH_STEP)
        if window[:skipped].strip(b"\0"):
            yield None
        start += skipped

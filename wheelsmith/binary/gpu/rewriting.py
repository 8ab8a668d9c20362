"""Writes the containers of a binary anew: without some codes, and with others as zstd."""

from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future

from isal import isal_zlib

from wheelsmith.binary.gpu import cuda, hip
from wheelsmith.binary.gpu.devices import Wish, kept_indexes
from wheelsmith.binary.gpu.model import Code, Container, GpuSection, Recompression, Vendor
from wheelsmith.blob import DiskFile, Part, Reader, Slice
from wheelsmith.limits import MIB
from wheelsmith.run import Run

_MOST_IN_MEMORY = 112 * MIB
# What a zstd compressor of our level holds.
_COMPRESSOR_BYTES = 8 * MIB
_ZLIB_AGAINST_ISAL = 0.92


def new_containers(
    reader: Reader, sections: Iterable[GpuSection], wishes: Mapping[Vendor, Wish], recompress: Recompression, run: Run
) -> dict[Container, list[Part]]:
    """The content of each container that gets smaller."""
    kept: dict[Container, list[Code]] = {}
    new: dict[Container, list[Part]] = {}
    for section in sections:
        for container in (one for one in section.containers if one.is_understood):
            run.advance(0)
            everything = set(range(len(container.codes)))
            indexes = kept_indexes(container, wishes[section.vendor]) if section.vendor in wishes else everything
            if section.vendor == "nvidia":
                kept[container] = [container.codes[index] for index in sorted(indexes)]
            elif indexes != everything and (parts := hip.pruned(reader, container, indexes)):
                new[container] = parts
    loose = [code for codes in kept.values() for code in codes if recompress != "never" and code.can_be_denser]
    denser = _recompressed(reader, loose, run) if loose else {}
    if recompress == "if-smaller" and sum(len(denser.get(code, code.span)) for code in loose) > _deflated(
        reader, loose
    ):
        denser = {}
    for container, codes in kept.items():
        entries: list[Part] = [denser.get(code, code.span) for code in codes]
        new[container] = [cuda.container_header(sum(map(len, entries))), *entries]
    return {container: parts for container, parts in new.items() if sum(map(len, parts)) < len(container.span)}


def _deflated(reader: Reader, codes: list[Code]) -> float:
    """About how much of a wheel they take. Deflate sees across entries, so it wins where those are small and alike."""
    deflater = isal_zlib.compressobj(2)
    chunks = (chunk for code in codes for chunk in reader.chunks(code.span.start, code.span.stop))
    return (sum(len(deflater.compress(chunk)) for chunk in chunks) + len(deflater.flush())) * _ZLIB_AGAINST_ISAL


def _recompressed(reader: Reader, codes: list[Code], run: Run) -> dict[Code, Slice]:
    """Compress on all threads, as far as memory allows, into a scratch file."""
    path, spans = run.scratch() / "gpu-code", {}
    pending: deque[tuple[Code, int, Future[bytes | None]]] = deque()
    run.begin("Compressing GPU code", sum(len(code.span) for code in codes))
    with path.open("wb") as file:

        def write_oldest() -> None:
            code, _, result = pending.popleft()
            if entry := result.result():
                spans[code] = range(file.tell(), file.tell() + file.write(entry))
            run.advance(len(code.span))

        for code in codes:
            memory = cuda.memory_to_recompress(reader, code) + _COMPRESSOR_BYTES
            while pending and memory + sum(held for _, held, _ in pending) > _MOST_IN_MEMORY:
                write_oldest()
            pending.append((code, memory, run.submit(cuda.recompressed, reader.read(code.span.start, len(code.span)))))
        while pending:
            write_oldest()
    blob = DiskFile(path)
    return {code: Slice(blob, span) for code, span in spans.items()}

"""Guesses how many bytes of a wheel some content takes, without compressing it."""

from collections.abc import Iterable

from isal import isal_zlib

from wheelsmith.blob import Blob, Edited, Part
from wheelsmith.limits import KIB
from wheelsmith.zip.entry import Entry

_SAMPLES, _SAMPLE_SIZE = 8, 16 * KIB


def packed_size(blob: Blob, spans: Iterable[range] | None = None) -> int:
    """Of a blob, or of some ranges of it."""
    spans = [range(blob.size)] if spans is None else spans
    if not isinstance(blob, Edited):
        return round(sum(_of_part(blob, span) for span in spans))
    parts = (part for span in spans for part in blob.rope.between(span.start, span.stop))
    return round(sum(_of_part(blob.original, part) for part in parts))


def _of_part(original: Blob, part: Part) -> float:
    """New bytes are padding or headers, and slices are compressed already."""
    if not isinstance(part, range):
        return 0 if isinstance(part, bytes) else len(part)
    if isinstance(original, Entry):
        return original.packed_offset(part.stop) - original.packed_offset(part.start)
    with original.open() as reader:
        starts = part[:: max(len(part) // _SAMPLES, _SAMPLE_SIZE)]
        sample = b"".join(reader.read(start, min(_SAMPLE_SIZE, part.stop - start)) for start in starts)
    return len(part) * min(1, len(isal_zlib.compress(sample, 2, -15)) / len(sample)) if sample else 0

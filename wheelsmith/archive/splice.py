"""Decides which compressed bytes of a member can be kept, and which must be deflated afresh.

Deflate refers back at most 32 KiB. So a stream can be cut at any block boundary that falls on a byte, and
resumed at another that lies a full window past the last changed byte.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelsmith.archive import blocks
from wheelsmith.archive.blob import Blob, Patched, PatchedReader
from wheelsmith.archive.digest import Digest, digest_of
from wheelsmith.archive.entry import Entry
from wheelsmith.archive.format import DEFLATED
from wheelsmith.limits import KIB
from wheelsmith.workers import Workers

_WINDOW = 32 * KIB
# Closer cuts gain nothing, and a stream of tiny blocks would fill memory with them.
_CUT_SPACING = 4 * KIB


class Kept(NamedTuple):
    """A range of an entry's compressed bytes."""

    entry: Entry
    start: int
    end: int


class Fresh(NamedTuple):
    """A range of the content, to deflate."""

    start: int
    end: int


class Recipe(NamedTuple):
    digest: Digest
    pieces: tuple[Kept | Fresh, ...]


def make_recipe(blob: Blob, workers: Workers) -> Recipe:
    """Read `blob` once, for its digest and for the cheapest way to compress it."""
    base = blob.base if isinstance(blob, Patched) else blob
    if not isinstance(base, Entry):
        with blob.open() as reader:
            return Recipe(digest_of(reader.chunks(), blob.size, workers), (Fresh(0, blob.size),))
    patched = blob if isinstance(blob, Patched) else Patched(base, ())
    cuts = {0: 0}
    with patched.open() as reader:
        digest = digest_of(_patch(base, _original(base, cuts), reader), blob.size, workers)
    if base.method != DEFLATED:
        return Recipe(digest, (Fresh(0, blob.size),))
    return Recipe(digest, tuple(_pieces(base, patched, cuts)))


def _original(entry: Entry, cuts: dict[int, int]) -> Iterator[bytes]:
    """The entry's content. Fills `cuts` with the compressed offset of each place where it can be cut."""
    if entry.method != DEFLATED or not blocks.AVAILABLE:
        with entry.open() as reader:
            yield from reader.chunks()
        return

    def note(end: blocks.BlockEnd) -> None:
        if end.packed_bit % 8 == 0 and not end.final and end.offset >= next(reversed(cuts)) + _CUT_SPACING:
            cuts[end.offset] = end.packed_bit // 8

    with entry.open_packed() as packed:
        try:
            yield from blocks.inflate_blocks(packed.chunks(), note)
        except zlib_ng.error as error:
            raise entry.damaged(error) from error


def _patch(entry: Entry, original: Iterator[bytes], reader: PatchedReader) -> Iterator[bytes]:
    # The old CRC is always checked: a new one over damaged bytes would hide the damage for good.
    offset = crc = 0
    for chunk in original:
        crc = zlib_ng.crc32(chunk, crc)
        offset += len(chunk)
        if offset > entry.size:
            break
        yield reader.apply(offset - len(chunk), chunk)
    entry.ensure_intact(offset, crc)
    yield from reader.chunks(entry.size)


def _pieces(entry: Entry, blob: Patched, cuts: dict[int, int]) -> Iterator[Kept | Fresh]:
    offsets = list(cuts)
    spans: list[Fresh] = []
    for offset, data in sorted(blob.writes, key=lambda write: write[0]):
        start = offsets[bisect_right(offsets, offset) - 1]
        resume = bisect_left(offsets, offset + len(data) + _WINDOW)
        end = offsets[resume] if resume < len(offsets) else blob.size
        if spans and start <= spans[-1].end:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append(Fresh(start, end))
    kept_from = 0
    for span in spans:
        if span.start:
            yield Kept(entry, kept_from, cuts[span.start])
        yield span
        if span.end == blob.size:
            return
        kept_from = cuts[span.end]
    yield Kept(entry, kept_from, entry.packed_size)

"""Decides which compressed bytes of a member can be kept, and which must be deflated afresh.

Deflate refers back at most 32 KiB. So a stream can be cut at any block boundary that falls on a byte, and
resumed at another that lies a full window past the last changed byte. What lies between may move as a whole.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelsmith.blob import Blob, Edited, Slice
from wheelsmith.limits import KIB
from wheelsmith.run import Run
from wheelsmith.zip.digest import Digest, digest_of
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.records import DEFLATED
from wheelsmith.zip.second_pass import chunks_with_cuts

_WINDOW = 32 * KIB
# Deflating a byte takes about as long as inflating this many.
_DEFLATE_COST = 10


class Kept(NamedTuple):
    """A range of an entry's compressed bytes, to copy as it is."""

    entry: Entry
    start: int
    end: int


class Fresh(NamedTuple):
    """A range of the new content, to deflate."""

    start: int
    end: int


Pieces = tuple[Kept | Fresh, ...]


class Recipe(NamedTuple):
    """A blob's digest, and the pieces that its compressed form is put together from."""

    digest: Digest
    pieces: Pieces


def recipe_of(blob: Blob, run: Run) -> Recipe:
    """The blob's recipe, made once in a run: the SBOM needs its digest, and the writer its pieces."""
    return run.once((Recipe, blob), lambda: make_recipe(blob, run))


def find_cuts(entry: Entry, run: Run) -> None:
    """A first pass over an entry that is to be edited. It checks the CRC, and leaves the `cuts`."""
    with closing(_Pass(entry, run)) as forward:
        for data in forward.read_to(entry.size):
            run.advance(len(data))
        forward.finish()
    entry.cuts = forward.cuts if entry.method == DEFLATED else None


def known_pieces(blob: Blob) -> Pieces | None:
    """The pieces of a blob's recipe, if they can be told without reading it."""
    if isinstance(blob, Edited) and isinstance(blob.original, Entry) and blob.original.cuts is not None:
        return tuple(_pieces(blob, blob.original, blob.original.cuts))
    return None


def make_recipe(blob: Blob, run: Run) -> Recipe:
    """Read `blob` once, for its digest and for the cheapest way to compress it."""
    edited = blob if isinstance(blob, Edited) else Edited(blob, [range(blob.size)])
    entry = edited.original
    if not isinstance(entry, Entry):
        with blob.open() as reader:
            return Recipe(digest_of(reader.chunks(), blob.size, run), (Fresh(0, blob.size),))
    with closing(_Pass(entry, run)) as forward:
        digest = digest_of(_content(edited, entry, forward), blob.size, run)
    if entry.method != DEFLATED:
        return Recipe(digest, (Fresh(0, blob.size),))
    return Recipe(digest, tuple(_pieces(edited, entry, forward.cuts if entry.cuts is None else entry.cuts)))


class _Pass:
    """Reads an entry from front to back. `cuts` maps each offset where it can be cut to the compressed offset."""

    def __init__(self, entry: Entry, run: Run) -> None:
        self._entry, self._run = entry, run
        self._stream = self._checked()
        self._chunk = b""
        self.offset = 0
        self.cuts = {0: 0}

    def close(self) -> None:
        self._stream.close()

    def read_to(self, end: int) -> Iterator[bytes]:
        while self.offset < end:
            self._chunk = self._chunk or next(self._stream)
            data, self._chunk = self._chunk[: end - self.offset], self._chunk[end - self.offset :]
            self.offset += len(data)
            yield data

    def skip_to(self, offset: int) -> None:
        for _ in self.read_to(offset):
            self._run.advance(0)

    def finish(self) -> None:
        """Read the rest, and so check the CRC."""
        for _ in self._stream:
            self._run.advance(0)

    def _checked(self) -> Generator[bytes, None, None]:
        size = crc = 0
        with closing(self._unpack()) as chunks:
            for chunk in chunks:
                crc = zlib_ng.crc32(chunk, crc)
                size += len(chunk)
                if size > self._entry.size:
                    break
                yield chunk
        self._entry.ensure_intact(size, crc)

    def _unpack(self) -> Generator[bytes, None, None]:
        if self._entry.method != DEFLATED:
            with self._entry.open() as reader:
                yield from reader.chunks()
            return
        with closing(chunks_with_cuts(self._entry, self._run)) as chunks:
            for data, cuts in chunks:
                for cut in cuts:
                    self.cuts.setdefault(cut.offset, cut.packed_bit // 8)
                yield data


def _content(blob: Edited, entry: Entry, forward: _Pass) -> Iterator[bytes]:
    """The edited bytes. Ranges that come in their old order are read in the one pass, and the others by seeking."""
    reach = _worthwhile_reach(blob) if entry.is_verified else entry.size
    with entry.open() as reader:
        for part in blob.rope.parts:
            if isinstance(part, bytes):
                yield part
            elif isinstance(part, Slice):
                yield from part.chunks()
            elif forward.offset <= part.start and part.stop <= reach:
                forward.skip_to(part.start)
                yield from forward.read_to(part.stop)
            else:
                yield from reader.chunks(part.start, part.stop)
    # A new CRC over damaged bytes would hide the damage for good.
    if not entry.is_verified:
        forward.finish()


def _worthwhile_reach(blob: Edited) -> int:
    """Where to stop the pass: inflating dropped debug sections only to keep the few bytes after them does not pay."""
    ranges = sorted((part for part in blob.rope.parts if isinstance(part, range)), key=lambda part: part.stop)
    remaining = sum(map(len, ranges))
    costs = {0: _DEFLATE_COST * remaining}
    for part in ranges:
        remaining -= len(part)
        costs[part.stop] = part.stop + _DEFLATE_COST * remaining
    return min(costs, key=costs.__getitem__)


def _pieces(blob: Edited, entry: Entry, cuts: dict[int, int]) -> Iterator[Kept | Fresh]:
    """Keep, of each range of the original, what lies between its first and last usable cut. The rest is fresh."""
    cut_offsets = list(cuts)
    # Offsets in the new content: how far it is covered by pieces, and where the current part ends.
    covered = part_end = 0
    for part in blob.rope.parts:
        part_end += len(part)
        if not isinstance(part, range):
            continue
        # Nothing at the very start of a stream refers back.
        index = bisect_left(cut_offsets, part.start + _WINDOW) if part.start else 0
        if index == len(cut_offsets):
            continue
        # Offsets in the original, which `moved_by` turns into new ones and `cuts` into compressed ones.
        first_cut, last_cut = cut_offsets[index], cut_offsets[bisect_right(cut_offsets, part.stop) - 1]
        moved_by = part_end - part.stop
        # The old final block can only end the new stream too.
        is_final = part.stop == entry.size and part_end == blob.size
        if first_cut < last_cut or is_final:
            if covered < first_cut + moved_by:
                yield Fresh(covered, first_cut + moved_by)
            yield Kept(entry, cuts[first_cut], entry.packed_size if is_final else cuts[last_cut])
            if is_final:
                return
            covered = last_cut + moved_by
    yield Fresh(covered, blob.size)

"""Edited content, described without holding it: new bytes, and ranges of the original."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from wheelsmith.limits import MIB

# New bytes, or a range of the original.
Part = bytes | range


class Rope:
    """A sequence of parts that is addressed as the content which they add up to."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self.parts: list[Part] = []
        self.size = 0
        self._offsets: list[int] = []
        for part in parts:
            self.append(part)

    def append(self, part: Part) -> int:
        """Add a part at the end, and return its offset."""
        offset = self.size
        last = self.parts[-1] if self.parts else None
        if isinstance(part, range) and isinstance(last, range) and part and last.stop == part.start:
            self.parts[-1] = range(last.start, part.stop)
        elif part:
            self.parts.append(part)
            self._offsets.append(offset)
        self.size += len(part)
        return offset

    def append_zeros(self, count: int) -> None:
        """Add padding. However long, it takes the memory of one block."""
        blocks, rest = divmod(count, MIB)
        block = bytes(MIB if blocks else 0)
        for _ in range(blocks):
            self.append(block)
        self.append(bytes(rest))

    def between(self, start: int, end: int) -> Iterator[Part]:
        """The parts that make up a range of the content, cut to fit it."""
        index = max(bisect_right(self._offsets, start) - 1, 0)
        while index < len(self.parts) and (offset := self._offsets[index]) < end:
            yield self.parts[index][max(start - offset, 0) : end - offset]
            index += 1

    def overwrite(self, start: int, data: bytes) -> None:
        """Replace content that is there already."""
        end = start + len(data)
        if not 0 <= start < end <= self.size:
            raise IndexError("the bytes to replace lie outside the content")
        first, last = bisect_right(self._offsets, start) - 1, bisect_right(self._offsets, end - 1) - 1
        before = self.parts[first][: start - self._offsets[first]]
        after = self.parts[last][end - self._offsets[last] :]
        placed = [(self._offsets[first], before), (start, data), (end, after)]
        self._offsets[first : last + 1] = [offset for offset, part in placed if part]
        self.parts[first : last + 1] = [part for _, part in placed if part]

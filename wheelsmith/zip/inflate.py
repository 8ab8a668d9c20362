"""Inflates a deflate stream, in a way that can be resumed and that tells where its blocks end.

No Python binding offers zlib's `inflate(Z_BLOCK)`, so this calls the zlib-ng inside its extension module. Builds that
export no symbols (Windows) leave `FINDS_BLOCKS` false, and callers compress afresh what they would have spliced.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import c_char_p, c_int32, c_size_t, c_uint32, c_ulong, c_void_p
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from wheelsmith.blob import CHUNK, Reader

_Z_OK, _Z_STREAM_END, _Z_BUF_ERROR = 0, 1, -5
_Z_NO_FLUSH, _Z_BLOCK = 0, 5
_UNUSED_BITS, _IN_FINAL_BLOCK, _AT_BLOCK_END = 63, 64, 128
_RAW = -15
_ENDS_EARLY = "its compressed data ends early"

_library = ctypes.CDLL(zlib_ng.__file__)
FINDS_BLOCKS = hasattr(_library, "zng_inflateInit2")


class BlockEnd(NamedTuple):
    """Where a deflate block ends: in bits of the compressed stream, and in bytes of the content."""

    packed_bit: int
    offset: int
    final: bool


OnBlockEnd = Callable[[BlockEnd], object]


class Inflater(ABC):
    """A place in a deflate stream: `offset` bytes have come out of it, for `packed_offset` that went in."""

    offset = 0
    packed_offset = 0
    is_finished = False

    @abstractmethod
    def read(self, packed: Reader, size: int, on_block_end: OnBlockEnd | None = None) -> bytes:
        """The next `size` bytes, or fewer at the end of the stream. Raises `zlib_ng.error`."""

    @abstractmethod
    def copy(self) -> "Inflater":
        """Another that goes on from the same place. It holds some 40 KB."""


def new_inflater() -> Inflater:
    return _Native(None) if FINDS_BLOCKS else _Portable(zlib_ng.decompressobj(_RAW))


class _Stream(ctypes.Structure):
    """zlib-ng's `zng_stream`."""

    _fields_ = (
        ("next_in", c_char_p), ("avail_in", c_uint32), ("total_in", c_size_t),
        ("next_out", c_char_p), ("avail_out", c_uint32), ("total_out", c_size_t),
        ("msg", c_char_p), ("state", c_void_p), ("zalloc", c_void_p), ("zfree", c_void_p), ("opaque", c_void_p),
        ("data_type", c_int32), ("adler", c_uint32), ("reserved", c_ulong),
    )  # fmt: skip


class _Native(Inflater):
    """Calls zlib-ng itself. That also takes the GIL back less often than its binding does."""

    def __init__(self, original: "_Native | None") -> None:
        self._stream = _Stream()
        self._pointer = ctypes.byref(self._stream)
        self._free = partial(_library.zng_inflateEnd, self._pointer)
        if original is None:
            status = _library.zng_inflateInit2(self._pointer, _RAW)
        else:
            status = _library.zng_inflateCopy(self._pointer, original._pointer)
            self.offset, self.packed_offset = original.offset, original.packed_offset
        if status != _Z_OK:
            raise MemoryError
        # The original's input is its own.
        self._stream.avail_in = 0

    # A Ctrl-C that comes while a finalizer runs Python code is lost, so this one runs none.
    __del__ = property(attrgetter("_free"))

    def copy(self) -> Inflater:
        return _Native(self)

    def read(self, packed: Reader, size: int, on_block_end: OnBlockEnd | None = None) -> bytes:
        stream, start = self._stream, self.offset
        # zlib-ng fills this in place, before anything else has seen it.
        output = bytes(size)
        stream.next_out, stream.avail_out = output, size
        while not self.is_finished:
            if not stream.avail_in:
                piece = packed.read(self.packed_offset, min(size + 1024, CHUNK))
                stream.next_in, stream.avail_in = piece, len(piece)
            offered = stream.avail_in
            status = _library.zng_inflate(self._pointer, _Z_BLOCK if on_block_end else _Z_NO_FLUSH)
            self.packed_offset += offered - stream.avail_in
            self.offset = start + size - stream.avail_out
            self.is_finished = status == _Z_STREAM_END
            if status not in (_Z_OK, _Z_STREAM_END, _Z_BUF_ERROR):
                raise zlib_ng.error(stream.msg.decode() if stream.msg else "invalid compressed data")
            if on_block_end and stream.data_type & _AT_BLOCK_END:
                bit = self.packed_offset * 8 - (stream.data_type & _UNUSED_BITS)
                on_block_end(BlockEnd(bit, self.offset, bool(stream.data_type & _IN_FINAL_BLOCK)))
            elif not stream.avail_out and (stream.avail_in or not offered):
                # The output is full, and it was not for lack of input that zlib-ng stopped. So it has passed every
                # block that ends here, and a copy made now will tell none of them again.
                break
            elif not (offered or self.is_finished):
                # There is room for more, and no input is left.
                raise zlib_ng.error(_ENDS_EARLY)
        return output[: self.offset - start]


class _Portable(Inflater):
    """Goes through the binding, and so finds no blocks."""

    def __init__(self, decompressor: Any, offset: int = 0, packed_offset: int = 0) -> None:
        self._decompressor, self.offset, self.packed_offset = decompressor, offset, packed_offset

    def copy(self) -> Inflater:
        return _Portable(self._decompressor.copy(), self.offset, self.packed_offset)

    def read(self, packed: Reader, size: int, on_block_end: OnBlockEnd | None = None) -> bytes:
        parts, end = [], self.offset + size
        while self.offset < end and not self.is_finished:
            piece = packed.read(self.packed_offset, CHUNK // 4)
            parts.append(self._decompressor.decompress(piece, end - self.offset))
            self.packed_offset += len(piece) - len(self._decompressor.unconsumed_tail)
            self.offset += len(parts[-1])
            self.is_finished = self._decompressor.eof
            if not (piece or parts[-1] or self.is_finished):
                raise zlib_ng.error(_ENDS_EARLY)
        return b"".join(parts)

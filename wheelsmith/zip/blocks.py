"""Inflates while noting where deflate blocks end.

No Python binding offers zlib's `inflate(Z_BLOCK)`, so this calls the zlib-ng inside its extension module.
Builds that export no symbols (Windows) leave `AVAILABLE` false, and callers compress afresh instead.
"""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from ctypes import c_char_p, c_int32, c_size_t, c_uint32, c_ulong, c_void_p
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelsmith.blob import CHUNK

_Z_OK, _Z_STREAM_END, _Z_BUF_ERROR, _Z_BLOCK = 0, 1, -5, 5
_UNUSED_BITS, _IN_FINAL_BLOCK, _AT_BLOCK_END = 63, 64, 128

_library = ctypes.CDLL(zlib_ng.__file__)
AVAILABLE = hasattr(_library, "zng_inflateInit2")


class _Stream(ctypes.Structure):
    """zlib-ng's `zng_stream`."""

    _fields_ = (
        ("next_in", c_char_p), ("avail_in", c_uint32), ("total_in", c_size_t),
        ("next_out", c_void_p), ("avail_out", c_uint32), ("total_out", c_size_t),
        ("msg", c_char_p), ("state", c_void_p), ("zalloc", c_void_p), ("zfree", c_void_p), ("opaque", c_void_p),
        ("data_type", c_int32), ("adler", c_uint32), ("reserved", c_ulong),
    )  # fmt: skip


class BlockEnd(NamedTuple):
    """Where a deflate block ends: in bits of the compressed stream, and in bytes of the content."""

    packed_bit: int
    offset: int
    final: bool


def inflate_blocks(packed: Iterable[bytes], note: Callable[[BlockEnd], object]) -> Iterator[bytes]:
    """Yield the inflated bytes, and call `note` at the end of each block. Raises `zlib_ng.error`."""
    stream = _Stream()
    pointer = ctypes.byref(stream)
    if _library.zng_inflateInit2(pointer, -15) != _Z_OK:
        raise MemoryError
    output = ctypes.create_string_buffer(CHUNK)
    pieces = iter(packed)
    fed = yielded = 0
    try:
        stream.next_out, stream.avail_out = ctypes.addressof(output), CHUNK
        while True:
            if not stream.avail_in:
                piece = next(pieces, b"")
                stream.next_in, stream.avail_in = piece, len(piece)
                fed += len(piece)
            status = _library.zng_inflate(pointer, _Z_BLOCK)
            if status not in (_Z_OK, _Z_STREAM_END):
                why = "its compressed data ends early" if status == _Z_BUF_ERROR else "invalid compressed data"
                raise zlib_ng.error(why)
            filled, state = CHUNK - stream.avail_out, stream.data_type
            final = False
            if state & _AT_BLOCK_END:
                final = bool(state & _IN_FINAL_BLOCK)
                note(BlockEnd((fed - stream.avail_in) * 8 - (state & _UNUSED_BITS), yielded + filled, final))
            if final or filled == CHUNK or status == _Z_STREAM_END:
                yield bytes(memoryview(output)[:filled])
                if final or status == _Z_STREAM_END:
                    return
                yielded += filled
                stream.next_out, stream.avail_out = ctypes.addressof(output), CHUNK
    finally:
        _library.zng_inflateEnd(pointer)

"""Compresses chunks that can be joined into one deflate stream, each with the compressor that suits it."""

import deflate
from isal import isal_zlib
from zlib_ng import zlib_ng

from wheelsmith.blob import Memory
from wheelsmith.limits import KIB
from wheelsmith.zip import inflate

# libdeflate's level 5 matches the size of zlib's default on host code, at over three times its speed.
_DEFAULT_LEVEL = 5
_ISAL_LEVEL = 2
# GPU code is mostly compressed already. Where a quick pass saves little, a thorough one does no better.
_DENSE = 0.85
_SAMPLES, _SAMPLE_SIZE = 8, 4 * KIB
_EMPTY_STORED_BLOCK = b"\0\0\xff\xff"
_BLOCK_HEADER_BITS = 3


def compress_chunk(data: bytes, level: int | None, last: bool) -> bytes:
    """Deflate a chunk. The result ends the stream if `last`, and otherwise ends on a byte, ready for the next."""
    if level is None and _looks_dense(data):
        quick = isal_zlib.compressobj(_ISAL_LEVEL, wbits=-15)
        packed = quick.compress(data) + quick.flush(isal_zlib.Z_FINISH if last else isal_zlib.Z_SYNC_FLUSH)
        if len(packed) > _DENSE * len(data):
            return packed
    level = _DEFAULT_LEVEL if level is None else max(level, 1)
    if last:
        return bytes(deflate.deflate_compress(data, level))
    if inflate.FINDS_BLOCKS:
        return _reopen(bytes(deflate.deflate_compress(data, level)), len(data))
    portable = zlib_ng.compressobj(level, wbits=-15)
    return bytes(portable.compress(data) + portable.flush(zlib_ng.Z_SYNC_FLUSH))


def _looks_dense(data: bytes) -> bool:
    step = len(data) // _SAMPLES
    if step < _SAMPLE_SIZE:
        return False
    sample = b"".join(data[start : start + _SAMPLE_SIZE] for start in range(0, step * _SAMPLES, step))
    return len(isal_zlib.compress(sample, _ISAL_LEVEL, -15)) > _DENSE * len(sample)


def _reopen(finished: bytes, size: int) -> bytes:
    """Make a finished stream continuable, as libdeflate cannot: unmark its final block, and pad it to a byte."""
    ends = [inflate.BlockEnd(0, 0, False)]
    inflate.new_inflater().read(Memory(finished), size, ends.append)
    final_start, final_end = ends[-2].packed_bit, ends[-1].packed_bit
    opened = bytearray(finished)
    opened[final_start // 8] &= ~(1 << final_start % 8)
    if len(opened) * 8 - final_end < _BLOCK_HEADER_BITS:
        opened.append(0)
    return b"".join((opened, _EMPTY_STORED_BLOCK))

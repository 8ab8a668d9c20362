"""CUDA's containers: a header, then entries that each have a header and a payload, and no offset to anything else."""

from mmap import mmap
from struct import Struct
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.gpu.model import Code, Container
from wheelsmith.blob import Reader

# PE cuts a name to eight letters.
SECTIONS = (".nv_fatbin", "__nv_relfatbin", ".nv_fatb")
MAGICS = ((0xBA55ED50).to_bytes(4, "little"),)
# magic, version, header size, size of the entries
_CONTAINER = Struct("<4sHHQ")
_ENTRY = Struct("<HHIQIIHHIQQQQ")
_PTX, _CUBIN = 1, 2
_KINDS = {_PTX: "compute", _CUBIN: "sm", 8: "lto"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_ANY_COMPRESSION, _LZ4, _ZSTD = 0xF000, 0x2000, 0x8000
# Level 15 saves another 1%, in five times as long.
_ZSTD_LEVEL = 9
_FIRST_BLACKWELL = 100


class _Entry(NamedTuple):
    """The fixed part of an entry's header. `size` is that of the payload with its padding."""

    kind: int
    version: int
    header_size: int
    size: int
    compressed_size: int
    options_offset: int
    minor: int
    major: int
    architecture: int
    name: int
    flags: int
    obfuscation: int
    decompressed_size: int

    @property
    def can_be_denser(self) -> bool:
        method = self.flags & _ANY_COMPRESSION
        is_known = 0 < self.compressed_size <= self.size if method == _LZ4 else not (method or self.compressed_size)
        fits = max(self.size, self.decompressed_size) <= limits.GPU_CODE_BYTES
        return is_known and fits and self.kind in (_PTX, _CUBIN) and not self.obfuscation

    @property
    def is_from_cuda_13(self) -> bool:
        """CUDA 13 writes PTX 9, and cubins of ABI 8. CUDA 12 writes those only for Blackwell."""
        if self.kind == _PTX:
            return self.major >= 9
        return self.kind == _CUBIN and (self.major, self.minor) >= (1, 8) and self.architecture < _FIRST_BLACKWELL


def read_container(reader: Reader, start: int, limit: int) -> Container | None:
    if start + _CONTAINER.size > limit:
        return None
    _, version, header_size, size = _CONTAINER.unpack(reader.read(start, _CONTAINER.size))
    position, end = start + header_size, start + header_size + size
    if header_size < _CONTAINER.size or end > limit:
        return None
    codes = []
    while version == 1 and position + _ENTRY.size <= end:
        entry = _Entry._make(_ENTRY.unpack(reader.read(position, _ENTRY.size)))
        span = range(position, position + entry.header_size + entry.size)
        if entry.header_size < _ENTRY.size or span.stop > end:
            break
        suffix = "".join(letter for flag, letter in _SUFFIXES.items() if entry.flags & flag)
        target = f"{_KINDS[entry.kind]}_{entry.architecture}{suffix}" if entry.kind in _KINDS else None
        codes.append(Code(target, span, entry.can_be_denser, bool(entry.flags & _ZSTD), entry.is_from_cuda_13))
        limits.enforce("the number of pieces of GPU code", len(codes), limits.GPU_CODE_ENTRIES)
        position = span.stop
    is_aligned = not any(len(code.span) % 8 for code in codes)
    is_understood = version == 1 and header_size == _CONTAINER.size and position == end and is_aligned
    return Container(range(start, end), tuple(codes), is_understood)


def container_header(size: int) -> bytes:
    return _CONTAINER.pack(MAGICS[0], 1, _CONTAINER.size, size)


def memory_to_recompress(reader: Reader, code: Code) -> int:
    return len(code.span) + _Entry._make(_ENTRY.unpack(reader.read(code.span.start, _ENTRY.size))).decompressed_size


def recompressed(data: bytes) -> bytes | None:
    """An entry with its payload as one zstd frame; None if that is no smaller, or the payload cannot be read."""
    # 15 ms that only recompression needs.
    import cramjam
    import zstandard

    entry = _Entry._make(_ENTRY.unpack_from(data))
    payload = memoryview(data)[entry.header_size :]
    if entry.flags & _LZ4:
        # malloc would keep so large a block for each thread.
        plain = mmap(-1, entry.decompressed_size or 1)
        try:
            size = cramjam.lz4.decompress_block_into(payload[: entry.compressed_size], plain, output_len=len(plain))
        except cramjam.DecompressionError:
            return None
        if size != entry.decompressed_size or not size:
            return None
        payload = memoryview(plain)
    # Streaming spares a buffer for the worst case, which is as large as the payload.
    compressor = zstandard.ZstdCompressor(_ZSTD_LEVEL).compressobj(len(payload))
    frame = compressor.compress(payload), compressor.flush()
    size = sum(map(len, frame))
    padding = bytes(-size % 8)
    if size + len(padding) >= entry.size:
        return None
    flags = entry.flags & ~_LZ4 | _ZSTD
    header = entry._replace(size=size + len(padding), compressed_size=size, flags=flags, decompressed_size=len(payload))
    return b"".join([_ENTRY.pack(*header), data[_ENTRY.size : entry.header_size], *frame, padding])

"""Lists the GPU targets in CUDA and HIP fat binaries, with the bytes that each takes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from struct import Struct

from zlib_ng import zlib_ng

from wheelsmith.binary.elf.image import Image, decode
from wheelsmith.blob import Reader
from wheelsmith.errors import ElfError
from wheelsmith.limits import KIB, MIB

_CUDA_MAGIC = (0xBA55ED50).to_bytes(4, "little")
# magic, version, header size, size of the entries
_CUDA_CONTAINER = Struct("<4sHHQ")
# kind, header size, payload size, architecture, flags
_CUDA_ENTRY = Struct("<H2xIQ12xI8xQ")
_CUDA_KINDS = {1: "compute", 2: "sm", 8: "lto"}
_CUDA_SUFFIXES = {0x100000: "a", 0x200000: "f"}

_HIP_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_HIP_COMPRESSED_MAGIC = b"CCOB"
# magic, version, method; then by version: total size, raw size, hash
_HIP_COMPRESSED = Struct("<4sHH")
_HIP_SIZES = {1: Struct("<IQ"), 2: Struct("<IIQ"), 3: Struct("<QQQ")}
# offset, size, length of the identifier
_HIP_ENTRY = Struct("<QQQ")
_HIP_TARGET = re.compile(r"gfx[^\s]+")
_HIP_HEADER_BYTES = 64 * KIB
_SEARCH_STEP = 64 * KIB


def gpu_targets(reader: Reader, tick: Callable[[], object] = lambda: None) -> dict[str, int]:
    """Sum the bytes for each target: `sm_90a` for machine code, `compute_90` for PTX, `gfx942` for AMD's.

    `tick` is called often, so that the caller can stop a long walk.
    """
    image = Image(reader)
    sizes: Counter[str] = Counter()
    for names, walk in (((".nv_fatbin", "__nv_relfatbin"), _cuda_entries), ((".hip_fatbin",), _hip_entries)):
        for section in image.sections_named(*names)[: len(names)]:
            if section.offset + section.size > reader.size:
                raise ElfError("it is truncated: its GPU code lies past the end of the file")
            for target, size in walk(reader, section.offset, section.offset + section.size):
                sizes[target] += size
                tick()
    return dict(sizes)


def _find(reader: Reader, magics: tuple[bytes, ...], start: int, end: int) -> int:
    """The next container after any padding, or `end`."""
    if start < end and reader.read(start, max(map(len, magics))).startswith(magics):
        return start
    for offset in range(start, end, _SEARCH_STEP):
        window = reader.read(offset, min(_SEARCH_STEP + len(_HIP_MAGIC), end - offset))
        if hits := [hit for magic in magics if (hit := window.find(magic)) >= 0]:
            return offset + min(hits)
    return end


def _cuda_entries(reader: Reader, start: int, end: int) -> Iterator[tuple[str, int]]:
    while (start := _find(reader, (_CUDA_MAGIC,), start, end)) + _CUDA_CONTAINER.size <= end:
        _, version, header_size, size = _CUDA_CONTAINER.unpack(reader.read(start, _CUDA_CONTAINER.size))
        container_end = start + header_size + size
        if version != 1 or header_size < _CUDA_CONTAINER.size or container_end > end:
            start += len(_CUDA_MAGIC)
            continue
        start += header_size
        while start + _CUDA_ENTRY.size <= container_end:
            kind, header_size, size, number, flags = _CUDA_ENTRY.unpack(reader.read(start, _CUDA_ENTRY.size))
            if header_size < _CUDA_ENTRY.size or start + header_size + size > container_end:
                break
            if kind in _CUDA_KINDS:
                suffix = "".join(letter for flag, letter in _CUDA_SUFFIXES.items() if flags & flag)
                yield f"{_CUDA_KINDS[kind]}_{number}{suffix}", header_size + size
            start += header_size + size
        start = container_end


def _hip_entries(reader: Reader, start: int, end: int) -> Iterator[tuple[str, int]]:
    while (start := _find(reader, (_HIP_MAGIC, _HIP_COMPRESSED_MAGIC), start, end)) < end:
        head = reader.read(start, min(_HIP_HEADER_BYTES, end - start))
        if head.startswith(_HIP_MAGIC):
            entries = list(_bundle_entries(head))
            length = max((offset + size for _, offset, size in entries), default=0)
            yield from ((target, size) for target, _, size in entries if target and length <= end - start)
        else:
            header, length = _open_compressed_bundle(reader, head, start, end)
            entries = list(_bundle_entries(header))
            # The targets are compressed together, so each is charged its share.
            total = sum(size for _, _, size in entries) or 1
            yield from ((target, length * size // total) for target, _, size in entries if target)
        if length < len(_HIP_MAGIC):
            return
        start += length


def _bundle_entries(header: bytes) -> Iterator[tuple[str | None, int, int]]:
    if not header.startswith(_HIP_MAGIC):
        return
    position = len(_HIP_MAGIC) + 8
    for _ in range(int.from_bytes(header[len(_HIP_MAGIC) : position], "little")):
        if position + _HIP_ENTRY.size > len(header):
            return
        offset, size, length = _HIP_ENTRY.unpack_from(header, position)
        position += _HIP_ENTRY.size + length
        target = _HIP_TARGET.search(decode(header[position - length : position]))
        yield target[0] if target else None, offset, size


def _open_compressed_bundle(reader: Reader, head: bytes, start: int, end: int) -> tuple[bytes, int]:
    """The start of the bundle inside, and the length of the compressed one."""
    import zstandard  # 10 ms that only recent ROCm libraries need

    _, version, method = _HIP_COMPRESSED.unpack_from(head.ljust(_HIP_COMPRESSED.size))
    sizes = _HIP_SIZES.get(version)
    if sizes is None or len(head) < _HIP_COMPRESSED.size + sizes.size:
        return b"", 0
    payload = start + _HIP_COMPRESSED.size + sizes.size
    if version == 1:
        stop = _find(reader, (_HIP_COMPRESSED_MAGIC + b"\1\0",), payload, end)
    else:
        stop = min(start + sizes.unpack_from(head, _HIP_COMPRESSED.size)[0], end)
    packed = reader.read(payload, max(0, min(stop - payload, MIB // 4)))
    try:
        if method == 0:
            return zlib_ng.decompressobj().decompress(packed, _HIP_HEADER_BYTES), stop - start
        return zstandard.ZstdDecompressor().stream_reader(packed).read(_HIP_HEADER_BYTES), stop - start
    except (zlib_ng.error, zstandard.ZstdError):
        return b"", stop - start

"""HIP's containers, which Clang calls offload bundles: a table of offsets, then the codes. All may be compressed."""

import hashlib
import re
from collections.abc import Collection, Iterator
from struct import Struct
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelsmith import limits
from wheelsmith.binary.elf.image import decode
from wheelsmith.binary.gpu.model import Code, Container, walk
from wheelsmith.blob import CHUNK, Part, Reader, Rope
from wheelsmith.limits import KIB, MIB

SECTIONS = (".hip_fatbin", ".hip_fat")
_PLAIN, _COMPRESSED = MAGICS = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
# magic, version, method; then by version: total size, plain size, hash
_COMPRESSED_HEADER = Struct("<4sHH")
_SIZES = {1: Struct("<IQ"), 2: Struct("<IIQ"), 3: Struct("<QQQ")}
_ZLIB, _ZSTD = 0, 1
_ZSTD_LEVEL = 9
# offset, size, length of the identifier
_ROW = Struct("<QQQ")
_TARGET = re.compile(r"gfx[^\s]+")
_LONGEST_TABLE = 64 * KIB
_LARGEST_ALIGNMENT = 4 * KIB


class _Row(NamedTuple):
    """A row of the table. The offset counts from the start of the plain bundle."""

    offset: int
    size: int
    identifier: bytes

    @property
    def target(self) -> str | None:
        found = _TARGET.search(decode(self.identifier))
        return found[0] if found else None


class _Compressed(NamedTuple):
    """The header of a compressed bundle. `payload` is where in the file the compressed bytes lie."""

    version: int
    method: int
    payload: range


def read_container(reader: Reader, start: int, limit: int) -> Container | None:
    if reader.read(start, len(_COMPRESSED)) == _COMPRESSED:
        return _read_compressed(reader, start, limit)
    rows, table_size = _rows(reader.read(start, min(_LONGEST_TABLE, limit - start)))
    end = start + max((row.offset + row.size for row in rows), default=0)
    if not start + table_size <= end <= limit or not rows:
        return None
    codes = tuple(Code(row.target, range(start + row.offset, start + row.offset + row.size)) for row in rows)
    return Container(range(start, end), codes, _is_in_order(rows, table_size))


def _rows(table: bytes) -> tuple[list[_Row], int]:
    """The rows and the size of their table. There are none if it is not whole."""
    rows, position = [], len(_PLAIN) + 8
    for _ in range(int.from_bytes(table[len(_PLAIN) : position], "little") if table.startswith(_PLAIN) else 0):
        if position + _ROW.size > len(table):
            return [], 0
        offset, size, length = _ROW.unpack_from(table, position)
        position += _ROW.size + length
        rows.append(_Row(offset, size, table[position - length : position]))
    return (rows, position) if position <= len(table) else ([], 0)


def _is_in_order(rows: list[_Row], table_size: int) -> bool:
    filled = [row for row in rows if row.size]
    ends = [table_size, *(row.offset + row.size for row in filled)]
    return bool(rows) and all(end <= row.offset for end, row in zip(ends, filled, strict=False))


def _compressed_header(reader: Reader, start: int, limit: int) -> _Compressed | None:
    head = reader.read(start, min(_COMPRESSED_HEADER.size + _SIZES[3].size, limit - start))
    _, version, method = _COMPRESSED_HEADER.unpack_from(head.ljust(_COMPRESSED_HEADER.size))
    sizes = _SIZES.get(version)
    if sizes is None or len(head) < _COMPRESSED_HEADER.size + sizes.size:
        return None
    payload = start + _COMPRESSED_HEADER.size + sizes.size
    if version == 1:
        # It does not give its size, so it is taken to reach to the next.
        following = walk(reader, range(payload, limit), (_COMPRESSED + b"\1\0",), _mark)
        end = next((one.span.start for one in following if one), limit)
    else:
        end = start + sizes.unpack_from(head, _COMPRESSED_HEADER.size)[0]
    return _Compressed(version, method, range(payload, end)) if payload <= end <= limit else None


def _mark(_: Reader, start: int, limit: int) -> Container:
    return Container(range(start, limit), ())


def _read_compressed(reader: Reader, start: int, limit: int) -> Container | None:
    header = _compressed_header(reader, start, limit)
    if header is None:
        return None
    rows, table_size = _rows(_Plain(reader, header).read(0, _LONGEST_TABLE))
    # The codes are compressed together, so each is charged its share.
    span, total = range(start, header.payload.stop), sum(row.size for row in rows) or 1
    codes = tuple(Code(row.target, span[: len(span) * row.size // total]) for row in rows)
    return Container(span, codes, header.version > 1 and _is_in_order(rows, table_size))


class _Plain:
    """Reads a compressed bundle forwards, without holding it. It ends early where the bundle is damaged."""

    def __init__(self, reader: Reader, header: _Compressed) -> None:
        self._chunks = _decompressed(reader, header)
        self._offset, self._held = 0, b""

    def read(self, offset: int, size: int) -> bytes:
        """`offset` is never before that of the last call."""
        pieces = []
        while True:
            pieces.append(self._held[max(offset - self._offset, 0) : max(offset + size - self._offset, 0)])
            if self._offset + len(self._held) >= offset + size or not (chunk := next(self._chunks, b"")):
                return b"".join(pieces)
            self._offset, self._held = self._offset + len(self._held), chunk


class _Source:
    """A range of a reader as a file, for zstandard."""

    def __init__(self, reader: Reader, span: range) -> None:
        self._reader, self._left = reader, span

    def read(self, size: int) -> bytes:
        span, self._left = self._left[:size], self._left[size:]
        return self._reader.read(span.start, len(span))


def _decompressed(reader: Reader, header: _Compressed) -> Iterator[bytes]:
    """The first chunk holds the whole table."""
    import zstandard  # 10 ms that only recent ROCm libraries need

    source = _Source(reader, header.payload)
    try:
        if header.method == _ZSTD:
            stream = zstandard.ZstdDecompressor(max_window_size=128 * MIB).stream_reader(source)  # type: ignore[arg-type]
            yield stream.read(_LONGEST_TABLE)
            yield from iter(lambda: stream.read(CHUNK), b"")
        inflater = zlib_ng.decompressobj()
        while header.method == _ZLIB and (data := inflater.unconsumed_tail or source.read(CHUNK)) and not inflater.eof:
            yield inflater.decompress(data, CHUNK)
    except (zlib_ng.error, zstandard.ZstdError):
        return


def pruned(reader: Reader, container: Container, kept: Collection[int]) -> list[Part] | None:
    """The container with only the codes of these indexes; None if it cannot be written anew."""
    start, limit = container.span.start, container.span.stop
    header = _compressed_header(reader, start, limit) if reader.read(start, len(_COMPRESSED)) == _COMPRESSED else None
    if header is None:
        parts = _laid_out(reader.read(start, min(_LONGEST_TABLE, limit - start)), kept).parts
        return [range(start + one.start, start + one.stop) if isinstance(one, range) else one for one in parts]
    import zstandard

    plain = _Plain(reader, header)
    rope = _laid_out(plain.read(0, _LONGEST_TABLE), kept)
    if rope.size > limits.GPU_CODE_BYTES:
        return None
    compressor = zstandard.ZstdCompressor(_ZSTD_LEVEL).compressobj(rope.size)
    pieces, digest = [], hashlib.md5(usedforsecurity=False)
    for part in rope.parts:
        data = (
            part if isinstance(part, bytes) else plain.read(part.start, len(part)) if isinstance(part, range) else b""
        )
        if len(data) != len(part):
            return None
        digest.update(data)
        pieces.append(compressor.compress(data))
    packed, sizes = b"".join([*pieces, compressor.flush()]), _SIZES[header.version]
    total = _COMPRESSED_HEADER.size + sizes.size + len(packed)
    numbers = sizes.pack(total, rope.size, int.from_bytes(digest.digest()[:8], "little"))
    return [_COMPRESSED_HEADER.pack(_COMPRESSED, header.version, _ZSTD) + numbers + packed]


def _laid_out(table: bytes, kept: Collection[int]) -> Rope:
    """A plain bundle of some rows, as ranges of the old one. Each code stays as aligned as it was."""
    rows = [row for index, row in enumerate(_rows(table)[0]) if index in kept]
    new_table = _PLAIN + len(rows).to_bytes(8, "little")
    rope = Rope([bytes(len(new_table) + sum(_ROW.size + len(row.identifier) for row in rows))])
    for row in rows:
        rope.append_zeros(-rope.size % min(row.offset & -row.offset or 1, _LARGEST_ALIGNMENT))
        offset = rope.append(range(row.offset, row.offset + row.size))
        new_table += _ROW.pack(offset, row.size, len(row.identifier)) + row.identifier
    rope.overwrite(0, new_table)
    return rope

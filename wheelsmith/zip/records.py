"""The records of a zip file (PKWARE's APPNOTE, section 4.3)."""

import time
from collections.abc import Iterator
from struct import Struct

STORED, DEFLATED, BZIP2, LZMA = 0, 8, 12, 14
ENCRYPTED, HAS_DESCRIPTOR, UTF8_NAME = 0x1, 0x8, 0x800
ZIP64_EXTRA = 0x0001
MAX16, MAX32 = 0xFFFF, 0xFFFFFFFF

LOCAL_MAGIC, CENTRAL_MAGIC, END_MAGIC = b"PK\3\4", b"PK\1\2", b"PK\5\6"
END64_MAGIC, LOCATOR_MAGIC = b"PK\6\6", b"PK\6\7"

# magic, version, flags, method, time and date, CRC, packed size, size, lengths of name and extra
LOCAL = Struct("<4sHHHIIIIHH")
# magic, creator, then as LOCAL, then comment length, disk, internal and external attributes, offset
CENTRAL = Struct("<4sHHHHIIIIHHHHHII")
# magic, two disk numbers, entries on this disk and in all, size and offset of the directory, comment length
END = Struct("<4sHHHHIIH")
# magic, size of the rest, creator, version, then as END without the comment
END64 = Struct("<4sQHHIIQQQQ")
# magic, disk, offset of END64, number of disks
LOCATOR = Struct("<4sIQI")
EXTRA_HEADER = Struct("<HH")

_FIRST_SECOND, _LAST_SECOND = 315532800, 4354819198


def dos_time(epoch: int) -> int:
    """Date and time as one little-endian word, clamped to the years 1980 to 2107 that it can hold."""
    year, month, day, hour, minute, second, *_ = time.gmtime(min(max(epoch, _FIRST_SECOND), _LAST_SECOND))
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset + EXTRA_HEADER.size <= len(extra):
        kind, size = EXTRA_HEADER.unpack_from(extra, offset)
        offset += EXTRA_HEADER.size + size
        yield kind, extra[offset - size : offset]


def widen(values: list[int], extra: bytes) -> list[int]:
    """Replace each overflowed 32-bit value by the next one of the Zip64 extra field."""
    wide = dict(extra_fields(extra)).get(ZIP64_EXTRA, b"")
    numbers = (int.from_bytes(wide[at : at + 8], "little") for at in range(0, len(wide) - 7, 8))
    return [next(numbers, value) if value == MAX32 else value for value in values]

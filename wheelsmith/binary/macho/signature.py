"""Code signatures: directories with a hash of each page. An ad hoc one has no certificate, so anyone can make it."""

import hashlib
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from wheelsmith.binary.macho.image import CODE_SIGNATURE, PROGRAM, Slice
from wheelsmith.binary.model import Fault, Signature
from wheelsmith.binary.tables import encode
from wheelsmith.blob import Reader

# In the load command: offset and size.
PLACE = Struct("<8xII")
# The signature itself is big-endian. magic, size, number of blobs; then for each its slot and offset
_CONTAINER, _INDEX = Struct(">III"), Struct(">II")
# magic, size, version, flags, offsets of the hashes and the name, numbers of special and of page hashes, bytes covered,
# size and kind of a hash, the page size as a power of two
_DIRECTORY = Struct(">9IBBxB4x")
# What version 0x20400 adds, which ends in the offset, size and flags of the code's segment.
_LATER_FIELDS = Struct(">20xQQQ")
_CONTAINER_MAGIC, _DIRECTORY_MAGIC, _VERSION = 0xFADE0CC0, 0xFADE0C02, 0x20400
_DIRECTORY_SLOTS = (0, *range(0x1000, 0x1005))
# With the second flag, Apple's tools sign again after they have edited the file.
_AD_HOC, _BY_LINKER = 0x2, 0x20000
_SHA256 = 2
_HASHES = {1: (hashlib.sha1, 20), _SHA256: (hashlib.sha256, 32), 3: (hashlib.sha256, 20), 4: (hashlib.sha384, 48)}
_PAGE_POWERS = range(12, 17)
_MOST_BLOBS = 16


class Directory(NamedTuple):
    """A code directory, whose page hashes lie at `hashes` in the slice. They cover all before the signature."""

    is_ad_hoc: bool
    hashes: range
    covered: int
    hash_kind: int = _SHA256
    page_power: int = _PAGE_POWERS[0]

    def hashes_of(self, reader: Reader, start: int = 0) -> bytes:
        """What they must be, for a slice that starts there."""
        (function, size), page = _HASHES[self.hash_kind], 1 << self.page_power
        chunks = (memoryview(chunk) for chunk in reader.chunks(start, start + self.covered))
        pages = (chunk[offset : offset + page] for chunk in chunks for offset in range(0, len(chunk), page))
        return b"".join(function(one).digest()[:size] for one in pages)


def signature_span(image: Slice) -> range | None:
    commands = image.commands_of(CODE_SIGNATURE)
    offset, size = commands[0].fields(PLACE) if commands else (0, 0)
    return range(offset, offset + size) if commands else None


def directories(image: Slice) -> list[Directory]:
    """There are none if it is unsigned, or if one of them cannot be right."""
    span = signature_span(image)
    if span is None or len(span) < _CONTAINER.size or span.stop > len(image.span):
        return []
    magic, _, count = _CONTAINER.unpack(image.read(span.start, _CONTAINER.size))
    if magic != _CONTAINER_MAGIC or count > _MOST_BLOBS or _CONTAINER.size + count * _INDEX.size > len(span):
        return []
    index = _INDEX.iter_unpack(image.read(span.start + _CONTAINER.size, count * _INDEX.size))
    found = [_directory(image, span, span.start + offset) for slot, offset in index if slot in _DIRECTORY_SLOTS]
    return [one for one in found if one] if all(found) else []


def _directory(image: Slice, signature: range, start: int) -> Directory | None:
    if start + _DIRECTORY.size > signature.stop:
        return None
    magic, _, _, flags, offset, _, _, count, covered, size, kind, power = _DIRECTORY.unpack(
        image.read(start, _DIRECTORY.size)
    )
    hashes = range(start + offset, start + offset + count * size)
    is_known = magic == _DIRECTORY_MAGIC and kind in _HASHES and size == _HASHES[kind][1] and power in _PAGE_POWERS
    is_whole = covered == signature.start and count == _pages(covered, power) and hashes.stop <= signature.stop
    return Directory(bool(flags & _AD_HOC), hashes, covered, kind, power) if is_known and is_whole and hashes else None


def _pages(size: int, power: int) -> int:
    return (size + (1 << power) - 1) >> power


def kind_of(image: Slice) -> Signature | None:
    found = directories(image)
    return ("ad hoc" if found[0].is_ad_hoc else "certificate") if found else None


def faults_of(image: Slice) -> Iterator[Fault]:
    """It takes a pass over the slice. Whether a certificate vouches for the hashes is for macOS to say."""
    found, start = directories(image), image.span.start
    if signature_span(image) is None:
        yield from [Fault.UNSIGNED] if image.processor == "arm64" else []
    elif not found or any(
        one.hashes_of(image.reader, start) != image.read(one.hashes.start, len(one.hashes)) for one in found
    ):
        yield Fault.STALE_SIGNATURE


def blank_signature(image: Slice, name: str, offset: int) -> tuple[bytes, Directory]:
    """An ad hoc signature to lie at an offset, laid out as a linker's, with its hashes still to be filled in."""
    identifier, power, hash_size = encode(name) + b"\0", _PAGE_POWERS[0], _HASHES[_SHA256][1]
    start, fixed_size = _CONTAINER.size + _INDEX.size + 4, _DIRECTORY.size + _LATER_FIELDS.size
    identifier += bytes(-(start + fixed_size + len(identifier)) % 16)
    count, hashes = _pages(offset, power), fixed_size + len(identifier)
    size = hashes + count * hash_size
    flags = _AD_HOC | _BY_LINKER
    directory = _DIRECTORY.pack(
        _DIRECTORY_MAGIC, size, _VERSION, flags, hashes, fixed_size, 0, count, offset, hash_size, _SHA256, power
    )
    code = next(((one.offset, one.file_size) for one in image.segments if one.name == b"__TEXT"), (0, 0))
    directory += _LATER_FIELDS.pack(*code, image.kind == PROGRAM) + identifier
    container = _CONTAINER.pack(_CONTAINER_MAGIC, start + size, 1) + _INDEX.pack(0, start)
    data = container.ljust(start, b"\0") + directory.ljust(size, b"\0")
    return data, Directory(True, range(offset + start + hashes, offset + len(data)), offset)

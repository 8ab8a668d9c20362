"""Finds what PyPI and uv, which read a zip file front to back, refuse in its framing."""

import re
from collections import Counter
from collections.abc import Iterator
from io import BufferedReader

from wheelsmith.blob import CHUNK, DiskFile, Reader
from wheelsmith.zip import records as zip_
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.reader import Directory, central_records, locate_directory
from wheelsmith.zip.records import END, END64, LOCAL, LOCATOR, MAX16, MAX32

REFUSED_IN_NAMES = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_UNICODE_PATH_EXTRA = 0x7075
_ZIP64_EXTRA_LENGTHS = (0, 8, 16, 24, 28)


def framing_faults(file: DiskFile) -> Iterator[tuple[str, str | None]]:
    """Describe each fault, and name the member that has it, if any does."""
    with file.open() as reader:
        directory = locate_directory(reader)
        records = sorted(central_records(file, reader, directory), key=lambda record: record[0].header_offset)
        for fault in _end_faults(reader, directory, len(records)):
            yield fault, None
    for name, count in Counter(entry.name for entry, _, _ in records).items():
        if count > 1:
            yield "a name is used twice", name
    expected: int | None = 0
    with file.handle(CHUNK // 16) as handle:
        for entry, flags, comment_length in records:
            if expected not in (None, entry.header_offset):
                yield "there are stray bytes before a member", entry.name
            if comment_length:
                yield "a member has a comment", entry.name
            if entry.method not in (zip_.STORED, zip_.DEFLATED):
                yield "a member is neither stored nor deflated", entry.name
            if REFUSED_IN_NAMES.search(entry.name):
                yield "a name has a control character", entry.name
            if not (entry.name.isascii() or flags & zip_.UTF8_NAME):
                yield "a name is not marked as UTF-8", entry.name
            payload = entry.seek_payload(handle)
            for fault in _local_faults(handle, entry, payload):
                yield fault, entry.name
            expected = None if flags & zip_.HAS_DESCRIPTOR else payload + entry.packed_size
    if expected not in (None, directory.offset):
        yield "there are stray bytes before the zip directory", None


def _end_faults(reader: Reader, directory: Directory, entries: int) -> Iterator[str]:
    *_, on_disk, in_all, _, _, comment_length = END.unpack(reader.read(directory.end_offset, END.size))
    if directory.end_offset + END.size + comment_length != reader.size:
        yield "there are stray bytes after the end record"
    if directory.entries != entries or not {on_disk, in_all} <= {entries, MAX16}:
        yield "the end record gives a wrong number of members"
    end64_offset = directory.offset + directory.size
    if end64_offset != directory.end_offset:
        located = LOCATOR.unpack(reader.read(end64_offset + END64.size, LOCATOR.size))[2]
        if located != end64_offset:
            yield "the Zip64 locator points elsewhere than the Zip64 end record"


def _local_faults(handle: BufferedReader, entry: Entry, payload: int) -> Iterator[str]:
    handle.seek(entry.header_offset)
    header = handle.read(payload - entry.header_offset)
    _, _, flags, method, _, crc, packed_size, size, name_length, _ = LOCAL.unpack_from(header)
    if extra := header[LOCAL.size + name_length :]:
        yield from _extra_faults(extra, method)
        if MAX32 in (size, packed_size):
            size, packed_size = zip_.widen([size, packed_size], extra)
    if header[LOCAL.size : LOCAL.size + name_length] != entry.name.encode():
        yield "the local header and the directory disagree on a name"
    if flags & zip_.HAS_DESCRIPTOR:
        yield "a member has a data descriptor"
    elif (method, crc, packed_size, size) != (entry.method, entry.crc, entry.packed_size, entry.size):
        yield "the local header and the directory disagree on method, CRC or size"


def _extra_faults(extra: bytes, method: int) -> Iterator[str]:
    fields = list(zip_.extra_fields(extra))
    kinds = [kind for kind, _ in fields]
    declared = 0
    for _ in fields:
        declared += zip_.EXTRA_HEADER.size + zip_.EXTRA_HEADER.unpack_from(extra, declared)[1]
    if declared != len(extra) or max(kinds.count(zip_.ZIP64_EXTRA), kinds.count(_UNICODE_PATH_EXTRA)) > 1:
        yield "a local header has a malformed extra field"
    wide = len(dict(fields).get(zip_.ZIP64_EXTRA, b""))
    if wide not in _ZIP64_EXTRA_LENGTHS or (wide == 8 and method != zip_.STORED):
        yield "a local header has a Zip64 field of the wrong length"

"""One pass over a wheel's members, for their hashes and their ELF facts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from operator import attrgetter
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.archive.blob import CHUNK, Blob, Memory, Reader
from wheelsmith.archive.digest import Digest, digest_of, encode_hash, sha256_of
from wheelsmith.archive.entry import SMALL, Entry
from wheelsmith.elf.facts import Facts, read_facts
from wheelsmith.elf.records import MAGIC
from wheelsmith.errors import ElfError, InvalidWheelError, LimitError
from wheelsmith.opening import Wheel, read_text
from wheelsmith.wheel.record import SIGNATURES, Record, parse_record, trusted_sha256
from wheelsmith.workers import Workers

LIBRARY_NAME = re.compile(r"\.so(\.\d[\w.]*)?$")
# Below this size the interpreter's work outweighs zlib's, and two threads only fight over the GIL.
_TINY = 16 * limits.KIB
_BATCH_BYTES = 8 * limits.MIB
_STRONG_HASHES = frozenset({"sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"})


class Stale(NamedTuple):
    member: str
    text: str


class Contents(NamedTuple):
    """`digests` is verified or, if nobody asked for that, what RECORD claims."""

    wheel: Wheel
    digests: dict[str, Digest]
    binaries: dict[str, Facts]
    damaged: dict[str, InvalidWheelError | ElfError]
    stale: tuple[Stale, ...]

    def ensure_undamaged(self) -> None:
        if self.damaged:
            raise self.damaged[min(self.damaged)]


def facts_of(name: str, reader: Reader) -> Facts | None:
    """A file that starts like ELF and is not, such as a test's sample, is data unless it is named as a library."""
    try:
        return read_facts(reader) if reader.read(0, len(MAGIC)) == MAGIC else None
    except LimitError as error:
        raise LimitError(f"in `{name}`, {error.cause}") from error
    except ElfError as error:
        if LIBRARY_NAME.search(name):
            raise ElfError(f"`{name}` is a damaged ELF file: {error.cause}") from error
        return None


def read_blob(name: str, blob: Blob, hashed: bool, elf: bool, workers: Workers) -> tuple[Digest | None, Facts | None]:
    """Reading the facts right after hashing finds the tables cached, or a checkpoint away."""
    with blob.open() as reader:
        digest = digest_of(reader.chunks(), blob.size, workers) if hashed else None
        if digest and isinstance(blob, Entry):
            blob.ensure_intact(digest.size, digest.crc)
        facts = facts_of(name, reader) if elf else None
    workers.advance(0 if hashed else blob.size)
    return digest, facts


def scan(wheel: Wheel, workers: Workers, *, verify: bool, elf: bool) -> Contents:
    contents = Contents(wheel, {}, {}, {}, ())
    record: Record = {}
    if verify or elf:
        workers.begin(f"Reading {wheel.file.path.name}", sum(entry.size for entry in wheel.entries.values()))
        workers.map(partial(_scan_batch, contents, verify, elf, workers), _batches(wheel.entries))
    record_path = f"{wheel.dist_info}/RECORD"
    if record_path in wheel.entries and record_path not in contents.damaged:
        record = parse_record(read_text(record_path, wheel.entries[record_path], limits.RECORD_BYTES))
    if not verify:
        for name, entry in wheel.entries.items():
            if sha256 := trusted_sha256(record.get(name), entry.size):
                contents.digests[name] = Digest(entry.size, entry.crc, sha256)
    stale = tuple(_stale_rows(contents, record, record_path)) if verify else ()
    return contents._replace(binaries=dict(sorted(contents.binaries.items())), stale=stale)


def _batches(entries: dict[str, Entry]) -> list[list[tuple[str, Entry]]]:
    """Work for one thread each, the longest first."""
    tiny: list[tuple[str, Entry]] = []
    batches: list[list[tuple[str, Entry]]] = []
    room = 0
    for item in entries.items():
        size = item[1].size
        if size < _TINY:
            tiny.append(item)
        elif size > room:
            batches.append([item])
            room = _BATCH_BYTES - size
        else:
            batches[-1].append(item)
            room -= size
    size_of = attrgetter("size")
    batches.sort(key=lambda batch: -sum(size_of(entry) for _, entry in batch))
    return [*batches[:1], tiny, *batches[1:]]


def _scan_batch(contents: Contents, verify: bool, elf: bool, workers: Workers, batch: list[tuple[str, Entry]]) -> None:
    with contents.wheel.file.handle(CHUNK // 8) as handle:
        for name, entry in batch:
            try:
                digest, facts = _scan_member(name, entry, handle, verify, elf, workers)
            except (InvalidWheelError, ElfError) as error:
                contents.damaged[name] = error
                continue
            if digest:
                contents.digests[name] = digest
            if facts:
                contents.binaries[name] = facts


def _scan_member(
    name: str, entry: Entry, handle: BufferedReader, verify: bool, elf: bool, workers: Workers
) -> tuple[Digest | None, Facts | None]:
    if not verify and entry.peek(handle, len(MAGIC)) != MAGIC:
        workers.advance(entry.size)
        return None, None
    if entry.size > SMALL:
        return read_blob(name, entry, verify, elf, workers)
    data = entry.read_small(handle)
    workers.advance(entry.size)
    facts = facts_of(name, Memory(data)) if elf and data.startswith(MAGIC) else None
    return Digest(entry.size, entry.crc, sha256_of(data)) if verify else None, facts


def _stale_rows(contents: Contents, record: Record, record_path: str) -> Iterable[Stale]:
    wheel = contents.wheel
    if record_path not in wheel.entries:
        return [Stale(record_path, "RECORD is missing")]
    if record_path in contents.damaged:
        return []
    unlisted = {record_path, *(f"{wheel.dist_info}/{name}" for name in SIGNATURES)}
    absent = [name for name in record.keys() - wheel.entries.keys() if not name.endswith("/")]
    return sorted(
        [
            *_wrong_rows(contents, record, unlisted),
            *(Stale(name, f"RECORD lists `{name}`, which the wheel does not hold") for name in absent),
        ]
    )


def _wrong_rows(contents: Contents, record: Record, unlisted: set[str]) -> Iterator[Stale]:
    for name, (size, _, sha256) in contents.digests.items():
        row = record.get(name)
        if row == ("sha256=" + sha256, str(size)) or name in unlisted:
            continue
        if row is None:
            yield Stale(name, f"RECORD does not list `{name}`")
        elif row[1] not in ("", str(size)):
            yield Stale(name, f"RECORD has a wrong size for `{name}`")
        elif not _has_hash(contents.wheel.entries[name], row[0], sha256):
            yield Stale(name, f"RECORD has a wrong hash for `{name}`")


def _has_hash(entry: Entry, claimed: str, sha256: str) -> bool:
    algorithm, _, value = claimed.rstrip("=").partition("=")
    if algorithm not in _STRONG_HASHES:
        return (algorithm, value) == ("sha256", sha256)
    hasher = hashlib.new(algorithm)
    with entry.open() as reader:
        for chunk in reader.chunks():
            hasher.update(chunk)
    return encode_hash(hasher.digest()) == value

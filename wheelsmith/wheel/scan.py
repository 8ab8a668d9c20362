"""One pass over a wheel's members, for their hashes and their ELF facts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.elf.facts import read_facts
from wheelsmith.binary.elf.records import MAGIC
from wheelsmith.binary.fatbin import gpu_targets
from wheelsmith.binary.model import Facts
from wheelsmith.blob import CHUNK, Blob, Memory, Reader
from wheelsmith.errors import ElfError, InvalidWheelError, LimitError
from wheelsmith.run import Run
from wheelsmith.wheel.reader import Wheel, read_text
from wheelsmith.wheel.record import SIGNATURES, Record, parse_record, trusted_sha256
from wheelsmith.zip.digest import Digest, digest_of, encode_hash, sha256_of
from wheelsmith.zip.entry import SMALL, Entry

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
    gpu_code: dict[str, dict[str, int]]
    damaged: dict[str, InvalidWheelError | ElfError]
    stale: tuple[Stale, ...]

    def ensure_undamaged(self) -> None:
        if self.damaged:
            raise self.damaged[min(self.damaged)]


@contextmanager
def reading_elf(name: str) -> Iterator[None]:
    """Name the file in what the ELF readers raise."""
    try:
        yield
    except LimitError as error:
        raise LimitError(f"in `{name}`, {error.cause}") from error
    except ElfError as error:
        raise ElfError(f"`{name}` is a damaged ELF file: {error.cause}") from error


def facts_of(name: str, reader: Reader) -> Facts | None:
    """A file that starts like ELF and is not, such as a test's sample, is data unless it is named as a library."""
    try:
        with reading_elf(name):
            return read_facts(reader) if reader.read(0, len(MAGIC)) == MAGIC else None
    except ElfError:
        if LIBRARY_NAME.search(name):
            raise
        return None


def read_gpu_code(name: str, blob: Blob, run: Run) -> dict[str, int]:
    with blob.open() as reader, reading_elf(name):
        return gpu_targets(reader, lambda: run.advance(0))


def read_blob(name: str, blob: Blob, hashing: bool, elf: bool, run: Run) -> tuple[Digest | None, Facts | None]:
    """Reading the facts right after hashing finds the tables cached, or a checkpoint away."""
    with blob.open() as reader:
        digest = digest_of(reader.chunks(), blob.size, run) if hashing else None
        if digest and isinstance(blob, Entry):
            blob.ensure_intact(digest.size, digest.crc)
        facts = facts_of(name, reader) if elf else None
    run.advance(0 if hashing else blob.size)
    return digest, facts


def hashed(name: str, blob: Blob, run: Run) -> Digest:
    digest, _ = read_blob(name, blob, True, False, run)
    assert digest
    return digest


def scan(wheel: Wheel, run: Run, *, verify: bool, elf: bool, gpu: bool = False) -> Contents:
    contents = Contents(wheel, {}, {}, {}, {}, ())
    record_path = f"{wheel.dist_info}/RECORD"

    def scan_batch(batch: list[tuple[str, Entry]]) -> None:
        with wheel.file.handle(CHUNK // 8) as handle:
            for name, entry in batch:
                try:
                    digest, facts = _scan_member(name, entry, handle, verify, elf, run)
                    if facts and gpu:
                        contents.gpu_code[name] = read_gpu_code(name, entry, run)
                except (InvalidWheelError, ElfError) as error:
                    contents.damaged[name] = error
                    continue
                if digest:
                    contents.digests[name] = digest
                if facts:
                    contents.binaries[name] = facts

    if verify or elf:
        run.begin(f"Reading {wheel.file.path.name}", sum(entry.size for entry in wheel.entries.values()))
        run.map(scan_batch, _batches(wheel.entries))
    record = {} if record_path in contents.damaged else _read_record(wheel, record_path)
    if not verify:
        for name, entry in wheel.entries.items():
            if sha256 := trusted_sha256(record.get(name), entry.size):
                contents.digests[name] = Digest(entry.size, entry.crc, sha256)
    stale = tuple(_stale_rows(contents, record, record_path)) if verify else ()
    return contents._replace(binaries=dict(sorted(contents.binaries.items())), stale=stale)


def _read_record(wheel: Wheel, path: str) -> Record:
    return parse_record(read_text(path, wheel.entries[path], limits.RECORD_BYTES)) if path in wheel.entries else {}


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
    batches.sort(key=lambda batch: -sum(entry.size for _, entry in batch))
    return [*batches[:2], tiny, *batches[2:]]


def _scan_member(
    name: str, entry: Entry, handle: BufferedReader, verify: bool, elf: bool, run: Run
) -> tuple[Digest | None, Facts | None]:
    if not verify and entry.peek(handle, len(MAGIC)) != MAGIC:
        run.advance(entry.size)
        return None, None
    if entry.size > SMALL:
        return read_blob(name, entry, verify, elf, run)
    data = entry.read_small(handle)
    run.advance(entry.size)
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

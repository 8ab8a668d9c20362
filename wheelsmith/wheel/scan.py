"""The one pass over an input's members, which verifies their hashes and reads the facts of its binaries."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from io import BufferedReader
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.formats import MAGIC_SIZE, starts_like_binary
from wheelsmith.binary.model import Facts
from wheelsmith.binary.reading import facts_in, gpu_code_of, known_facts
from wheelsmith.blob import CHUNK, Blob, Memory
from wheelsmith.errors import BinaryError, InvalidWheelError
from wheelsmith.run import Run
from wheelsmith.wheel.paths import as_meant
from wheelsmith.wheel.reader import Wheel, read_text
from wheelsmith.wheel.record import SIGNATURES, Record, parse_record, trusted_sha256
from wheelsmith.zip.digest import Digest, digest_of, hash_of, sha256_of
from wheelsmith.zip.entry import SMALL, Entry
from wheelsmith.zip.splice import find_cuts

# Below this size the interpreter's work outweighs zlib's, and two threads only fight over the GIL.
_TINY = 16 * limits.KIB
_BATCH_BYTES = 8 * limits.MIB
_STRONG_HASHES = frozenset({"sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"})


class Scan(NamedTuple):
    """What the pass found, by member. Without verifying, `digests` holds what RECORD claims.

    Each of the `record_faults` is a member and a sentence about it. The `spared` members have a right CRC but no
    digest, and stand there with the SHA-256 that RECORD claims.
    """

    wheel: Wheel
    digests: dict[str, Digest]
    binaries: dict[str, Facts]
    gpu_code: dict[str, dict[str, int]]
    damaged: dict[str, InvalidWheelError | BinaryError]
    record_faults: tuple[tuple[str, str], ...] = ()
    spared: Mapping[str, str] = {}

    def ensure_undamaged(self) -> None:
        if self.damaged:
            raise self.damaged[min(self.damaged)]


class Scanning:
    """The pass over one wheel, under way on the run's threads. Those of a set's wheels can run side by side.

    The members in `spare` are not hashed if RECORD has a hash for them: the caller expects to edit them.
    """

    def __init__(
        self, wheel: Wheel, run: Run, *, verify: bool, facts: bool, gpu_code: bool = False, spare: Collection[str] = ()
    ) -> None:
        self.wheel, self._run = wheel, run
        self._verify, self._facts, self._gpu_code = verify, facts, gpu_code
        claims = ((name, trusted_sha256(self._record[0].get(name), wheel.entries[name].size)) for name in spare)
        self._scan = Scan(wheel, {}, {}, {}, {}, spared={name: sha256 for name, sha256 in claims if sha256})
        self._tasks = (
            [run.submit(self._scan_batch, batch) for batch in _batches(wheel.entries)] if verify or facts else []
        )

    @cached_property
    def _record(self) -> tuple[Record, bool]:
        return _read_record(self.wheel)

    def _scan_batch(self, batch: list[tuple[str, Entry]]) -> None:
        scan = self._scan
        with scan.wheel.file.handle(CHUNK // 8) as handle:
            for name, entry in batch:
                try:
                    digest, binary = self._scan_member(name, entry, handle)
                    if binary and self._gpu_code:
                        scan.gpu_code[name] = gpu_code_of(name, entry, self._run)
                except (InvalidWheelError, BinaryError) as error:
                    scan.damaged[name] = error
                    continue
                if digest:
                    scan.digests[name] = digest
                if binary:
                    scan.binaries[name] = binary

    def _scan_member(self, name: str, entry: Entry, handle: BufferedReader) -> tuple[Digest | None, Facts | None]:
        run, verify, facts = self._run, self._verify, self._facts
        if not verify and not starts_like_binary(entry.peek(handle, MAGIC_SIZE)):
            run.advance(entry.size)
            return None, None
        if name in self._scan.spared:
            find_cuts(entry, run)
            with entry.open() as reader:
                return None, facts_in(name, reader) if facts else None
        if entry.size > SMALL:
            return scan_blob(name, entry, run, verify=verify, facts=facts)
        data = entry.read_small(handle)
        run.advance(entry.size)
        digest = Digest(entry.size, entry.crc, sha256_of(data)) if verify else None
        return digest, facts_in(name, Memory(data)) if facts and starts_like_binary(data) else None

    def claimed(self) -> Scan:
        """What RECORD says, without waiting for the pass."""
        record, digests = self._record[0], {}
        for name, entry in self.wheel.entries.items():
            if sha256 := trusted_sha256(record.get(name), entry.size):
                digests[name] = Digest(entry.size, entry.crc, sha256)
        return Scan(self.wheel, digests, {}, {}, {})

    def result(self) -> Scan:
        """Wait for the end. A damaged member is noted, not raised."""
        self._run.wait_for(self._tasks)
        scan = self._scan._replace(binaries=dict(sorted(self._scan.binaries.items())))
        record_path = self.wheel.record_path
        if record_path in scan.damaged:
            return scan
        if not self._verify:
            return scan._replace(digests=self.claimed().digests)
        record, is_whole = self._record
        del self._record  # some 300 bytes a member, which would stay while the wheel is written
        faults = [] if is_whole else [(record_path, "RECORD has a blank line, or a row without three fields")]
        return scan._replace(record_faults=(*faults, *sorted(_record_faults(scan, record))))


def scan_wheel(wheel: Wheel, run: Run, *, verify: bool, facts: bool, gpu_code: bool = False) -> Scan:
    """Read on all threads whatever is asked for."""
    if verify or facts:
        run.begin(f"Reading {wheel.file.path.name}", wheel.unpacked_size)
    return Scanning(wheel, run, verify=verify, facts=facts, gpu_code=gpu_code).result()


def remember_facts(scan: Scan, run: Run) -> None:
    """Cache the facts that a scan has read, so that no step reads an unchanged member again."""
    known, entries = known_facts(run), scan.wheel.entries
    known.update(dict.fromkeys(entries.values()))
    known.update((entries[name], facts) for name, facts in scan.binaries.items())


def scan_blob(name: str, blob: Blob, run: Run, *, verify: bool, facts: bool) -> tuple[Digest | None, Facts | None]:
    """Read one blob's digest, its facts, or both. Right after hashing, its tables are cached or a checkpoint away."""
    digest = None
    with blob.open() as reader:
        if verify:
            digest = digest_of(reader.chunks(), blob.size, run)
            if isinstance(blob, Entry):
                blob.ensure_intact(digest.size, digest.crc)
        else:
            run.advance(blob.size)
        return digest, facts_in(name, reader) if facts else None


def _batches(entries: dict[str, Entry]) -> list[list[tuple[str, Entry]]]:
    """Share the members out as work for one thread each, the longest first. The tiny ones all go to one."""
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


def _read_record(wheel: Wheel) -> tuple[Record, bool]:
    path, entries = wheel.record_path, wheel.entries
    if path not in entries:
        return {}, True
    record, is_whole = parse_record(read_text(path, entries[path], limits.RECORD_BYTES))
    for name in record.keys() - entries.keys():
        if (meant := as_meant(name)) in entries:
            record[meant] = record.pop(name)
    return record, is_whole


def _record_faults(scan: Scan, record: Record) -> Iterator[tuple[str, str]]:
    """Each member that RECORD has something wrong about, and what that is."""
    wheel = scan.wheel
    if wheel.record_path not in wheel.entries:
        yield wheel.record_path, "RECORD is missing"
        return
    unlisted = {wheel.record_path, *(f"{wheel.dist_info}/{name}" for name in SIGNATURES)}
    for name, (size, _, sha256) in scan.digests.items():
        row = record.get(name)
        if row == ("sha256=" + sha256, str(size)) or name in unlisted:
            continue
        if row is None:
            yield name, f"RECORD does not list `{name}`"
        elif row[1] not in ("", str(size)):
            yield name, f"RECORD has a wrong size for `{name}`"
        elif not _has_hash(wheel.entries[name], row[0], sha256):
            yield name, wrong_hash(name)
    for name in record.keys() - wheel.entries.keys():
        if not name.endswith("/"):
            yield name, f"RECORD lists `{name}`, which the wheel does not hold"


def wrong_hash(name: str) -> str:
    return f"RECORD has a wrong hash for `{name}`"


def _has_hash(entry: Entry, claimed: str, sha256: str) -> bool:
    algorithm, _, value = claimed.rstrip("=").partition("=")
    if algorithm not in _STRONG_HASHES:
        return algorithm == "sha256" and value == sha256
    with entry.open() as reader:
        return hash_of(reader.chunks(), algorithm) == value

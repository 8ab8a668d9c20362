"""Size, CRC and SHA-256 of a stream, in one pass."""

import hashlib
from base64 import urlsafe_b64decode
from binascii import b2a_base64
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from zlib_ng import zlib_ng

from wheelsmith.limits import MIB
from wheelsmith.run import Run

_WORTH_A_THREAD = 48 * MIB
_CHUNKS_AHEAD = 4
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Digest(NamedTuple):
    """What the zip directory and RECORD must say of some content. `sha256` is in the form of RECORD."""

    size: int
    crc: int
    sha256: str

    @property
    def hex(self) -> str:
        return urlsafe_b64decode(self.sha256 + "=").hex()


def encode_hash(digest: bytes) -> str:
    """Write a hash as RECORD does: in URL-safe base64 without padding."""
    return b2a_base64(digest).translate(_URL_SAFE, b"=\n").decode()


def sha256_of(data: bytes) -> str:
    return encode_hash(hashlib.sha256(data).digest())


def hash_of(chunks: Iterable[bytes], algorithm: str = "sha256") -> str:
    hasher = hashlib.new(algorithm)
    for chunk in chunks:
        hasher.update(chunk)
    return encode_hash(hasher.digest())


def digest_of(chunks: Iterable[bytes], expected_size: int, run: Run) -> Digest:
    """Digest a stream. A large one is hashed on a second thread, so that one huge library keeps two cores busy."""
    sha256, crc, size = hashlib.sha256(), 0, 0
    overlap = run.jobs > 1 and expected_size >= _WORTH_A_THREAD
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as hasher:
        for chunk in chunks:
            crc = zlib_ng.crc32(chunk, crc)
            size += len(chunk)
            if overlap:
                pending.append(hasher.submit(sha256.update, chunk))
                if len(pending) > _CHUNKS_AHEAD:
                    pending.popleft().result()
            else:
                sha256.update(chunk)
            run.advance(len(chunk))
    return Digest(size, crc, encode_hash(sha256.digest()))

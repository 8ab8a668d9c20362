"""Turns sealed drafts into wheel files. It decides nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from wheelsmith.blob import Blob, DiskFile, Edited, Memory
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.record import format_record
from wheelsmith.zip.entry import SMALL, Entry
from wheelsmith.zip.packer import Packer, Written, is_copyable
from wheelsmith.zip.records import dos_time
from wheelsmith.zip.splice import Fresh, Recipe, known_pieces, make_recipe, recipe_of


class WheelWriter:
    """Writes the wheels of one set, compressing what they share once. `fixed_time` overrides each member's own."""

    def __init__(self, level: int | None, fixed_time: int | None, run: Run) -> None:
        self._level, self._fixed_time, self._run = level, fixed_time, run
        self._written: Written = {}

    @contextmanager
    def writing(self, draft: Draft, path: Path) -> Iterator[None]:
        """Write a wheel into an empty file. Its long copies go on during the block, and are done at its end."""
        with Packer(path, self._level, self._written, self._run) as packer:
            self._pack(draft, packer)
            yield
        ensure_sources_unchanged(member.blob for member in draft.members.values())

    def _pack(self, draft: Draft, packer: Packer) -> None:
        """The members in their order, and RECORD last. The hashes that are missing are made meanwhile."""
        members, run = draft.members, self._run
        unread = {member.blob for member in members.values() if _needs_recipe(member)}
        # What is small is done on this thread, as others would only fight over the GIL.
        recipes: dict[Blob, Callable[[], Recipe]] = {}
        for blob in sorted(unread, key=lambda blob: -blob.size):
            recipes[blob] = partial(recipe_of, blob, run)
            if blob.size > SMALL:
                recipes[blob] = run.start(recipes[blob])
        new_time = self._fixed_time or members[f"{draft.dist_info}/WHEEL"].time or dos_time(0)
        for name, (blob, execute_bits, time, digest) in members.items():
            time = self._fixed_time or time or new_time
            if is_copyable(blob):
                packer.copy(name, execute_bits, time, blob)
            elif pieces := known_pieces(blob):
                packer.compress_while_hashing(name, execute_bits, time, blob, pieces, recipes[blob])
                packer.flush()
            elif blob in recipes:
                packer.compress(name, execute_bits, time, blob, recipes[blob]())
            else:
                assert digest
                packer.compress(name, execute_bits, time, blob, Recipe(digest, (Fresh(0, blob.size),)))
        rows = ((name, member.digest or recipes[member.blob]().digest) for name, member in members.items())
        record_path = f"{draft.dist_info}/RECORD"
        record = Memory(format_record(rows, record_path))
        packer.compress(record_path, 0, new_time, record, make_recipe(record, run))
        packer.finish()


def ensure_sources_unchanged(blobs: Iterable[Blob]) -> None:
    for file in set(map(_file_of, blobs)):
        if file:
            file.ensure_unchanged()


def _needs_recipe(member: Member) -> bool:
    """Whether it must be read before it is written: for its hash, or for the places where it can be spliced."""
    return member.digest is None or (type(member.blob) is Edited and type(member.blob.original) is Entry)


def _file_of(blob: Blob) -> DiskFile | None:
    if type(blob) is Entry:
        return blob.file
    if isinstance(blob, Edited):
        return _file_of(blob.original)
    return blob if isinstance(blob, DiskFile) else None


def bytes_to_write(draft: Draft) -> int:
    return sum(map(_bytes_to_count, draft.members.values()))


def _bytes_to_count(member: Member) -> int:
    """What progress will count for a member: its hashing, and its copying or compressing."""
    blob = member.blob
    original = blob.original if type(blob) is Edited else blob
    writing = original.packed_size if type(original) is Entry else blob.size
    return writing if member.digest else writing + blob.size

"""Turns sealed members into a wheel file. Decides nothing."""

from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import cast

from wheelsmith.blob import CHUNK, Blob, DiskFile, Edited, Memory
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Member
from wheelsmith.wheel.record import format_record
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.packer import Packer, Written, is_copyable
from wheelsmith.zip.splice import Fresh, Recipe, make_recipe


class WheelWriter:
    """Writes the wheels of one set, compressing what they share once."""

    def __init__(self, level: int | None, fixed_time: int | None, run: Run) -> None:
        self._level, self._fixed_time, self._run = level, fixed_time, run
        self._written: Written = {}
        self._recipes: dict[Blob, Future[Recipe]] = {}

    def write(self, members: Mapping[str, Member], dist_info: str, path: Path, label: str) -> None:
        self._run.begin(label, sum(map(_work, members.values())))
        unknown = [member.blob for member in members.values() if _needs_a_pass(member)]
        for blob in sorted(unknown, key=lambda blob: -blob.size):
            if blob not in self._recipes:
                self._recipes[blob] = self._run.submit(make_recipe, blob, self._run)
        new_time = self._fixed_time or members[f"{dist_info}/WHEEL"].time or 0
        rows = []
        with (
            path.open("r+b", CHUNK // 4) as output,
            closing(Packer(path, output, self._level, self._written, self._run)) as packer,
        ):
            for name, (blob, execute_bits, time, digest) in members.items():
                time = self._fixed_time or time or new_time
                recipe = self._recipes[blob].result() if blob in self._recipes else None
                digest = digest or cast(Recipe, recipe).digest
                if is_copyable(blob):
                    packer.copy(name, execute_bits, time, cast(Entry, blob))
                else:
                    packer.compress(name, execute_bits, time, blob, recipe or Recipe(digest, (Fresh(0, blob.size),)))
                rows.append((name, digest.sha256, digest.size))
            record = Memory(format_record(rows, f"{dist_info}/RECORD"))
            packer.compress(f"{dist_info}/RECORD", 0, new_time, record, make_recipe(record, self._run))
            packer.finish()
        for file in {_file_of(member.blob) for member in members.values()}:
            if file:
                file.ensure_unchanged()


def _needs_a_pass(member: Member) -> bool:
    """Whether it must be read before it is written: for its hash, or for the places where it can be spliced."""
    return member.digest is None or (isinstance(member.blob, Edited) and isinstance(member.blob.original, Entry))


def _file_of(blob: Blob) -> DiskFile | None:
    if type(blob) is Entry:
        return blob.file
    if isinstance(blob, Edited):
        return _file_of(blob.original)
    return blob if isinstance(blob, DiskFile) else None


def _work(member: Member) -> int:
    """The bytes that progress will count for a member."""
    blob = member.blob
    stored = blob if type(blob) is Entry else blob.original if isinstance(blob, Edited) else None
    return (stored.packed_size if type(stored) is Entry else blob.size) + (blob.size if _needs_a_pass(member) else 0)

"""Outputs appear under their names all together or not at all."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wheelsmith.errors import FileError


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".wheelsmith-{os.urandom(8).hex()}.part")


class Staging:
    """Temporary files beside the outputs. Whatever is not committed is removed by `close`."""

    def __init__(self) -> None:
        self._staged: dict[Path, Path] = {}

    def close(self) -> None:
        for temporary in self._staged.values():
            with suppress(OSError):
                temporary.unlink()

    def reserve(self, path: Path, flag: str = "--wheel-dir") -> Path:
        """An empty file that `commit` will rename to `path`. `flag` is the option that chose its folder."""
        if path.is_dir():
            raise FileError(f"`{path}` is a folder")
        temporary = self._staged[path] = _temporary_beside(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.touch(exist_ok=False)
        except OSError as error:
            why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            hint = f"Choose another folder with `{flag}`"
            raise FileError(f"cannot write in `{path.parent}`: {why}", hint=hint) from error
        return temporary

    def commit(self, replacing: Iterable[Path] = ()) -> None:
        """Rename everything; if that fails or is interrupted midway, put back what was there."""
        inputs = list(replacing)
        if inputs:
            # The inputs are about to go, so the outputs must survive a power cut.
            for temporary in self._staged.values():
                with temporary.open("r+b") as handle:
                    os.fsync(handle.fileno())
        displaced = {path: _temporary_beside(path) for path in self._staged}
        try:
            for path, temporary in self._staged.items():
                if len(self._staged) > 1:
                    _keep_aside(path, displaced[path])
                temporary.replace(path)
        except BaseException:
            self._roll_back(displaced)
            raise
        for backup in displaced.values():
            backup.unlink(missing_ok=True)
        outputs = set(map(file_id, self._staged))
        for path in inputs:
            if file_id(path) not in outputs:
                path.unlink(missing_ok=True)

    def _roll_back(self, displaced: dict[Path, Path]) -> None:
        for path, backup in displaced.items():
            if os.path.lexists(backup):
                backup.replace(path)
                backup.unlink(missing_ok=True)
            elif len(self._staged) > 1 and not self._staged[path].exists():
                path.unlink(missing_ok=True)


def _keep_aside(path: Path, backup: Path) -> None:
    """A second link keeps the old file under its own name until the new one replaces it."""
    if os.path.lexists(path):
        try:
            backup.hardlink_to(path)
        except OSError:
            path.replace(backup)


def file_id(path: Path) -> tuple[int, int] | None:
    """What all the names of one file have in common; None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino

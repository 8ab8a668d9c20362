"""Where ld.so looks for libraries by default. `rooted` turns a path of the machine in question into one of this."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

from wheelsmith.binary.model import Platform
from wheelsmith.platforms.linux.loader import library_folders

_MOST_INCLUDES = 8
Rooted = Callable[[str], Path]


def default_folders(platform: Platform, rooted: Rooted) -> list[str]:
    configured: list[str] = []
    if platform.libc == "musl":
        for file in sorted(rooted("/etc").glob("ld-musl-*.path")):
            configured += re.findall(r"[^:\s]+", os.fsdecode(file.read_bytes()))
    else:
        configured = [*_configured(rooted("/etc/ld.so.conf"), _MOST_INCLUDES, rooted), *_cached(rooted)]
    standard = [f"{top}/{folder}" for folder in library_folders(platform) for top in ("", "/usr")]
    return [*configured, *standard, "/usr/local/lib"]


def _configured(file: Path, depth: int, rooted: Rooted) -> Iterator[str]:
    """The folders that an ld.so.conf names, with those of the files that it includes."""
    with suppress(OSError):
        for line in os.fsdecode(file.read_bytes()).splitlines():
            entry = line.partition("#")[0].strip()
            if entry.startswith("/"):
                yield entry
            elif entry.startswith("include") and depth:
                for pattern in entry.split()[1:]:
                    anchored = rooted(pattern) if pattern.startswith("/") else file.parent / pattern
                    for included in sorted(glob(str(anchored))):  # noqa: PTH207 (an absolute pattern)
                        yield from _configured(Path(included), depth - 1, rooted)


def _cached(rooted: Rooted) -> list[str]:
    """Folders that `ldconfig DIR` put in the cache. Processor-specific builds must not be bundled."""
    try:
        cache = rooted("/etc/ld.so.cache").read_bytes()
    except OSError:
        return []
    folders = map(os.fsdecode, dict.fromkeys(re.findall(rb"\0(/[^\0]+)/[^/\0]+(?=\0)", cache)))
    return [folder for folder in folders if "glibc-hwcaps" not in folder]

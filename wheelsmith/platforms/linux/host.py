"""Where this machine keeps libraries: the loader's folders, toolkits, and installed wheels."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from glob import glob
from pathlib import Path

from wheelsmith.graph import Binary, Target
from wheelsmith.places import NEVER_A_SOURCE, Folder
from wheelsmith.platforms.linux.loader import ORIGIN
from wheelsmith.vendors.model import Stack, fill
from wheelsmith.vendors.releases import Release

_MULTIARCH = {
    "i686": "i386",
    "armv7l": "arm",
    "armel": "arm",
    "ppc64le": "powerpc64le",
    "ppc64": "powerpc64",
    "ppc": "powerpc",
}
_ARM_ABIS = {"armv7l": "eabihf", "armel": "eabi"}
_LOADER = "the loader's search"
_MOST_INCLUDES = 8


def _triplet(target: Target) -> str:
    machine, libc = _MULTIARCH.get(target.architecture, target.architecture), target.libc or "glibc"
    return f"{machine}-linux-{'musl' if libc == 'musl' else 'gnu'}{_ARM_ABIS.get(target.architecture, '')}"


def site_folders() -> list[Path]:
    """Those of this interpreter, and of the active environment when wheelsmith has one of its own."""
    active = os.environ.get("VIRTUAL_ENV")
    others = sorted(Path(active).glob("lib/python*/site-packages")) if active else []
    return list(dict.fromkeys([*(Path(entry) for entry in sys.path if entry), *others]))


def _split(path: str | None) -> list[str]:
    return [entry for entry in (path or "").split(":") if entry]


class Host:
    def __init__(self, sysroot: Path | None, ldpaths: str | None) -> None:
        self._sysroot = sysroot.resolve() if sysroot else None
        self._ldpaths = ldpaths
        self._defaults: dict[Target, list[Folder]] = {}
        self._toolkits: dict[tuple[Stack, Release], list[Folder]] = {}

    def _rooted(self, path: str) -> Path:
        return self._sysroot / path.lstrip("/") if self._sysroot else Path(path)

    def _folder(self, path: Path) -> Folder:
        return Folder(path, _LOADER, sysroot=self._sysroot)

    def folders_at(self, path: str) -> list[Folder]:
        """An absolute path from a cross build may mean the sysroot or this host."""
        return [self._folder(one) for one in dict.fromkeys([self._rooted(path), Path(path)])]

    def loader_folders(self, needer: Binary | None, target: Target) -> list[Folder]:
        """In ld.so's order."""
        musl = target.libc == "musl"
        has_runpath = bool(needer and needer.facts.linkage.runpath is not None and not musl)
        owners = [] if needer is None else [needer] if has_runpath else needer.chain()[::-1]
        recorded = [
            folder
            for owner in owners
            if musl or has_runpath or owner.facts.linkage.runpath is None
            for folder in self._recorded_folders(owner)
        ]
        variables = _split(os.environ.get("AUDITWHEEL_LD_LIBRARY_PATH"))
        if self._sysroot is None and self._ldpaths is None:
            variables += _split(os.environ.get("LD_LIBRARY_PATH"))
        given = [self._folder(Path(entry)) for entry in variables]
        if target not in self._defaults:
            self._defaults[target] = [self._folder(path) for path in dict.fromkeys(self._default_paths(target))]
        return [*(given + recorded if musl or has_runpath else recorded + given), *self._defaults[target]]

    def _recorded_folders(self, binary: Binary) -> Iterator[Folder]:
        on_disk = binary.source is not None and binary.source.place.wheel is None
        for entry in binary.facts.linkage.search_path:
            if entry.startswith("/"):
                yield from self.folders_at(entry)
            elif on_disk and (origin := ORIGIN.match(entry)):
                yield self._folder(Path(f"{Path(binary.label).parent}{entry[origin.end() :]}"))

    def _default_paths(self, target: Target) -> list[Path]:
        if self._ldpaths is not None:
            return [Path(entry) for entry in _split(self._ldpaths)]
        configured: list[str] = []
        if target.libc == "musl":
            for file in sorted(self._rooted("/etc").glob("ld-musl-*.path")):
                configured += re.findall(r"[^:\s]+", os.fsdecode(file.read_bytes()))
        else:
            configured = [*self._configured(self._rooted("/etc/ld.so.conf"), _MOST_INCLUDES), *self._cached]
        standard = [f"{top}/{folder}" for folder in (f"lib/{_triplet(target)}", "lib64", "lib") for top in ("", "/usr")]
        return [path for entry in (*configured, *standard, "/usr/local/lib") if (path := self._rooted(entry)).is_dir()]

    def _configured(self, file: Path, depth: int) -> Iterator[str]:
        with suppress(OSError):
            for line in os.fsdecode(file.read_bytes()).splitlines():
                entry = line.partition("#")[0].strip()
                if entry.startswith("/"):
                    yield entry
                elif entry.startswith("include") and depth:
                    for pattern in entry.split()[1:]:
                        anchored = self._rooted(pattern) if pattern.startswith("/") else file.parent / pattern
                        for included in sorted(glob(str(anchored))):  # noqa: PTH207 (an absolute pattern)
                            yield from self._configured(Path(included), depth - 1)

    @cached_property
    def _cached(self) -> list[str]:
        """Folders that `ldconfig DIR` put in the cache. Processor-specific builds must not be bundled."""
        try:
            cache = self._rooted("/etc/ld.so.cache").read_bytes()
        except OSError:
            return []
        folders = map(os.fsdecode, dict.fromkeys(re.findall(rb"\0(/[^\0]+)/[^/\0]+(?=\0)", cache)))
        return [folder for folder in folders if "glibc-hwcaps" not in folder]

    def toolkit_roots(self, stack: Stack, release: Release) -> list[Path]:
        roots = [Path(value) for name in stack.toolkit.get("variables", ()) if (value := os.environ.get(name))]
        for template in stack.toolkit.get("roots", ()):
            if pattern := fill(template, **release._asdict()):
                roots += sorted((self._sysroot or Path("/")).glob(pattern.lstrip("/")), reverse=True)
        return roots

    def toolkit_folders(self, stack: Stack, release: Release) -> list[Folder]:
        if (stack, release) not in self._toolkits:
            self._toolkits[stack, release] = [
                Folder(folder, f"the {stack.title} toolkit", root, self._sysroot)
                for root in self.toolkit_roots(stack, release)
                for pattern in stack.toolkit.get("folders", ())
                for folder in ([root] if pattern == "." else sorted(root.glob(pattern)))
            ]
        return self._toolkits[stack, release]

    def leads_to_stack(self, entry: str, stack: Stack, libraries: list[str]) -> bool:
        """Whether an absolute search path entry is where users' machines have the stack."""
        folder = Path(os.path.normpath(entry))
        if not folder.is_absolute() or folder.name in NEVER_A_SOURCE:
            return False
        standard = [re.split(r"-?\{", root)[0] for root in stack.toolkit.get("roots", ())]
        return (
            any(re.match(rf"{re.escape(root)}(-[\d.]+)?(/|$)", str(folder)) for root in standard)
            or any(folder.is_relative_to(root) for root in self.toolkit_roots(stack, Release()))
            or any(self._rooted(str(folder / library)).exists() for library in libraries)
        )


def toolkit_release(stack: Stack, root: Path) -> Release | None:
    for file, pattern in stack.toolkit.get("version-files", {}).items():
        with suppress(OSError, ValueError):
            if found := re.search(pattern, (root / file).read_text("utf-8", "replace")):
                return Release(int(found[1]), int(found[2]))
    return None

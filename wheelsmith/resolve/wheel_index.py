"""Finds a library among the wheel's own files."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from wheelsmith.binary.names import file_name_of, has_hash_suffix, stem_of
from wheelsmith.graph import Binary
from wheelsmith.places import is_stub_path
from wheelsmith.platforms.linux import loader


class WheelIndex:
    """The wheel's binaries, by each kind of name that a library may be asked for by. A stub has only its place."""

    def __init__(self, binaries: Iterable[Binary]) -> None:
        self._by_place: dict[str, Binary] = {}
        self._by_file_name: defaultdict[str, list[Binary]] = defaultdict(list)
        self._by_soname: defaultdict[str | None, list[Binary]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[Binary]] = defaultdict(list)
        self._needers: defaultdict[str, list[Binary]] = defaultdict(list)
        for binary in binaries:
            if (binary.facts.is_library or not binary.facts.is_static) and binary.source is None:
                self._by_place[f"{binary.folder}/{binary.file_name}"] = binary
                for name in binary.facts.linkage.needed:
                    self._needers[name].append(binary)
                if not is_stub_path(binary.label):
                    self._by_file_name[binary.file_name].append(binary)
                    self._by_soname[binary.facts.linkage.soname].append(binary)
                    self._by_stem[stem_of(binary.plain_name)].append(binary)

    def names_like(self, pattern: str) -> list[str]:
        return [name for name in self._by_file_name if fnmatchcase(name, pattern)]

    def on_path(self, name: str, needer: Binary) -> Binary | None:
        """The file that the needer's own search path leads to."""
        if needer.source:
            return None
        if "/" in name:
            return self._by_place.get(loader.folder_of(name, needer.folder) or "")
        folders = loader.search_folders(needer.facts.linkage.search_path, needer.folder)
        return next(filter(None, (self._by_place.get(f"{folder}/{name}") for folder in folders)), None)

    def by_name(self, name: str, needer: Binary | None) -> list[Binary]:
        """Files of that name, the likeliest first; only one if a path that the needer inherits leads to it."""
        found = self._by_file_name.get(file_name_of(name), [])
        ancestors = [needer] if needer and len(found) > 1 else []
        for ancestor in ancestors:
            if target := self.on_path(name, ancestor):
                return [target]
            ancestors += [one for one in self._needers.get(ancestor.file_name, []) if one not in ancestors]
        return _nearest_first(found, needer)

    def by_soname(self, name: str, needer: Binary | None) -> list[Binary]:
        return _nearest_first(self._by_soname.get(file_name_of(name), []), needer)

    def by_former_name(self, name: str, needer: Binary | None, any_version: bool) -> list[Binary]:
        """Files that a repair tool renamed and, with `any_version`, those whose name only adds a version."""
        namesakes = self._by_stem.get(stem_of(name), [])
        fitting = (one for one in namesakes if one is not needer and f"{one.plain_name}.".startswith(f"{name}."))
        return _nearest_first([one for one in fitting if any_version or has_hash_suffix(one.file_name)], needer)


def _nearest_first(binaries: list[Binary], needer: Binary | None) -> list[Binary]:
    near = needer.folder if needer else "/"
    return sorted(binaries, key=lambda binary: -len(posixpath.commonpath([binary.folder, near])))

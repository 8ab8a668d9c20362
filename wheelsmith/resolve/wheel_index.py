"""Finds a library among the wheel's own files."""

import posixpath
from collections import defaultdict
from collections.abc import Container, Iterable
from fnmatch import fnmatchcase

from wheelsmith.binary.names import file_name_of, folded, has_hash_suffix, stem_of
from wheelsmith.graph import Binary
from wheelsmith.places import is_stub_path
from wheelsmith.platforms.linux.loader import variant_of
from wheelsmith.wheel.scheme import Tree


class WheelIndex:
    """The wheel's binaries, by each kind of name that a library may be asked for by. A stub has only its place."""

    def __init__(self, binaries: Iterable[Binary], tree: Tree, is_musl: bool, foreign: Container[str]) -> None:
        """`foreign` are the members that are binaries for another platform, which glibc passes by."""
        self._tree, self._passed_by = tree, () if is_musl else foreign
        self._by_place: dict[str, Binary] = {}
        self._by_file_name: defaultdict[str, list[Binary]] = defaultdict(list)
        self._by_soname: defaultdict[str, list[Binary]] = defaultdict(list)
        self._by_stem: defaultdict[str, list[Binary]] = defaultdict(list)
        self._variants: defaultdict[str, list[Binary]] = defaultdict(list)
        for binary in binaries:
            if (binary.facts.is_library or not binary.facts.is_static) and binary.source is None:
                place = f"{binary.folder}/{folded(binary.file_name)}"
                self._by_place[place] = binary
                if variant := variant_of(place):
                    self._variants[variant[0]].append(binary)
                elif not is_stub_path(binary.label):
                    self._by_file_name[folded(binary.file_name)].append(binary)
                    self._by_soname[file_name_of(binary.facts.linkage.soname or "")].append(binary)
                    self._by_stem[stem_of(binary.plain_name)].append(binary)

    def names_like(self, pattern: str) -> list[str]:
        return [name for name in self._by_file_name if fnmatchcase(name, pattern)]

    def on_path(self, name: str, folders: Iterable[str], passed_over: Container[str] = ()) -> Binary | None:
        """The file that the loader takes from these folders. It gives up at a namesake that is no library."""
        for place in (f"{folder}/{file_name_of(name)}" for folder in folders):
            if binary := self._by_place.get(place):
                if binary.label not in passed_over:
                    return binary
            elif self.holds(place):
                break
        return None

    def holds(self, place: str) -> bool:
        """Whether the loader's search would end at an installed path."""
        member = self._tree.libraries.get(place)
        return place in self._by_place or (member is not None and member not in self._passed_by)

    def variants_of(self, library: Binary) -> list[Binary]:
        """The builds that glibc loads in a library's place on some processors."""
        is_possible = self._variants and library.source is None
        return self._variants.get(f"{library.folder}/{library.file_name}", []) if is_possible else []

    def by_name(self, name: str, needer: Binary | None) -> list[Binary]:
        """Files of that name, the likeliest first."""
        return _nearest_first(self._by_file_name.get(folded(file_name_of(name)), []), needer)

    def by_soname(self, name: str, needer: Binary | None) -> list[Binary]:
        return _nearest_first(self._by_soname.get(file_name_of(name), []), needer)

    def by_former_name(self, name: str, needer: Binary | None, any_version: bool) -> list[Binary]:
        """Files that a repair tool renamed and, with `any_version`, those whose name only adds a version."""
        name = folded(file_name_of(name)) if name.startswith("@") or "/" not in name else name
        namesakes = self._by_stem.get(stem_of(name), [])
        fitting = (one for one in namesakes if f"{one.plain_name}.".startswith(f"{name}."))
        return _nearest_first([one for one in fitting if any_version or has_hash_suffix(one.file_name)], needer)


def _nearest_first(binaries: list[Binary], needer: Binary | None) -> list[Binary]:
    near = needer.folder if needer else "/"
    others = (binary for binary in binaries if binary is not needer)
    return sorted(others, key=lambda binary: -len(posixpath.commonpath([binary.folder, near])))

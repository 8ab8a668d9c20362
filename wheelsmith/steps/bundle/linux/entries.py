"""Which entries of a binary's old search path will mean something on a user's machine, and so stay."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of
from wheelsmith.graph import Binary
from wheelsmith.options.globs import matches_any
from wheelsmith.places import is_stub_path
from wheelsmith.platforms.host import Host
from wheelsmith.platforms.linux.loader import ORIGIN, LinuxLoader, absolute_entries, folder_of, is_standard_place
from wheelsmith.resolve.toolkits import is_in_standard_root
from wheelsmith.steps.bundle.placement import Placement

_LEFT_TO_USER = ("excluded", "user")


class EntryRules(NamedTuple):
    """`globs` are those of `--keep-rpath`."""

    placement: Placement
    loader: LinuxLoader
    globs: Sequence[str]
    host: Host

    def kept(self, binary: Binary) -> list[str]:
        origin, loader = self.placement.folder(binary), self.loader
        has_moved = binary.source is not None or origin != binary.folder
        for_left_out = self._for_left_out(binary)

        def stays(entry: str) -> bool:
            if (folder := folder_of(entry, origin)) is not None:
                return folder == origin or not has_moved
            return entry in for_left_out or (entry.startswith("/") and matches_any(entry, self.globs))

        old = [entry for entry in binary.facts.linkage.search_path if stays(entry) and not loader.is_void(entry)]
        return [*old, *self._left_behind(binary)]

    def _left_behind(self, copy: Binary) -> list[str]:
        """The folders under /opt or /usr in which a copy's `$ORIGIN` found a library that is left to the user."""
        names = [need.name for need in self.placement.graph.needs[copy] if need.supplier in _LEFT_TO_USER]
        if not (copy.source and names) or copy.source.place.is_default:
            return []
        beside = posixpath.dirname(copy.label).removeprefix(str(self.host.sysroot or ""))
        found = (ORIGIN.match(entry) for entry in copy.facts.linkage.search_path)
        folders = [posixpath.normpath(beside + origin.string[origin.end() :]) for origin in found if origin]
        return [one for one in filter(is_standard_place, folders) if any(self._holds(one, name) for name in names)]

    def _holds(self, folder: str, name: str) -> bool:
        return self.host.rooted(f"{folder}/{name}").exists()

    def _for_left_out(self, binary: Binary) -> set[str]:
        """The entries under /opt or /usr by which a library is found that is left to the user."""
        entries = [one for one in absolute_entries(binary) if is_standard_place(one) and not is_stub_path(f"{one}/")]
        if not entries:
            return set()
        graph = self.placement.graph
        heirs = graph.closure([binary]) if binary.facts.linkage.runpath is None else [binary]
        left_out = {need.name for one in heirs for need in graph.needs[one] if need.supplier in _LEFT_TO_USER}
        return {entry for name in left_out for entry in self._leading_to(file_name_of(name), entries)}

    def _leading_to(self, name: str, entries: list[str]) -> list[str]:
        """Those that hold the library here. If none does, the vendor's usual one, or those that this host lacks."""
        if holding := [entry for entry in entries if self._holds(entry, name)]:
            return holding
        component = self.placement.stacks.component_of(name)
        usual = [entry for entry in entries if component and is_in_standard_root(entry, component.stack)]
        return usual or [entry for entry in entries if not self.host.rooted(entry).exists()]

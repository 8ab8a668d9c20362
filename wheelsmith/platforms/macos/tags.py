"""macOS' platform tags: the processors, and the oldest macOS on which they load."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from wheelsmith.binary.model import UNIVERSAL, UNIVERSAL_SLICES, Facts, Platform
from wheelsmith.binary.names import is_extension_module
from wheelsmith.graph import Binary, Graph, Need
from wheelsmith.platforms.judge import BestTags, Judge, who

_TAG = re.compile(r"macosx_(\d{1,3})_(\d{1,3})_(\w+)")
# The old fat formats have processors too that nothing runs on any more.
PROCESSORS = {"arm64": ("arm64",), UNIVERSAL: UNIVERSAL_SLICES} | dict.fromkeys(
    ("x86_64", "intel", "fat3", "fat64", "universal"), ("x86_64",)
)
# No Python runs on anything older.
FIRST = {"x86_64": (10, 9), "arm64": (11, 0)}
Version = tuple[int, int]


class MacosTag(NamedTuple):
    """What a tag claims."""

    version: Version
    processors: tuple[str, ...]


def parse_macos_tag(tag: str) -> MacosTag | None:
    found = _TAG.fullmatch(tag)
    return MacosTag((int(found[1]), int(found[2])), PROCESSORS[found[3]]) if found and found[3] in PROCESSORS else None


def as_in_tags(version: Version) -> Version:
    """From macOS 11 on, installers know only the major version."""
    return version if version[0] < 11 else (version[0], 0)


def _own(binaries: Mapping[str, Facts]) -> dict[str, Facts]:
    return {name: facts for name, facts in binaries.items() if facts.system == "macos"}


def _lacking(binaries: Mapping[str, Facts], processor: str) -> str | None:
    """A file that shows the wheel not to be for a processor. Only a module must be for all; a helper may be for one."""
    lacking = [name for name, facts in binaries.items() if processor not in facts.by_processor()]
    modules = (name for name in lacking if is_extension_module(name))
    return next(modules, lacking[0] if lacking and len(lacking) == len(binaries) else None)


def choose_platform(binaries: Mapping[str, Facts], tags: Iterable[str]) -> Platform | None:
    """The processors of the tags for which there is code, or else those for which there is."""
    claimed = {processor for tag in map(parse_macos_tag, tags) if tag for processor in tag.processors}
    own = _own(binaries)
    built_for = {one for one in UNIVERSAL_SLICES if not _lacking(own, one)} if own else set()
    processors = claimed & built_for or built_for or claimed
    return Platform(_architecture(processors), None, "macos") if processors else None


def _architecture(processors: Collection[str]) -> str:
    return UNIVERSAL if len(processors) > 1 else min(processors)


class MacosJudge(Judge):
    """`binaries` are all of the wheel's, also those for other processors."""

    def __init__(self, graph: Graph, binaries: Mapping[str, Facts]) -> None:
        self._graph, self._binaries = graph, _own(binaries)

    def objection_to(self, tag: str) -> str | None:
        claim = parse_macos_tag(tag)
        for processor in claim.processors if claim else ():
            assert claim
            if objection := self._lacks_code_for(processor):
                return objection
            version, reason = self.lowest_macos(processor)
            if as_in_tags(version) > max(claim.version, FIRST[processor]):
                return reason
        return None

    def best_tags(self, claimed: frozenset[str]) -> BestTags:
        processors = self._graph.platform.processors
        if objection := next(filter(None, map(self._lacks_code_for, processors)), None):
            return BestTags((), objection)
        floors = {one: self.lowest_macos(one) for one in processors}
        # A universal tag has the version of x86-64, and stands for 11.0 at least on arm64.
        telling = [one for name, one in floors.items() if name == processors[0] or as_in_tags(one[0]) > FIRST[name]]
        version, reason = max(telling, key=lambda floor: floor[0])
        major, minor = as_in_tags(version)
        return BestTags((f"macosx_{major}_{minor}_{_architecture(processors)}",), reason)

    def lowest_macos(self, processor: str) -> tuple[Version, str | None]:
        """The oldest version that loads all code for a processor, and the binary that says so."""
        slices = {one: facts for one in self._graph.needs if (facts := one.facts.by_processor().get(processor))}
        binary = max(slices, key=lambda one: slices[one].lowest_macos, default=None)
        if binary is None or slices[binary].lowest_macos < FIRST[processor]:
            return FIRST[processor], None
        major, minor = version = slices[binary].lowest_macos
        return version, f"{who(binary)} needs macOS {major}.{minor} on {processor}"

    def _lacks_code_for(self, processor: str) -> str | None:
        if name := _lacking(self._binaries, processor):
            return f"`{name}` has no code for {processor}"
        for binary, need in self._graph.edges():
            if need.library and processor in processors_needing(need.name, binary) and _lacks(need, processor):
                return f"{who(need.library)} has no code for {processor}, and `{binary.label}` needs it there"
        return None


def _lacks(need: Need, processor: str) -> bool:
    return need.library is not None and need.is_required and processor not in need.library.facts.by_processor()


def processors_needing(name: str, needer: Binary) -> list[str]:
    """The slices of a file may need different libraries."""
    return [processor for processor, facts in needer.facts.by_processor().items() if name in facts.linkage.needed]

"""Windows' platform tags, which only name a processor."""

from collections.abc import Iterable, Mapping

from wheelsmith.binary.model import Facts, Platform
from wheelsmith.binary.names import is_extension_module
from wheelsmith.graph import Graph
from wheelsmith.platforms.judge import BestTags, Judge

TAGS = {"x86_64": "win_amd64", "i686": "win32", "aarch64": "win_arm64"}


def _deciding(binaries: Mapping[str, Facts]) -> dict[str, str]:
    """The processor of each file that Python must be able to load. Programs for another one run in emulation."""
    libraries = {name: one.architecture for name, one in binaries.items() if one.is_library and one.system == "windows"}
    return {name: one for name, one in libraries.items() if is_extension_module(name)} or libraries


def choose_platform(binaries: Mapping[str, Facts], tags: Iterable[str]) -> Platform | None:
    built_for = list(_deciding(binaries).values())
    claimed = [processor for processor, tag in TAGS.items() if tag in tags]
    processor = next((one for one in claimed if one in built_for), None) or next(iter(built_for or claimed), None)
    return Platform(processor, None, "windows") if processor else None


class WindowsJudge(Judge):
    """`binaries` are all of the wheel's, also those for other processors."""

    def __init__(self, graph: Graph, binaries: Mapping[str, Facts]) -> None:
        self._platform, self._deciding = graph.platform, _deciding(binaries)

    def objection_to(self, tag: str) -> str | None:
        if tag not in TAGS.values() or any(TAGS[one] == tag for one in self._deciding.values()):
            return None
        return next((f"`{name}` is built for {processor}" for name, processor in self._deciding.items()), None)

    def best_tags(self, claimed: frozenset[str]) -> BestTags:
        true = [tag for tag in sorted(claimed) if tag in TAGS.values() and not self.objection_to(tag)]
        return BestTags(tuple(true or [TAGS[self._platform.architecture]]), None)

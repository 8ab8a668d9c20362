"""Tells which system a wheel is for, and gives that system's rules. Each is imported only when it is asked for."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from wheelsmith.binary.model import Facts, Platform, System
from wheelsmith.binary.names import is_extension_module, is_library_name
from wheelsmith.graph import Graph
from wheelsmith.platforms.judge import Judge
from wheelsmith.platforms.linux import policy
from wheelsmith.platforms.loader import Loader
from wheelsmith.platforms.markers import system_of, system_of_tag
from wheelsmith.wheel.name import Tags
from wheelsmith.wheel.scheme import Tree

TITLES: dict[System, str] = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}
_NOT_FOR_LINUX = (".dll", ".pyd", ".dylib", ".exe")


def _system(binaries: Mapping[str, Facts], tags: Collection[str]) -> System:
    # Pure wheels carry launchers for Windows.
    telling = {one.system for name, one in binaries.items() if one.system == "linux" or is_extension_module(name)}
    return system_of(tags) or next((one for one in TITLES if one in telling), "linux")


def has_code(binaries: Mapping[str, Facts], tags: Collection[str]) -> bool:
    """Whether a wheel has a binary for the system that it is for."""
    return _system(binaries, tags) in {facts.system for facts in binaries.values()}


def choose_platform(binaries: Mapping[str, Facts], tags: Collection[str]) -> Platform | None:
    """Tell what a wheel is for: the tags say which system, and the binaries which processor."""
    system = _system(binaries, tags)
    if system == "windows":
        from wheelsmith.platforms.windows import tags as windows

        return windows.choose_platform(binaries, tags)
    if system == "macos":
        from wheelsmith.platforms.macos import tags as macos

        return macos.choose_platform(binaries, tags)
    return policy.choose_platform({name: one for name, one in binaries.items() if one.system == system}, tags)


def as_loaded_on(platform: Platform, path: str, facts: Facts) -> Facts | None:
    """What a platform's loader sees of a file: of a fat one only some slices, and of another platform's nothing."""
    if facts.system != platform.system:
        return None
    if platform.system == "macos":
        from wheelsmith.binary.macho.facts import narrowed

        return narrowed(facts, platform.processors)
    return facts if policy.is_built_for(platform, path, facts) else None


def loader_for(platform: Platform, tree: Tree, tags: Tags | None) -> Loader:
    if platform.system == "windows":
        from wheelsmith.platforms.windows.loader import WindowsLoader

        return WindowsLoader()
    if platform.system == "macos":
        from wheelsmith.platforms.macos.loader import MacosLoader

        return MacosLoader()
    from wheelsmith.platforms.linux.loader import LinuxLoader

    return LinuxLoader(platform, tree, tags)


def judge_for(graph: Graph, binaries: Mapping[str, Facts], check_isa: bool) -> Judge:
    """`binaries` are all of the wheel's, also those that are not in the graph."""
    if graph.platform.system == "windows":
        from wheelsmith.platforms.windows.tags import WindowsJudge

        return WindowsJudge(graph, binaries)
    if graph.platform.system == "macos":
        from wheelsmith.platforms.macos.tags import MacosJudge

        return MacosJudge(graph, binaries)
    from wheelsmith.platforms.linux.verdict import LinuxJudge

    return LinuxJudge(graph, check_isa)


def plain_tag(platform: Platform) -> str:
    """A tag that says no more than which system and processor it is."""
    if platform.system == "windows":
        from wheelsmith.platforms.windows.tags import TAGS

        return TAGS[platform.architecture]
    return f"{'macosx_11_0' if platform.system == 'macos' else 'linux'}_{platform.architecture}"


class Misfit(NamedTuple):
    """A member that makes a tag for another system, or for any, false."""

    member: str
    objection: str


def misfit(tags: Iterable[str], members: Iterable[str], binaries: Mapping[str, Facts]) -> Misfit | None:
    """A wheel may carry helpers for every system and choose at run time. Code for another system alone is a mistake."""
    systems = {facts.system for facts in binaries.values()}
    if len(systems) != 1 or systems & set(map(system_of_tag, tags)):
        return None
    if systems == {"linux"} and any(name.endswith(_NOT_FOR_LINUX) for name in members):
        return None
    for name, facts in sorted(binaries.items()):
        if facts.is_library and (is_library_name(name) if facts.system == "linux" else is_extension_module(name)):
            return Misfit(name, f"`{name}` is built for {TITLES[facts.system]} on {facts.architecture}")
    return None

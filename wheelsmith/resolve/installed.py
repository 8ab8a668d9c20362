"""Resolves a wheel as it stands, installed on a clean machine."""

from typing import NamedTuple

from wheelsmith.graph import Binary, Graph, Link, Target
from wheelsmith.platforms.linux.loader import unreached
from wheelsmith.platforms.linux.policy import choose_target, libc_of
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.suppliers import Supply, WheelSupply
from wheelsmith.run import Run
from wheelsmith.wheel import scheme
from wheelsmith.wheel.scan import Contents


class Installed(NamedTuple):
    graph: Graph
    supply: WheelSupply

    def folders_of(self, link: Link) -> list[str]:
        """Where a link's library is installed, if that is known."""
        if link.target:
            return [link.target.folder]
        if link.provision is None or self.supply.is_preloaded(link.name):
            return []
        component = link.provision.component
        if link.provision.folder or component is None:
            return [link.provision.folder or ""]
        majors = self.supply.majors_for(component, link.name)
        return [scheme.join(scheme.SITE, folder) for major in majors for folder in component.folders(major)]

    def unreached(self) -> list[tuple[Binary, Link]]:
        return unreached(self.graph, self.folders_of)


def binaries_for(contents: Contents, target: Target) -> list[Binary]:
    """Files for another architecture or libc are data: no process that imports the wheel can load them."""
    return [
        Binary(name, contents.wheel.entries[name], facts, contents.digests.get(name))
        for name, facts in contents.binaries.items()
        if facts.architecture == target.architecture and libc_of(name, facts) in (None, target.libc)
    ]


def needed_by(binaries: list[Binary]) -> list[str]:
    return [name for binary in binaries for name in binary.facts.linkage.needed]


def resolve_installed(contents: Contents, supply: Supply, run: Run) -> Installed | None:
    """None if the wheel has no binaries."""
    wheel = contents.wheel
    target = choose_target(contents.binaries, wheel.name.tags.platform)
    if target is None or not contents.binaries:
        return None
    own = binaries_for(contents, target)
    wheel_supply = WheelSupply(supply, wheel.name, wheel.metadata, needed_by(own), False)
    return Installed(Resolver(own, target, wheel_supply, run).resolve(), wheel_supply)

"""The libraries of a wheel, and who supplies what each one needs."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from wheelsmith.binary.model import Facts
from wheelsmith.blob import Blob
from wheelsmith.platforms.linux.tags import Libc
from wheelsmith.results import Relation, Supplier
from wheelsmith.vendors.model import Component, plain_name
from wheelsmith.wheel.scheme import installed_path
from wheelsmith.zip.digest import Digest

if TYPE_CHECKING:
    from wheelsmith.places import Candidate


class Target(NamedTuple):
    architecture: str
    libc: Libc | None


class Binary:
    """A member of the wheel or, if it has a `source`, a file found outside."""

    def __init__(
        self, label: str, blob: Blob, facts: Facts, digest: Digest | None = None, source: "Candidate | None" = None
    ) -> None:
        self.label, self.blob, self.facts, self.digest, self.source = label, blob, facts, digest, source
        self.file_name = label.rpartition("/")[2]
        self.folder = installed_path(label).rpartition("/")[0]
        soname = facts.linkage.soname or ""
        # TensorRT and others use a SONAME that is no file name.
        self.plain_name = plain_name(soname if ".so" in soname else self.file_name)
        self.first_needer: Binary | None = None
        self.shadowed: tuple[str, ...] = ()

    def chain(self) -> list["Binary"]:
        """From a file of the wheel to this one."""
        chain = [self]
        while chain[-1].first_needer:
            chain.append(chain[-1].first_needer)
        return chain[::-1]


class Provision(NamedTuple):
    """A library in another distribution: one that a stack describes, or one whose files were seen."""

    component: Component | None
    distribution: str | None = None
    specifier: str = ""
    folder: str | None = None
    file: "Candidate | None" = None


class Link(NamedTuple):
    name: str
    relation: Relation
    supplier: Supplier
    why: str
    target: Binary | None = None
    provision: Provision | None = None


class Graph(NamedTuple):
    """`links` has the wheel's own files first. `included` are the libraries that the user asked for."""

    target: Target
    links: dict[Binary, list[Link]]
    included: list[Link]

    def edges(self) -> Iterator[tuple[Binary, Link]]:
        return ((binary, link) for binary, links in self.links.items() for link in links)

    def every_link(self) -> list[Link]:
        return [*(link for _, link in self.edges()), *self.included]

    def closure(self, roots: Iterable[Binary], through: Callable[[Link], bool] = lambda _: True) -> list[Binary]:
        order = list(roots)
        seen = set(order)
        for binary in order:
            for link in self.links[binary]:
                if link.target and link.target not in seen and through(link):
                    seen.add(link.target)
                    order.append(link.target)
        return order

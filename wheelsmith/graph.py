"""The graph of a wheel: its binaries, the libraries that each needs, and who supplies those.

The resolver builds it. Platforms, steps and reports only read it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from wheelsmith.binary.model import Facts, Platform, Symbol
from wheelsmith.binary.names import file_name_of, is_extension_module, is_unversioned, may_be_library, plain_name
from wheelsmith.blob import Blob
from wheelsmith.places import Candidate
from wheelsmith.results import Relation, Supplier
from wheelsmith.vendors.model import Component
from wheelsmith.wheel.scheme import installed_folder
from wheelsmith.zip.digest import Digest, hash_of


@dataclass(frozen=True, eq=False, repr=False)
class Binary:
    """A member of the wheel or, if it has a `source`, a library that was found outside.

    `label` is the member's name or the outside path. `needed_by` is the binary for which the search found it, and
    `shadowed` are the files that the loader would have taken in its place.
    """

    label: str
    blob: Blob
    facts: Facts
    digest: Digest | None = None
    source: Candidate | None = None
    needed_by: "Binary | None" = None
    shadowed: tuple[str, ...] = ()

    @cached_property
    def file_name(self) -> str:
        return file_name_of(self.label)

    @cached_property
    def folder(self) -> str:
        """Where a member is installed."""
        return installed_folder(self.label)

    @cached_property
    def plain_name(self) -> str:
        """The name that its makers gave it: its SONAME or else its file name, without a hash suffix."""
        soname = self.facts.linkage.soname or ""
        # TensorRT and others use a SONAME that is no file name.
        return plain_name(soname if may_be_library(soname) else self.file_name)

    @cached_property
    def sha256(self) -> str:
        """Tells namesakes apart. A member that a step has changed has no digest yet, and is read for it."""
        if self.digest:
            return self.digest.sha256
        with self.blob.open() as reader:
            return hash_of(reader.chunks())

    @property
    def may_be_module(self) -> bool:
        """Whether it is named as Python's extension modules are, with or without their tag."""
        name = self.file_name
        return is_extension_module(name) or (is_unversioned(name) and not name.startswith("lib"))

    @cached_property
    def imported_names(self) -> frozenset[str]:
        imports = self.facts.imports
        return frozenset(imports.unversioned).union(*(need.symbols for need in imports.versioned))

    def chain(self) -> list["Binary"]:
        """The binaries by which the search came from a member of the wheel to this one."""
        chain = [self]
        while chain[-1].needed_by:
            chain.append(chain[-1].needed_by)
        return chain[::-1]


class Reason(Enum):
    """Why a need has its supplier. Each is that supplier, and a phrase in which `{}` stands for the need's detail."""

    ON_SEARCH_PATH = "wheel", "on its search path"
    LOADED = "wheel", "another file has loaded it"
    IN_WHEEL = "wheel", "in the wheel"
    RENAMED = "wheel", "in the wheel under another name"
    NEAREST_IN_WHEEL = "wheel", "the nearest of several different files in the wheel"
    PROMISED = "system", "the platform tag promises it"
    INTERPRETER = "python", "it is part of the interpreter"
    DRIVER = "driver", "it must match the user's GPU driver"
    EXCLUDED = "excluded", "it matches --exclude"
    EXCLUDED_PATH = "excluded", "its path {} matches --exclude"
    PROVIDED = "another-wheel", "provided by {}"
    BROUGHT_BY = "another-wheel", "installed with {}"
    LOADED_BY = "another-wheel", "loaded by {}"
    USERS_STACK = "user", "the user's machine has {}"
    MACHINE = "user", "it loads the machine's own drivers or plugins"
    ONLY_FOR_PLUGIN = "user", "only the optional plugin {} needs it"
    FOUND = "host", "found by {}"
    NOT_IN_PROVIDER = "missing", "{} does not have it"
    NOT_REQUIRED = "missing", "the wheel does not require {}"
    NOT_FOUND = "missing", "nothing supplies it"

    def __init__(self, supplier: Supplier, phrase: str) -> None:
        self.supplier, self.phrase = supplier, phrase


class Provided(NamedTuple):
    """A library in another distribution. A stack describes its `component`; the rest is known from its files.

    It `is_brought` if a framework that the wheel links requires it, so that the wheel need not.
    """

    component: Component | None
    distribution: str | None = None
    specifier: str = ""
    folder: str | None = None
    file: Candidate | None = None
    is_brought: bool = False


class Need(NamedTuple):
    """A library that is asked for by `name`, and who supplies it.

    `library` is set if it is in the graph, and `provided` if another distribution has it. It `is_included` if the user
    asked for it.
    """

    name: str
    relation: Relation
    reason: Reason
    detail: str = ""
    library: Binary | None = None
    provided: Provided | None = None
    is_included: bool = False

    @property
    def supplier(self) -> Supplier:
        return self.reason.supplier

    @property
    def why(self) -> str:
        """The reason, for users."""
        return self.reason.phrase.format(self.detail)

    @property
    def is_required(self) -> bool:
        """Whether its binary cannot work without it."""
        return self.relation in ("needed", "dlopen")

    @property
    def is_guess(self) -> bool:
        """Whether its library is a file of the wheel to which the loader has no path."""
        return self.supplier == "wheel" and self.reason not in (Reason.ON_SEARCH_PATH, Reason.LOADED)


Needs = Mapping[Binary, tuple[Need, ...]]


class Process(NamedTuple):
    """What is loaded when an entry point, the `root`, is the first thing that a process loads.

    `needs` has the binaries in the order of loading, and `folders` the search path of each, with what it inherits.
    """

    root: Binary
    needs: Needs
    folders: Mapping[Binary, tuple[str, ...]]


class PassedOver(NamedTuple):
    """A file of the right name that was not taken: for lack of a `symbol`, or else as the loader takes another."""

    label: str
    taken: str
    symbol: Symbol | None = None


class Graph(NamedTuple):
    """`needs` has every binary as a key, the wheel's own first. `included` is what the user asked for.

    `disputed` has each name by which one of the wheel's files gets different libraries in different `processes`, with
    the first root that leads to each. `needs` then holds the first.
    """

    platform: Platform
    needs: Needs
    included: tuple[Need, ...]
    processes: tuple[Process, ...]
    disputed: Mapping[tuple[Binary, str], Mapping[Binary | None, Binary]]
    passed_over: tuple[PassedOver, ...] = ()

    def edges(self) -> Iterator[tuple[Binary, Need]]:
        return ((binary, need) for binary, needs in self.needs.items() for need in needs)

    def all_needs(self) -> list[Need]:
        return [*(need for _, need in self.edges()), *self.included]

    def closure(self, roots: Iterable[Binary], through: Callable[[Need], bool] = lambda _: True) -> list[Binary]:
        return closure(self.needs, roots, through)


def closure(needs: Needs, roots: Iterable[Binary], through: Callable[[Need], bool] = lambda _: True) -> list[Binary]:
    """The roots and, breadth first, all that they lead to by the needs that `through` accepts."""
    order = list(roots)
    seen = set(order)
    for binary in order:
        for need in needs[binary]:
            if need.library and need.library not in seen and through(need):
                seen.add(need.library)
                order.append(need.library)
    return order

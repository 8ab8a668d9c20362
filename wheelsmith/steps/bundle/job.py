"""What `bundle` hands to the code for one system, and what it gets back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from wheelsmith.binary.model import Edit
from wheelsmith.graph import Binary, Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.run import Run
from wheelsmith.steps.bundle.placement import Placement, plan_placement
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel.draft import Draft


class Job(NamedTuple):
    """One wheel, once it is known who supplies each library, and how those of other wheels are reached."""

    graph: Graph
    suppliers: Suppliers
    routes: Routes
    options: BundleOptions
    gfx: Sequence[str]
    sources: Sources
    globs: GlobUse

    def placement(self, draft: Draft, folder: str | None = None, *, keep_names: bool = False) -> Placement:
        """`folder` is the system's own default for the copies. With `keep_names`, only namesakes get a suffix."""
        return plan_placement(draft, self.graph, self.suppliers, self.options, self.gfx, folder, keep_names)


class Linked(NamedTuple):
    """A draft that has its copies, and whose binaries find their libraries."""

    draft: Draft
    placement: Placement
    edits: Mapping[Binary, Edit]


class Linker(Protocol):
    """What the module for each system offers."""

    def with_true_tags(self, draft: Draft, graph: Graph, plat: str | None, options: BundleOptions, run: Run) -> Draft:
        """Give the draft `plat`, or else the most portable true tag."""

    def linked(self, draft: Draft, job: Job, run: Run) -> Linked: ...

"""Chooses between the files of one name by their symbols: one that lacks what is needed yields to one that has it."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from wheelsmith.binary.model import Symbol
from wheelsmith.graph import Binary, Graph
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.unbound import Binder, Unbound


class Bound(NamedTuple):
    """A graph, with the symbols that it leaves unbound."""

    graph: Graph
    unbound: list[Unbound]

    @property
    def shortfall(self) -> tuple[int, int]:
        """How much is missing, and how much is in doubt."""
        libraries = sum(need.supplier == "missing" and need.is_required for _, need in self.graph.edges())
        symbols = sum(len(one.symbols) for one in self.unbound if not one.doubt)
        return libraries + symbols, sum(len(one.symbols) for one in self.unbound if one.doubt)


def best_graph(resolver: Resolver, binder_for: Callable[[Graph], Binder]) -> Bound:
    """Take the first file of each name. While others define what is unbound, try those; the first best graph wins."""
    tried = []
    while True:
        graph = resolver.resolve()
        binder = binder_for(graph)
        tried.append(Bound(graph, binder.unbound()))
        if not (tried[-1].unbound and _reconsider(resolver, binder, tried[-1].unbound)):
            return min(tried, key=lambda bound: bound.shortfall)


def _reconsider(resolver: Resolver, binder: Binder, unbound: list[Unbound]) -> bool:
    """Pass over the files that stand before one with an unbound symbol, and say whether there were any."""
    lacking: defaultdict[str, set[Symbol]] = defaultdict(set)
    for one in unbound:
        for library in one.process.needs:
            lacking[library.label].update(one.symbols)
    has_changed = False
    for request, library in resolver.open_choices().items():
        # Only the first to ask for a name chooses, unless it is the library's own SONAME that answers.
        if library.label not in lacking or (request.loaded and request.loaded is not request.needer):
            continue
        before: list[Binary] = []
        for candidate in resolver.candidates(request):
            if found := _defined(lacking[library.label], candidate, binder):
                resolver.pass_over(request, before, candidate, min(found, key=str))
                has_changed |= bool(before)
                break
            before.append(candidate)
    return has_changed


def _defined(symbols: set[Symbol], library: Binary, binder: Binder) -> list[Symbol]:
    """The symbols that a library would answer, also where the loader demands that it has their version."""
    exports = binder.exports(library)
    answered = (symbol for symbol in symbols if symbol in exports.symbols or not symbol.name)
    return [symbol for symbol in answered if symbol.version is None or symbol.version in exports.versions]

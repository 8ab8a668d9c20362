"""Narrows the requirement on a framework to the versions that have the symbols which the wheel uses."""

from packaging.version import Version

from wheelsmith.errors import OptionError
from wheelsmith.graph import Graph
from wheelsmith.options.globs import matches_any
from wheelsmith.resolve.frameworks import Framework
from wheelsmith.wheel import requirements
from wheelsmith.wheel.draft import Draft


def with_framework_pinned(draft: Draft, graph: Graph, framework: Framework) -> Draft:
    """The user's own range stays. Only a requirement with none is narrowed."""
    if not requirements.has_unbounded(draft.metadata, framework.distribution):
        return draft
    specifier = _specifier(graph, framework)
    draft = draft._replace(metadata=requirements.bounded(draft.metadata, framework.distribution, specifier))
    version = framework.provider.version if framework.provider else None
    if version and version.local and any(need.provided and need.provided.is_brought for need in graph.all_needs()):
        return draft.with_hints(
            [f"Users need a `+{version.local}` build of {framework.distribution}, which no requirement can ask for"]
        )
    return draft


def _specifier(graph: Graph, framework: Framework) -> str:
    table = framework.component.table
    users = {
        binary: None
        for binary, need in graph.edges()
        if need.provided and need.provided.component == framework.component
    }
    imported = {name: binary for binary in users for name in sorted(binary.imported_names)}
    cxx = next((name for name in imported if matches_any(name, table.cxx_symbols)), None)
    floors = [
        Version(first)
        for glob, first in table.stable_symbols.items()
        if any(matches_any(name, [glob]) for name in imported)
    ]
    linked = framework.provider.version if framework.provider else None
    if floors and not cxx:
        return f">={linked.major}.{linked.minor}" if linked else f">={max(floors)}"
    if linked:
        return f"=={linked.public}"
    if cxx:
        name = framework.distribution
        raise OptionError(
            f"`{imported[cxx].label}` uses {name}'s C++ symbols, such as `{cxx}`, which hold for one version only, "
            f"and no {name} that it could be built against is given or installed",
            hint=f"Pass that {name}'s wheel with `--provided-by`, or its version with `--requires {name}==VERSION`",
        )
    return ""

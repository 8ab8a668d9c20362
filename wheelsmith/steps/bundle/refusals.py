"""The graphs that `bundle` refuses, each with an error that says what to try."""

from collections.abc import Iterable, Sequence

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary, Graph
from wheelsmith.platforms.linux.host import Host
from wheelsmith.platforms.linux.policy import RUNTIME_LIBRARIES
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.resolve.symbols import missing_symbols

_MOST_FILES_NAMED = 3
_MOST_SYMBOLS_NAMED = 10


def some_of(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    listed = ", ".join(f"`{name}`" for name in names[:_MOST_FILES_NAMED])
    return f"{listed} and {len(names) - _MOST_FILES_NAMED} more" if len(names) > _MOST_FILES_NAMED else listed


def ensure_right_release(needs: Iterable[tuple[Binary, str]], suppliers: Suppliers) -> None:
    for binary, library in needs:
        if contradiction := suppliers.releases.contradiction(library):
            hint = "Pass the version that the wheel was built with, or `auto`"
            raise OptionError(f"`{binary.label}` needs {contradiction}", hint=hint)


def ensure_nothing_missing(graph: Graph, search: Search, suppliers: Suppliers) -> None:
    needers: dict[str, list[str]] = {}
    for binary, need in graph.edges():
        if need.supplier == "missing" and need.is_required:
            needers.setdefault(need.name, []).append(binary.label)
    if not needers:
        return
    causes = []
    for name, labels in sorted(needers.items()):
        causes.append(f"`{name}` is missing, and {some_of(labels)} {'needs' if len(labels) == 1 else 'need'} it")
        causes += dict.fromkeys(f"  skipped: `{one.candidate}` {one.why}" for one in search.rejected.get(name, []))
    searched = dict.fromkeys(label for name in sorted(needers) for label in search.searched.get(name, []))
    others = "`--provided-by` if another wheel has it, or `--exclude` to leave it out"
    if any(component and component.has_wheels for component in map(suppliers.stacks.component_of, needers)):
        others = "`--fetch` to download the vendor's wheels, or `--mode link` to depend on them"
    hint = f"Pass `--from <folder or wheel>`, or {others}"
    raise MissingLibraryError(*causes, f"searched: {', '.join(searched) or 'nowhere'}", hint=hint)


def ensure_symbols_defined(graph: Graph, host: Host) -> None:
    """Where a provider's files were given, they must define what the wheel takes from them."""
    if not any(need.provided and need.provided.file for _, need in graph.edges()):
        return
    folders, runtimes = host.loader_folders(None, graph.platform), []
    for name in RUNTIME_LIBRARIES:
        runtimes += next(filter(None, (folder.lookup(name) for folder in folders)), [])
    if missing := list(missing_symbols(graph, runtimes)):
        causes = list(map(str, missing[:_MOST_SYMBOLS_NAMED]))
        if len(missing) > len(causes):
            causes.append(f"and {len(missing) - len(causes)} more")
        raise MissingLibraryError(*causes, hint="Pass the provider's wheel that this one was built against")

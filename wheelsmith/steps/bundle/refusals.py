"""The graphs that `bundle` refuses, each with an error that says what to try."""

from collections.abc import Iterable

from wheelsmith.errors import MissingLibraryError, OptionError, some_of
from wheelsmith.graph import Binary, Graph, Reason
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.resolve.unbound import Unbound

_MOST_SYMBOLS_NAMED = 10


def ensure_right_release(needs: Iterable[tuple[Binary, str]], suppliers: Suppliers) -> None:
    for binary, library in needs:
        if contradiction := suppliers.releases.contradiction(library):
            hint = "Pass the version that the wheel was built with, or `auto`"
            if suppliers.frameworks:
                name = suppliers.frameworks[0].distribution
                hint = f"Build with the release that {name} has, and pass that {name} with `--provided-by`"
            raise OptionError(f"`{binary.label}` needs {contradiction}", hint=hint)


def ensure_nothing_missing(graph: Graph, search: Search, suppliers: Suppliers) -> None:
    needers: dict[str, list[str]] = {}
    for binary, need in graph.edges():
        if need.supplier == "missing" and need.is_required:
            if need.reason is Reason.NOT_IN_PROVIDER:
                hint = "Pass the wheel that this one was built against with `--provided-by`"
                raise MissingLibraryError(f"`{binary.label}` needs `{need.name}`, and {need.why}", hint=hint)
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


def ensure_symbols_defined(unbound: Iterable[Unbound]) -> None:
    causes = list(dict.fromkeys(cause for one in unbound if one.doubt is None for cause in one.causes()))
    if len(causes) > _MOST_SYMBOLS_NAMED:
        causes[_MOST_SYMBOLS_NAMED:] = [f"and {len(causes) - _MOST_SYMBOLS_NAMED} more"]
    if causes:
        raise MissingLibraryError(
            *causes,
            hint="Pass the libraries that it was built against, with `--from` or `--provided-by`. "
            "If whatever loads it defines a symbol, pass `--allow-undefined`",
        )


def ensure_one_library_for_each_need(graph: Graph) -> None:
    """A file of the wheel can be pointed at one copy only. Between the wheel's own files, its needers' paths decide."""
    for (binary, name), roots in graph.disputed.items():
        if any(library is None or library.source for library in roots):
            outcomes = (
                f"  {f'`{library.label}`' if library else 'none'} when `{root.label}` is loaded"
                for library, root in roots.items()
            )
            raise MissingLibraryError(
                f"`{binary.label}` needs `{name}`, and gets different files:",
                *outcomes,
                hint="Choose one with `--from`, or give the file its own path with `wheelsmith edit --set-rpath`",
            )

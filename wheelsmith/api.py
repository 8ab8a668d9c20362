"""The public functions. Their keywords are the options of options.py.

Each imports its job when called, so that no command pays at start-up for the others.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from wheelsmith.errors import UsageError, failing_as
from wheelsmith.options.commands import (
    BundleOptions,
    CheckOptions,
    DiffOptions,
    EditOptions,
    InspectOptions,
    RetagOptions,
)
from wheelsmith.options.config import Chosen, with_defaults
from wheelsmith.options.kinds import StrPath, as_path
from wheelsmith.results import CheckReport, Difference, Inspection, Progress, WriteResult
from wheelsmith.run import Run

Keywords = ParamSpec("Keywords")
Result = TypeVar("Result", covariant=True)


class OneOrMany(Protocol[Keywords, Result]):
    """One wheel gives one result. A list of wheels is a set, and gives a tuple of results in its order."""

    @overload
    def __call__(self, wheels: StrPath, *args: Keywords.args, **kwargs: Keywords.kwargs) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, wheels: Iterable[StrPath], *args: Keywords.args, **kwargs: Keywords.kwargs
    ) -> tuple[Result, ...]: ...


def _paths(wheels: Any) -> list[Path]:
    try:
        paths = list(map(as_path, wheels))
    except TypeError:
        raise UsageError("a wheel must be given as a path", hint="For a result, pass its `path`") from None
    if not paths:
        raise UsageError("no wheel was given")
    return paths


@contextmanager
def _running(command: str, paths: list[Path], given: Chosen) -> Iterator[tuple[Chosen, Run]]:
    what = f"`{paths[0].name or paths[0]}`" if len(paths) == 1 else f"{len(paths)} wheels"
    with failing_as(f"Cannot {command} {what}"), with_defaults(command, given) as options:
        if options.jobs is not None and options.jobs < 1:
            raise UsageError("`--jobs` must be at least 1")
        with Run(options.jobs, options.progress) as workers:
            yield options, workers


def _one_or_many(
    options_type: Callable[Keywords, Chosen],
) -> Callable[[Callable[[list[Path], Chosen, Run], Iterable[Result]]], OneOrMany[Keywords, Result]]:
    def decorate(run: Callable[[list[Path], Chosen, Run], Iterable[Result]]) -> OneOrMany[Keywords, Result]:
        def command(wheels: StrPath | Iterable[StrPath], **keywords: Any) -> object:
            single = isinstance(wheels, str | os.PathLike)
            paths = _paths([wheels] if single else wheels)
            with _running(run.__name__, paths, cast(Any, options_type)(**keywords)) as (options, workers):
                results = tuple(run(paths, options, workers))
            return results[0] if single else results

        command.__name__, command.__qualname__, command.__doc__ = run.__name__, run.__name__, run.__doc__
        cast(Any, command).__signature__ = _signature(options_type)
        return cast(OneOrMany[Keywords, Result], command)

    return decorate


def _signature(options_type: Any) -> Signature:
    """For `help()` and editors that look at the running code."""
    defaults = {name: option.empty for name, option in options_type.declared().items()} | {"progress": None}
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
    return Signature([Parameter("wheels", Parameter.POSITIONAL_OR_KEYWORD), *keywords])


@_one_or_many(BundleOptions)
def bundle(paths: list[Path], options: BundleOptions, workers: Run) -> list[WriteResult]:
    """Copy in, or depend on, the shared libraries that wheels need, and give them a true platform tag."""
    from wheelsmith.pipeline import write_wheels
    from wheelsmith.steps.bundle.step import Bundle

    with closing(Bundle(options, workers)) as job:
        return write_wheels(paths, job)


@_one_or_many(RetagOptions)
def retag(paths: list[Path], options: RetagOptions, workers: Run) -> list[WriteResult]:
    """Change the name, version, tags or requirements of wheels, and no binary."""
    from wheelsmith.pipeline import write_wheels
    from wheelsmith.steps.retag import Retag

    return write_wheels(paths, Retag(options, workers))


@_one_or_many(EditOptions)
def edit(paths: list[Path], options: EditOptions, workers: Run) -> list[WriteResult]:
    """Add, remove or patch the files in wheels."""
    from wheelsmith.pipeline import write_wheels
    from wheelsmith.steps.files import EditJob

    return write_wheels(paths, EditJob(options, workers))


@_one_or_many(InspectOptions)
def inspect(paths: list[Path], options: InspectOptions, workers: Run) -> list[Inspection]:
    """Show what a wheel or an ELF file needs, its true tag, its GPU targets and where its bytes go."""
    from wheelsmith.reports.inspect import inspect_path

    return [inspect_path(path, options, workers) for path in paths]


@_one_or_many(CheckOptions)
def check(paths: list[Path], options: CheckOptions, workers: Run) -> list[CheckReport]:
    """Find what would keep wheels from installing or loading on another machine."""
    from wheelsmith.reports.check.report import check_wheels

    return check_wheels(paths, options, workers)


def diff(
    old: StrPath,
    new: StrPath,
    *,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Difference:
    """Show the members, metadata, tags, links and GPU targets that differ between two wheels."""
    from wheelsmith.reports.diff import diff_wheels

    paths = _paths([old, new])
    with _running("diff", paths, DiffOptions(jobs=jobs, config=config, progress=progress)) as (_, workers):
        return diff_wheels(paths[0], paths[1], workers)

"""The public functions. Each keyword is an option of options/commands.py, and None leaves it to the defaults.

A function imports the code behind it when it is called, so that no command pays at start-up for the others.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Never, ParamSpec, Protocol, TypeVar, cast, overload

from wheelsmith.errors import UsageError, failing_as
from wheelsmith.options.commands import COMMANDS
from wheelsmith.options.config import settled
from wheelsmith.options.kinds import StrPath, as_path, declared
from wheelsmith.results import CheckReport, Difference, Inspection, Progress, WriteResult
from wheelsmith.run import Run

Wheels = StrPath | Iterable[StrPath]
# For an option that may repeat; and for one of the form A=B, which also takes a dictionary.
Texts = StrPath | Iterable[StrPath]
Pairs = Texts | Mapping[Any, str]
OnProgress = Callable[[Progress], object]

Keywords = ParamSpec("Keywords")
Result = TypeVar("Result", covariant=True)


class OneOrMany(Protocol[Keywords, Result]):
    """For type checkers: one wheel gives one result, and a list of wheels a tuple of results."""

    @overload
    def __call__(self, wheels: StrPath, *args: Keywords.args, **kwargs: Keywords.kwargs) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self, wheels: Iterable[StrPath], *args: Keywords.args, **kwargs: Keywords.kwargs
    ) -> tuple[Result, ...]: ...


class _AsWritten(Protocol[Keywords, Result]):
    """The type that such a function's `def` can give it."""

    def __call__(
        self, wheels: Wheels, *args: Keywords.args, **kwargs: Keywords.kwargs
    ) -> Result | tuple[Result, ...]: ...


def _one_or_many(function: _AsWritten[Keywords, Result]) -> OneOrMany[Keywords, Result]:
    """Return the function as it is, with a more exact type."""
    return cast(OneOrMany[Keywords, Result], function)


@_one_or_many
def bundle(
    wheels: Wheels,
    *,
    fetch: bool | None = None,
    gfx: Texts | None = None,
    sources: Texts | None = None,
    include: Texts | None = None,
    keep_name: Texts | None = None,
    no_mangle_all: bool | None = None,
    keep_rpath: Texts | None = None,
    no_sanitize_rpaths: bool | None = None,
    into: str | None = None,
    lib_sdir: str | None = None,
    sysroot: StrPath | None = None,
    ldpaths: str | None = None,
    add_path: Texts | None = None,
    namespace_pkg: Texts | None = None,
    ignore_missing_dependencies: bool | None = None,
    clear_execstack: Texts | None = None,
    gpu: Texts | None = None,
    drop_ptx: bool | None = None,
    recompress_gpu: bool | None = None,
    strip: bool | None = None,
    debug_dir: StrPath | None = None,
    repack: bool | None = None,
    split: str | None = None,
    max_size: str | int | None = None,
    plat: Texts | None = None,
    require_archs: Texts | None = None,
    only_plat: bool | None = None,
    no_update_tags: bool | None = None,
    allow_pure_python_wheel: bool | None = None,
    allow_undefined: Texts | None = None,
    cuda: str | int | None = None,
    rocm: str | int | None = None,
    xpu: bool | None = None,
    stack: Texts | None = None,
    mode: str | None = None,
    provided_by: Texts | None = None,
    exclude: Texts | None = None,
    disable_isa_ext_check: bool | None = None,
    version: str | None = None,
    local: str | int | None = None,
    strip_local: bool | None = None,
    bump: str | None = None,
    dev: str | int | None = None,
    nightly_of: StrPath | None = None,
    version_file: Texts | None = None,
    name: str | None = None,
    python_tag: str | None = None,
    abi_tag: str | None = None,
    build: str | int | None = None,
    pin: Texts | None = None,
    requires: Texts | None = None,
    drop_requires: Texts | None = None,
    set_field: Pairs | None = None,
    drop_field: Pairs | None = None,
    wheel_dir: StrPath | None = None,
    dry_run: bool | None = None,
    remove_input: bool | None = None,
    zip_compression_level: int | None = None,
    no_verify: bool | None = None,
    metadata_file: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> WriteResult | tuple[WriteResult, ...]:
    """Copy in, or depend on, the shared libraries that wheels need, and give them a true platform tag.

    A list of wheels is a set: it is written all or none, and gives a tuple of results in its order. The keywords are
    the options of `wheelsmith bundle --help`; `sources` is `--from`. Every failure raises a `WheelsmithError`.
    """
    return _write("bundle", locals())


@_one_or_many
def shrink(
    wheels: Wheels,
    *,
    gpu: Texts | None = None,
    drop_ptx: bool | None = None,
    recompress_gpu: bool | None = None,
    strip: bool | None = None,
    debug_dir: StrPath | None = None,
    repack: bool | None = None,
    split: str | None = None,
    max_size: str | int | None = None,
    stack: Texts | None = None,
    version: str | None = None,
    local: str | int | None = None,
    strip_local: bool | None = None,
    bump: str | None = None,
    dev: str | int | None = None,
    nightly_of: StrPath | None = None,
    version_file: Texts | None = None,
    name: str | None = None,
    python_tag: str | None = None,
    abi_tag: str | None = None,
    build: str | int | None = None,
    pin: Texts | None = None,
    requires: Texts | None = None,
    drop_requires: Texts | None = None,
    set_field: Pairs | None = None,
    drop_field: Pairs | None = None,
    wheel_dir: StrPath | None = None,
    dry_run: bool | None = None,
    remove_input: bool | None = None,
    zip_compression_level: int | None = None,
    no_verify: bool | None = None,
    metadata_file: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> WriteResult | tuple[WriteResult, ...]:
    """Make wheels smaller with no rebuild: drop GPU code and debug information, or split libraries off.

    With no option it does all that costs users nothing. The keywords are the options of `wheelsmith shrink --help`.
    """
    return _write("shrink", locals())


@_one_or_many
def retag(
    wheels: Wheels,
    *,
    platform_tag: str | None = None,
    disable_isa_ext_check: bool | None = None,
    version: str | None = None,
    local: str | int | None = None,
    strip_local: bool | None = None,
    bump: str | None = None,
    dev: str | int | None = None,
    nightly_of: StrPath | None = None,
    version_file: Texts | None = None,
    name: str | None = None,
    python_tag: str | None = None,
    abi_tag: str | None = None,
    build: str | int | None = None,
    pin: Texts | None = None,
    requires: Texts | None = None,
    drop_requires: Texts | None = None,
    set_field: Pairs | None = None,
    drop_field: Pairs | None = None,
    wheel_dir: StrPath | None = None,
    dry_run: bool | None = None,
    remove_input: bool | None = None,
    zip_compression_level: int | None = None,
    no_verify: bool | None = None,
    metadata_file: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> WriteResult | tuple[WriteResult, ...]:
    """Change the name, version, tags or requirements of wheels, and no binary.

    Requirements between the wheels of a list follow their new names and versions. The keywords are the options of
    `wheelsmith retag --help`.
    """
    return _write("retag", locals())


@_one_or_many
def edit(
    wheels: Wheels,
    *,
    add: Pairs | None = None,
    remove: Texts | None = None,
    set_rpath: Pairs | None = None,
    replace_needed: Pairs | None = None,
    clear_execstack: Texts | None = None,
    version: str | None = None,
    local: str | int | None = None,
    strip_local: bool | None = None,
    bump: str | None = None,
    dev: str | int | None = None,
    nightly_of: StrPath | None = None,
    version_file: Texts | None = None,
    name: str | None = None,
    python_tag: str | None = None,
    abi_tag: str | None = None,
    build: str | int | None = None,
    pin: Texts | None = None,
    requires: Texts | None = None,
    drop_requires: Texts | None = None,
    set_field: Pairs | None = None,
    drop_field: Pairs | None = None,
    wheel_dir: StrPath | None = None,
    dry_run: bool | None = None,
    remove_input: bool | None = None,
    zip_compression_level: int | None = None,
    no_verify: bool | None = None,
    metadata_file: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> WriteResult | tuple[WriteResult, ...]:
    """Add, remove or patch the files in wheels.

    Removals come first, then additions, then the changes to binaries. The keywords are the options of
    `wheelsmith edit --help`.
    """
    return _write("edit", locals())


@_one_or_many
def inspect(
    wheels: Wheels,
    *,
    cuda: str | int | None = None,
    rocm: str | int | None = None,
    xpu: bool | None = None,
    stack: Texts | None = None,
    mode: str | None = None,
    provided_by: Texts | None = None,
    exclude: Texts | None = None,
    disable_isa_ext_check: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> Inspection | tuple[Inspection, ...]:
    """Show what a wheel or a binary needs, its true tag, its GPU targets and where its bytes go.

    A wheel is shown as installed on a clean machine. The keywords are the options of `wheelsmith inspect --help`.
    """
    from wheelsmith.reports.inspect import inspect_paths

    return _call("inspect", inspect_paths, locals())


@_one_or_many
def check(
    wheels: Wheels,
    *,
    ignore: Texts | None = None,
    strict: bool | None = None,
    max_size: str | int | None = None,
    pypi: bool | None = None,
    require_symbol: Pairs | None = None,
    forbid_symbol: Pairs | None = None,
    require_gpu: Pairs | None = None,
    allow_undefined: Texts | None = None,
    cuda: str | int | None = None,
    rocm: str | int | None = None,
    xpu: bool | None = None,
    stack: Texts | None = None,
    mode: str | None = None,
    provided_by: Texts | None = None,
    exclude: Texts | None = None,
    disable_isa_ext_check: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> CheckReport | tuple[CheckReport, ...]:
    """Find what would keep wheels from installing or loading on another machine.

    A broken wheel gives findings, not an exception. The keywords are the options of `wheelsmith check --help`.
    """
    from wheelsmith.reports.check.report import check_wheels

    return _call("check", check_wheels, locals())


@_one_or_many
def smoke(
    wheels: Wheels,
    *,
    run: Texts | None = None,
    python: StrPath | None = None,
    find_links: Texts | None = None,
    no_deps: bool | None = None,
    skip_import: Texts | None = None,
    timeout: float | None = None,
    exclude: Texts | None = None,
    mode: str | None = None,
    stack: Texts | None = None,
    ignore: Texts | None = None,
    strict: bool | None = None,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
    **unknown: Never,
) -> CheckReport | tuple[CheckReport, ...]:
    """Install wheels in a new environment, run their code, and find what fails or needs this host.

    A broken wheel gives findings, not an exception. The keywords are the options of `wheelsmith smoke --help`.
    """
    from wheelsmith.reports.smoke.report import smoke_wheels

    return _call("smoke", smoke_wheels, locals())


def diff(
    old: StrPath,
    new: StrPath,
    *,
    jobs: int | None = None,
    config: StrPath | None = None,
    progress: OnProgress | None = None,
) -> Difference:
    """Show the members, metadata, tags, links and GPU targets that differ between two wheels."""
    from wheelsmith.reports.diff import diff_wheels

    arguments = {"wheels": [old, new], "jobs": jobs, "config": config, "progress": progress}
    return cast(tuple[Difference], _call("diff", diff_wheels, arguments))[0]


def _write(command: str, arguments: Mapping[str, Any]) -> WriteResult | tuple[WriteResult, ...]:
    from wheelsmith.pipeline import write_wheels

    return _call(command, write_wheels, arguments)


def _call(
    command: str, work: Callable[[list[Path], Any, Run], Iterable[Result]], arguments: Mapping[str, Any]
) -> Result | tuple[Result, ...]:
    """Do a command's work with the arguments of its public function, and return one result or a tuple of them."""
    keywords = {name: arguments[name] for name in declared(COMMANDS[command])} | arguments.get("unknown", {})
    is_single = isinstance(arguments["wheels"], str | os.PathLike)
    paths = _paths([arguments["wheels"]] if is_single else arguments["wheels"])
    what = f"`{paths[0].name or paths[0]}`" if len(paths) == 1 else f"{len(paths)} wheels"
    with failing_as(f"Cannot {command} {what}"), settled(command, COMMANDS[command], keywords) as options:
        if options.jobs is not None and options.jobs < 1:
            raise UsageError("`--jobs` must be at least 1", flags=["--jobs"])
        with Run(options.jobs, arguments["progress"], command) as run:
            results = tuple(work(paths, options, run))
    return results[0] if is_single else results


def _paths(wheels: Any) -> list[Path]:
    try:
        paths = list(map(as_path, wheels))
    except TypeError:
        raise UsageError("a wheel must be given as a path", hint="For a result, pass its `path`") from None
    if not paths:
        raise UsageError("no wheel was given")
    return paths

"""The commands, and the one place where errors become exit codes."""

import dataclasses
import io
import json
import os
import signal
import sys
from contextlib import closing
from functools import partial
from glob import glob
from pathlib import Path
from typing import Any

import click

from wheelsmith import api
from wheelsmith.cli import report
from wheelsmith.cli.parameters import GroupedCommand, parameters_of
from wheelsmith.cli.progress import ProgressBar
from wheelsmith.cli.terminal import Terminal
from wheelsmith.errors import FileError, UsageError, WheelsmithError
from wheelsmith.options.commands import COMMANDS

JSON_FORMAT = 1
_EXAMPLES = {
    "bundle": (
        "--cuda 13.0 torch.whl",
        "--cuda 13.0 --mode link torch.whl",
        "--add-path C:/vcpkg/bin dist/*.whl",
        "vllm.whl --version 1.0.0 --nightly-of torch.whl --pin torch.whl",
    ),
    "shrink": ("--gpu sm_90 torch.whl", "--recompress-gpu --debug-dir symbols/ cupy.whl"),
    "retag": ("--strip-local dist/*.whl -w pypi/", "--version 2.0.0 --platform-tag auto demo.whl"),
    "edit": ("demo.whl --add libfix.so=demo/lib/ --build 1", "demo.whl --set-rpath '*.so=$ORIGIN/lib'"),
    "inspect": ("torch.whl", "--graph demo/_C.so"),
    "check": ("--max-size 400MiB dist/*.whl", "--pypi --strict --require-gpu sm_90a demo.whl"),
    "smoke": ("wheelhouse/*cp312*manylinux*x86_64.whl", "demo.whl --run 'python -m demo.selftest'"),
    "diff": ("dist/demo.whl wheelhouse/demo.whl",),
}


def run_command_line() -> None:
    """Set the process up, and run the command line."""
    # Python has no stream for a descriptor that the caller closed, as with `>&-`.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 (it lasts as long as the process)
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    build_app(sys.argv[1:2])(prog_name="wheelsmith", windows_expand_args=False)


def build_app(wanted: list[str]) -> click.Group:
    """Only the commands in `wanted` get their options, which takes time."""
    app = click.Group(
        help="Turn a built wheel into a releasable one.", context_settings={"help_option_names": ["-h", "--help"]}
    )
    click.version_option(package_name="wheelsmith", message="%(prog)s %(version)s", help="Show the version.")(app)
    for name in COMMANDS:
        summary = (getattr(api, name).__doc__ or "").partition("\n")[0]
        examples = "\n".join(f"wheelsmith {name} {arguments}" for arguments in _EXAMPLES[name])
        parameters = list(parameters_of(name)) if name in wanted else []
        execute = partial(_execute, name)
        app.add_command(
            GroupedCommand(name, callback=execute, params=parameters, help=summary, short_help=summary, epilog=examples)
        )
    return app


def _execute(command: str, /, **arguments: Any) -> None:
    """Run the command that click has parsed, and exit with its status."""
    errors = Terminal(sys.stderr)
    typed = {name: value for name, value in arguments.items() if value != ()}
    if os.name == "nt" and "wheels" in typed:
        # Windows' shells leave wildcards to the program. Those of the options are globs of our own.
        typed["wheels"] = [path for text in typed["wheels"] for path in sorted(glob(text)) or [text]]  # noqa: PTH207
    try:
        status = _run(command, errors, **typed)
        sys.stdout.flush()
    except WheelsmithError as error:
        report.error(errors, error)
        status = 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            report.error(errors, FileError(f"Cannot print the result: {error.strerror}"))
        # Python would try to flush the stream again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    sys.exit(status)


def _run(
    name: str,
    errors: Terminal,
    /,
    *,
    as_json: bool = False,
    quiet: bool = False,
    verbose: bool = False,
    graph: bool = False,
    exit_code: bool = False,
    **keywords: Any,
) -> int:
    """Call a command's public function, show its results, and return the exit status."""
    if graph and as_json:
        raise UsageError("`--graph` and `--json` contradict each other")
    if keywords["config"] is None and Path("pyproject.toml").is_file():
        keywords["config"] = "pyproject.toml"
    with closing(ProgressBar()) as bar:
        outcome = getattr(api, name)(**keywords, progress=bar if errors.is_terminal and not quiet else None)
    results = outcome if isinstance(outcome, tuple) else (outcome,)
    if as_json:
        document = {"format": JSON_FORMAT, "command": name, "results": list(map(dataclasses.asdict, results))}
        print(json.dumps(document, indent=2, default=os.fspath))
    view = report.View(None if as_json else Terminal(sys.stdout), None if quiet else errors, verbose, graph)
    for result in results:
        view.show(result)
    view.show_extra_wheels(results)
    if name in ("check", "smoke"):
        return 0 if all(result.ok for result in results) else 1
    return 1 if exit_code and not outcome.identical else 0

"""Installs the wheels, runs their trials, and judges what those have loaded. A broken wheel gives findings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelsmith.binary.names import is_library_name
from wheelsmith.errors import InvalidWheelError, LimitError, OptionError, failing_as, some_of
from wheelsmith.options.commands import SmokeOptions, SupplierOptions
from wheelsmith.reports.check.findings import Note, Verdicts, finding
from wheelsmith.reports.check.split import missing_parts
from wheelsmith.reports.check.together import WheelSet
from wheelsmith.reports.smoke import host_libraries
from wheelsmith.reports.smoke.environment import Environment, Interpreter, find_interpreter
from wheelsmith.reports.smoke.imports import Imported, import_all
from wheelsmith.reports.smoke.targets import top_level_names
from wheelsmith.reports.smoke.trials import Trial, Trials
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.pip import last_lines
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.parts import main_of, parts_nearby
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scheme import site_path


def smoke_wheels(paths: Sequence[Path], options: SmokeOptions, run: Run) -> list[CheckReport]:
    verdicts = Verdicts(options)
    choices = read_choices(SupplierOptions(exclude=options.exclude, mode=options.mode, stack=options.stack))
    for place in options.find_links:
        if "://" not in place and not Path(place).expanduser().exists():
            raise OptionError(f"`--find-links {place}` does not exist", flags=["--find-links"])
    interpreter = find_interpreter(options.python, run)
    found: dict[Path, list[Finding | Note]] = {path: [] for path in paths}
    given = []
    for path in found:
        with failing_as(f"Cannot smoke `{path.name}`"):
            try:
                given.append(open_wheel(path))
            except (InvalidWheelError, LimitError) as error:
                found[path].append(finding("invalid-wheel", error.cause))
    runnable, refusals = _runnable(given, interpreter, options)
    for wheel, refusal in refusals:
        found[wheel.file.path] += [refusal, "Not checked: anything, as it was not installed"]
    by_project: dict[str, list[Wheel]] = {}
    for wheel in runnable:
        by_project.setdefault(canonical(wheel.name.project), []).append(wheel)
    # An environment holds one wheel of each project.
    for index in range(max(map(len, by_project.values()), default=0)):
        wheels = [namesakes[min(index, len(namesakes) - 1)] for namesakes in by_project.values()]
        environment = Environment(interpreter, run)
        run.at_end(environment.kill_strays)
        for wheel, findings in _smoke_together(wheels, environment, options, choices, run):
            found.setdefault(wheel.file.path, []).extend(findings)
    return [verdicts.report(path, found[path]) for path in paths]


def _runnable(
    given: list[Wheel], interpreter: Interpreter, options: SmokeOptions
) -> tuple[list[Wheel], list[tuple[Wheel, Finding]]]:
    """The wheels to install, with the parts of split ones; and why the others cannot run."""
    nearby = parts_nearby(given, [Path(place).expanduser() for place in options.find_links])
    fitting = [wheel for wheel in (*given, *nearby) if interpreter.takes(wheel)]
    refusals = [
        (wheel, finding("wrong-python", f"Python {interpreter.version} here does not take {wheel.name.tags}"))
        for wheel in given
        if not interpreter.takes(wheel)
    ]
    together = WheelSet(fitting)
    runnable: dict[Path, Wheel] = {}
    for wheel in (wheel for wheel in fitting if not main_of(wheel)):
        siblings = together.installed_with(wheel)
        # An installer would look for a missing part on the index, where its name may be a stranger's.
        if missing := next(missing_parts(wheel, together), None):
            refusals.append((wheel, missing))
        else:
            runnable |= {one.file.path: one for one in (wheel, *filter(main_of, siblings))}
    for part in filter(main_of, given):
        if interpreter.takes(part) and part.file.path not in runnable:
            refusals.append((part, finding("missing-part", f"it is a part of {main_of(part)}, which could not run")))
    return list(runnable.values()), refusals


def _smoke_together(
    wheels: list[Wheel], environment: Environment, options: SmokeOptions, choices: Choices, run: Run
) -> Iterator[tuple[Wheel, list[Finding | Note]]]:
    run.begin("Installing", 0)
    if (output := environment.install(wheels, options)) is not None:
        refusal: Finding | Note = finding(
            "install-failed", f"the installer refuses it: {' | '.join(last_lines(output, 6))}"
        )
        yield from ((wheel, [refusal]) for wheel in wheels)
        return
    environment.guard(name.partition(".")[0] for wheel in wheels for name in top_level_names(wheel))
    trials = Trials(environment, options.timeout, run)
    run.begin("Importing", 0)
    imports = [import_all(wheel, options.skip_import, trials, run) for wheel in wheels]
    run.begin("Running", 0)
    commands = list(map(trials.of_command, options.run))
    failures = [failure for trial in commands for failure in trials.failure(trial, "run-failed")]
    tried = [*(trial for imported in imports for trial in imported.trials), *commands]
    for wheel, imported in zip(wheels, imports, strict=True):
        from_host = host_libraries.findings(wheel, [*imported.trials, *commands], trials, choices)
        count = f"{len(imported.trials)} import{'' if len(imported.trials) == 1 else 's'}"
        ran = (
            f"Ran {' and '.join([count, *(one.what for one in commands)])} on Python {environment.interpreter.version}"
        )
        unchecked = _unchecked(wheel, imported, tried, options)
        yield wheel, [*imported.findings, *failures, ran, *from_host, *unchecked]


def _unchecked(wheel: Wheel, imported: Imported, tried: list[Trial], options: SmokeOptions) -> Iterator[Note]:
    """`tried` are the trials of all wheels, as one may load the libraries of another."""
    if imported.skipped:
        yield f"Not checked: {some_of(imported.skipped)} (`--skip-import`)"
    if not all(trial.loads for trial in tried):
        yield "Not checked: which of this host's libraries it loads. That takes glibc, and its variable `LD_DEBUG`"
    else:
        loaded = {path for trial in tried if trial.loads for path in trial.loads.own}
        libraries = (name for name in wheel.entries if is_library_name(name) and ".so" in name)
        if idle := [name for name in libraries if site_path(name) not in (*loaded, None)]:
            yield f"Not checked: {some_of(idle)}, which nothing loaded"
    if options.no_deps:
        yield "Not checked: its requirements (`--no-deps`)"
    if not options.run:
        yield "Not checked: what it does after importing (`--run`)"

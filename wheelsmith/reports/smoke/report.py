"""Installs the wheels, runs their trials, and judges what those have loaded. A broken wheel gives findings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelsmith.binary.names import is_library_name
from wheelsmith.errors import InvalidWheelError, LimitError, OptionError, failing_as, some_of
from wheelsmith.options.commands import SmokeOptions, SupplierOptions
from wheelsmith.reports.check.findings import Note, Verdicts, finding
from wheelsmith.reports.smoke import host_libraries
from wheelsmith.reports.smoke.environment import Environment, find_interpreter
from wheelsmith.reports.smoke.imports import Imported, import_all
from wheelsmith.reports.smoke.targets import top_level_names
from wheelsmith.reports.smoke.trials import Trial, Trials
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.pip import last_lines
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scheme import site_path


def smoke_wheels(paths: Sequence[Path], options: SmokeOptions, run: Run) -> list[CheckReport]:
    verdicts = Verdicts(options)
    choices = read_choices(SupplierOptions(exclude=options.exclude, mode=options.mode, stack=options.stack))
    for place in options.find_links:
        if "://" not in place and not Path(place).expanduser().exists():
            raise OptionError(f"`--find-links {place}` does not exist", flags=["--find-links"])
    interpreter = find_interpreter(options.python, run)
    found: dict[Path, list[Finding | Note]] = {}
    by_project: dict[str, list[Wheel]] = {}
    for path in dict.fromkeys(paths):
        with failing_as(f"Cannot smoke `{path.name}`"):
            try:
                wheel = open_wheel(path)
            except (InvalidWheelError, LimitError) as error:
                found[path] = [finding("invalid-wheel", error.cause)]
                continue
        if interpreter.tags and interpreter.tags.isdisjoint(wheel.name.tags.expanded()):
            found[path] = [
                finding("wrong-python", f"Python {interpreter.version} here does not take {wheel.name.tags}")
            ]
        else:
            by_project.setdefault(canonical(wheel.name.project), []).append(wheel)
    # An environment holds one wheel of each project.
    for index in range(max(map(len, by_project.values()), default=0)):
        wheels = [namesakes[min(index, len(namesakes) - 1)] for namesakes in by_project.values()]
        environment = Environment(interpreter, run)
        run.at_end(environment.kill_strays)
        for wheel, findings in _smoke_together(wheels, environment, options, choices, run):
            found.setdefault(wheel.file.path, []).extend(findings)
    return [verdicts.report(path, found[path]) for path in paths]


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
    for wheel, imported in zip(wheels, imports, strict=True):
        from_host = host_libraries.findings(wheel, [*imported.trials, *commands], trials, choices)
        count = f"{len(imported.trials)} import{'' if len(imported.trials) == 1 else 's'}"
        ran = (
            f"Ran {' and '.join([count, *(one.what for one in commands)])} on Python {environment.interpreter.version}"
        )
        yield wheel, [*imported.findings, *failures, ran, *from_host, *_unchecked(wheel, imported, commands, options)]


def _unchecked(wheel: Wheel, imported: Imported, commands: list[Trial], options: SmokeOptions) -> Iterator[Note]:
    tried = [*imported.trials, *commands]
    if imported.skipped:
        yield f"Not checked: {some_of(imported.skipped)} (`--skip-import`)"
    if not all(trial.loads for trial in tried):
        yield "Not checked: which of this host's libraries it loads. That takes glibc, and its variable `LD_DEBUG`"
    else:
        loaded = {path for trial in tried if trial.loads for path in trial.loads.own}
        if idle := [name for name in wheel.entries if is_library_name(name) and site_path(name) not in (*loaded, None)]:
            yield f"Not checked: {some_of(idle)}, which nothing loaded"
    if options.no_deps:
        yield "Not checked: its requirements (`--no-deps`)"
    if not commands:
        yield "Not checked: what it does after importing (`--run`)"

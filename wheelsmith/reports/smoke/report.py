"""Installs the wheels, runs their trials, and judges what those have loaded. A broken wheel gives findings."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelsmith.binary.names import file_name_of, is_library_name
from wheelsmith.errors import InvalidWheelError, LimitError, OptionError, failing_as, some_of
from wheelsmith.options.commands import SmokeOptions, SupplierOptions
from wheelsmith.platforms.linux.policy import is_libc, is_system_library, policy_of
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.reports.check.findings import Note, Verdicts, finding
from wheelsmith.reports.smoke.environment import Environment, find_interpreter
from wheelsmith.reports.smoke.loads import Load
from wheelsmith.reports.smoke.trials import Trial, Trials, extension_modules, lacking_module, top_level_names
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
        if interpreter.tags.isdisjoint(wheel.name.tags.expanded()):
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
    trials = Trials(environment, options.timeout, run)
    run.begin("Importing", 0)
    imports = [_imports(wheel, trials, run) for wheel in wheels]
    run.begin("Running", 0)
    commands = list(map(trials.of_command, options.run))
    failures = [failure for trial in commands for failure in trials.failure(trial, "run-failed")]
    for wheel, (imported, findings) in zip(wheels, imports, strict=True):
        tried = [*imported, *commands]
        from_host = _from_host(wheel, tried, choices, environment)
        yield wheel, [*findings, *failures, *from_host, *_coverage(wheel, imported, commands, options, environment)]


def _imports(wheel: Wheel, trials: Trials, run: Run) -> tuple[list[Trial], list[Finding]]:
    """Import the top-level names; then each extension, unless its package has failed already."""
    tops = run.map_to_dict(trials.of_import, top_level_names(wheel.entries))
    findings = [failure for trial in tops.values() for failure in trials.failure(trial, "import-failed")]
    failed = tuple(f"{name}." for name, trial in tops.items() if trial.status != 0)
    members = extension_modules(wheel)
    extensions = run.map_to_dict(
        trials.of_import, [one for one in members if not (one in tops or one.startswith(failed))]
    )
    own = {name.partition(".")[0] for name in (*tops, *members)}
    for name, trial in extensions.items():
        lacking = lacking_module(trial)
        is_optional = lacking and lacking.partition(".")[0] not in own and wheel.metadata.values("Provides-Extra")
        findings += trials.failure(
            trial, "optional-import" if is_optional and "." in name else "import-failed", members[name]
        )
    return [*tops.values(), *extensions.values()], findings


def _from_host(
    wheel: Wheel, tried: list[Trial], choices: Choices, environment: Environment
) -> Iterator[Finding | Note]:
    first: dict[str, tuple[Trial, Load]] = {}
    for trial in tried:
        for load in trial.loads.asked if trial.loads else ():
            if load.path and not _is_promised(file_name_of(load.name), wheel):
                first.setdefault(load.name, (trial, load))
    if users := [name for name, (_, load) in first.items() if _is_users(load, choices)]:
        yield f"Not checked: that the user's machine has {some_of(sorted(users))}, as this one does"
    for name, (trial, load) in first.items():
        if name not in users:
            asker = load.asker and load.asker.removeprefix(f"{environment.root}/").rpartition("site-packages/")[2]
            who = f"`{asker}`" if asker else "Python code"
            message = f"in {trial.what}, {who} {'opens' if load.is_opened else 'needs'} this host's `{load.path}`"
            flag = f" --include {shlex.quote(file_name_of(name))}" if load.is_opened else ""
            hint = f"Add `{file_name_of(name)}` with `wheelsmith bundle{flag}`, or leave it to users with `--exclude`"
            yield finding("host-library", message, asker if asker in wheel.entries else None, hint)


def _is_promised(library: str, wheel: Wheel) -> bool:
    """A tag with no policy is given what the latest one promises."""
    policies = [policy for tag in map(parse_linux_tag, wheel.name.tags.platform) if tag and (policy := policy_of(tag))]
    return is_libc(library) or (
        all(library in policy.libraries for policy in policies) if policies else is_system_library(library, "glibc")
    )


def _is_users(load: Load, choices: Choices) -> bool:
    """Whether the library is meant to come from the user's machine."""
    name, stacks = file_name_of(load.name), choices.stacks
    is_excluded = choices.is_excluded(load.name) or choices.excluded_path([load.path or ""]) is not None
    is_of_stack = choices.mode == "system" and stacks.component_of(name) is not None
    return is_excluded or is_of_stack or stacks.is_driver(name) or stacks.belongs_to_machine(name)


def _coverage(
    wheel: Wheel, imported: list[Trial], commands: list[Trial], options: SmokeOptions, environment: Environment
) -> Iterator[Note]:
    count = f"{len(imported)} import{'' if len(imported) == 1 else 's'}"
    also = "".join(f" and {trial.what}" for trial in commands)
    yield f"Ran {count}{also} on Python {environment.interpreter.version}"
    watched = [trial.loads for trial in (*imported, *commands) if trial.loads]
    if len(watched) < len(imported) + len(commands):
        yield "Not checked: which of this host's libraries it loads, as only glibc's loader tells that"
    else:
        loaded = {path.rpartition("/site-packages/")[2] for loads in watched for path in loads.own}
        if idle := [name for name in wheel.entries if is_library_name(name) and site_path(name) not in (*loaded, None)]:
            yield f"Not checked: {some_of(idle)}, which nothing loaded"
    if options.no_deps:
        yield "Not checked: its requirements (`--no-deps`)"
    if not commands:
        yield "Not checked: what it does after importing (`--run`)"

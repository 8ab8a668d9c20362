"""Imports what a wheel has, and judges which failures count against it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelsmith.binary.reading import facts_of
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.modules import ModuleFile, lacks_its_init
from wheelsmith.reports.smoke.targets import extension_modules, script_modules, top_level_names
from wheelsmith.reports.smoke.trials import Trial, Trials
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel.reader import Wheel


class Imported(NamedTuple):
    """The trials of one wheel, their findings, and the modules that the user has `skipped`."""

    trials: list[Trial]
    findings: list[Finding]
    skipped: list[str]


def import_all(wheel: Wheel, skip: Sequence[str], trials: Trials, run: Run) -> Imported:
    """Import the top-level names; then each extension and script, unless its package has failed already."""
    tops, extensions = top_level_names(wheel), extension_modules(wheel)
    inner = [name for name in dict.fromkeys([*extensions, *script_modules(wheel)]) if name not in tops]
    skipped = [name for name in (*tops, *inner) if matches_any(name, skip)]

    def tried(names: Iterable[str]) -> dict[str, Trial]:
        return run.map_to_dict(trials.of_import, [name for name in names if name not in skipped])

    done = tried(tops)
    failed = tuple(f"{name}." for name, trial in done.items() if not trial.has_passed)
    done |= tried(name for name in inner if not name.startswith(failed))
    own = {name.partition(".")[0] for name in (*tops, *extensions)}
    # Extras excuse no import that every user makes.
    outermost = {*tops, *(name for name in extensions if "." not in name)}
    main = {name for name in outermost if name.lower().replace(".", "_") == wheel.name.escaped_project} or outermost
    findings: list[Finding] = []
    for name, trial in done.items():
        file = extensions.get(name)
        if file and _is_plain_library(trial, file, wheel, run):
            trial = done[name] = trial._replace(outcome={})
        lacking = trial.outcome.get("lacking", "").partition(".")[0]
        is_optional = lacking and lacking not in own and name not in main and wheel.metadata.values("Provides-Extra")
        findings += trials.failure(trial, "optional-import" if is_optional else "import-failed", file and file.member)
    return Imported(list(done.values()), findings, skipped)


def _is_plain_library(trial: Trial, file: ModuleFile, wheel: Wheel, run: Run) -> bool:
    """A library for ctypes or for torch has loaded by the time Python finds that it is no module."""
    if trial.outcome.get("no_module") not in (file.name, file.name.rpartition(".")[2]):
        return False
    facts = facts_of(file.member, wheel.entries[file.member], run)
    return not (facts and lacks_its_init(file, wheel.entries[file.member], facts))

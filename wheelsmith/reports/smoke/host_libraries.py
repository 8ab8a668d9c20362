"""Judges the libraries that a wheel's trials have loaded from this host."""

import shlex
from collections.abc import Iterator

from wheelsmith.binary.names import file_name_of
from wheelsmith.errors import some_of
from wheelsmith.platforms.linux.policy import is_libc, is_system_library, policy_of
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.reports.smoke.loads import Load
from wheelsmith.reports.smoke.trials import Trial, Trials
from wheelsmith.resolve.choices import Choices
from wheelsmith.results import Finding
from wheelsmith.wheel.reader import Wheel

_MOST_FALLBACKS = 4


def findings(wheel: Wheel, tried: list[Trial], trials: Trials, choices: Choices) -> Iterator[Finding | Note]:
    first: dict[str, tuple[Trial, Load]] = {}
    for trial in tried:
        for load in _unpromised(trial, wheel):
            first.setdefault(load.name, (trial, load))
    if users := [name for name, (_, load) in first.items() if _is_users(load, choices)]:
        yield f"Not checked: that the user's machine has {some_of(sorted(users))}, as this one does"
    for trial, load in (pair for name, pair in first.items() if name not in users):
        who, name = f"`{load.asker}`" if load.asker else "Python code", file_name_of(load.name)
        message = f"in {trial.what}, {who} {'opens' if load.is_opened else 'needs'} this host's `{load.path}`"
        flag = f" --include {shlex.quote(name)}" if load.is_opened else ""
        hint = f"Add `{name}` with `wheelsmith bundle{flag}`, or leave it to users with `--exclude`"
        member = load.asker if load.asker in wheel.entries else None
        if _is_only_probed(load, trial, trials, wheel):
            yield finding("optional-library", f"{message}, and imports without it too", member, hint)
        else:
            yield finding("host-library", message, member, hint)


def _unpromised(trial: Trial, wheel: Wheel) -> list[Load]:
    loads = trial.loads.asked if trial.loads else []
    return [load for load in loads if load.path and not _is_promised(file_name_of(load.name), wheel)]


def _is_only_probed(load: Load, trial: Trial, trials: Trials, wheel: Wheel) -> bool:
    """Whether a binary opens a library while it loads and goes on without it, as Pillow does with FriBiDi."""
    if not (trial.module and trial.has_passed and load.asker and load.is_opened):
        return False
    hidden, opened = set[str](), {load.name}
    # It may fall back on another name for the library.
    for _ in range(_MOST_FALLBACKS):
        if opened <= hidden or any("/" in name for name in opened):
            return False
        hidden |= opened
        again = trials.of_import(trial.module, hidden)
        opened = {one.name for one in _unpromised(again, wheel) if one.asker == load.asker and one.is_opened}
        has_loaded = again.has_passed or (again.status == 0 and "no_module" in again.outcome)
        if not (has_loaded and opened):
            return has_loaded
    return False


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

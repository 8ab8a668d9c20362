"""Runs every rule on each wheel. A broken wheel gives findings, not an error."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from wheelsmith.errors import ElfError, InvalidWheelError, LimitError, OptionError, did_you_mean, failing_as
from wheelsmith.options.commands import CheckOptions
from wheelsmith.options.globs import split_list
from wheelsmith.reports.check import archive, binaries, pypi
from wheelsmith.reports.check.asked import AskedRules
from wheelsmith.reports.check.findings import CODES, Note, finding
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.installed import resolve_scan
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scan import scan_wheel


def check_wheels(paths: Sequence[Path], options: CheckOptions, run: Run) -> list[CheckReport]:
    ignored = split_list(options.ignore)
    for code in ignored:
        if code not in CODES:
            raise OptionError(f"`{code}` is not the code of a finding", hint=did_you_mean(code, CODES))
    choices, asked = read_choices(options), AskedRules(options)
    found: dict[Path, list[Finding | Note]] = {path: [] for path in paths}
    # For each project and version, what each of its wheels requires.
    releases: dict[tuple[str, Version], dict[Path, set[str]]] = {}
    for path in found:
        with failing_as(f"Cannot check `{path.name}`"):
            try:
                wheel = open_wheel(path)
                releases.setdefault((canonical(wheel.name.project), wheel.name.version), {})[path] = _required(wheel)
                found[path] += _findings(wheel, options, choices, asked, run)
            except (InvalidWheelError, LimitError) as error:
                found[path].append(finding("invalid-wheel", error.cause))
            except ElfError as error:
                found[path].append(finding("damaged-member", error.cause))
    for required in releases.values():
        for path, lines in required.items():
            found[path] += _mismatches(lines, required)
    return [_report(path, found[path], ignored, options.strict) for path in paths]


def _findings(
    wheel: Wheel, options: CheckOptions, choices: Choices, asked: AskedRules, run: Run
) -> Iterator[Finding | Note]:
    """All the rules that look at one wheel."""
    yield from archive.framing(wheel.file)
    scan = scan_wheel(wheel, run, verify=True, facts=True, gpu_code=bool(options.require_gpu))
    yield from archive.findings(scan)
    if options.pypi:
        yield from pypi.findings(wheel, size_is_settled=options.max_size is not None)
    if installed := resolve_scan(scan, choices, run):
        yield from binaries.findings(scan, installed, options, run)
    yield from asked.findings(scan, run)


def _required(wheel: Wheel) -> set[str]:
    return {str(requirements.parse(line) or line) for line in wheel.metadata.values(requirements.FIELD)}


def _mismatches(own: set[str], required: dict[Path, set[str]]) -> Iterator[Finding]:
    for path, other in required.items():
        if differing := other ^ own:
            message = f"its requirements differ from those of `{path}`, as in `{min(differing)}`"
            yield finding("release-mismatch", message)
            return


def _report(path: Path, found: list[Finding | Note], ignored: list[str], strict: bool) -> CheckReport:
    """Errors come first, and then the order of CODES."""
    kept = [one for one in dict.fromkeys(found) if isinstance(one, Finding) and one.code not in ignored]
    kept.sort(key=lambda one: (one.level, list(CODES).index(one.code)))
    failing = kept if strict else [one for one in kept if one.level == "error"]
    return CheckReport(path, not failing, tuple(kept), tuple(one for one in found if isinstance(one, Note)))

"""Runs every rule on each wheel. A broken wheel gives findings, not an error."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelsmith.errors import ElfError, InvalidWheelError, LimitError, OptionError, failing_as
from wheelsmith.options.commands import CheckOptions
from wheelsmith.options.globs import split_list
from wheelsmith.options.kinds import did_you_mean
from wheelsmith.reports.check import archive, binaries, pypi
from wheelsmith.reports.check.asked import AskedRules
from wheelsmith.reports.check.findings import CODES, finding
from wheelsmith.resolve.installed import resolve_installed
from wheelsmith.resolve.suppliers import Supply
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scan import scan

# A release, and what one of its wheels requires.
_Requirements = tuple[tuple[str, object], set[str]]


def check_wheels(paths: Sequence[Path], options: CheckOptions, run: Run) -> list[CheckReport]:
    ignored = split_list(options.ignore)
    for code in ignored:
        if code not in CODES:
            raise OptionError(f"`{code}` is not the code of a finding", hint=did_you_mean(code, CODES))
    supply, asked = Supply(options), AskedRules(options)
    found: dict[Path, list[Finding]] = {}
    required: dict[Path, _Requirements] = {}
    for path in paths:
        findings = found[path] = []
        with failing_as(f"Cannot check `{path.name}`"):
            try:
                wheel = open_wheel(path)
                required[path] = _requirements(wheel)
                findings += _findings(wheel, options, supply, asked, run)
            except (InvalidWheelError, LimitError, ElfError) as error:
                findings.append(
                    finding("damaged-member" if isinstance(error, ElfError) else "invalid-wheel", error.cause)
                )
    reports = []
    for path in paths:
        kept = [one for one in dict.fromkeys([*found[path], *_mismatches(path, required)]) if one.code not in ignored]
        kept.sort(key=lambda one: (one.level, list(CODES).index(one.code)))
        reports.append(CheckReport(path, not any(options.strict or one.level == "error" for one in kept), tuple(kept)))
    return reports


def _findings(wheel: Wheel, options: CheckOptions, supply: Supply, asked: AskedRules, run: Run) -> Iterator[Finding]:
    yield from archive.framing(wheel.file)
    contents = scan(wheel, run, verify=True, elf=True, gpu=bool(options.require_gpu))
    yield from archive.findings(contents)
    if options.pypi:
        yield from pypi.findings(wheel, size_is_settled=options.max_size is not None)
    if installed := resolve_installed(contents, supply, run):
        yield from binaries.findings(contents, installed, check_isa=not options.disable_isa_ext_check)
    yield from asked.findings(contents, run)


def _requirements(wheel: Wheel) -> _Requirements:
    lines = {str(requirements.parse(line) or line) for line in wheel.metadata.values(requirements.FIELD)}
    return (canonical(wheel.name.project), wheel.name.version), lines


def _mismatches(path: Path, required: dict[Path, _Requirements]) -> Iterator[Finding]:
    for other, (release, lines) in required.items():
        if path in required and release == required[path][0] and (differing := lines ^ required[path][1]):
            yield finding(
                "release-mismatch", f"its requirements differ from those of `{other}`, as in `{min(differing)}`"
            )
            return

"""Runs every rule on each wheel. A broken wheel gives findings, not an error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wheelsmith.errors import BinaryError, InvalidWheelError, LimitError, failing_as
from wheelsmith.options.commands import CheckOptions
from wheelsmith.reports.check import archive, coverage, modules, split
from wheelsmith.reports.check.asked import AskedRules
from wheelsmith.reports.check.findings import Note, Verdicts, finding
from wheelsmith.reports.check.together import WheelSet
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel.parts import main_of, parts_nearby
from wheelsmith.wheel.reader import Wheel, open_wheel, title_of_set
from wheelsmith.wheel.scan import Scan, Scanning


class _Scans:
    """Reads each wheel once. Only the scan of a part is kept, as several wheels share that."""

    def __init__(self, options: CheckOptions, run: Run) -> None:
        self._gpu_code, self._run = bool(options.require_gpu), run
        self._started: dict[Path, Scanning] = {}

    def start(self, wheel: Wheel) -> Scanning:
        if (path := wheel.file.path) not in self._started:
            self._started[path] = Scanning(wheel, self._run, verify=True, facts=True, gpu_code=self._gpu_code)
        return self._started[path]

    def of(self, wheel: Wheel) -> Scan:
        scanning = self.start(wheel)
        if not main_of(wheel):
            del self._started[wheel.file.path]
        return scanning.result()


def check_wheels(paths: Sequence[Path], options: CheckOptions, run: Run) -> list[CheckReport]:
    verdicts, asked = Verdicts(options), AskedRules(options)
    found: dict[Path, list[Finding | Note]] = {path: [] for path in paths}
    wheels = {}
    for path in found:
        with _reporting(path, found[path]):
            wheels[path] = open_wheel(path)
    given = list(wheels.values())
    together = WheelSet([*given, *parts_nearby(given, list(map(Path, options.provided_by)))])
    scans = _Scans(options, run)
    run.begin(f"Reading {title_of_set(paths)}", sum(wheel.unpacked_size for wheel in given))
    for index, (path, wheel) in enumerate(wheels.items()):
        # The threads read the next wheels while this one is judged.
        for ahead in given[index : index + run.jobs + 1]:
            scans.start(ahead)
        with _reporting(path, found[path]):
            found[path] += together.findings(wheel)
            found[path] += split.findings(wheel, together)
            found[path] += _findings(wheel, together.installed_with(wheel), scans, options, asked, run)
    return [verdicts.report(path, found[path]) for path in paths]


@contextmanager
def _reporting(path: Path, found: list[Finding | Note]) -> Iterator[None]:
    """Turn a wheel that cannot be read into a finding."""
    with failing_as(f"Cannot check `{path.name}`"):
        try:
            yield
        except (InvalidWheelError, LimitError) as error:
            found.append(finding("invalid-wheel", error.cause))
        except BinaryError as error:
            found.append(finding("damaged-member", error.cause))


def _findings(
    wheel: Wheel, siblings: list[Wheel], scans: _Scans, options: CheckOptions, asked: AskedRules, run: Run
) -> Iterator[Finding | Note]:
    """All the rules that look at one wheel."""
    yield from archive.framing(wheel.file)
    scan = scans.of(wheel)
    parts = split.parts_among(wheel, siblings)
    whole = None if parts is None else split.joined(scan, list(map(scans.of, parts)))
    yield from archive.findings(scan)
    yield from modules.findings(scan, run)
    if options.pypi:
        from wheelsmith.reports.check import pypi  # its libraries would slow a plain check down

        yield from pypi.findings(scan, options, run)
    # A pure wheel is spared the 50 ms of loading the resolver, unless there are options to be verified.
    if (whole or scan).binaries or any((options.cuda, options.rocm, options.stack, options.mode, options.provided_by)):
        from wheelsmith.reports.check import binaries

        yield from binaries.findings(whole or scan, siblings, options, run, is_whole=whole is not None)
    yield from asked.size_findings(scan, run)
    if whole:
        yield from asked.content_findings(whole, run)
    yield from coverage.notes(scan, options)

"""Runs every rule on each wheel. A broken wheel gives findings, not an error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wheelsmith.errors import ElfError, InvalidWheelError, LimitError, failing_as
from wheelsmith.options.commands import CheckOptions
from wheelsmith.places import Found, WheelPlace
from wheelsmith.reports.check import archive, binaries, coverage, modules
from wheelsmith.reports.check.asked import AskedRules
from wheelsmith.reports.check.findings import Note, Verdicts, finding
from wheelsmith.reports.check.together import WheelSet
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.installed import resolve_scan
from wheelsmith.resolve.providers import provider_at
from wheelsmith.results import CheckReport, Finding
from wheelsmith.run import Run
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scan import scan_wheel


def check_wheels(paths: Sequence[Path], options: CheckOptions, run: Run) -> list[CheckReport]:
    verdicts, choices = Verdicts(options), read_choices(options)
    asked = AskedRules(options, choices.stacks)
    found: dict[Path, list[Finding | Note]] = {path: [] for path in paths}
    wheels = {}
    for path in found:
        with _reporting(path, found[path]):
            wheels[path] = open_wheel(path)
    together = WheelSet(list(wheels.values()))
    for path, wheel in wheels.items():
        with _reporting(path, found[path]):
            siblings = (WheelPlace(other.file.path, Found.PROVIDER) for other in together.installed_with(wheel))
            with_siblings = choices._replace(providers=(*choices.providers, *map(provider_at, siblings)))
            found[path] += together.findings(wheel)
            found[path] += _findings(wheel, options, with_siblings, asked, run)
    return [verdicts.report(path, found[path]) for path in paths]


@contextmanager
def _reporting(path: Path, found: list[Finding | Note]) -> Iterator[None]:
    """Turn a wheel that cannot be read into a finding."""
    with failing_as(f"Cannot check `{path.name}`"):
        try:
            yield
        except (InvalidWheelError, LimitError) as error:
            found.append(finding("invalid-wheel", error.cause))
        except ElfError as error:
            found.append(finding("damaged-member", error.cause))


def _findings(
    wheel: Wheel, options: CheckOptions, choices: Choices, asked: AskedRules, run: Run
) -> Iterator[Finding | Note]:
    """All the rules that look at one wheel."""
    yield from archive.framing(wheel.file)
    scan = scan_wheel(wheel, run, verify=True, facts=True, gpu_code=bool(options.require_gpu))
    yield from archive.findings(scan)
    yield from modules.findings(scan)
    if options.pypi:
        from wheelsmith.reports.check import pypi  # its libraries would slow a plain check down

        yield from pypi.findings(scan, size_is_settled=options.max_size is not None)
    if installed := resolve_scan(scan, choices, run):
        yield from binaries.findings(scan, installed, options, run)
    yield from asked.findings(scan, run)
    yield from coverage.notes(scan, installed, options)

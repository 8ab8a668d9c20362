"""PyPI's upload rules."""

import configparser
import re
from collections.abc import Iterator
from dataclasses import replace

from wheelsmith.limits import MIB
from wheelsmith.options.commands import CheckOptions
from wheelsmith.reports.check import pypi_metadata
from wheelsmith.reports.check.asked import too_large
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel import requirements
from wheelsmith.wheel.name import is_installable_name
from wheelsmith.wheel.reader import Wheel, read_text
from wheelsmith.wheel.scan import Scan

_DEFAULT_FILE_LIMIT = 100 * MIB
_FREE_EXPANSION, _MOST_EXPANSION = 64 * MIB, 50
_OLD_LINUX = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
# From warehouse's `forklift/legacy.py`.
_ACCEPTED_PLATFORMS = re.compile(
    rf"""any | win32 | win_(amd64|arm64|ia64) | linux_armv[67]l
    | manylinux(1|2010)_(x86_64|i686) | manylinux2014_({_OLD_LINUX}|ppc64)
    | manylinux_\d+_\d+_({_OLD_LINUX}|ppc64|riscv64) | musllinux_\d+_\d+_({_OLD_LINUX}|riscv64)
    | macosx_(10_\d+|(1[1-5]|26)_0)_(ppc|ppc64|i386|x86_64|arm64|intel|fat|fat3|fat64|universal|universal2)
    | ios_\d+_\d+_(arm64|x86_64)_(iphoneos|iphonesimulator) | android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)
    | pyemscripten_\d+_\d+_wasm32""",
    re.VERBOSE,
)


def findings(scan: Scan, options: CheckOptions, run: Run) -> Iterator[Finding | Note]:
    """Apply the rules. A project whose size limit was raised gives it as `--max-size`."""
    wheel = scan.wheel
    yield from (finding("pypi", text) for text in (*_name_faults(wheel), *_entry_point_faults(scan)))
    yield from pypi_metadata.findings(wheel)
    for line in requirements.pinned_to_local_versions(wheel.metadata):
        # An extra may be meant for another index, and a plain install works without it.
        pin = finding("local-pin", f"nothing on PyPI can satisfy `{line}`")
        yield replace(pin, level="warning") if requirements.extras_gating(line) else pin
    unpacked = sum(entry.size for entry in wheel.entries.values())
    if unpacked > max(_FREE_EXPANSION, _MOST_EXPANSION * wheel.file.size):
        yield finding("pypi", f"it expands {unpacked // wheel.file.size} times, and the limit is {_MOST_EXPANSION}")
    if options.max_size is None:
        yield from too_large(scan, _DEFAULT_FILE_LIMIT, "PyPI's default limit", options, run)


def _name_faults(wheel: Wheel) -> Iterator[str]:
    name, filename = wheel.name, wheel.file.path.name
    if name.version.local:
        yield f"{name.version} is a local version"
    for tag in sorted(name.tags.platform):
        if not _ACCEPTED_PLATFORMS.fullmatch(tag):
            yield f"{tag} is not a {'portable platform tag' if tag.startswith('linux_') else 'tag that PyPI knows'}"
    if not is_installable_name(filename):
        yield f"the file must be named `{name.filename}`"
    else:
        project, version, *_ = filename.split("-")
        if project != name.escaped_project:
            yield f"the file name must spell the project `{name.escaped_project}`"
        if wheel.dist_info != f"{project}-{version}.dist-info":
            yield f"the folder `{wheel.dist_info}` is not spelled as the file name is"


def _entry_point_faults(scan: Scan) -> Iterator[str]:
    wheel = scan.wheel
    name = f"{wheel.dist_info}/entry_points.txt"
    if name in wheel.entries and name not in scan.damaged:
        parser = configparser.ConfigParser(delimiters=("=",), interpolation=None)
        parser.optionxform = str  # type: ignore[assignment,method-assign]
        try:
            parser.read_string(read_text(name, wheel.entries[name]).decode())
        except (configparser.Error, UnicodeDecodeError):
            yield "`entry_points.txt` is not valid"

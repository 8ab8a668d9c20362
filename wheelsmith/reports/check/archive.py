"""Rules on the archive, its names and its metadata."""

import re
import stat
from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelsmith.blob import DiskFile
from wheelsmith.platforms.markers import cannot_be_evaluated
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.wheel import entry_points, requirements, scheme
from wheelsmith.wheel.mending import encoding_fault, mended
from wheelsmith.wheel.name import is_installable_name
from wheelsmith.wheel.paths import find_clash
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.lint import framing_faults

_LONGEST_FILE_NAME = 255
_ABSOLUTE_URL = re.compile(r"[a-zA-Z+]+:/|/|\$\{")


def framing(file: DiskFile) -> list[Finding]:
    """One finding for each kind of fault: a writer that has one has it in every member."""
    members: dict[str, list[str | None]] = {}
    for fault, member in framing_faults(file):
        members.setdefault(fault, []).append(member)
    findings = []
    for fault, (first, *others) in members.items():
        more = f" and {len(others):,} more" if others else ""
        findings.append(finding("zip-framing", f"{fault}: `{first}`{more}" if first else fault, first))
    return findings


def findings(scan: Scan) -> Iterator[Finding]:
    wheel = scan.wheel
    yield from (finding("damaged-member", error.cause, name) for name, error in sorted(scan.damaged.items()))
    yield from (finding("record", text, member) for member, text in scan.record_faults)
    for about, text in wheel.disagreements:
        # No installer reads these from WHEEL, and they claim nothing false.
        is_harmless = about == "build" or (about == "tags" and not wheel.wheel_file.values("Tag"))
        yield replace(finding("identity", text), level="warning") if is_harmless else finding("identity", text)
    if not is_installable_name(wheel.file.path.name):
        yield finding("file-name", f"installers refuse the file name, which should be `{wheel.name.filename}`")
    yield from _metadata(wheel)
    yield from _layout(wheel)
    yield from _spellings(wheel)
    if (member := f"{wheel.dist_info}/{entry_points.FILE}") not in scan.damaged:
        faults = entry_points.faults(entry_points.text_of(wheel))
        yield from (finding("entry-points", f"`{entry_points.FILE}` {text}", member) for text in faults)


def _metadata(wheel: Wheel) -> Iterator[Finding]:
    for member, text in mended(wheel).faults:
        yield finding("metadata", text, member, hint="`wheelsmith retag` with no options mends that")
    for file, headers in (("METADATA", wheel.metadata), ("WHEEL", wheel.wheel_file)):
        if fault := encoding_fault(file, headers):
            yield finding("metadata", fault, f"{wheel.dist_info}/{file}", hint="Save its source as UTF-8")
    member = f"{wheel.dist_info}/METADATA"
    for line in wheel.metadata.values(requirements.FIELD):
        requirement = requirements.parse(line)
        if requirement is None or cannot_be_evaluated(requirement):
            yield finding("metadata", f"the requirement {line!r} is not valid", member)
        elif requirement.url and not _ABSOLUTE_URL.match(requirement.url):
            yield finding("metadata", f"the requirement {line!r} has no absolute URL", member)
    for value in wheel.metadata.values("Requires-Python"):
        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            yield finding("metadata", f"`Requires-Python` {value!r} is not valid", member)


def _layout(wheel: Wheel) -> Iterator[Finding]:
    for name, entry in wheel.entries.items():
        if stat.S_ISLNK(entry.mode):
            yield finding("layout", f"`{name}` is a symbolic link, which installers turn into a text file", name)
        if ".data" in name and (fault := _data_fault(name, wheel)):
            yield finding("layout", f"`{name}` {fault}", name)
        if len(name) > _LONGEST_FILE_NAME and max(map(len, name.split("/"))) > _LONGEST_FILE_NAME:
            yield finding("layout", f"`{name}` is too long a name for a file", name)
    if clash := find_clash(wheel.entries) or scheme.installed_clash(wheel.entries, wheel.entries.__getitem__):
        yield finding("layout", clash)


def _data_fault(name: str, wheel: Wheel) -> str | None:
    top, *below = name.split("/")
    if not top.endswith(".data"):
        return None
    if len(below) < 2 or below[0] not in scheme.SCHEMES:
        return "is in no folder of `.data` that installers know"
    if top not in wheel.data_dirs:
        return "is in the `.data` folder of another project"
    return "is in a folder below `scripts`, which uv refuses" if below[0] == "scripts" and len(below) > 2 else None


def _spellings(wheel: Wheel) -> Iterator[Finding]:
    """Installers know `.dist-info` and `.data` only as the start of a name, and only Windows knows backslashes."""
    is_for_windows = all(tag.startswith("win") for tag in wheel.name.tags.platform)
    by_code: dict[str, list[str]] = {}
    for name, entry in wheel.entries.items():
        if entry.name != name:
            is_special = name.partition("/")[0] in (wheel.dist_info, *wheel.data_dirs)
            is_lost = is_special or ("\\" in entry.name and not is_for_windows)
            by_code.setdefault("layout" if is_lost else "odd-name", []).append(name)
    for code, (first, *others) in by_code.items():
        more = f", and so for {len(others):,} more" if others else ""
        message = f"`{first}` is stored as `{wheel.entries[first].name}`{more}"
        yield finding(code, message, first, hint="`wheelsmith retag` with no options mends such names")

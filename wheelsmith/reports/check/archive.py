"""Rules on the archive, its names and its metadata."""

import re
import stat
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelsmith.blob import DiskFile
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.wheel import requirements, scheme
from wheelsmith.wheel.mending import encoding_fault, mended
from wheelsmith.wheel.name import is_installable_name
from wheelsmith.wheel.paths import find_clash
from wheelsmith.wheel.reader import Wheel, read_text
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.lint import framing_faults

_FUNCTION = re.compile(r"[\w.-]+\s*:\s*[\w.-]+(\s*\[[^\]]+\])?")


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
    yield from (finding("identity", text) for _, text in wheel.disagreements)
    if not is_installable_name(wheel.file.path.name):
        yield finding("file-name", f"installers refuse the file name, which should be `{wheel.name.filename}`")
    yield from _metadata(wheel)
    yield from _layout(wheel)
    yield from _spellings(wheel)
    member = f"{wheel.dist_info}/entry_points.txt"
    if member in wheel.entries and member not in scan.damaged:
        faults = _entry_point_faults(read_text(member, wheel.entries[member]))
        yield from (finding("entry-points", f"`entry_points.txt` {text}", member) for text in faults)


def _metadata(wheel: Wheel) -> Iterator[Finding]:
    for member, text in mended(wheel).faults:
        yield finding("metadata", text, member, hint="`wheelsmith retag` with no options mends that")
    for file, headers in (("METADATA", wheel.metadata), ("WHEEL", wheel.wheel_file)):
        if fault := encoding_fault(file, headers):
            yield finding("metadata", fault, f"{wheel.dist_info}/{file}", hint="Save its source as UTF-8")
    member = f"{wheel.dist_info}/METADATA"
    for line in wheel.metadata.values(requirements.FIELD):
        if requirements.parse(line) is None:
            yield finding("metadata", f"the requirement {line!r} is not valid", member)
    for value in wheel.metadata.values("Requires-Python"):
        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            yield finding("metadata", f"`Requires-Python` {value!r} is not valid", member)


def _layout(wheel: Wheel) -> Iterator[Finding]:
    for name, entry in wheel.entries.items():
        if stat.S_ISLNK(entry.mode):
            yield finding("layout", f"`{name}` is a symbolic link, which installers turn into a text file", name)
        if ".data/" in name and (kind := scheme.scheme_of(name)) is not None:
            if kind not in scheme.SCHEMES or name.count("/") < 2:
                yield finding("layout", f"`{name}` is in no folder of `.data` that installers know", name)
            elif name.partition("/")[0] not in wheel.data_dirs:
                yield finding("layout", f"`{name}` is in the `.data` folder of another project", name)
    if clash := find_clash(wheel.entries) or scheme.installed_clash(wheel.entries, wheel.entries.__getitem__):
        yield finding("layout", clash)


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


def _entry_point_faults(data: bytes) -> Iterator[str]:
    try:
        lines = map(str.strip, data.decode().splitlines())
    except UnicodeDecodeError:
        yield "is not UTF-8"
        return
    group = None
    seen: set[tuple[str | None, str]] = set()
    for line in (line for line in lines if line and not line.startswith("#")):
        name, equals, value = map(str.strip, line.partition("="))
        if line.startswith("[") and line.endswith("]"):
            group = line[1:-1]
        elif line.startswith("\ufeff"):
            yield "starts with a byte-order mark"
        elif group and not equals:
            yield f"has the line {line!r}, which is not of the form `name = value`"
        elif (group, name) in seen:
            yield f"has {name!r} twice in {group!r}"
        elif group in ("console_scripts", "gui_scripts") and not _FUNCTION.fullmatch(value):
            yield f"has the script {line!r}, which is not of the form `name = module:function`"
        seen.add((group, name))

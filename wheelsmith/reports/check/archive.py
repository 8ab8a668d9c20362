"""Rules on the archive, its names and its metadata."""

import stat
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelsmith.blob import DiskFile
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.wheel import requirements, scheme
from wheelsmith.wheel.name import parse_filename
from wheelsmith.wheel.paths import find_clash
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.lint import framing_faults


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
    if parse_filename(wheel.file.path.name) is None:
        yield finding("file-name", f"installers refuse the file name, which should be `{wheel.name.filename}`")
    yield from _metadata(wheel)
    yield from _layout(wheel)


def _metadata(wheel: Wheel) -> Iterator[Finding]:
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
    if clash := find_clash(wheel.entries):
        yield finding("layout", clash)

"""PyPI's upload rules."""

from collections.abc import Iterator

from wheelsmith.limits import MIB
from wheelsmith.reports.check.asked import too_large
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.wheel import core_metadata, requirements
from wheelsmith.wheel.name import parse_filename
from wheelsmith.wheel.reader import Wheel, read_text

_DEFAULT_FILE_LIMIT = 100 * MIB
_FREE_EXPANSION, _MOST_EXPANSION = 64 * MIB, 50
_METADATA_VERSIONS = frozenset({"1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5"})
_PLAIN_LINUX_ACCEPTED = frozenset({"linux_armv6l", "linux_armv7l"})


def findings(wheel: Wheel, size_is_settled: bool) -> Iterator[Finding]:
    """Apply the rules. A project whose size limit was raised gives it as `--max-size`, and so `size_is_settled`."""
    yield from (finding("pypi", text) for text in (*_name_faults(wheel), *_metadata_faults(wheel)))
    for line in requirements.pinned_to_local_versions(wheel.metadata):
        yield finding("local-pin", f"nothing on PyPI can satisfy `{line}`")
    unpacked = sum(entry.size for entry in wheel.entries.values())
    if unpacked > max(_FREE_EXPANSION, _MOST_EXPANSION * wheel.file.size):
        yield finding("pypi", f"it expands {unpacked // wheel.file.size} times, and the limit is {_MOST_EXPANSION}")
    if not size_is_settled:
        yield from too_large(wheel, _DEFAULT_FILE_LIMIT, "PyPI's default limit")


def _name_faults(wheel: Wheel) -> Iterator[str]:
    name, filename = wheel.name, wheel.file.path.name
    if name.version.local:
        yield f"{name.version} is a local version"
    for tag in sorted(name.tags.platform - _PLAIN_LINUX_ACCEPTED):
        if tag.startswith("linux_"):
            yield f"{tag} is not a portable platform tag"
    if parse_filename(filename):
        project, version, *_ = filename.split("-")
        if project != name.escaped_project:
            yield f"the file name must spell the project `{name.escaped_project}`"
        if wheel.dist_info != f"{project}-{version}.dist-info":
            yield f"the folder `{wheel.dist_info}` is not spelled as the file name is"


def _metadata_faults(wheel: Wheel) -> Iterator[str]:
    metadata = wheel.metadata
    declared = metadata.value("Metadata-Version")
    if declared not in _METADATA_VERSIONS:
        yield f"Metadata-Version {declared} is not accepted"
    for line in metadata.values(requirements.FIELD):
        if (requirement := requirements.parse(line)) and requirement.url:
            yield f"the requirement on {requirement.name} is a URL"
    for text in metadata.values("Classifier"):
        if text.startswith("Private ::"):
            yield f"the classifier {text!r} bars uploads"
    yield from core_metadata.licence_faults(metadata, wheel.dist_info, wheel.entries).values()
    yield from _entry_point_faults(wheel)


def _entry_point_faults(wheel: Wheel) -> Iterator[str]:
    import configparser  # only this rule needs it

    name = f"{wheel.dist_info}/entry_points.txt"
    if name in wheel.entries:
        parser = configparser.ConfigParser(delimiters=("=",), interpolation=None)
        parser.optionxform = str  # type: ignore[assignment,method-assign]
        try:
            parser.read_string(read_text(name, wheel.entries[name]).decode())
        except (configparser.Error, UnicodeDecodeError):
            yield "`entry_points.txt` is not valid"

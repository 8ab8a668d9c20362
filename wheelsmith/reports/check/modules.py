"""Rules on the extension modules, and on the Python and ABI tags."""

from collections.abc import Iterator

from wheelsmith.binary.formats import FORMATS
from wheelsmith.binary.names import file_name_of
from wheelsmith.platforms.markers import system_of
from wheelsmith.platforms.modules import ModuleFile, lacks_its_init, module_files, objections
from wheelsmith.reports.check.findings import finding
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel.scan import Scan


def findings(scan: Scan, run: Run) -> Iterator[Finding]:
    wheel, tags = scan.wheel, scan.wheel.name.tags
    requires_python = wheel.metadata.value("Requires-Python")
    for text, member in objections(
        tags, requires_python, wheel.entries, lambda name: (wheel.entries[name], scan.binaries.get(name))
    ):
        yield finding("false-python-tag", text, member)
    files = module_files(wheel.entries) if "any" not in tags.platform else []
    sought = [file for file in files if all(map(file.fits, tags.platform)) and file.member not in scan.damaged]
    sizes = {file: wheel.entries[file.member].size for file in sought}
    for file, fault in run.map_by_size(lambda file: _content_fault(file, scan), sizes).items():
        if fault:
            hint = "Build the wheel again from a clean folder"
            yield finding("unloadable", f"the module `{file.member}` {fault}", file.member, hint)


def _content_fault(file: ModuleFile, scan: Scan) -> str | None:
    if scan.wheel.entries[file.member].size == 0:
        return "is empty"
    system, facts = system_of(scan.wheel.name.tags.platform), scan.binaries.get(file.member)
    # With no suffix, it may be one of the builds of a helper that the package chooses from.
    namesakes = (name for name in scan.binaries if file_name_of(name) == file_name_of(file.member))
    if system and (facts.system != system and file.suffix if facts else file.suffix or not any(namesakes)):
        return f"is no {FORMATS[system]} library"
    if facts and lacks_its_init(file, scan.wheel.entries[file.member], facts):
        return "has no `PyInit_` function of its own name"
    return None

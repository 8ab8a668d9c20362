"""What an "ok" of `check` does not cover. binaries.py adds what it could not know of a wheel's needs."""

from collections.abc import Iterator

from wheelsmith.errors import some_of
from wheelsmith.options.commands import CheckOptions
from wheelsmith.platforms.markers import system_of
from wheelsmith.reports.check.findings import Note
from wheelsmith.wheel.scan import Scan

_NATIVE = (".so", ".dylib", ".pyd", ".dll", ".exe")


def notes(scan: Scan, options: CheckOptions) -> Iterator[Note]:
    system = system_of(scan.wheel.name.tags.platform)
    resolved = {name for name, facts in scan.binaries.items() if facts.system == system}
    native = (name for name in scan.wheel.entries if name in scan.binaries or name.endswith(_NATIVE))
    if others := [name for name in native if name not in resolved and name not in scan.damaged]:
        yield f"Not checked: the libraries and symbols of {some_of(others)}; only the binaries of the tag's system are"
    index = "whether PyPI still takes this name and version" if options.pypi else "PyPI's rules (`--pypi`)"
    yield f"Not checked: {index}; its requirements on an index, and what it does when run (`wheelsmith smoke`)"

"""What an "ok" of `check` does not cover."""

from collections.abc import Iterator

from wheelsmith.errors import some_of
from wheelsmith.options.commands import CheckOptions
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.reports.check.findings import Note
from wheelsmith.resolve.installed import Installed
from wheelsmith.wheel.scan import Scan

_NATIVE = (".so", ".dylib", ".pyd", ".dll", ".exe")


def notes(scan: Scan, installed: Installed | None, options: CheckOptions) -> Iterator[Note]:
    is_for_linux = any(map(parse_linux_tag, scan.wheel.name.tags.platform))
    resolved = {binary.label for binary in installed.graph.needs} if installed and is_for_linux else set()
    native = (name for name in scan.wheel.entries if name in scan.binaries or name.endswith(_NATIVE))
    if others := [name for name in native if name not in resolved and name not in scan.damaged]:
        why = "not built for its platform" if is_for_linux else "only Linux's are read"
        yield f"Not checked: the libraries and symbols of {some_of(others)} ({why})"
    needs = installed.graph.all_needs() if installed and is_for_linux else []
    if left := sorted({need.name for need in needs if need.supplier in ("excluded", "user", "driver")}):
        yield f"Not checked: that the user's machine has {some_of(left)}"
    if trusted := sorted({need.name for need in needs if need.provided and not need.provided.file}):
        yield f"Not checked: that its requirements hold {some_of(trusted)}; `--provided-by` takes their wheels"
    index = "whether PyPI still takes this name and version" if options.pypi else "PyPI's rules (`--pypi`)"
    yield f"Not checked: {index}; its requirements on an index, and what it does when run (`wheelsmith smoke`)"

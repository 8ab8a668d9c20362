"""What to import of a wheel."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from wheelsmith.limits import KIB
from wheelsmith.platforms.modules import ModuleFile, module_files
from wheelsmith.wheel import entry_points
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scheme import site_path

_DECLARES_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")


def top_level_names(wheel: Wheel) -> list[str]:
    """The modules and packages that a wheel adds. In a namespace package, those are its outermost packages.

    The modules of a namespace count only if there is nothing else: a folder of examples looks the same.
    """
    members = {path: member for member in wheel.entries if member.endswith(".py") and (path := site_path(member))}
    packages = {path.removesuffix("/__init__.py") for path in members if path.endswith("/__init__.py")}
    names = {path.removesuffix(".py") for path in members if "/" not in path}
    for package in list(_outermost(packages)):
        init = wheel.entries[members[f"{package}/__init__.py"]]
        if init.size < KIB and _DECLARES_NAMESPACE.search(init.read_all()):
            names.add(package)
            packages.remove(package)
    names.update(_outermost(packages))
    paths = (name.split("/") for name in names or (path.removesuffix(".py") for path in members))
    return sorted(".".join(parts) for parts in paths if all(map(_is_importable, parts)))


def _outermost(packages: set[str]) -> Iterator[str]:
    return (one for one in packages if packages.isdisjoint(map(str, PurePosixPath(one).parents)))


def _is_importable(name: str) -> bool:
    return name.isidentifier() and name not in ("__init__", "__main__")


def script_modules(wheel: Wheel) -> list[str]:
    return [name for name in entry_points.script_modules(entry_points.text_of(wheel)) if not name.endswith("__main__")]


def extension_modules(wheel: Wheel) -> dict[str, ModuleFile]:
    """A file for each module, by its dotted name. One with no suffix may be another platform's helper."""
    files = (one for one in module_files(wheel.entries) if one.suffix or any(map(one.fits, wheel.name.tags.platform)))
    return {file.name.removesuffix(".__init__"): file for file in files}

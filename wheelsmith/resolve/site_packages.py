"""What is installed on this host, and above all vendors' wheels."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from wheelsmith.binary.model import System
from wheelsmith.binary.names import version_suffix_of
from wheelsmith.places import Candidate, Folder, Found
from wheelsmith.vendors.model import Component
from wheelsmith.wheel.name import canonical, parse_version

_DEEPEST_IN_SITE = 6
_SITE = "Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"


def site_folders() -> list[Path]:
    """Those of this interpreter, and of the active environment when wheelsmith has one of its own."""
    return list(dict.fromkeys([*(Path(entry) for entry in sys.path if entry), *_active_folders()]))


def _active_folders() -> list[Path]:
    active = os.environ.get("VIRTUAL_ENV")
    return sorted(Path(active).glob(_SITE)) if active else []


def installed_versions(project: str) -> list[Version]:
    """Its version for this interpreter, and in the active environment if that is another."""
    from importlib import metadata  # 20 ms that most runs do not need

    paths = (sys.path, list(map(str, _active_folders())))
    installed = (next(iter(metadata.distributions(name=project, path=path)), None) for path in paths)
    return list(dict.fromkeys(version for one in installed if one and (version := parse_version(one.version))))


def dist_infos(site: Path, distribution: str) -> list[Path]:
    return sorted(site.glob(f"{canonical(distribution).replace('-', '_')}-*.dist-info"))


def installed_folders(component: Component, majors: list[int | None], system: System) -> Iterator[Folder]:
    """The folders in which an installed wheel would have a component's libraries."""
    for site in site_folders():
        has_other_major = any(dist_infos(site, other) for other in component.other_distributions(majors))
        for major in majors:
            own = dist_infos(site, component.distribution(major) or "-")
            for folder in component.folders(major, system):
                # Without its `.dist-info`, trust only a folder in site-packages that no other major may have filled.
                is_trusted = own or not (has_other_major or folder.startswith(".."))
                if is_trusted and (site / folder).is_dir():
                    yield Folder(Path(os.path.normpath(site / folder)), Found.INSTALLED, own[0] if own else None)


def version_of(file: Candidate, component: Component, majors: list[int | None]) -> Version | None:
    """The version of a vendor's file as its wheels count: by the wheel that installed it, or else by its full name."""
    if file.place.wheel:
        return None
    path = Path(file.real_path)
    # Intel's wheels install beside `python3.N`, and all others below site-packages.
    for site in (*path.parents[:_DEEPEST_IN_SITE], *path.parent.glob("python3*/site-packages")):
        for name in sorted(component.distributions(majors)):
            if infos := dist_infos(site, name):
                return parse_version(infos[0].stem.rpartition("-")[2].partition("+")[0])
    # A fourth number counts builds, and need not be the wheel's.
    numbers = version_suffix_of(path.name).split(".")[1:4]
    return parse_version(".".join(numbers)) if component.stack.versioned_files and len(numbers) == 3 else None

"""Which package a copied file came from, in terms that mean something on another machine, and its licence files."""

import re
from pathlib import Path
from typing import NamedTuple

from wheelsmith.binary.names import stem_of
from wheelsmith.places import Candidate, Folder, Found
from wheelsmith.resolve.databases import find_records, is_licence
from wheelsmith.run import Run
from wheelsmith.wheel.sbom import purl

_LEVELS_BELOW_ROOT = 3


class Package(NamedTuple):
    """A wheel, or a package of conda or the system. A vendor's loose file has only `name` and `licences`."""

    name: str | None
    version: str | None
    purl: str | None
    licences: tuple[Candidate, ...]
    licence_name: str | None = None


def _on_disk(paths: list[Path]) -> tuple[Candidate, ...]:
    return tuple(Candidate(Folder(path.parent, Found.LOADER), str(path)) for path in paths if path.is_file())


def find_packages(files: dict[Candidate, str | None], sysroot: Path | None, run: Run) -> dict[Candidate, Package]:
    """Find each file's package. `files` gives any vendor: a loose licence beside other files may be anyone's."""
    on_disk = {file: Path(file.real_path) for file in files if not file.place.wheel}
    records = find_records(on_disk.values(), sysroot, run)
    packages = {}
    for file, vendor in files.items():
        if record := records.get(on_disk[file]) if file in on_disk else None:
            packages[file] = Package(
                record.name, record.version, record.purl, _on_disk(record.licence_files), record.licence
            )
        else:
            packages[file] = _unpackaged(file, vendor)
    return packages


def _unpackaged(file: Candidate, vendor: str | None) -> Package:
    """The package of a file that no package manager knows."""
    place = file.place
    if place.wheel:
        name, members = place.wheel.name, place.wheel.entries
        licences = tuple(Candidate(place, member) for member in members if is_licence(member.rpartition("/")[2]))
        return Package(name.project, str(name.version), purl(name.project, name.version), licences)
    if place.root and place.root.suffix == ".dist-info":
        project, _, version = place.root.stem.rpartition("-")
        paths = sorted(path for path in place.root.rglob("*") if is_licence(path.name))
        return Package(project, version, purl(project, version), _on_disk(paths))
    if vendor is None:
        return Package(None, None, None, ())
    library = Path(file.real_path)
    stem = stem_of(library.name).removeprefix("lib").lower()
    for folder in library.parents[: _LEVELS_BELOW_ROOT + 1]:
        for holder in (folder / "share" / "doc" / stem, folder):
            if found := _on_disk(sorted(path for path in holder.glob("*") if is_licence(path.name))):
                return Package(vendor, None, None, found)
        if not re.fullmatch(r"lib(64)?|targets|.*-linux", folder.name):
            break
    return Package(vendor, None, None, ())

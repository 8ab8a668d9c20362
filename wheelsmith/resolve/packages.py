"""Which package a copied file came from, in terms that mean something on another machine, and its licence files."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from wheelsmith.binary.names import stem_of
from wheelsmith.places import Candidate, Folder, Found
from wheelsmith.run import Run
from wheelsmith.wheel.sbom import purl

_LICENCE = re.compile(r"(licen[cs]e|eula|copying|notice)[\w.-]*", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\.(py|so|h|c|cpp|key|lic|dat|json)$", re.IGNORECASE)
_SYSTEM_FOLDERS = ("/usr/", "/lib", "/opt/")
_LEVELS_BELOW_ROOT = 3


class Package(NamedTuple):
    """A wheel or a system package. For a loose file of a vendor, only `name` and the licences may be known."""

    name: str | None
    version: str | None
    purl: str | None
    licences: tuple[Candidate, ...]


def _is_licence(name: str) -> bool:
    return bool(_LICENCE.fullmatch(name)) and not _NOT_TEXT.search(name)


def _on_disk(paths: list[Path]) -> tuple[Candidate, ...]:
    return tuple(Candidate(Folder(path.parent, Found.LOADER), str(path)) for path in paths if path.is_file())


def find_packages(files: dict[Candidate, str | None], run: Run) -> dict[Candidate, Package]:
    """Find each file's package. `files` gives any vendor: a loose licence beside other files may be anyone's."""
    system = {file.real_path for file in files if not file.place.wheel and file.real_path.startswith(_SYSTEM_FOLDERS)}
    packaged = _system_packages(sorted(system), run) if system else {}
    return {file: packaged.get(file.real_path) or _unpackaged(file, vendor) for file, vendor in files.items()}


def _unpackaged(file: Candidate, vendor: str | None) -> Package:
    """The package of a file that the system's package manager does not know."""
    place = file.place
    if place.wheel:
        name, members = place.wheel.name, place.wheel.entries
        licences = tuple(Candidate(place, member) for member in members if _is_licence(member.rpartition("/")[2]))
        return Package(name.project, str(name.version), purl(name.project, name.version), licences)
    if place.root and place.root.suffix == ".dist-info":
        project, _, version = place.root.stem.rpartition("-")
        paths = sorted(path for path in place.root.rglob("*") if _is_licence(path.name))
        return Package(project, version, purl(project, version), _on_disk(paths))
    if vendor is None:
        return Package(None, None, None, ())
    library = Path(file.real_path)
    stem = stem_of(library.name).removeprefix("lib").lower()
    for folder in library.parents[: _LEVELS_BELOW_ROOT + 1]:
        for holder in (folder / "share" / "doc" / stem, folder):
            if found := _on_disk(sorted(path for path in holder.glob("*") if _is_licence(path.name))):
                return Package(vendor, None, None, found)
        if not re.fullmatch(r"lib(64)?|targets|.*-linux", folder.name):
            break
    return Package(vendor, None, None, ())


def _system_packages(paths: list[str], run: Run) -> dict[str, Package]:
    for program, query in (("dpkg-query", _deb_packages), ("rpm", _rpm_packages), ("apk", _apk_packages)):
        if shutil.which(program) and (found := query(paths, run)):
            return found
    return {}


def _system_package(kind: str, name: str, version: str, licences: list[Path]) -> Package:
    release = Path("/etc/os-release")
    found = re.search(r'^ID="?([\w.-]+)', release.read_text("utf-8") if release.exists() else "", re.MULTILINE)
    namespace = f"{found[1]}/" if found else ""
    return Package(name, version, f"pkg:{kind}/{namespace}{quote(name)}@{quote(version)}", _on_disk(licences))


def _deb_packages(paths: list[str], run: Run) -> dict[str, Package]:
    # With /lib merged into /usr/lib, the database may know a file under either.
    spellings = {spelling: path for path in paths for spelling in (path, path.removeprefix("/usr"))}
    _, listing = run.call(["dpkg-query", "--search", *spellings])
    owned = re.findall(r"^([a-z0-9][\w.+:-]*): (/.*)$", listing, re.MULTILINE)
    owners = {spellings[path]: package for package, path in owned if path in spellings}
    if not owners:
        return {}
    _, listing = run.call(["dpkg-query", "--show", "--showformat=${Package} ${Version}\n", *owners.values()])
    versions = dict(re.findall(r"^(\S+) (\S+)$", listing, re.MULTILINE))
    names = {path: package.partition(":")[0] for path, package in owners.items()}
    return {
        path: _system_package("deb", name, versions[name], [Path("/usr/share/doc", name, "copyright")])
        for path, name in names.items()
        if name in versions
    }


def _rpm_packages(paths: list[str], run: Run) -> dict[str, Package]:
    packages = {}
    for path in paths:
        status, listing = run.call(["rpm", "-qf", "--queryformat", "%{NAME} %{VERSION}-%{RELEASE}\n", path])
        if not status and (found := re.search(r"^(\S+) (\S+)$", listing, re.MULTILINE)):
            licences = sorted(Path("/usr/share/licenses", found[1]).glob("*"))
            packages[path] = _system_package("rpm", found[1], found[2], licences)
    return packages


def _apk_packages(paths: list[str], run: Run) -> dict[str, Package]:
    _, listing = run.call(["apk", "info", "--who-owns", *paths])
    owned = re.findall(r"^(/\S+) is owned by (\S+)-(\d\S*-r\d+)$", listing, re.MULTILINE)
    return {path: _system_package("apk", name, version, []) for path, name, version in owned}

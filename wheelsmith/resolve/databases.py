"""Asks the package managers' databases which package a file on disk belongs to: conda, dpkg, rpm and apk."""

import json
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from wheelsmith import programs
from wheelsmith.run import Run

_LICENCE = re.compile(r"(licen[cs]e|eula|copying|notice)[\w.-]*", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\.(py|so|h|c|cpp|key|lic|dat|json)$", re.IGNORECASE)
_SYSTEM_FOLDERS = ("/usr/", "/lib", "/opt/")


class Record(NamedTuple):
    """What a database says of a package. `licence` is the name that it gives the terms, which need not be SPDX's."""

    name: str
    version: str
    purl: str
    licence: str | None
    licence_files: list[Path]


def is_licence(name: str) -> bool:
    return bool(_LICENCE.fullmatch(name)) and not _NOT_TEXT.search(name)


def find_records(files: Collection[Path], sysroot: Path | None, run: Run) -> dict[Path, Record]:
    """The record of each file that has one. The paths have no links in them."""
    records = {file: record for file in files if (record := _conda_record(file))}
    for root in [sysroot, Path("/")] if sysroot else [Path("/")]:
        inside = {
            f"/{file.relative_to(root)}": file for file in files if file.is_relative_to(root) and file not in records
        }
        paths = sorted(path for path in inside if path.startswith(_SYSTEM_FOLDERS))
        for query in (_apk_records, _deb_records, _rpm_records) if paths else ():
            if found := query(paths, root, run):
                records |= {inside[path]: record for path, record in found.items()}
                break
    return records


def _conda_record(file: Path) -> Record | None:
    prefix = next((folder for folder in file.parents if (folder / "conda-meta").is_dir()), None)
    if prefix is None:
        return None
    # The records are large, so only one that spells the path is parsed.
    path = file.relative_to(prefix).as_posix()
    for text in (one.read_bytes() for one in sorted((prefix / "conda-meta").glob("*.json"))):
        with suppress(ValueError, KeyError, TypeError):
            if json.dumps(path).encode() in text and path in (meta := json.loads(text))["files"]:
                return _from_conda_meta(meta, prefix)
    return None


def _from_conda_meta(meta: dict[str, Any], prefix: Path) -> Record:
    # A channel may be given as an address, which may hold a token. Only its name is for others to see.
    channel = str(meta.get("channel") or "").removesuffix(f"/{meta.get('subdir')}").rpartition("/")[2]
    qualifiers = {"build": meta.get("build"), "channel": channel, "subdir": meta.get("subdir")}
    query = urlencode({key: value for key, value in qualifiers.items() if value})
    purl = f"pkg:conda/{quote(meta['name'])}@{quote(meta['version'])}?{query}".removesuffix("?")
    # The texts stay in the package cache, which may have been emptied.
    cached = meta.get("extracted_package_dir")
    texts = sorted(Path(cached, "info", "licenses").rglob("*")) if cached else []
    installed = [prefix / one for one in meta["files"] if is_licence(one.rpartition("/")[2])]
    return Record(meta["name"], meta["version"], purl, meta.get("license"), texts or installed)


def _system_record(kind: str, root: Path, name: str, version: str, licence: str | None, texts: Iterable[str]) -> Record:
    release = root / "etc/os-release"
    found = re.search(r'^ID="?([\w.-]+)', release.read_text("utf-8") if release.exists() else "", re.MULTILINE)
    namespace = f"{found[1]}/" if found else ""
    purl = f"pkg:{kind}/{namespace}{quote(name)}@{quote(version)}"
    return Record(name, version, purl, licence, [root / text.lstrip("/") for text in texts])


def _is_licence_path(path: str) -> bool:
    return path.startswith("/usr/share/licenses/") or is_licence(path.rpartition("/")[2])


def _deb_records(paths: list[str], root: Path, run: Run) -> dict[str, Record]:
    if not shutil.which("dpkg-query"):
        return {}
    query = ["dpkg-query", f"--admindir={root / 'var/lib/dpkg'}"]
    # With /lib merged into /usr/lib, the database may know a file under either.
    spellings = {spelling: path for path in paths for spelling in (path, path.removeprefix("/usr"))}
    _, listing = programs.call([*query, "--search", *spellings], run)
    owned = re.findall(r"^([a-z0-9][\w.+:-]*): (/.*)$", listing, re.MULTILINE)
    owners = {spellings[path]: package for package, path in owned if path in spellings}
    if not owners:
        return {}
    _, listing = programs.call([*query, "--show", "--showformat=${Package} ${Version}\n", *owners.values()], run)
    versions = dict(re.findall(r"^(\S+) (\S+)$", listing, re.MULTILINE))
    names = {path: package.partition(":")[0] for path, package in owners.items()}
    return {
        path: _system_record("deb", root, name, versions[name], None, [f"/usr/share/doc/{name}/copyright"])
        for path, name in names.items()
        if name in versions
    }


def _rpm_records(paths: list[str], root: Path, run: Run) -> dict[str, Record]:
    records = {}
    fields = "package %{NAME} %{VERSION}-%{RELEASE} %{LICENSE}\n[%{FILENAMES}\n]"
    for path in paths if shutil.which("rpm") else ():
        status, listing = programs.call(
            ["rpm", f"--root={root}", "--query", f"--queryformat={fields}", "--file", path], run
        )
        if not status and (found := re.search(r"^package (\S+) (\S+) (.*)$", listing, re.MULTILINE)):
            texts = filter(_is_licence_path, re.findall(r"^/.*", listing, re.MULTILINE))
            records[path] = _system_record("rpm", root, found[1], found[2], found[3], texts)
    return records


def _apk_records(paths: list[str], root: Path, _: Run) -> dict[str, Record]:
    """Its database is text, so a sysroot's can be read on a host that has no apk."""
    records = {}
    for database in filter(Path.is_file, (root / "lib/apk/db/installed", root / "usr/lib/apk/db/installed")):
        for paragraph in database.read_text("utf-8", "replace").split("\n\n"):
            lines = re.findall(r"^(\w):(.*)$", paragraph, re.MULTILINE)
            fields, files = dict(lines), list(_apk_files(lines))
            for path in paths:
                if {path, path.removeprefix("/usr")}.intersection(files) and fields.keys() >= {"P", "V"}:
                    texts = filter(_is_licence_path, files)
                    records[path] = _system_record("apk", root, fields["P"], fields["V"], fields.get("L"), texts)
    return records


def _apk_files(lines: list[tuple[str, str]]) -> Iterator[str]:
    """An F line names a folder, and the R lines after it name its files."""
    folder = ""
    for key, value in lines:
        if key == "F":
            folder = value
        elif key == "R":
            yield f"/{folder}/{value}"

"""Opens a wheel: its members, its metadata, and the one identity that they amount to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from wheelsmith import limits
from wheelsmith.blob import Blob, DiskFile
from wheelsmith.errors import InvalidWheelError
from wheelsmith.wheel.headers import Headers, parse_headers, parse_wheel_file
from wheelsmith.wheel.name import (
    BUILD_TAG,
    PROJECT_NAME,
    WheelName,
    canonical,
    parse_filename,
    parse_tags,
    parse_version,
)
from wheelsmith.wheel.paths import as_meant, escapes
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.reader import read_entries


class Disagreement(NamedTuple):
    """A part of the identity on which the file name, the folders and the metadata differ."""

    about: Literal["name", "version", "tags", "build", "folder"]
    text: str


class Wheel(NamedTuple):
    """An input, opened: its entries by tidied name, and its identity. None of its other members has been read yet."""

    file: DiskFile
    name: WheelName
    dist_info: str
    data_dirs: tuple[str, ...]
    entries: dict[str, Entry]
    metadata: Headers
    wheel_file: Headers
    disagreements: tuple[Disagreement, ...]

    @property
    def record_path(self) -> str:
        return f"{self.dist_info}/RECORD"

    @property
    def unpacked_size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    def ensure_agreed(self, *, new_name: bool = False, new_version: bool = False) -> None:
        """Refuse a wheel with two names or two versions, unless the caller gives it a new one."""
        for about, text in self.disagreements:
            if (about == "name" and not new_name) or (about == "version" and not new_version):
                raise InvalidWheelError(text, hint=f"Rename the file, or say which is right with `--{about}`")


def title_of_set(paths: Sequence[Path]) -> str:
    """What progress calls the wheels of a call."""
    return paths[0].name if len(paths) == 1 else f"{len(paths)} wheels"


def read_text(name: str, blob: Blob, limit: int = limits.TEXT_BYTES) -> bytes:
    """Read a whole member, unless it is larger than any text should be."""
    limits.enforce(f"the size of `{name}`", blob.size, limit)
    return blob.read_all()


def open_wheel(path: Path) -> Wheel:
    file = DiskFile(path)
    entries = _files(read_entries(file))
    folders = {top for name in entries if (top := name.partition("/")[0]) != name}
    dist_info = _dist_info(folders)
    metadata = parse_headers(_required(entries, f"{dist_info}/METADATA"))
    wheel_file = parse_wheel_file(_required(entries, f"{dist_info}/WHEEL"))
    if (wheel_file.value("Wheel-Version") or "1").partition(".")[0] != "1":
        raise InvalidWheelError(f"it has Wheel-Version {wheel_file.value('Wheel-Version')}, and only 1.x is known")
    if f"{dist_info}/variant.json" in entries:
        raise InvalidWheelError("it is a variant wheel (PEP 817), whose format is still a draft")
    claimed = parse_filename(path.name)
    name = _identity(claimed, metadata, wheel_file)
    known_as = {_project_in(dist_info), canonical(name.project)}
    data_dirs = sorted(folder for folder in folders if folder.endswith(".data") and _project_in(folder) in known_as)
    disagreements = tuple(_disagreements(claimed, name, wheel_file, dist_info, data_dirs))
    return Wheel(file, name, dist_info, tuple(data_dirs), entries, metadata, wheel_file, disagreements)


def _project_in(folder: str) -> str:
    """The project that a `.dist-info` or `.data` folder is named for."""
    return canonical(folder.rpartition(".")[0].rpartition("-")[0])


def _files(entries: list[Entry]) -> dict[str, Entry]:
    """The entries that are files, by their tidied names."""
    files: dict[str, Entry] = {}
    for entry in entries:
        name = entry.name
        # The cheap test spares most names the others.
        if (
            not name[:1].isalnum()
            or name[1:2] == ":"
            or ".." in name
            or "/." in name
            or "//" in name
            or "\\" in name
            or "\0" in name
        ):
            if escapes(name):
                raise InvalidWheelError(f"the member name `{name}` leads outside the wheel")
            name = as_meant(name)
        if entry.name[-1] in "/\\" or not name:
            continue
        first = files.setdefault(name, entry)
        if first is not entry and (first.size, first.crc) != (entry.size, entry.crc):
            raise InvalidWheelError(f"it has two different members named `{name}`")
    return files


def _dist_info(folders: set[str]) -> str:
    found = sorted(folder for folder in folders if folder.endswith(".dist-info"))
    if not found:
        raise InvalidWheelError("the archive is not a wheel: it has no `.dist-info` folder", hint="Pass a built wheel")
    if len(found) > 1:
        raise InvalidWheelError(f"it has more than one `.dist-info` folder: {', '.join(found)}")
    return found[0]


def _required(entries: dict[str, Entry], name: str) -> bytes:
    if name not in entries:
        raise InvalidWheelError(f"the archive is not a wheel: it has no `{name}`")
    return read_text(name, entries[name])


def _identity(claimed: WheelName | None, metadata: Headers, wheel_file: Headers) -> WheelName:
    """Take name and version from METADATA, and the tags from the file name, because installers go by that."""
    project, version_text = metadata.value("Name") or "", metadata.value("Version") or ""
    if not PROJECT_NAME.fullmatch(project):
        raise InvalidWheelError(f"METADATA has no valid `Name`: {project!r}")
    version = parse_version(version_text)
    if version is None:
        raise InvalidWheelError(f"METADATA has no valid `Version`: {version_text!r}")
    if claimed:
        return claimed._replace(project=project, version=version)
    tags, build = parse_tags(wheel_file.values("Tag")), wheel_file.value("Build")
    if tags is None:
        hint = "Give the file its full wheel name"
        raise InvalidWheelError("neither the file name nor WHEEL has valid tags", hint=hint)
    return WheelName(project, version, build if build and BUILD_TAG.fullmatch(build) else None, tags)


def _disagreements(
    claimed: WheelName | None, name: WheelName, wheel_file: Headers, dist_info: str, data_dirs: list[str]
) -> Iterator[Disagreement]:
    if claimed and canonical(claimed.project) != canonical(name.project):
        yield Disagreement("name", f"the file name says `{claimed.project}`, but METADATA says `{name.project}`")
    if claimed and claimed.version != name.version:
        yield Disagreement("version", f"the file name says {claimed.version}, but METADATA says {name.version}")
    listed = wheel_file.values("Tag")
    if parse_tags(listed) != name.tags:
        yield Disagreement("tags", f"the file name says {name.tags}, but WHEEL says {', '.join(listed) or 'nothing'}")
    if (build := wheel_file.value("Build") or None) != name.build:
        yield Disagreement(
            "build", f"the file name says build {name.build or 'none'}, but WHEEL says {build or 'none'}"
        )
    for folder in (dist_info, *data_dirs):
        project, _, version = folder.rpartition(".")[0].rpartition("-")
        if canonical(project) != canonical(name.project) or parse_version(version) != name.version:
            yield Disagreement("folder", f"the folder `{folder}` is not named for {name.project} {name.version}")

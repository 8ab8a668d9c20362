"""A wheel's identity, as its file name spells it."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

PROJECT_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
TAG = re.compile(r"[A-Za-z0-9_]+")
BUILD_TAG = re.compile(r"[0-9][A-Za-z0-9_.]*")
_SEPARATORS = re.compile(r"[-_.]+")
_LONGEST_VERSION = 200


def canonical(name: str) -> str:
    """A project's name in the form in which names are compared (PEP 503). `packaging.utils` takes 5 ms to import."""
    return _SEPARATORS.sub("-", name).lower()


def parse_version(text: str) -> Version | None:
    try:
        return Version(text) if len(text) <= _LONGEST_VERSION else None
    except InvalidVersion:
        return None


class Tags(NamedTuple):
    """The three sets of compatibility tags. The wheel is for every combination of them."""

    python: frozenset[str]
    abi: frozenset[str]
    platform: frozenset[str]

    def expanded(self) -> list[str]:
        return sorted(f"{a}-{b}-{c}" for a in self.python for b in self.abi for c in self.platform)

    def __str__(self) -> str:
        return "-".join(".".join(sorted(part)) for part in self)


def parse_tags(triples: Iterable[str]) -> Tags | None:
    """The smallest sets of tags that cover the well-formed triples; None if there is no such triple."""
    parts: tuple[set[str], set[str], set[str]] = (set(), set(), set())
    for triple in triples:
        fields = [field.split(".") for field in triple.lower().split("-")]
        if len(fields) == len(parts) and all(TAG.fullmatch(tag) for field in fields for tag in field):
            for part, field in zip(parts, fields, strict=True):
                part.update(field)
    return Tags(*map(frozenset, parts)) if parts[0] else None


class WheelName(NamedTuple):
    """A wheel's identity. `project` is spelled as in METADATA."""

    project: str
    version: Version
    build: str | None
    tags: Tags

    @property
    def escaped_project(self) -> str:
        return canonical(self.project).replace("-", "_")

    @property
    def dist_info(self) -> str:
        return f"{self.escaped_project}-{self.version}.dist-info"

    @property
    def data_dir(self) -> str:
        return f"{self.escaped_project}-{self.version}.data"

    @property
    def filename(self) -> str:
        build = f"-{self.build}" if self.build else ""
        return f"{self.escaped_project}-{self.version}{build}-{self.tags}.whl"


def parse_filename(filename: str) -> WheelName | None:
    """Parse a file name, or return None if it is no wheel name. It may have capitals, dots and the escapes of a URL."""
    stem, _, extension = unquote(filename).rpartition(".")
    parts = stem.split("-")
    if extension.lower() != "whl" or len(parts) not in (5, 6):
        return None
    build = parts[2] if len(parts) == 6 else None
    version, tags = parse_version(parts[1]), parse_tags(["-".join(parts[-3:])])
    if version and tags and PROJECT_NAME.fullmatch(parts[0]) and (build is None or BUILD_TAG.fullmatch(build)):
        return WheelName(parts[0], version, build, tags)
    return None


def is_installable_name(filename: str) -> bool:
    """Whether installers take a file name, which forgive less than `parse_filename` does."""
    return filename.endswith(".whl") and "%" not in filename and parse_filename(filename) is not None

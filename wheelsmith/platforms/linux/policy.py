"""The manylinux and musllinux policies, read from auditwheel's data files."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wheelsmith.binary.model import Facts, Libc, Platform
from wheelsmith.binary.names import is_loader
from wheelsmith.errors import ToolError
from wheelsmith.platforms.linux.tags import LinuxTag, parse_linux_tag

_Name = TypeVar("_Name", bound=str)
_FAMILIES: dict[Libc, str] = {"glibc": "manylinux", "musl": "musllinux"}
_MUSL_LIBC = re.compile(r"libc\.so|libc\.musl-\w+\.so\.1|(.*/)?ld-musl-\w+\.so\.1")
_LIBPYTHON = re.compile(r"libpython\d(\.\d+)?[a-z]*\.so[.\d]*")
_MUSL_MODULE = re.compile(r"-linux-musl\w*\.so$")
_GLIBC_PART = re.compile(r"lib(c|m|mvec|dl|rt|pthread|util|anl|resolv)\.so\.\d+")


class Policy(NamedTuple):
    """What a tag promises: the system's libraries, and the symbol versions that they define. `tags` are its names."""

    tags: tuple[str, ...]
    libc: Libc
    version: tuple[int, int]
    symbol_versions: dict[str, list[str]]
    libraries: frozenset[str]
    forbidden_symbols: dict[str, list[str]]


@cache
def _documents(libc: Libc) -> list[dict[str, Any]]:
    # Importing auditwheel costs 100 ms, and its modules change between minor releases.
    package = find_spec("auditwheel")
    if package is None or package.origin is None:
        raise ToolError("auditwheel, whose policy files define the platform tags, is not installed")
    documents = json.loads((Path(package.origin).parent / "policy" / f"{_FAMILIES[libc]}-policy.json").read_bytes())
    return sorted((document for document in documents if document["name"] != "linux"), key=lambda d: -d["priority"])


@cache
def policies(architecture: str, libc: Libc) -> list[Policy]:
    """All policies for an architecture, the most portable first."""
    return [
        Policy(
            tags=tuple(f"{name}_{architecture}" for name in (document["name"], *document["aliases"])),
            libc=libc,
            version=(int(document["name"].split("_")[1]), int(document["name"].split("_")[2])),
            symbol_versions=document["symbol_versions"][architecture],
            libraries=frozenset(document["lib_whitelist"]),
            forbidden_symbols=document["blacklist"],
        )
        for document in _documents(libc)
        if architecture in document["symbol_versions"]
    ]


def policy_of(tag: LinuxTag) -> Policy | None:
    """A tag's policy. A version that has none gets the one below it, with the glibc symbols up to that version."""
    if tag.libc is None or tag.version is None:
        return None
    known = policies(tag.architecture, tag.libc)
    below = next((policy for policy in reversed(known) if policy.version <= tag.version), None)
    if below is None or below.version == tag.version:
        return below
    major, minor = tag.version
    glibc = [f"{major}.{newer}" for newer in range(below.version[1] + 1, minor + 1)]
    versions = below.symbol_versions
    return below._replace(
        tags=(f"{_FAMILIES[tag.libc]}_{major}_{minor}_{tag.architecture}",),
        version=tag.version,
        symbol_versions=versions | {"GLIBC": versions["GLIBC"] + glibc} if "GLIBC" in versions else versions,
    )


def is_libc(library: str) -> bool:
    return is_loader(library) or bool(_GLIBC_PART.fullmatch(library) or _MUSL_LIBC.fullmatch(library))


def is_libpython(library: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(library))


def is_system_library(library: str, libc: Libc | None) -> bool:
    """Whether every machine is expected to have it. Which policies agree is for the verdict to say."""
    return is_libc(library) or library in _documents(libc or "glibc")[-1]["lib_whitelist"]


def libc_of(path: str, facts: Facts) -> Libc | None:
    """The C library that a file is for, if it tells. A module that needs nothing may still say so in its name."""
    names = [*facts.linkage.needed, facts.interpreter or ""]
    if any(map(_MUSL_LIBC.fullmatch, names)):
        return "musl"
    versioned = any(need.version.startswith("GLIBC_") for need in facts.imports.versioned if is_libc(need.library))
    if versioned or "libc.so.6" in names:
        return "glibc"
    # `-gnu` tells nothing: Python used it on musl too before 3.11.
    return "musl" if _MUSL_MODULE.search(path) else None


def is_built_for(platform: Platform, path: str, facts: Facts) -> bool:
    return facts.architecture == platform.architecture and libc_of(path, facts) in (None, platform.libc)


def choose_platform(binaries: Mapping[str, Facts], tags: Iterable[str]) -> Platform | None:
    """Tell what a wheel is for: the binaries say, and the tags settle it where those differ or are silent."""
    claims = [claim for claim in map(parse_linux_tag, sorted(tags)) if claim]
    built_for = [facts.architecture for facts in binaries.values()]
    architecture = _prevailing(built_for, [claim.architecture for claim in claims])
    if architecture is None:
        return None
    libcs = (libc_of(path, facts) for path, facts in binaries.items() if facts.architecture == architecture)
    found: list[Libc] = [libc for libc in libcs if libc]
    return Platform(architecture, _prevailing(found, [claim.libc for claim in claims if claim.libc]))


def _prevailing(found: Iterable[_Name], claimed: Iterable[_Name]) -> _Name | None:
    """The first claim that the binaries bear out, or else what most of them say."""
    seen = sorted(found)
    agreed = [claim for claim in claimed if claim in seen or not seen]
    return agreed[0] if agreed else max(dict.fromkeys(seen), key=seen.count, default=None)

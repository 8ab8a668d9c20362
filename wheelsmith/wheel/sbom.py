"""Software bills of materials in `.dist-info/sboms` (PEP 770)."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from wheelsmith.wheel.name import WheelName, canonical, parse_version

OWN_SBOM = "sboms/wheelsmith.cdx.json"
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_PURL = re.compile(r"pkg:pypi/([^@]+)@([^?#]+)(.*)", re.DOTALL)
_FILE_NAME = re.compile(r"(?<=file_name=)[^&#]+")
_VERSION_KEYS = ("version", "versionInfo")


class Provenance(NamedTuple):
    """Where a copied file came from. It has no path of the build machine, which would leak and vary between builds."""

    is_library: bool
    original_name: str
    original_sha256: str
    kind_of_place: str
    purl: str | None
    version: str | None
    licence: str | None = None


class _Object(list[tuple[str, Any]]):
    """A JSON object with every key in its order, repeated ones too."""


def purl(project: str, version: object) -> str:
    return f"pkg:pypi/{canonical(project)}@{quote(str(version))}"


def build_sbom(name: WheelName, components: list[dict[str, Any]]) -> bytes:
    """Write CycloneDX, with no timestamp or serial number, so that equal inputs give equal bytes."""
    by_reference = {component["bom-ref"]: component for component in components}
    own = purl(name.project, name.version)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": {
                "type": "library",
                "bom-ref": own,
                "name": name.project,
                "version": str(name.version),
                "purl": own,
            },
            "tools": {"components": [{"type": "application", "name": "wheelsmith"}]},
        },
        "components": [by_reference[reference] for reference in sorted(by_reference)],
        "dependencies": [{"ref": own, "dependsOn": sorted(by_reference)}],
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def with_hash(component: dict[str, Any], sha256: str) -> dict[str, Any]:
    return component | {"hashes": [{"alg": "SHA-256", "content": sha256}]}


def component_for(member: str, sha256: str, provenance: Provenance) -> dict[str, Any]:
    """The entry for one copied file."""
    component: dict[str, Any] = {
        "type": "library" if provenance.is_library else "file",
        "bom-ref": member,
        "name": member.rpartition("/")[2],
    }
    if provenance.purl:
        component |= {"version": provenance.version or "", "purl": provenance.purl}
    if provenance.licence:
        component |= {"licenses": [{"license": {"name": provenance.licence}}]}
    properties = {
        "wheelsmith:member": member,
        "wheelsmith:origin": provenance.purl or provenance.kind_of_place,
        "wheelsmith:original-name": provenance.original_name,
        "wheelsmith:original-sha256": provenance.original_sha256,
    }
    listed = [{"name": name, "value": value} for name, value in properties.items()]
    return with_hash(component, sha256) | {"properties": listed}


def components_of(sbom: bytes) -> list[dict[str, Any]]:
    """The components of an SBOM that an earlier run wrote; none if it cannot be read."""
    try:
        return [part for part in json.loads(sbom)["components"] if isinstance(part["bom-ref"], str)]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def following(sbom: bytes, old: WheelName, new: WheelName) -> bytes:
    """Update the strings that name the wheel, and keep all other bytes. Text that is not JSON stays as it is."""
    try:
        text = sbom.decode()
        strings = list(_strings(json.loads(text.lstrip("\ufeff"), object_pairs_hook=_Object), old, new))
    except (ValueError, RecursionError):
        return sbom
    changes = iter(strings)

    def replace(token: re.Match[str]) -> str:
        before, after = next(changes)
        return token[0] if before == after else json.dumps(after)

    return _STRING.sub(replace, text).encode()


def _strings(node: Any, old: WheelName, new: WheelName) -> Iterator[tuple[str, str]]:
    """Every string of the document in order, with what it becomes."""
    if isinstance(node, _Object):
        changes = _identity_changes(dict(node), old, new)
        for key, value in node:
            yield key, key
            if key in changes and isinstance(value, str):
                yield value, changes[key]
            else:
                yield from _strings(value, old, new)
    elif isinstance(node, list):
        for item in node:
            yield from _strings(item, old, new)
    elif isinstance(node, str):
        yield node, new.filename if node.endswith(".whl") and node == old.filename else _follow_purl(node, old, new)


def _identity_changes(component: dict[str, Any], old: WheelName, new: WheelName) -> dict[str, str]:
    """The new name and version for a component, if it is the wheel itself."""
    # A crate or a system package may share the wheel's name and version.
    if "name" not in component or canonical(str(component["name"])) != canonical(old.project):
        return {}
    if not str(component.get("purl", "pkg:pypi/")).startswith("pkg:pypi/"):
        return {}
    keys = [key for key in _VERSION_KEYS if parse_version(str(component.get(key))) == old.version]
    changes = {}
    if str(old.version) != str(new.version):
        changes = dict.fromkeys(keys, str(new.version))
    if keys and old.project != new.project:
        changes["name"] = new.project
    return changes


def _follow_purl(text: str, old: WheelName, new: WheelName) -> str:
    found = _PURL.fullmatch(text)
    if not found or canonical(found[1]) != canonical(old.project) or parse_version(unquote(found[2])) != old.version:
        return text
    project = found[1] if old.project == new.project else canonical(new.project)
    version = found[2] if str(old.version) == str(new.version) else quote(str(new.version))
    return f"pkg:pypi/{project}@{version}{_FILE_NAME.sub(quote(new.filename), found[3])}"

"""Accounts for every copied file: in the result, in the SBOM, and with its licence."""

from typing import Any

from wheelsmith.blob import Memory
from wheelsmith.graph import Binary
from wheelsmith.places import Candidate
from wheelsmith.resolve.packages import Origin, find_origins
from wheelsmith.resolve.sources import Sources
from wheelsmith.results import CopiedFile
from wheelsmith.steps.bundle.kernel_data import DataFile
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.wheel.draft import Member, Plan
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import read_text
from wheelsmith.wheel.sbom import OWN_SBOM, build_sbom, components_of, hashes
from wheelsmith.wheel.scan import hashed
from wheelsmith.zip.digest import Digest

_VERBS = {"needed": "needed by", "dlopen": "opened by", "optional": "opened by", "plugin": "a plugin of"}


def with_provenance(plan: Plan, arrangement: Arrangement, data: list[DataFile], sources: Sources) -> Plan:
    if not arrangement.copies:
        return plan
    stacks, run = arrangement.supply.stacks, sources.run
    vendors = {
        copy.source: component.stack.name if (component := stacks.component_of(copy.plain_name)) else None
        for copy in arrangement.copies
        if copy.source
    }
    origins = find_origins(vendors, run)

    def data_member(file: DataFile) -> Member:
        blob = sources.once(("data", str(file.source)), file.source.blob)
        return Member(blob, digest=sources.once(blob, lambda: hashed(file.member, blob, run)))

    members = dict(zip((file.member for file in data), run.map(data_member, data), strict=True))
    copies = {arrangement.members[copy]: copy for copy in arrangement.copies}
    # The SBOM must hold the hash of each file as shipped.
    unhashed = {name: plan.members[name] for name in copies if plan.members[name].digest is None}
    digests = run.map(lambda name: hashed(name, unhashed[name].blob, run), unhashed)
    members |= {name: unhashed[name]._replace(digest=digest) for name, digest in zip(unhashed, digests, strict=True)}
    plan = plan.with_members(members)

    copied, components = [], []
    files = [*(DataFile(name, copy.source, copy) for name, copy in copies.items() if copy.source), *data]
    for name, source, library in files:
        digest, is_library = plan.members[name].digest, name in copies
        assert digest and library.source and library.digest
        original = library.digest if is_library else digest
        reason = _reason(library, arrangement) if is_library else f"read by {library.plain_name}"
        shadowed = library.shadowed if is_library else ()
        copied.append(CopiedFile(name, str(source), reason, digest.size, digest.hex, digest != original, shadowed))
        components.append(_component(copied[-1], source, origins[library.source], original, is_library))
    path = f"{plan.source.dist_info}/{OWN_SBOM}"
    earlier = components_of(read_text(path, plan.members[path].blob)) if path in plan.members else []
    paperwork = {path: Member(Memory(build_sbom(plan.name, [*earlier, *components])))}
    return plan._replace(copied=tuple(copied)).with_members(_licences(plan, list(origins.values())) | paperwork)


def _reason(copy: Binary, arrangement: Arrangement) -> str:
    needer, link = arrangement.requests[copy][0]
    if needer is None or link.why == "--include":
        return "--include"
    return f"{_VERBS[link.relation]} {needer.plain_name if needer.source else needer.label}"


def _component(
    file: CopiedFile, source: Candidate, origin: Origin, original: Digest, is_library: bool
) -> dict[str, Any]:
    # No path of the build machine: it would leak, and make the output depend on the folder.
    properties = {
        "wheelsmith:member": file.member,
        "wheelsmith:origin": origin.purl or source.place.kind,
        "wheelsmith:original-name": source.real_path.rpartition("/")[2],
        "wheelsmith:original-sha256": original.hex,
    }
    return {
        "type": "library" if is_library else "file",
        "bom-ref": file.member,
        "name": file.member.rpartition("/")[2],
        **({"version": origin.version, "purl": origin.purl} if origin.purl else {}),
        "hashes": hashes(file.sha256),
        "properties": [{"name": name, "value": value} for name, value in properties.items()],
    }


def _licences(plan: Plan, origins: list[Origin]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for origin in origins:
        folder = f"{plan.source.dist_info}/licenses/bundled/{canonical(origin.name or '')}"
        for licence in origin.licences:
            members.setdefault(f"{folder}/{licence.path.rpartition('/')[2]}", Member(licence.blob()))
    return dict(sorted(members.items()))

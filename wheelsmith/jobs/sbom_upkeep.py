"""Keeps the SBOM of an earlier `bundle` true when a later run edits or removes a file that it lists."""

from wheelsmith.archive.blob import Memory
from wheelsmith.contents import hashed
from wheelsmith.opening import read_text
from wheelsmith.plan import Plan
from wheelsmith.wheel import sbom
from wheelsmith.workers import Workers


def with_true_sbom(plan: Plan, workers: Workers) -> Plan:
    path = f"{plan.source.dist_info}/{sbom.OWN_SBOM}"
    if path not in plan.members or path not in plan.source.entries:
        return plan
    listed = sbom.components_of(read_text(path, plan.members[path].blob))
    components = []
    for component in listed:
        name = component["bom-ref"]
        if member := plan.members.get(name):
            if member.blob is not plan.source.entries.get(name):
                digest = member.digest or hashed(name, member.blob, workers)
                component = component | {"hashes": sbom.hashes(digest.hex)}
            components.append(component)
    if components == listed:
        return plan
    return plan.with_members({path: plan.members[path].holding(Memory(sbom.build_sbom(plan.name, components)))})

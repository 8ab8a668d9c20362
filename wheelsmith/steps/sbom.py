"""Keeps the SBOM of an earlier `bundle` true when a later run edits or removes a file that it lists."""

from wheelsmith.blob import Memory
from wheelsmith.run import Run
from wheelsmith.wheel import sbom
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.reader import read_text
from wheelsmith.wheel.scan import hashed


def with_true_sbom(plan: Plan, run: Run) -> Plan:
    path = f"{plan.source.dist_info}/{sbom.OWN_SBOM}"
    if path not in plan.members or path not in plan.source.entries:
        return plan
    listed = sbom.components_of(read_text(path, plan.members[path].blob))
    components = []
    for component in listed:
        name = component["bom-ref"]
        if member := plan.members.get(name):
            if member.blob is not plan.source.entries.get(name):
                digest = member.digest or hashed(name, member.blob, run)
                component = component | {"hashes": sbom.hashes(digest.hex)}
            components.append(component)
    if components == listed:
        return plan
    return plan.with_members({path: plan.members[path].holding(Memory(sbom.build_sbom(plan.name, components)))})

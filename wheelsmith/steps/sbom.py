"""Keeps wheelsmith's own SBOM true: it lists each copied file with its hash as shipped."""

from wheelsmith.blob import Memory
from wheelsmith.options.commands import WriteOptions
from wheelsmith.run import Run
from wheelsmith.wheel import sbom
from wheelsmith.wheel.draft import Draft, Drafts, Member, for_each
from wheelsmith.wheel.reader import read_text
from wheelsmith.zip.digest import Digest
from wheelsmith.zip.splice import recipe_of


def update_sbom(drafts: Drafts, _options: WriteOptions, run: Run) -> Drafts:
    """The step: list this run's copies, and follow what it has changed or removed of an earlier run's."""
    return for_each(drafts, run, lambda draft: _with_sbom(_with_copies_hashed(draft, run), run))


def _digest(member: Member, run: Run) -> Digest:
    return member.digest or recipe_of(member.blob, run).digest


def _with_copies_hashed(draft: Draft, run: Run) -> Draft:
    unhashed = [copy.member for copy in draft.copies if draft.members[copy.member].digest is None]
    digests = run.map_to_dict(lambda name: _digest(draft.members[name], run), unhashed)
    return draft.with_members({name: draft.members[name]._replace(digest=digests[name]) for name in unhashed})


def _with_sbom(draft: Draft, run: Run) -> Draft:
    path = f"{draft.dist_info}/{sbom.OWN_SBOM}"
    old = draft.members.get(path)
    listed = sbom.components_of(read_text(path, old.blob)) if old else []
    components = []
    for component in listed:
        name = component["bom-ref"]
        member, original = draft.members.get(name), draft.original.members.get(name)
        if member and original and member.blob is original.blob:
            components.append(component)
        elif member:
            components.append(sbom.with_hash(component, _digest(member, run).hex))
    for copy in draft.copies:
        sha256 = _digest(draft.members[copy.member], run).hex
        components.append(sbom.component_for(copy.member, sha256, copy.provenance))
    if components == listed:
        return draft
    text = Memory(sbom.build_sbom(draft.name, components))
    return draft.with_members({path: old.holding(text) if old and not draft.copies else Member(text)})

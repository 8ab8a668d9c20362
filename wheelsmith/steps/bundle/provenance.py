"""Accounts for every copied file: why it is there, where it came from, and under which licence."""

from collections.abc import Iterable
from pathlib import Path

from wheelsmith.binary.names import file_name_of
from wheelsmith.graph import Binary
from wheelsmith.places import Candidate
from wheelsmith.resolve.packages import Package, find_packages
from wheelsmith.run import Run
from wheelsmith.steps.bundle.kernel_data import DataFile
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.wheel.draft import Copy, Draft, Member
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.sbom import Provenance
from wheelsmith.wheel.scan import scan_blob
from wheelsmith.zip.digest import Digest

_VERBS = {"needed": "needed by", "dlopen": "opened by", "optional": "opened by", "plugin": "a plugin of"}


def with_provenance(draft: Draft, placement: Placement, data: list[DataFile], sysroot: Path | None, run: Run) -> Draft:
    """Add the data files and the licences, and record each copy for the result and the SBOM."""
    sources = {library: library.source for library in placement.copies if library.source}
    vendors: dict[Candidate, str | None] = {}
    for library, source in sources.items():
        component = placement.stacks.component_of(library.plain_name)
        vendors[source] = component.stack.name if component else None
    packages = find_packages(vendors, sysroot, run)

    copies = []
    for library, source in sources.items():
        provenance = _provenance(source, library.digest, packages[source], is_library=True)
        reason = _reason(library, placement)
        copies.append(Copy(placement.members[library], str(source), reason, library.shadowed, provenance))
    members = {}
    for file, member in run.map_to_dict(lambda file: _hashed_member(file.source, run), data).items():
        members[file.member] = member
        provenance = _provenance(file.source, member.digest, packages[sources[file.library]], is_library=False)
        copies.append(Copy(file.member, str(file.source), f"read by {file.library.plain_name}", (), provenance))
    return draft._replace(copies=(*draft.copies, *copies)).with_members(members | _licences(draft, packages.values()))


def _hashed_member(source: Candidate, run: Run) -> Member:
    """A data file as a member. The wheels of a set share it, and so hash and compress it once."""

    def read() -> Member:
        blob = source.blob()
        return Member(blob, digest=scan_blob(str(source), blob, run, verify=True, facts=False)[0])

    return run.once((DataFile, str(source)), read)


def _provenance(source: Candidate, digest: Digest | None, package: Package, *, is_library: bool) -> Provenance:
    assert digest
    name = file_name_of(source.real_path)
    return Provenance(
        is_library, name, digest.hex, source.place.kind, package.purl, package.version, package.licence_name
    )


def _reason(copy: Binary, placement: Placement) -> str:
    needer, need = placement.uses[copy][0]
    if needer is None or need.is_included:
        return "--include"
    return f"{_VERBS[need.relation]} {needer.plain_name if needer.source else needer.label}"


def _licences(draft: Draft, packages: Iterable[Package]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for package in packages:
        folder = f"{draft.dist_info}/licenses/bundled/{canonical(package.name or '')}"
        for licence in package.licences:
            members.setdefault(f"{folder}/{file_name_of(licence.path)}", Member(licence.blob()))
    return dict(sorted(members.items()))

"""Keeps valid metadata valid, whatever a run has changed."""

from packaging.version import Version

from wheelsmith.errors import OptionError
from wheelsmith.results import Change
from wheelsmith.wheel import core_metadata
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.scheme import escapes, is_untidy


def with_valid_metadata(plan: Plan, fields_were_edited: bool) -> Plan:
    """Raise the Metadata-Version as far as the new fields need, and refuse what that does not mend.

    Faults that the input had are let through, so that they can be mended one at a time. Names, versions and
    requirements are checked where they are given, so `packaging` is asked only if `fields_were_edited`.
    """
    wheel = plan.source
    old, dist_info = wheel.metadata, wheel.dist_info
    written = _fields_with_new_values(old, plan.metadata)
    needed = max((Version(core_metadata.FIELDS.get(field, "1.0")) for field in written), default=Version("1.0"))
    if "metadata-version" not in written and needed > core_metadata.declared_version(old):
        plan = plan._replace(metadata=plan.metadata.with_values("Metadata-Version", [str(needed)]))
    if core_metadata.has_licences_folder(plan.metadata) and not core_metadata.has_licences_folder(old):
        plan = _with_licences_moved(plan)

    had = core_metadata.licence_faults(old, dist_info, wheel.entries)
    faults = [text for text in core_metadata.licence_faults(plan.metadata, dist_info, plan.members) if text not in had]
    if fields_were_edited:
        forgiven = core_metadata.field_faults(old).keys() - written
        faults += [text for field, text in core_metadata.field_faults(plan.metadata).items() if field not in forgiven]
    if "description" in written and plan.metadata.body.strip():
        faults = ["the description is the body of METADATA, so it cannot be a field as well"]
    if faults:
        raise OptionError(
            "the metadata would be invalid, and PyPI would refuse it",
            *faults,
            hint="Mend the value, or remove what contradicts it with `--drop-field`",
        )
    return plan


def _fields_with_new_values(old: Headers, new: Headers) -> set[str]:
    return {field.name.lower() for field in set(new.fields) - set(old.fields)}


def _with_licences_moved(plan: Plan) -> Plan:
    """Before Metadata-Version 2.4, back ends put licence files straight in `.dist-info`, most without their folders."""
    dist_info = plan.source.dist_info
    moves = {}
    for file in plan.metadata.values("License-File"):
        places = (f"{dist_info}/{path}" for path in (f"license_files/{file}", file, file.rpartition("/")[2]))
        old, new = next((name for name in places if name in plan.members), None), f"{dist_info}/licenses/{file}"
        if old and new not in plan.members and not escapes(file) and not is_untidy(file) and old not in _own(plan):
            moves[new] = old
    changes = [
        Change(old, "moved to", None, f"licenses/{new.partition('/licenses/')[2]}") for new, old in moves.items()
    ]
    moved = {new: plan.members[old] for new, old in moves.items()}
    return plan.without(*moves.values()).with_members(moved).noting(*changes)


def _own(plan: Plan) -> set[str]:
    """The files that installers read from `.dist-info`."""
    return {f"{plan.source.dist_info}/{name}" for name in ("METADATA", "WHEEL", "entry_points.txt")}

"""Edits the fields of METADATA other than requirements, and keeps it valid."""

from fnmatch import fnmatchcase

from packaging.version import Version

from wheelsmith.errors import OptionError, did_you_mean
from wheelsmith.options.commands import WriteOptions
from wheelsmith.options.globs import split_pair
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.wheel import core_metadata
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.headers import FIELD_NAME, Headers
from wheelsmith.wheel.paths import escapes, tidied

_OWN_OPTION = {"name": "--name", "version": "--version", "requires-dist": "--requires` or `--drop-requires"}
# Installers read these from `.dist-info`, so they stay there even if they are declared as licence files.
_FIXED = ("METADATA", "WHEEL", "entry_points.txt")


def edit_fields(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step: apply `--drop-field`, then `--set-field`."""
    settings = [_parse_setting(text) for text in options.set_field]

    def edited(draft: Draft) -> Draft:
        metadata = draft.metadata
        for text in options.drop_field:
            metadata = _without_field(metadata, text, run)
        for name, value in settings:
            if name.lower() not in core_metadata.REPEATABLE:
                metadata = metadata.with_values(name, [value])
            elif value not in metadata.values(name):
                metadata = metadata.added(name, value)
        return draft._replace(metadata=metadata)

    return for_each(drafts, run, edited)


def _without_field(metadata: Headers, text: str, run: Run) -> Headers:
    name, _, glob = text.partition("=")
    name, glob = _field_name(name), glob.strip() or "*"
    if name.lower() == "metadata-version":
        raise OptionError("`Metadata-Version` cannot be dropped")
    values = metadata.values(name)
    matched = {value for value in values if value == glob or fnmatchcase(value, glob)}
    run.globs.note("--drop-field", text, bool(matched), [f"{name}={value}" for value in values])
    return metadata.without(name, lambda value: value in matched)


def _parse_setting(text: str) -> tuple[str, str]:
    name, value = split_pair("--set-field", text, "NAME=VALUE")
    name = _field_name(name)
    if name.lower() not in core_metadata.FIELDS:
        raise OptionError(f"`{name}` is not a METADATA field", hint=did_you_mean(name.lower(), core_metadata.FIELDS))
    if name.lower() == "requires-python":
        from packaging.specifiers import InvalidSpecifier, SpecifierSet  # 2 ms that few runs need

        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            raise OptionError(f"{value!r} is not a valid `Requires-Python`", hint="Write it as `>=3.11`") from None
    return name, value.strip()


def _field_name(text: str) -> str:
    name = text.strip()
    if not FIELD_NAME.fullmatch(name):
        raise OptionError(f"{name!r} is not a valid METADATA field name", hint="Write it as `Requires-Python=>=3.11`")
    if option := _OWN_OPTION.get(name.lower()):
        raise OptionError(f"`{name}` has an option of its own", hint=f"Use `{option}`")
    return name


def keep_metadata_valid(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step: raise the Metadata-Version as far as the new fields need, and refuse what that does not mend."""

    def validated(draft: Draft) -> Draft:
        written = {field.name.lower() for field in set(draft.metadata.fields) - set(draft.original.metadata.fields)}
        draft = _with_version_raised(draft, written)
        # Names, versions and requirements were checked where they were given, so only other fields need `packaging`.
        if faults := _new_faults(draft, written, check_fields=bool(options.set_field or options.drop_field)):
            hint = "Mend the value, or remove what contradicts it with `--drop-field`"
            raise OptionError("the metadata would be invalid, and PyPI would refuse it", *faults, hint=hint)
        return draft

    return for_each(drafts, run, validated)


def _with_version_raised(draft: Draft, written: set[str]) -> Draft:
    old = draft.original.metadata
    needed = max((Version(core_metadata.FIELDS.get(field, "1.0")) for field in written), default=Version("1.0"))
    if "metadata-version" not in written and needed > core_metadata.declared_version(old):
        draft = draft._replace(metadata=draft.metadata.with_values("Metadata-Version", [str(needed)]))
    if core_metadata.has_licences_folder(draft.metadata) and not core_metadata.has_licences_folder(old):
        return _with_licences_moved(draft)
    return draft


def _new_faults(draft: Draft, written: set[str], check_fields: bool) -> list[str]:
    """The faults that the input did not have. Those that it had are let through, to be mended one at a time."""
    if "description" in written and draft.metadata.body.strip():
        return ["the description is the body of METADATA, so it cannot be a field as well"]
    original = draft.original
    had = core_metadata.licence_faults(original.metadata, draft.dist_info, original.members)
    has = core_metadata.licence_faults(draft.metadata, draft.dist_info, draft.members)
    faults = [text for file, text in has.items() if file not in had]
    if check_fields:
        forgiven = core_metadata.field_faults(original.metadata).keys() - written
        faults += [text for field, text in core_metadata.field_faults(draft.metadata).items() if field not in forgiven]
    return faults


def _with_licences_moved(draft: Draft) -> Draft:
    """Move licence files to `licenses/`. Older back ends put them straight in `.dist-info`, most without folders."""
    moved, changes = {}, []
    for file in draft.metadata.values("License-File"):
        places = (f"license_files/{file}", file, file.rpartition("/")[2])
        candidates = (f"{draft.dist_info}/{place}" for place in places if place not in _FIXED)
        old = next((name for name in candidates if name in draft.members), None)
        new = f"{draft.dist_info}/licenses/{file}"
        if old and new not in draft.members and tidied(file) == file and not escapes(file):
            moved[new] = draft.members[old]
            changes.append(Change(old, "moved to", None, f"licenses/{file}"))
    return draft.without(*(change.member for change in changes)).with_members(moved).with_changes(changes)

"""The metadata, licences and SBOM of a split wheel and of its parts."""

from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

from wheelsmith.binary.names import is_library_name
from wheelsmith.blob import Memory
from wheelsmith.limits import KIB
from wheelsmith.results import Change
from wheelsmith.wheel import parts, sbom
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import WheelName, canonical
from wheelsmith.wheel.reader import read_text
from wheelsmith.wheel.requirements import FIELD
from wheelsmith.wheel.scheme import site_path

# What holds for a part as it does for the main wheel, in lower case.
_INHERITED = (
    "metadata-version", "name", "version", "author", "author-email", "maintainer", "maintainer-email", "home-page",
    "project-url", "license", "license-expression", "license-file",
)  # fmt: skip
_LICENCE_NAMES = ("LICEN", "COPYING", "NOTICE", "AUTHORS")
_BUNDLED = "licenses/bundled/"
# For the end of the archive, WHEEL, and METADATA's new lines.
_FIXED_SIZE = 2 * KIB


def make_part(main: Draft, moved: Collection[str], names: Sequence[WheelName], index: int) -> Draft:
    name = names[index]
    metadata = _inherited(main.metadata).with_values("Name", [name.project])
    metadata = metadata.added("Summary", f"Shared libraries of {main.name.project}, which installs this")
    if index:
        # This makes pip upgrade the parts in their order.
        metadata = metadata.added(FIELD, f"{names[index - 1].project}=={name.version}")
    members = {member: main.members[member] for member in (*moved, *_licences(main))}
    part = Draft(main.source, name, metadata, main.wheel_file, members, main.dist_info, main.data_dirs)
    return _with_paperwork_for(part, main, names, ())


def without_moved(draft: Draft, moved: Collection[str], names: Sequence[WheelName]) -> Draft:
    metadata = draft.metadata
    for name in names:
        metadata = metadata.added(FIELD, f"{name.project}=={name.version}")
    libraries = [path for name in moved if is_library_name(name) and (path := site_path(name))]
    main = draft.without(*moved)._replace(metadata=metadata, parts=tuple(names))
    main = _with_paperwork_for(main, draft, names, libraries)
    projects = ", ".join(name.project for name in names)
    return main.with_changes(Change(name, "moved to", None, "a part") for name in moved).with_hints(
        [
            f"Register {projects} on the index before you upload: whoever owns a name can run code for your users",
            "`pip install -U` from a release that was not split, or whose parts held other files, can delete "
            f"libraries. Tell users that `pip install --force-reinstall {draft.name.project}` brings them back, or "
            "give the copies a new folder with `bundle --into`",
        ]
    )


def paperwork_size(draft: Draft) -> int:
    """At most how many bytes a part takes beside its share of the files."""
    members = (*_licences(draft), *(name for name in draft.members if name.endswith(sbom.OWN_SBOM)))
    sizes = (draft.members[name].blob.size + 3 * len(name) + KIB // 2 for name in members)
    return _FIXED_SIZE + len(_inherited(draft.metadata).to_bytes()) + sum(sizes)


def _inherited(metadata: Headers) -> Headers:
    """A classifier that bars uploads must bar the parts' too."""
    fields = (
        field
        for field in metadata.fields
        if field.name.lower() in _INHERITED
        or (field.is_named("Classifier") and field.value.startswith(("Private ::", "License ::")))
    )
    return metadata._replace(fields=tuple(fields), body=b"", unterminated=False)


def _licences(draft: Draft) -> list[str]:
    own = f"{draft.dist_info}/"
    declared = tuple(file.rpartition("/")[2].upper() for file in draft.metadata.values("License-File"))
    starts = ("LICENSES/", *_LICENCE_NAMES, *declared)
    return [
        name for name in draft.members if name.startswith(own) and name.removeprefix(own).upper().startswith(starts)
    ]


def _with_paperwork_for(draft: Draft, whole: Draft, names: Sequence[WheelName], libraries: Sequence[str]) -> Draft:
    """Keep, of the SBOM and the copies' licences of the `whole` wheel, what is about the draft's own members."""
    own, path = f"{whole.dist_info}/", f"{whole.dist_info}/{sbom.OWN_SBOM}"
    listed = sbom.components_of(read_text(path, whole.members[path].blob)) if path in whole.members else []
    held = [component for component in listed if component["bom-ref"] in draft.members]
    gone = set(map(_package, listed)) - set(map(_package, held))
    folders = tuple(f"{own}{_BUNDLED}{package}/" for package in gone)
    draft = draft.without(path, *(name for name in draft.members if name.startswith(folders)))
    note = parts.Split(
        canonical(whole.name.project), tuple(canonical(name.project) for name in names), tuple(libraries)
    )
    texts = {own + parts.FILE: note.to_bytes()} | ({path: sbom.build_sbom(draft.name, held)} if held else {})
    return draft.with_members({name: Member(Memory(text)) for name, text in texts.items()})


def _package(component: dict[str, Any]) -> str:
    """The name in a component's package URL, by which its licences' folder goes."""
    return canonical(unquote(str(component.get("purl", "")).partition("@")[0].rpartition("/")[2]))

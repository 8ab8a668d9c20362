"""The rules of core metadata: which fields there are, since when, and what makes them invalid."""

from collections.abc import Container

from packaging.version import Version

from wheelsmith.limits import KIB
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.name import parse_version

_INTRODUCED = {
    "1.0": "metadata-version name version platform summary description keywords home-page author author-email license",
    "1.1": "supported-platform download-url classifier requires provides obsoletes",
    "1.2": "maintainer maintainer-email requires-dist provides-dist obsoletes-dist requires-python requires-external "
    "project-url",
    "2.1": "description-content-type provides-extra",
    "2.2": "dynamic",
    "2.4": "license-expression license-file",
    "2.5": "import-name import-namespace",
}
# Each field, in lower case, with the first Metadata-Version that has it.
FIELDS = {field: version for version, fields in _INTRODUCED.items() for field in fields.split()}
REPEATABLE = frozenset(
    {
        "classifier", "dynamic", "import-name", "import-namespace", "license-file", "obsoletes", "obsoletes-dist",
        "platform", "project-url", "provides", "provides-dist", "provides-extra", "requires", "requires-external",
        "supported-platform",
    }
)  # fmt: skip
_LONGEST_CHECKED = 64 * KIB


def declared_version(metadata: Headers) -> Version:
    return parse_version(metadata.value("Metadata-Version") or "") or Version("1.0")


def has_licences_folder(metadata: Headers) -> bool:
    """Whether each `License-File` must lie in `.dist-info/licenses` (PEP 639)."""
    return declared_version(metadata) >= Version(FIELDS["license-file"])


def licence_faults(metadata: Headers, dist_info: str, members: Container[str]) -> dict[str | None, str]:
    """What PyPI refuses and `packaging` cannot see, by the licence file that it is about, if it is about one."""
    faults: dict[str | None, str] = {}
    if metadata.value("License-Expression") and metadata.value("License"):
        faults[None] = "METADATA has both `License` and `License-Expression`"
    for file in metadata.values("License-File") if has_licences_folder(metadata) else ():
        if f"{dist_info}/licenses/{file}" not in members:
            faults[file] = f"the licence file `{file}` is not in `{dist_info}/licenses`"
    return faults


def field_faults(metadata: Headers) -> dict[str, str]:
    """By field, in lower case, what twine and PyPI would refuse."""
    from packaging.metadata import InvalidMetadata, Metadata  # 15 ms that only edits of fields and `--pypi` need

    # The `email` package takes seconds over millions of lines, and only free text is ever that long.
    fields = tuple(field._replace(text=_shortened(field.text)) for field in metadata.fields)
    try:
        Metadata.from_email(metadata._replace(fields=fields, body=b"").to_bytes())
    except ExceptionGroup as group:
        return {error.field.lower(): str(error) for error in group.exceptions if isinstance(error, InvalidMetadata)}
    return {}


def _shortened(text: bytes) -> bytes:
    return text if len(text) <= _LONGEST_CHECKED else text[:_LONGEST_CHECKED].decode(errors="ignore").encode()

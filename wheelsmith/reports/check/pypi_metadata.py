"""What twine and PyPI refuse in METADATA. The rules beyond `packaging`'s are those of warehouse's `forklift`."""

import email.utils
import io
import re
from collections.abc import Iterator

from trove_classifiers import classifiers, deprecated_classifiers

from wheelsmith.limits import MIB
from wheelsmith.reports.check.findings import Note, finding
from wheelsmith.results import Finding
from wheelsmith.wheel import core_metadata, requirements
from wheelsmith.wheel.headers import Headers
from wheelsmith.wheel.mending import encoding_fault, mended
from wheelsmith.wheel.reader import Wheel

_METADATA_VERSIONS = frozenset({"1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5"})
_LONGEST_SUMMARY, _LONGEST_LABEL = 512, 32
_LONGEST_RENDERED = MIB
_URL = re.compile(r"https?:\S+", re.IGNORECASE)
_ADDRESS = re.compile(r"[^@\s]+@([\w-]+\.)+(?!(invalid|local|localhost|test)$)[\w-]*[^\W\d]")
# Old build tools write this for a field that is not set, and PyPI drops it.
_NOT_SET = ("", "UNKNOWN")


def findings(wheel: Wheel) -> Iterator[Finding | Note]:
    metadata = mended(wheel).metadata
    if encoding_fault("METADATA", metadata):
        return
    faults = [
        *_field_faults(metadata),
        *_classifier_faults(metadata),
        *_link_faults(metadata),
        *core_metadata.licence_faults(metadata, wheel.dist_info, wheel.entries).values(),
    ]
    if len(metadata.to_bytes()) > _LONGEST_RENDERED:
        yield "Not checked: whether the description renders, as METADATA is over 1 MiB"
    else:
        faults += _description_faults(metadata)
    hint = "PyPI would refuse this upload; mend it in the project, or with `retag --set-field` and `--drop-field`"
    yield from (finding("pypi", text, f"{wheel.dist_info}/METADATA", hint) for text in faults)


def _field_faults(metadata: Headers) -> Iterator[str]:
    declared = metadata.value("Metadata-Version")
    if declared not in _METADATA_VERSIONS:
        yield f"Metadata-Version {declared} is not accepted"
        return
    if not core_metadata.has_licences_folder(metadata):
        # setuptools wrote this field long before it was one, and twine leaves it out.
        metadata = metadata.without("License-File", lambda _: True)
    # `check` reports invalid values of these two without `--pypi`.
    known = {"requires-dist"} if len(metadata.values("Requires-Python")) > 1 else {"requires-dist", "requires-python"}
    yield from (text for field, text in core_metadata.field_faults(metadata).items() if field not in known)
    if not any(field.name == "Metadata-Version" for field in metadata.fields):
        yield "twine takes `Metadata-Version` only in that spelling"
    if metadata.value("Description") and metadata.body.strip():
        yield "the description is both a field and the body of METADATA"
    if len(metadata.value("Summary") or "") > _LONGEST_SUMMARY:
        yield f"the summary is over {_LONGEST_SUMMARY} characters long"
    for field in (requirements.FIELD, "Provides-Dist", "Obsoletes-Dist"):
        for line in metadata.values(field):
            if (requirement := requirements.parse(line)) and requirement.url:
                yield f"the requirement on {requirement.name} is a URL"
            elif requirement is None and field != requirements.FIELD:
                yield f"`{field}` {line!r} is not valid"


def _classifier_faults(metadata: Headers) -> Iterator[str]:
    for text in metadata.values("Classifier"):
        if text.startswith("Private ::"):
            yield f"the classifier {text!r} bars uploads"
        elif text in deprecated_classifiers:
            yield f"the classifier {text!r} is deprecated"
        elif text not in classifiers:
            yield f"the classifier {text!r} is unknown; if it is new, upgrade `trove-classifiers`"


def _link_faults(metadata: Headers) -> Iterator[str]:
    urls = [url for field in ("Home-page", "Download-URL") for url in metadata.values(field) if url not in _NOT_SET]
    for value in metadata.values("Project-URL"):
        label, _, url = map(str.strip, value.partition(","))
        if url and 0 < len(label) <= _LONGEST_LABEL:
            urls.append(url)
        else:
            yield f"`Project-URL` {value!r} must be a label of 1 to {_LONGEST_LABEL} characters, a comma and a URL"
    yield from (f"{url!r} is no http or https URL" for url in urls if not _URL.fullmatch(url))
    values = [*metadata.values("Author-email"), *metadata.values("Maintainer-email")]
    for _, address in email.utils.getaddresses([value for value in values if value not in _NOT_SET]):
        if address and not _ADDRESS.fullmatch(address):
            yield f"{address!r} is no e-mail address"


def _description_faults(metadata: Headers) -> Iterator[str]:
    """Markdown and plain text always render. With no content type, PyPI takes it for reStructuredText."""
    if not (metadata.value("Description-Content-Type") or "text/x-rst").lower().startswith("text/x-rst"):
        return
    from packaging.metadata import parse_email

    description = parse_email(metadata.to_bytes())[0].get("description", "")
    if description.strip() in _NOT_SET:
        return
    from readme_renderer import rst  # 100 ms that Markdown does not need

    complaints = io.StringIO()
    if rst.render(description, stream=complaints) is None:
        first = complaints.getvalue().strip().partition("\n")[0].replace("<string>:", "line ", 1)
        yield f"the description does not render as reStructuredText: {first}"

"""What our readers forgive in METADATA and WHEEL, and pip or uv does not. `check` reports it, and writers mend it."""

import re
from codecs import BOM_UTF8
from typing import NamedTuple

from wheelsmith.wheel import requirements
from wheelsmith.wheel.headers import Field, Headers, parse_headers
from wheelsmith.wheel.reader import Wheel


class Mended(NamedTuple):
    """The two files as they were meant. Each of the `faults` is a member and a sentence about it."""

    metadata: Headers
    wheel_file: Headers
    faults: list[tuple[str, str]]


def mended(wheel: Wheel) -> Mended:
    metadata, wheel_file = _without_mark(wheel.metadata), _without_mark(wheel.wheel_file)
    faults = []
    if metadata != wheel.metadata:
        faults.append(("METADATA", "METADATA starts with a byte-order mark"))
    if wheel_file != wheel.wheel_file:
        faults.append(("WHEEL", "WHEEL starts with a byte-order mark"))
    if folded := next(filter(_is_folded_requirement, metadata.fields), None):
        faults.append(("METADATA", f"the requirement {folded.value!r} is folded over several lines"))
        metadata = metadata._replace(fields=tuple(map(_unfolded, metadata.fields)))
    if any(field.is_named("Name") and field.text != field.text.rstrip() for field in metadata.fields):
        faults.append(("METADATA", "the `Name` in METADATA ends with a space"))
        trimmed = (one._replace(text=one.text.rstrip()) if one.is_named("Name") else one for one in metadata.fields)
        metadata = metadata._replace(fields=tuple(trimmed))
    # Installers stop at the first blank line, and our own reader does not.
    as_installers_read = parse_headers(wheel.entries[f"{wheel.dist_info}/WHEEL"].read_all())
    if not re.fullmatch(r"1(\.[0-9]+)+", as_installers_read.value("Wheel-Version") or ""):
        faults.append(("WHEEL", "WHEEL has no `Wheel-Version` such as 1.0 among its first lines"))
        wheel_file = wheel_file.with_values("Wheel-Version", ["1.0"])
    return Mended(metadata, wheel_file, [(f"{wheel.dist_info}/{file}", text) for file, text in faults])


def encoding_fault(file: str, headers: Headers) -> str | None:
    """Bytes that are not UTF-8 cannot be mended, as nothing tells which encoding was meant."""
    data = headers.to_bytes()
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line} of {file} is not UTF-8"
    return None


def _without_mark(headers: Headers) -> Headers:
    if not (headers.fields and headers.fields[0].prefix.startswith(BOM_UTF8)):
        return headers
    first, *others = headers.fields
    return headers._replace(fields=(first._replace(prefix=first.prefix.removeprefix(BOM_UTF8)), *others))


def _is_folded_requirement(field: Field) -> bool:
    return len(field.text.splitlines()) > 1 and field.is_named(requirements.FIELD)


def _unfolded(field: Field) -> Field:
    return field._replace(text=b" ".join(field.text.split())) if _is_folded_requirement(field) else field

"""The WHEEL file."""

import re

from wheelsmith.wheel.headers import Headers, parse_headers
from wheelsmith.wheel.name import WheelName


def parse_wheel_file(data: bytes) -> Headers:
    headers = parse_headers(data)
    if not headers.body.strip():
        return headers
    # Some tools append fields after the blank line that ends the headers.
    return parse_headers(b"".join(re.findall(rb"[^\r\n]+(?:\r\n|\r|\n|\Z)", data)))


def describing(headers: Headers, name: WheelName) -> Headers:
    """Make the tags agree with the file name, leaving lines alone that do already."""
    tags = name.tags.expanded()
    if sorted(headers.values("Tag")) != tags:
        headers = headers.with_values("Tag", tags)
    headers = headers.with_values("Root-Is-Purelib", headers.values("Root-Is-Purelib")[:1])
    return headers.with_values("Build", [name.build] if name.build else [])

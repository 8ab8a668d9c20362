"""Byte counts as people write them."""

import re

from wheelsmith.errors import OptionError

_PREFIXES = "KMGT"


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", text.strip().upper())
    if not found:
        raise OptionError(f"`{text}` is not a size", hint="Write it as `400MiB`, `1.5GB` or a number of bytes")
    number, prefix, binary = found.groups()
    unit: int = (1024 if binary else 1000) ** (_PREFIXES.index(prefix) + 1) if prefix else 1
    return int(float(number) * unit)


def format_size(size: int) -> str:
    power = min((abs(size).bit_length() - 1) // 10, len(_PREFIXES))
    return f"{size / 1024**power:.1f} {_PREFIXES[power - 1]}iB" if power > 0 else f"{size} B"

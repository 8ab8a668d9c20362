"""The libraries that a vendor's library loads with dlopen, which no header shows."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

from wheelsmith.binary.elf.image import Image
from wheelsmith.blob import Blob
from wheelsmith.graph import Binary
from wheelsmith.options.globs import literal_start
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.results import Relation
from wheelsmith.vendors.model import abi_of

_LONGEST_NAME = 128
_NAME = re.compile(rb"[\w+.-]*\w")


class Request(NamedTuple):
    name: str
    relation: Relation


# Takes a pattern and whether to look only beside the caller; returns the names on offer.
Lister = Callable[[str, bool], list[str]]


def companions(binary: Binary, supply: WheelSupply, names_like: Lister) -> Iterator[Request]:
    stacks, name = supply.stacks, binary.plain_name

    def patterns(key: str, major: int | None = None) -> list[str]:
        return [pattern.replace("{abi}", abi_of(name) or "*") for pattern in stacks.rule(key, name, major)]

    for pattern in patterns("opens"):
        spelled = spelled_names(binary.blob, pattern)
        stems = {one.partition(".so")[0] for one in spelled}
        # A release may add parts whose names the caller builds at run time.
        others = [one for one in names_like(pattern, bool(spelled)) if one.partition(".so")[0] not in stems]
        yield from (Request(one, "dlopen") for one in [*spelled, *others] or [pattern])
    for pattern in patterns("opens-if-named"):
        yield from (Request(one, "dlopen") for one in spelled_names(binary.blob, pattern))
    for pattern in patterns("plugins"):
        yield from (Request(one, "plugin") for one in names_like(pattern, True))
    component = stacks.component_of(name)
    options = [patterns("may-open", major) for major in (supply.majors_for(component, name) if component else [None])]
    if len(options) > 1:
        # The name does not tell the release, so take the one whose libraries are at hand.
        options = [names for names in options if any(names_like(one, False) for one in names)] or options
    yield from (Request(one, "optional") for names in options[:1] for one in names)


def spelled_names(blob: Blob, pattern: str) -> list[str]:
    """The names in a library's constant strings that match a pattern, or would with its version suffix."""
    prefix = literal_start(pattern).encode()
    suffix = pattern.partition(".so")[2]
    found: set[str] = set()
    with blob.open() as reader:
        constants = Image(reader).sections_named(".rodata")
        start, end = (constants[0].offset, constants[0].offset + constants[0].size) if constants else (0, blob.size)
        carried = b""
        for chunk in chain(reader.chunks(start, min(end, blob.size)), [bytes(_LONGEST_NAME)]) if prefix else ():
            window, at = carried + chunk, -1
            while 0 <= (at := window.find(prefix, at + 1)) < len(window) - _LONGEST_NAME:
                if word := _NAME.match(window, at, at + _LONGEST_NAME):
                    found.add(word[0].decode())
            carried = window[-_LONGEST_NAME:]
    completed = {one + suffix for one in found if one.endswith(".so") and literal_start(suffix) == suffix}
    return sorted(one for one in found | completed if fnmatchcase(one, pattern))

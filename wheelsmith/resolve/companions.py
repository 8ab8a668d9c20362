"""The companions of a vendor's library: the libraries that it loads with dlopen, which no header shows."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain

from wheelsmith.binary.contents import constant_data
from wheelsmith.binary.names import abi_of, folded, is_unversioned, may_be_library, stem_of, version_suffix_of
from wheelsmith.blob import Blob
from wheelsmith.graph import Binary
from wheelsmith.options.globs import literal_start
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.results import Relation
from wheelsmith.vendors.model import for_major

_LONGEST_NAME = 128
_NAME, _PATH = re.compile(rb"[\w+.-]*\w"), re.compile(rb"[\w+./-]*\w")


def companions_of(binary: Binary, suppliers: Suppliers, search: Search | None) -> Iterator[tuple[str, Relation]]:
    """The names that a library opens, by the stack data or as a filter, each with how much it depends on it."""
    if not suppliers.loader.is_musl:
        yield from ((one, "dlopen") for one in binary.facts.filtees)
        # A stray `-fPIE` on a linker's command line makes an auxiliary named PIE.
        yield from ((one, "optional") for one in binary.facts.auxiliaries if may_be_library(one))
    name = binary.plain_name
    rules = suppliers.stacks.rules_for(name)

    def for_own_abi(globs: tuple[str, ...] | None) -> list[str]:
        return [folded(glob.replace("{abi}", abi_of(name) or "*")) for glob in globs or ()]

    def on_offer(glob: str, *, only_beside: bool) -> list[str]:
        inside = suppliers.index.names_like(glob)
        if search is None or (inside and not binary.source):
            return inside
        return sorted({*inside, *search.names_like(glob, binary, only_beside=only_beside)})

    for glob in for_own_abi(rules.opens):
        spelled = spelled_names(binary.blob, glob)
        stems = set(map(stem_of, spelled))
        # A release may add parts whose names the caller builds at run time.
        others = [one for one in on_offer(glob, only_beside=bool(spelled)) if stem_of(one) not in stems]
        # With no name at all, the glob itself is reported as missing.
        yield from ((one, "dlopen") for one in [*spelled, *others] or [glob])
    for glob in for_own_abi(rules.opens_if_named):
        yield from ((one, "dlopen") for one in spelled_names(binary.blob, glob))
    for glob in for_own_abi(rules.plugins):
        # Once installed, they all lie beside it. Until then, those of another component are in another wheel.
        is_elsewhere = suppliers.stacks.component_of(glob) not in (None, suppliers.stacks.component_of(name))
        is_in_wheels = binary.source is not None and binary.source.place.wheel is not None
        yield from ((one, "plugin") for one in on_offer(glob, only_beside=not (is_elsewhere and is_in_wheels)))
    if rules.may_open:
        component = suppliers.stacks.component_of(name)
        majors = suppliers.releases.majors_for(component, name) if component else [None]
        by_major = [for_own_abi(for_major(rules.may_open, major)) for major in majors]
        # Where the name does not tell the release, take the one whose libraries are at hand.
        at_hand = (names for names in by_major if any(on_offer(one, only_beside=False) for one in names))
        likeliest = next(at_hand, by_major[0]) if len(by_major) > 1 else next(iter(by_major), [])
        yield from ((one, "optional") for one in likeliest)


def spelled_names(blob: Blob, glob: str) -> list[str]:
    """The names or paths in a library's constant strings that match a glob, or would with its version suffix."""
    prefix = literal_start(glob).encode()
    if not prefix:
        return []
    found: set[str] = set()
    carried = b""
    # Each window ends in bytes that the next one starts with, so that no name is cut in two.
    for chunk in chain(constant_data(blob), [bytes(_LONGEST_NAME)]):
        window, start = carried + chunk, -1
        while 0 <= (start := window.find(prefix, start + 1)) < len(window) - _LONGEST_NAME:
            if word := (_PATH if "/" in glob else _NAME).match(window, start, start + _LONGEST_NAME):
                found.add(word[0].decode())
        carried = window[-_LONGEST_NAME:]
    suffix = version_suffix_of(glob)
    if literal_start(suffix) == suffix:
        found |= {name + suffix for name in found if is_unversioned(name)}
    return sorted(name for name in found if fnmatchcase(name, glob))

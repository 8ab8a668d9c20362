"""Reads the facts of a Mach-O file. Those of a fat file are the sum of its slices'."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from struct import Struct
from typing import TypeVar

from wheelsmith import limits
from wheelsmith.binary.macho import image as macho
from wheelsmith.binary.macho import signature, symbols
from wheelsmith.binary.macho.image import Command, Slice, slices_of
from wheelsmith.binary.model import UNIVERSAL, Exports, Facts, Fault, Imports, Linkage, Symbol, Wanted
from wheelsmith.blob import Reader

_Item = TypeVar("_Item")
_BUILD_VERSION, _LOWEST_MACOS, _LOWEST_OTHER_SYSTEM = 0x32, 0x24, (0x25, 0x2F, 0x30)
_TWO_WORDS = Struct("<8xII")
_MACOS = 1
# Since 2024, a library's command may have this mark in place of a time, and then flags.
_LIBRARY_WITH_FLAGS, _MARK = Struct("<12xI8xI"), 0x1A741800
_FLAGS = {macho.WEAK_DYLIB: 1, macho.REEXPORT_DYLIB: 2}
_PAGES = {"x86_64": 4096, "arm64": 16384}


def read_facts(reader: Reader) -> Facts | None:
    """Read the facts, or return None for what Python on macOS never loads: object files, and code for iOS."""
    slices = {one.architecture: one for one in map(facts_of_slice, _for_python(reader))}
    return summed(list(slices.values()))


def _for_python(reader: Reader) -> list[Slice]:
    return [one for one in slices_of(reader) if one.is_plain and _lowest_macos(one) is not None]


def facts_of_slice(image: Slice) -> Facts:
    assert image.processor
    needs, ids = image.commands_of(*macho.NEEDS), image.commands_of(macho.ID_DYLIB)
    limits.enforce("the number of needed libraries", len(needs), limits.NEEDED_LIBRARIES)
    needed = tuple(command.name for command in needs)
    rpath = tuple(command.name for command in image.commands_of(macho.RPATH))
    linkage = Linkage(ids[0].name if ids else None, needed, rpath or None, None)
    imports = symbols.imports(image)
    by_library: dict[str, list[Symbol]] = {}
    for position, name in imports:
        if 0 < position <= min(len(needed), 0xFD):
            by_library.setdefault(needed[position - 1], []).append(Symbol(name, image.processor))
    return Facts(
        architecture=image.processor,
        is_static=False,
        is_library=image.kind != macho.PROGRAM,
        linkage=linkage,
        imports=Imports(
            (), tuple(name for _, name in imports), tuple((name, tuple(own)) for name, own in by_library.items())
        ),
        faults=tuple(_faults(image, linkage)),
        system="macos",
        signature=signature.kind_of(image),
        weak=tuple(command.name for command in needs if _is_marked(command, macho.WEAK_DYLIB)),
        reexported=tuple(command.name for command in needs if _is_marked(command, macho.REEXPORT_DYLIB)),
        lowest_macos=_lowest_macos(image) or (0, 0),
        header_room=image.content_start - image.commands_end,
    )


def _is_marked(command: Command, kind: int) -> bool:
    has_room = len(command.fixed_part) >= _LIBRARY_WITH_FLAGS.size
    mark, flags = command.fields(_LIBRARY_WITH_FLAGS) if has_room else (0, 0)
    return command.kind == kind or (mark == _MARK and bool(flags & _FLAGS[kind]))


def _lowest_macos(image: Slice) -> tuple[int, int] | None:
    """None if it is built for another of Apple's systems."""
    versions = [command.fields(_TWO_WORDS)[0] for command in image.commands_of(_LOWEST_MACOS)]
    builds = [command.fields(_TWO_WORDS) for command in image.commands_of(_BUILD_VERSION)]
    versions += [version for system, version in builds if system == _MACOS]
    if not versions and (builds or image.commands_of(*_LOWEST_OTHER_SYSTEM)):
        return None
    return divmod(max(versions, default=0) >> 8, 256)


def _faults(image: Slice, linkage: Linkage) -> Iterator[Fault]:
    if image.span.start % _PAGES[image.processor or ""]:
        yield Fault.MISALIGNED
    # A segment that takes no memory holds only debug information.
    if any(0 < segment.memory_size < segment.file_size for segment in image.segments):
        yield Fault.OVERFULL
    if (image.kind == macho.DYLIB) != (linkage.soname is not None):
        yield Fault.INSTALL_NAME
    if len(set(linkage.needed)) < len(linkage.needed):
        yield Fault.DUPLICATE_LIBRARY
    if len(set(linkage.search_path)) < len(linkage.search_path):
        yield Fault.DUPLICATE_RPATH


def summed(slices: Sequence[Facts]) -> Facts | None:
    """All that any of some slices needs. They are for different processors."""
    if len(slices) < 2:
        return next(iter(slices), None)
    needed = _joined(one.linkage.needed for one in slices)
    strong = {name for one in slices for name in one.linkage.needed if name not in one.weak}
    # A relative entry that one slice lacks must not seem to serve that one too.
    paths = [one.linkage.search_path for one in slices if any(name.startswith("@rpath") for name in one.linkage.needed)]
    entries = _joined(one.linkage.search_path for one in slices)
    rpath = tuple(entry for entry in entries if not entry.startswith("@") or all(entry in path for path in paths))
    by_library = tuple(pair for one in slices for pair in one.imports.by_library)
    return slices[0]._replace(
        architecture=UNIVERSAL,
        linkage=slices[0].linkage._replace(needed=needed, rpath=rpath or None),
        imports=Imports((), _joined(one.imports.unversioned for one in slices), by_library),
        faults=_joined(one.faults for one in slices),
        signature=max((one.signature for one in slices if one.signature), default=None),
        weak=tuple(name for name in needed if name not in strong),
        reexported=_joined(one.reexported for one in slices),
        lowest_macos=max(one.lowest_macos for one in slices),
        header_room=min(one.header_room for one in slices),
        slices=tuple(slices),
    )


def narrowed(facts: Facts, processors: Collection[str]) -> Facts | None:
    """The facts of the slices for some processors."""
    return summed([one for name, one in facts.by_processor().items() if name in processors])


def _joined(lists: Iterable[Iterable[_Item]]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def exported_names(reader: Reader) -> Iterator[str]:
    return (name for image in _for_python(reader) for name in symbols.exported_names(image))


def read_exports(reader: Reader, wanted: Wanted) -> Exports:
    slices = _for_python(reader)
    found = (
        symbol
        for image in slices
        for name in symbols.exported_names(image, list(wanted))
        for symbol in wanted.get(name, ())
        if symbol.version in (None, image.processor)
    )
    return Exports(frozenset(found), frozenset(image.processor or "" for image in slices))

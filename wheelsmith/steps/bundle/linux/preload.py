"""Lets Python code open an included library by name. The interpreter's dlopen sees no search path of the wheel."""

import posixpath
import re
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of, stem_of
from wheelsmith.binary.rewriting import forwarder
from wheelsmith.blob import Memory
from wheelsmith.errors import some_of
from wheelsmith.graph import Binary, Need
from wheelsmith.platforms.linux.pointing import OWN_FOLDER, entry_between
from wheelsmith.resolve.companions import spelled_names
from wheelsmith.results import Change
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member
from wheelsmith.wheel.preamble import with_first_statements
from wheelsmith.wheel.python_code import LOADS_BY_HAND, PythonCode

# ctypes is sent to a library only when it asks for it, since the package may have set something up by then, or may
# never want it. cffi calls dlopen itself, so for that the library must be loaded beforehand.
_BLOCK = """\
# Added by wheelsmith: lets this package open its bundled libraries by name.
def _wheelsmith_preload(paths, short_names, load_now):
    import ctypes, ctypes.util, os
    here = os.path.dirname(os.path.abspath(__file__))
    paths = {{name: os.path.join(here, path) for name, path in paths.items()}}
    load, find = ctypes.CDLL.__init__, ctypes.util.find_library
    ctypes.CDLL.__init__ = lambda self, name, *rest, **more: load(self, paths.get(name, name), *rest, **more)
    ctypes.util.find_library = lambda name: paths.get(short_names.get(name)) or find(name)
    for path in load_now:
        try:
            ctypes.CDLL(os.path.join(here, path))
        except OSError:
            pass  # The code that opens it will say so, if it is ever run.
_wheelsmith_preload({paths!a}, {short_names!a}, {load_now!a})
del _wheelsmith_preload
"""
_SITE_SCHEMES = (None, "purelib", "platlib")
_USES_CFFI = re.compile(rb"\.dlopen\(")


class _Library(NamedTuple):
    """An included library: the names that code may open it by, its installed path, and those to load for cffi."""

    names: tuple[str, ...]
    path: str
    load_now: tuple[str, ...] = ()


def with_preloads(draft: Draft, placement: Placement, routes: Routes) -> Draft:
    """Add a block to each package that opens one of the included libraries."""
    in_site = ((name, member.blob) for name, member in draft.members.items() if scheme.scheme_of(name) in _SITE_SCHEMES)
    code = PythonCode(in_site)
    if not (placement.graph.included and code.mentions(LOADS_BY_HAND)):
        return draft
    blocks: dict[str, list[_Library]] = {}
    for need in placement.graph.included:
        library, openers = _library_of(need, placement, routes), _openers(need, placement, code)
        if library and openers:
            if code.mentions(_USES_CFFI):
                draft, library = _loaded_for_cffi(draft, need.library, library, placement, code)
            for module in dict.fromkeys(code.outermost_init(opener) or opener for opener in openers):
                blocks.setdefault(module, []).append(library)
    for module, libraries in blocks.items():
        draft = _with_block(draft, module, libraries)
    return draft


def _library_of(need: Need, placement: Placement, routes: Routes) -> _Library | None:
    """None if no relative path leads to it in every environment."""
    names = [need.name, f"{stem_of(need.name)}.so"]
    if need.library:
        names.append(need.library.plain_name)
        path = scheme.installed_path(placement.members[need.library])
    elif need.provided and (home := routes.by_name[file_name_of(need.name)].home):
        path = f"{home}/{need.name}"
    else:
        return None
    return _Library(tuple(dict.fromkeys(names)), path) if entry_between(scheme.SITE, path) else None


def _openers(need: Need, placement: Placement, code: PythonCode) -> list[str]:
    """The modules that name a library. If none does and no binary either, its name is put together at run time."""
    naming = list(code.matching(re.compile(rb"""["'/](lib)?%b["'.]""" % _escaped(_short_name(need.name)))))
    if naming or (need.library and placement.is_renamed_system(need.library)):
        return naming
    natives = (binary for binary in placement.suppliers.own if "dlopen" in binary.imported_names)
    if any(spelled_names(binary.blob, f"{stem_of(need.name)}.so*") for binary in natives):
        return []
    return list(code.matching(LOADS_BY_HAND))


def _loaded_for_cffi(
    draft: Draft, binary: Binary | None, library: _Library, placement: Placement, code: PythonCode
) -> tuple[Draft, _Library]:
    """Have the loader know the library under each of its names that the code spells."""
    names = [name for name in library.names if code.mentions(re.compile(rb"""["']%b["']""" % _escaped(name)))]
    if binary is None or placement.is_renamed_system(binary):
        return draft, library._replace(load_now=(library.path,) if names and binary is None else ())
    stored, members = placement.file_name(binary), []
    for name in names:
        member = placement.members[binary].removesuffix(stored) + name
        if name != stored:
            draft = _with_forwarder(draft, member, stored, binary)
        # glibc knows a loaded file by its SONAME. Any other name, and on musl every name, must have been searched for.
        if placement.suppliers.loader.is_musl or (name == stored and binary.facts.linkage.soname != name):
            member = member.removesuffix(name) + f"preload-{name}"
            draft = _with_forwarder(draft, member, name, binary)
        members.append(member)
    return draft, library._replace(load_now=tuple(map(scheme.installed_path, members)))


def _with_forwarder(draft: Draft, member: str, target: str, model: Binary) -> Draft:
    if draft.member_at(member):
        return draft
    blob = forwarder(file_name_of(member), model.blob, target, OWN_FOLDER)
    return draft.with_members({member: Member(blob, EXECUTABLE)}).with_changes(
        [Change(member, "forwarder", None, target)]
    )


def _with_block(draft: Draft, module: str, libraries: list[_Library]) -> Draft:
    folder = scheme.installed_folder(module)
    block = _BLOCK.format(
        paths={name: posixpath.relpath(one.path, folder) for one in libraries for name in one.names},
        short_names={_short_name(one.names[0]): one.names[0] for one in libraries},
        load_now=[posixpath.relpath(path, folder) for one in libraries for path in one.load_now],
    ).encode()
    source, names = draft.members[module].blob.read_all(), [one.names[0] for one in libraries]
    if (new := with_first_statements(module, source, block)) is source:
        return draft
    draft = draft.with_blobs({module: Memory(new)})
    draft = draft.with_changes([Change(module, "preload", None, ", ".join(names))])
    return draft.with_notes([f"Added a preload block to `{module}`, so that Python can open {some_of(names)}"])


def _short_name(name: str) -> str:
    """What `ctypes.util.find_library` calls it."""
    return stem_of(name).removeprefix("lib")


def _escaped(text: str) -> bytes:
    return re.escape(text.encode(errors="surrogateescape"))

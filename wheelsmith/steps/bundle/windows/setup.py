"""Adds the Python code that runs before a package's binaries load. No PE file can say where its DLLs are."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of, folded, is_extension_module
from wheelsmith.blob import Memory
from wheelsmith.errors import OptionError, some_of
from wheelsmith.graph import Binary, Need, Reason
from wheelsmith.platforms.windows.loader import is_opened_by_name
from wheelsmith.results import Change
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.steps.bundle.routes import Routes
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.preamble import with_first_statements
from wheelsmith.wheel.python_code import LOADS_BY_HAND, PythonCode

# A folder may be gone, as after PyInstaller. A DLL that cannot load fails only the code that uses it.
_BLOCK = """\
# Added by wheelsmith: tells Windows where this package's DLLs are.
def _wheelsmith_dlls(folders, load_now):
    import os
    here = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.normpath(os.path.join(here, folder)) for folder in folders]
    folders = [folder for folder in folders if os.path.isdir(folder)]
    for folder in folders:
        os.add_dll_directory(folder)
    for pattern in load_now:
        import ctypes, fnmatch
        paths = [os.path.join(one, name) for one in folders for name in fnmatch.filter(os.listdir(one), pattern)]
        for path in paths if "*" in pattern else paths[:1]:
            try:
                ctypes.WinDLL(path)
            except OSError:
                pass
_wheelsmith_dlls({folders!a}, {load_now!a})
del _wheelsmith_dlls
"""
# Python prefers a package to a module of its name.
_STAND_IN = b"""\
# Added by wheelsmith: gives way to the extension module of this name, in the folder above.
def _wheelsmith_load():
    import importlib.machinery as machinery, importlib.util, os, sys
    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    finder = machinery.FileFinder(folder, (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES))
    spec = finder.find_spec(__name__)
    module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
_wheelsmith_load()
"""


class _Wants(NamedTuple):
    """The installed folders to search for some binaries, and the names or globs of the DLLs to load beforehand."""

    folders: tuple[str, ...] = ()
    load_now: tuple[str, ...] = ()


def with_setup(draft: Draft, placement: Placement, routes: Routes, namespaces: Sequence[str]) -> Draft:
    """`namespaces` are lists of the packages whose `__init__.py` must stay as it is."""
    code = PythonCode((name, member.blob) for name, member in draft.members.items() if scheme.site_path(name))
    skipped = _unpatchable(draft, namespaces)
    included = _joined(_wants_of_included(placement, routes))
    modules: dict[str, list[_Wants]] = {}
    for root in (process.root for process in placement.graph.processes if process.root.source is None):
        wants = _joined(_wants_of(root, placement, routes, code))
        if root.facts.is_library and (module := code.outermost_init(root.label, skipped) or _stand_in_for(root)):
            modules.setdefault(module, []).append(_joined([wants, included]))
        elif any(wants):
            draft = _with_copies_beside(root, draft, placement, wants)
    for opener in code.matching(LOADS_BY_HAND) if placement.graph.included else ():
        modules.setdefault(code.outermost_init(opener, skipped) or opener, []).append(included)
    for module, all_wants in modules.items():
        draft = _with_block(draft, module, _joined(all_wants))
    return draft


def _unpatchable(draft: Draft, namespaces: Sequence[str]) -> set[str]:
    """The folders of the named packages and of those above them; and those whose `__init__` is compiled."""
    names = [name.split(".") for text in namespaces for name in re.split(r"[;:,]", text)]
    compiled = (name for name in draft.members if name.endswith(".pyd") and file_name_of(name).startswith("__init__."))
    named = ("/".join(parts[: depth + 1]) for parts in names for depth in range(len(parts)))
    return {*named, *(posixpath.dirname(scheme.site_path(name) or "") for name in compiled)}


def _stand_in_for(module: Binary) -> str | None:
    """The `__init__.py` that would be imported in the place of a module that has no package of its own."""
    name = module.file_name.partition(".")[0]
    is_possible = is_extension_module(module.label) and name != "__init__" and scheme.site_path(module.label)
    return posixpath.join(posixpath.dirname(module.label), name, "__init__.py") if is_possible else None


def _wants_of(root: Binary, placement: Placement, routes: Routes, code: PythonCode) -> Iterator[_Wants]:
    """The deepest come first, so that a DLL that searches no folders finds its own loaded."""
    graph, loader = placement.graph, placement.suppliers.loader
    for binary in reversed(graph.closure([root], lambda need: need.library in placement.members)):
        is_shut_out = binary.facts.restricts_search and binary not in placement.editable
        for need in graph.needs[binary]:
            # Between several builds of a DLL, the package itself must choose.
            if need.reason is Reason.NEAREST_IN_WHEEL and loader.may_be_arranged(need.name, binary, code):
                continue
            is_out_of_reach = is_shut_out or is_opened_by_name(need.name, binary)
            # A vendor's library loads its plugins by their path, and only those that suit the machine.
            must_load = is_out_of_reach and root.facts.is_library and not placement.stacks.is_plugin(need.name)
            wants = _wants_for(need, must_load, binary in placement.editable, placement, routes)
            if wants.load_now or wants.folders != (root.folder,):
                yield wants


def _wants_of_included(placement: Placement, routes: Routes) -> Iterator[_Wants]:
    for need in placement.graph.included:
        if need.library:
            yield from _wants_of(need.library, placement, routes, PythonCode(()))
        yield _wants_for(need, True, False, placement, routes)


def _wants_for(need: Need, must_load: bool, may_be_renamed: bool, placement: Placement, routes: Routes) -> _Wants:
    if library := placement.library_for(need):
        name = placement.file_name(library) if may_be_renamed and need.relation == "needed" else need.name
        return _Wants((placement.folder(library),), (folded(name),) if must_load else ())
    if need.provided:
        folders, preloads = routes.by_name[need.name]
        return _Wants(folders, (*map(folded, preloads), *([need.name] if must_load else [])))
    return _Wants()


def _joined(all_wants: Iterable[_Wants]) -> _Wants:
    folders, load_now = dict[str, None](), dict[str, None]()
    for wants in all_wants:
        folders |= dict.fromkeys(wants.folders)
        load_now |= dict.fromkeys(wants.load_now)
    return _Wants(tuple(folders), tuple(load_now))


def _with_copies_beside(root: Binary, draft: Draft, placement: Placement, wants: _Wants) -> Draft:
    """No Python code runs before a program, or before a DLL that is in no package."""
    graph, folder = placement.graph, posixpath.dirname(root.label)
    loaded = graph.closure([root], lambda need: need.library in placement.members)
    elsewhere = [one for one in loaded if placement.folder(one) != root.folder]
    for copy in (one for one in elsewhere if one.source):
        member, original = posixpath.join(folder, placement.file_name(copy)), placement.members[copy]
        if member not in draft.members:
            draft = draft.with_members({member: draft.members[original]})
            draft = draft.with_changes([Change(member, "copy of", None, original)])
    lost = [one.file_name for one in elsewhere if not one.source]
    lost += [need.name for one in loaded for need in graph.needs[one] if need.provided]
    if not (lost := sorted({*lost, *wants.load_now})):
        return draft
    if is_extension_module(root.label):
        cause = f"no Python code runs before `{root.label}`, so it could not find {some_of(lost)}"
        raise OptionError(cause, hint="Put it into a package that has an `__init__.py`")
    return draft.with_warnings([f"`{root.label}` finds {some_of(lost)} only if whatever loads it sees to that"])


def _with_block(draft: Draft, module: str, wants: _Wants) -> Draft:
    if not any(wants):
        return draft
    if outside := [folder for folder in wants.folders if not f"{folder}/".startswith(f"{scheme.SITE}/")]:
        cause = f"`{module}` needs DLLs in `{outside[0].removeprefix(scheme.PREFIX)}`, outside site-packages"
        raise OptionError(cause, hint="Ship them within the package's own folder, not under `.data`")
    start = scheme.installed_folder(module)
    folders = sorted(posixpath.relpath(folder, start) for folder in wants.folders)
    block = _BLOCK.format(folders=folders, load_now=list(wants.load_now)).encode()
    old = draft.members.get(module)
    source = old.blob.read_all() if old else _STAND_IN
    if (new := with_first_statements(module, source, block) if old else block + source) is source:
        return draft
    draft = draft.with_members({module: old.holding(Memory(new)) if old else Member(Memory(new))})
    draft = draft.with_changes([Change(module, "DLL folders", None, ", ".join(folders))])
    loading = f", and loads {some_of(wants.load_now)}" if wants.load_now else ""
    return draft.with_notes([f"Added a block to `{module}` that has Windows search {some_of(folders)}{loading}"])

"""Lets Python code open an included library by name. The interpreter's dlopen sees no search path of the wheel."""

import io
import posixpath
import re
import tokenize
from codecs import BOM_UTF8

from wheelsmith.binary.names import stem_of
from wheelsmith.binary.rewriting import forwarder
from wheelsmith.blob import Memory
from wheelsmith.errors import OptionError
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.pointing import OWN_FOLDER
from wheelsmith.results import Change
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.steps.bundle.refusals import some_of
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member
from wheelsmith.wheel.python_code import LOADS_BY_HAND, PythonCode

_BLOCK = """\
# Added by wheelsmith: once loaded, the bundled libraries can be opened by name.
def _wheelsmith_preload(libraries):
    import ctypes, os
    found = {{}}
    for name, path in libraries:
        try:
            ctypes.CDLL(os.path.join(os.path.dirname(os.path.abspath(__file__)), path))
        except OSError:
            continue  # The code that opens it will say so, if it is ever run.
        found.setdefault(name.split(".so")[0], name)
{finding}_wheelsmith_preload({libraries})
del _wheelsmith_preload
"""
_FINDING = """\
    import ctypes.util
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: found.get("lib" + name) or find_library(name)
"""
# cffi's dlopen asks find_library too.
_USES_FIND_LIBRARY = re.compile(rb"find_library|\.dlopen\(")
_SILENT_TOKENS = (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)


def with_preloads(draft: Draft, placement: Placement) -> Draft:
    """Add a block to each package that opens one of the included libraries."""
    included = {
        need.name: need.library
        for need in placement.graph.included
        if need.library
        and _is_in_site(placement.members[need.library])
        and not placement.is_renamed_system(need.library)
    }
    code = PythonCode((name, member.blob) for name, member in draft.members.items() if _is_in_site(name))
    if not (included and code.mentions(LOADS_BY_HAND)):
        return draft
    has_native_opener = any("dlopen" in binary.imported_names for binary in placement.suppliers.own)
    # For each module that gets a block, the member to load for each name.
    blocks: dict[str, dict[str, str]] = {}
    for name, library in included.items():
        stem = stem_of(name)
        openers = list(code.matching(re.compile(rb"[\"'/](lib)?%b[\"'.]" % _escaped(stem.removeprefix("lib")))))
        if not (openers or has_native_opener):
            openers += code.matching(LOADS_BY_HAND)
        is_opened_bare = code.mentions(re.compile(rb"[\"']%b\.so[\"']" % _escaped(stem)))
        for one in dict.fromkeys([name, f"{stem}.so"] if is_opened_bare else [name]) if openers else ():
            draft, member = _with_loadable(draft, placement, library, one)
            for opener in openers:
                blocks.setdefault(_first_imported(opener, draft), {})[one] = member
    for module, libraries in blocks.items():
        draft = _with_block(draft, module, libraries, code.mentions(_USES_FIND_LIBRARY))
    return draft


def _is_in_site(member: str) -> bool:
    return scheme.scheme_of(member) in (None, "purelib", "platlib")


def _escaped(text: str) -> bytes:
    return re.escape(text.encode(errors="surrogateescape"))


def _with_loadable(draft: Draft, placement: Placement, library: Binary, name: str) -> tuple[Draft, str]:
    """A member which, once it is loaded by its path, makes the loader know a library under `name`."""
    stored = placement.file_name(library)
    folder = placement.members[library].removesuffix(stored)
    forwarders = {name: stored} if name != stored else {}
    # glibc then knows a SONAME. Any other name, and on musl every name, must have been searched for.
    if placement.suppliers.loader.is_musl or (name == stored and library.facts.linkage.soname != name):
        forwarders[f"preload-{name}"] = name
    for one, target in forwarders.items():
        if draft.member_at(folder + one) is None:
            member = Member(forwarder(one, library.blob, target, OWN_FOLDER), EXECUTABLE)
            draft = draft.with_members({folder + one: member}).with_changes(
                [Change(folder + one, "forwarder", None, target)]
            )
    return draft, folder + [name, *forwarders][-1]


def _first_imported(module: str, draft: Draft) -> str:
    """The outermost `__init__.py` that is run before a module, or else the module itself."""
    parts = module.split("/")
    inits = ("/".join([*parts[:depth], "__init__.py"]) for depth in range(1, len(parts)))
    return next((init for init in inits if init in draft.members), module)


def _with_block(draft: Draft, module: str, libraries: dict[str, str], answers_find_library: bool) -> Draft:
    folder = scheme.installed_folder(module)
    paths = [(name, posixpath.relpath(scheme.installed_path(member), folder)) for name, member in libraries.items()]
    block = _BLOCK.format(libraries=ascii(paths), finding=_FINDING if answers_find_library else "").encode()
    source = draft.members[module].blob.read_all()
    if block in source:
        return draft
    start = _end_of_preamble(module, source)
    separator = b"" if source[:start] in (b"", BOM_UTF8) or source[:start].endswith(b"\n") else b"\n"
    names = some_of(list(libraries))
    return (
        draft.with_blobs({module: Memory(source[:start] + separator + block + source[start:])})
        .with_changes([Change(module, "preload", None, ", ".join(libraries))])
        .with_notes([f"Added a block to `{module}` that preloads {names}"])
    )


def _end_of_preamble(module: str, source: bytes) -> int:
    """The offset past what must stay first: comments, the docstring and `__future__` imports."""
    statement: list[tokenize.TokenInfo] = []
    try:
        # Unlike `ast`, the tokenizer stops at the first real statement, and so minds no newer syntax.
        for token in tokenize.tokenize(io.BytesIO(source).readline):
            if token.type in (tokenize.NEWLINE, tokenize.ENDMARKER):
                words = [one.string for one in statement if one.type != tokenize.STRING and one.string not in "();"]
                if token.type == tokenize.ENDMARKER or (words and words[:2] != ["from", "__future__"]):
                    break
                statement = []
            elif token.type not in _SILENT_TOKENS:
                statement.append(token)
    except (SyntaxError, tokenize.TokenError, UnicodeDecodeError) as error:
        raise OptionError(f"`{module}` must preload what is included, but is not valid Python: {error}") from error
    if not statement:
        return len(source)
    lines = io.BytesIO(source).readlines()[: statement[0].start[0] - 1]
    return sum(map(len, lines)) or (len(BOM_UTF8) if source.startswith(BOM_UTF8) else 0)

"""`--include`: libraries that only the wheel's code knows it loads."""

import os
from glob import glob as expand
from pathlib import Path

from wheelsmith.binary.names import folded
from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.options.globs import literal_start
from wheelsmith.options.kinds import as_path
from wheelsmith.places import Candidate, Folder, Found
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Rejection, Search
from wheelsmith.resolve.suppliers import NEVER_BUNDLED, Request, Suppliers


def include(text: str, resolver: Resolver, search: Search, suppliers: Suppliers) -> bool:
    """Add what one `--include` names, and say whether it named anything.

    What cannot be bundled is an error if it was named outright, and is passed over if a glob matched it.
    """
    is_glob = literal_start(text) != text
    is_used = False
    for name, file in _matches(text, is_glob, search).items():
        barred = suppliers.find(Request(name, "dlopen"), among=NEVER_BUNDLED)
        # By name, the user may overrule the tag's promise of most libraries.
        if barred and (barred.supplier != "system" or is_glob or not suppliers.loader.is_replaceable(name)):
            obstacle = f"is never bundled: {barred.why}"
        elif isinstance(file, Rejection):
            obstacle = file.why
        else:
            is_used |= resolver.include(name, file)
            continue
        if not is_glob:
            raise OptionError(f"`--include {text}` {obstacle}", flags=["--include"])
    return is_used


def _matches(text: str, is_glob: bool, search: Search) -> dict[str, Binary | Rejection | None]:
    """The names that the text stands for. If it is a path, each comes with the file there."""
    path = as_path(text)
    if "/" not in text and os.sep not in text and not path.is_file():
        return dict.fromkeys(search.names_to_include(folded(text)) if is_glob else [folded(text)])
    if not (is_glob or path.exists()):
        raise MissingLibraryError(f"`--include {text}` does not exist")
    paths = [path] if path.exists() else sorted(map(Path, expand(str(path), recursive=True)))  # noqa: PTH207 (it may be absolute)
    return {
        folded(one.name): search.take(Candidate(Folder(one.parent, Found.INCLUDED), one.as_posix())) for one in paths
    }

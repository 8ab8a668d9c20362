"""`--include`: libraries that only the wheel's code knows it loads."""

from glob import glob
from pathlib import Path

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.options.globs import literal_start
from wheelsmith.options.kinds import as_path
from wheelsmith.places import Candidate, Folder
from wheelsmith.platforms.linux.policy import is_libc
from wheelsmith.platforms.linux.tags import Libc
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Finder
from wheelsmith.resolve.suppliers import WheelSupply


def include(pattern: str, resolver: Resolver, finder: Finder, supply: WheelSupply, libc: Libc | None) -> bool:
    """Returns whether the pattern gave anything. What a glob matches but cannot be bundled is passed over."""
    is_glob = literal_start(pattern) != pattern
    offers: dict[str, Binary | str | None]
    if "/" in pattern or as_path(pattern).is_file():
        offers = {
            path.name: finder.take(Candidate(Folder(path.parent, "--include"), str(path)))
            for path in _paths_like(pattern, is_glob)
        }
    else:
        offers = dict.fromkeys(resolver.names_to_include(pattern) if is_glob else [pattern])
    taken = False
    for name, offer in offers.items():
        barred = supply.never_bundled(name, "dlopen", libc)
        if barred and (barred.supplier != "system" or is_libc(name) or is_glob):
            offer = f"is never bundled: {barred.why}"
        if not isinstance(offer, str):
            taken |= resolver.include(name, offer)
        elif not is_glob:
            raise OptionError(f"`--include {pattern}` {offer}")
    return taken


def _paths_like(pattern: str, is_glob: bool) -> list[Path]:
    path = as_path(pattern)
    if path.exists():
        return [path]
    if not is_glob:
        raise MissingLibraryError(f"`--include {pattern}` does not exist")
    return sorted(map(Path, glob(str(path), recursive=True)))  # noqa: PTH207 (the pattern may be absolute)

"""Runs at the start of each Python of the tested environment, so it uses only the standard library, of Python 3.8.

It keeps a checkout in the current folder from standing in for the installed packages.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

# Files that it makes in the environment's root.
STARTED, UNWATCHED = "python-started", "python-unwatched"


class InstalledFirst:
    """Finds the top-level `names` in site-packages, whatever comes before that in `sys.path`."""

    def __init__(self, names: "list[str]") -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        site = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every start)
        return PathFinder.find_spec(name, [site]) if name in self._names else None


def start(names: "list[str]") -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), InstalledFirst(names))
    mark = STARTED if "LD_DEBUG_OUTPUT" in os.environ else UNWATCHED
    open(f"{sys.prefix}/{mark}", "w").close()  # noqa: PTH123

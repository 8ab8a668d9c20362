"""A wheel's Python modules, for the few questions that only their text can answer."""

import re
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from wheelsmith.blob import Blob
from wheelsmith.limits import TEXT_BYTES
from wheelsmith.wheel.scheme import site_path

LOADS_BY_HAND = re.compile(rb"CDLL|PyDLL|WinDLL|\bcdll\b|LoadLibrary|dlopen|load_library")
# Other wheels install the same file.
_SHARED_NAMESPACE = re.compile(rb"extend_path|declare_namespace")


class PythonCode:
    """Searches the modules among some members."""

    def __init__(self, members: Iterable[tuple[str, Blob]]) -> None:
        self._members = members
        self._mentioned: dict[re.Pattern[bytes], bool] = {}

    @cached_property
    def modules(self) -> dict[str, Blob]:
        return {name: blob for name, blob in self._members if name.endswith(".py") and blob.size <= TEXT_BYTES}

    @cached_property
    def _by_site_path(self) -> dict[str | None, str]:
        return {site_path(name): name for name in self.modules}

    def outermost_init(self, member: str, namespaces: Container[str] = ()) -> str | None:
        """The first `__init__.py` of the wheel's own that runs when a member is imported. `namespaces` are folders."""
        parts = (site_path(member) or "").split("/")
        for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            init = None if folder in namespaces else self._by_site_path.get(f"{folder}/__init__.py")
            if init and not _SHARED_NAMESPACE.search(self.modules[init].read_all()):
                return init
        return None

    def matching(self, pattern: re.Pattern[bytes]) -> Iterator[str]:
        return (name for name, blob in self.modules.items() if pattern.search(blob.read_all()))

    def mentions(self, pattern: re.Pattern[bytes]) -> bool:
        if pattern not in self._mentioned:
            self._mentioned[pattern] = any(self.matching(pattern))
        return self._mentioned[pattern]

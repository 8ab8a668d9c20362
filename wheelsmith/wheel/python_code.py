"""A wheel's Python modules, for the few questions that only their text can answer."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from wheelsmith.blob import Blob
from wheelsmith.limits import TEXT_BYTES

LOADS_BY_HAND = re.compile(rb"CDLL|PyDLL|\bcdll\b|LoadLibrary|dlopen|load_library")


class PythonCode:
    """Searches the modules among some members."""

    def __init__(self, members: Iterable[tuple[str, Blob]]) -> None:
        self._members = members
        self._mentioned: dict[re.Pattern[bytes], bool] = {}

    @cached_property
    def modules(self) -> dict[str, Blob]:
        return {name: blob for name, blob in self._members if name.endswith(".py") and blob.size <= TEXT_BYTES}

    def matching(self, pattern: re.Pattern[bytes]) -> Iterator[str]:
        return (name for name, blob in self.modules.items() if pattern.search(blob.read_all()))

    def mentions(self, pattern: re.Pattern[bytes]) -> bool:
        if pattern not in self._mentioned:
            self._mentioned[pattern] = any(self.matching(pattern))
        return self._mentioned[pattern]

"""What the resolver asks of a system's loader. Each system has its model of one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from wheelsmith.graph import Binary
from wheelsmith.results import Relation
from wheelsmith.wheel import scheme
from wheelsmith.wheel.python_code import PythonCode

# The names that a binary asks for, each with how it does.
Names = tuple[tuple[str, Relation], ...]


class SearchPath(NamedTuple):
    """The folders in which the loader looks for a binary's libraries, before its default ones.

    Installed folders and those of this host stand side by side. With `follows_variables`, those of LD_LIBRARY_PATH or
    its like come first.
    """

    folders: tuple[str, ...] = ()
    follows_variables: bool = False

    def on_host(self) -> "SearchPath":
        return self._replace(folders=tuple(folder for folder in self.folders if not scheme.is_installed(folder)))


class Loader(ABC):
    """The rules, for the binaries of one wheel and the libraries that they lead to on this host."""

    is_musl = False

    @abstractmethod
    def search_path(self, binary: Binary, inherited: tuple[str, ...] = ()) -> SearchPath:
        """Where it looks on a binary's behalf, given the folders that the binaries before it have passed on."""

    @abstractmethod
    def passed_on(self, binary: Binary, inherited: tuple[str, ...]) -> tuple[str, ...]:
        """What the libraries that a binary is the first to need inherit from it."""

    @abstractmethod
    def path_for_name(self, name: str, needer: Binary, path: SearchPath) -> SearchPath:
        """The folders in which the file of one name is sought, given the needer's search path."""

    @abstractmethod
    def is_system_library(self, name: str, path: SearchPath = SearchPath()) -> bool:  # noqa: B008 (it is immutable)
        """Whether every machine is expected to have it."""

    @abstractmethod
    def is_python(self, name: str) -> bool:
        """Whether the library comes with the interpreter."""

    @abstractmethod
    def name_once_loaded(self, binary: Binary) -> str | None:
        """The name for which a loaded binary is taken, with no search."""

    def is_replaceable(self, name: str) -> bool:
        """Whether a wheel can have its own build of this system library."""
        return False

    def remembers_names(self) -> bool:
        """Whether a name that has led to a library goes on meaning that one, whoever asks."""
        return True

    def needs_of(self, binary: Binary) -> Names:
        """The libraries that a binary's header names."""
        weak = binary.facts.weak
        return tuple(
            (one, "optional" if one in weak else "needed") for one in dict.fromkeys(binary.facts.linkage.needed)
        )

    def may_be_arranged(self, name: str, needer: Binary, code: PythonCode) -> bool:
        """Whether a wheel's Python code does what it takes for a library to be found to which no path leads."""
        return False

    def path_as_found(self, binary: Binary) -> SearchPath:
        """A binary's search path, with what it inherits from those by which the search came to it."""
        inherited: tuple[str, ...] = ()
        for needer in binary.chain()[:-1]:
            inherited = self.passed_on(needer, inherited)
        return self.search_path(binary, inherited)

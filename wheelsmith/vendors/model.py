"""What is known about vendors' libraries. All of it is data: data/*.toml, and the user's `--stack` files."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from wheelsmith.errors import ConfigError
from wheelsmith.options.globs import literal_start
from wheelsmith.vendors.stack_file import PLACEHOLDER, merged, read_stack_file
from wheelsmith.wheel.name import canonical

Value = TypeVar("Value")
_HASH_SUFFIX = re.compile(r"[-.][0-9a-f]{8}(?=[-.])")
LINUX_MARKER = 'platform_system == "Linux"'


def plain_name(name: str) -> str:
    """A library's file name without the hash that a repair tool gave it."""
    return _HASH_SUFFIX.sub("", name.rpartition("/")[2])


def has_hash_suffix(name: str) -> bool:
    return bool(_HASH_SUFFIX.search(name))


def abi_of(name: str) -> str:
    return name.partition(".so.")[2].partition(".")[0]


def fill(template: str, **values: object) -> str | None:
    """None if the template needs a value that is not known."""
    if any(values.get(key) in (None, "") for key in PLACEHOLDER.findall(template)):
        return None
    return PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)


def for_major(value: Any, major: int | None) -> Any:
    return value.get(str(major)) if isinstance(value, dict) else value


class Stack:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.name: str = data["name"]
        self.title: str = data.get("title", self.name)
        self.majors: tuple[int, ...] = data.get("majors", ())
        self.provided: bool = data.get("provided", False)
        self.marker: str = data.get("marker", LINUX_MARKER)
        self.toolkit: dict[str, Any] = data.get("toolkit", {})
        self.components = [Component(self, name, own) for name, own in data.get("components", {}).items()]

    def names_kept_on(self, architecture: str) -> tuple[str, ...]:
        return *self.data.get("keep-names", ()), *self.data.get("keep-names-on", {}).get(architecture, ())


class Component:
    """The libraries that a vendor ships as one distribution."""

    def __init__(self, stack: Stack, name: str, data: dict[str, Any]) -> None:
        if "libraries" not in data:
            raise ConfigError(f"in the stack `{stack.name}`, `components.{name}.libraries` is missing")
        self.stack, self.name, self.data = stack, name, data
        self.libraries: tuple[str, ...] = data["libraries"]
        self.follows_releases = data.get("versions") in ("release", "release-or-later")
        self.unmodified: bool = self._inherited("unmodified") or False

    def _inherited(self, key: str) -> Any:
        return self.data.get(key, self.stack.data.get(key))

    def _fill(self, template: str, major: int | None) -> str | None:
        return fill(template, major=major, component=self.name, package=self.name.replace("-", "_"))

    @property
    def has_wheels(self) -> bool:
        return bool(self._inherited("distribution"))

    def distribution(self, major: int | None) -> str | None:
        return self._fill(for_major(self._inherited("distribution"), major) or "", major) or None

    def distributions(self, majors: Iterable[int | None]) -> set[str]:
        return {canonical(name) for major in majors if (name := self.distribution(major))}

    def folders(self, major: int | None) -> list[str]:
        """Relative to site-packages."""
        templates = for_major(self._inherited("folder"), major) or ()
        return [folder for template in templates if (folder := self._fill(template, major))]

    def majors_of(self, library: str) -> set[int]:
        """The releases of the stack that have a library of this name."""
        sonames, abi = self.data.get("soname"), abi_of(library)
        if not (sonames and abi):
            return set(self.stack.majors)
        return {int(major) for major, suffix in sonames.items() if suffix.partition(".")[0] == abi}


class DataTree(NamedTuple):
    path: str
    optional: bool
    every_target: bool


class _Index(Generic[Value]):
    """Values by glob. Compiling some 200 globs would cost a small wheel more than all its other work."""

    def __init__(self, entries: Iterable[tuple[Iterable[str], Value]]) -> None:
        self._entries = [(literal_start(glob), glob, value) for globs, value in entries for glob in globs]
        self._known: dict[str, list[Value]] = {}

    def matching(self, name: str) -> list[Value]:
        if name not in self._known:
            self._known[name] = [
                value for start, glob, value in self._entries if name.startswith(start) and fnmatchcase(name, glob)
            ]
        return self._known[name]


class Stacks:
    def __init__(self, stacks: Sequence[Stack], chosen: Iterable[str] = ()) -> None:
        self.all = stacks
        chosen = set(chosen)
        components = [
            component
            for stack in stacks
            for component in stack.components
            if stack.name in chosen or not component.data.get("only-when-chosen")
        ]
        self._by_library = _Index([(component.libraries, component) for component in components])
        self._rules = _Index([((glob,), rules) for s in stacks for glob, rules in s.data.get("libraries", {}).items()])
        plugins = (rules.get("plugins", ()) for s in stacks for rules in s.data.get("libraries", {}).values())
        self._plugins = _Index([([glob.replace("{abi}", "*") for glob in globs], True) for globs in plugins])
        self._lists = _Index(
            [(stack.data.get(key, ()), key) for stack in stacks for key in ("driver", "one-per-process")]
        )

    def component_of(self, library: str) -> Component | None:
        return next(iter(self._by_library.matching(library.rpartition("/")[2])), None)

    def knows(self, distribution: str) -> bool:
        components = (component for stack in self.all for component in stack.components)
        return any(canonical(distribution) in one.distributions((*one.stack.majors, None)) for one in components)

    def listed(self, key: Literal["driver", "one-per-process"], library: str) -> bool:
        return key in self._lists.matching(library)

    def rule(self, key: str, library: str, major: int | None = None) -> list[Any]:
        return [item for rules in self._rules.matching(library) for item in for_major(rules.get(key), major) or ()]

    def data_trees(self, library: str) -> list[DataTree]:
        trees = self.rule("data", library)
        return [DataTree(t["path"], t.get("optional", False), t.get("every-target", False)) for t in trees]

    def is_plugin(self, library: str) -> bool:
        return any(self._plugins.matching(library))

    def is_unmodified(self, library: str) -> bool:
        component = self.component_of(library)
        return bool(component and component.unmodified)


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    documents = map(read_stack_file, sorted((Path(__file__).parent / "data").glob("*.toml")))
    return {document["name"]: document for document in documents}


def load_stacks(files: Iterable[Path]) -> list[Stack]:
    documents = dict(_built_in())
    for document in map(read_stack_file, files):
        name = document["name"]
        documents = {name: merged(documents.pop(name, {}), document), **documents}
    return [Stack(document) for document in documents.values()]

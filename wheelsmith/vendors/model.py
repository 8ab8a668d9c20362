"""The typed form of a stack file. docs/stack-files.md gives the meaning of each key."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple, TypeVar

from msgspec import Meta, Struct, field

from wheelsmith.binary.model import System
from wheelsmith.binary.names import abi_of
from wheelsmith.wheel.name import canonical, parse_version

Value = TypeVar("Value")
PLACEHOLDER = re.compile(r"\{(\w*)\}")
LINUX_MARKER = 'platform_system == "Linux"'
# The key under which a value for all major versions is kept.
ANY_MAJOR = "*"
VERSION_RULES = ("any", "release", "release-or-later", "table", "soname")

# A description completes the sentence "`key` must be ...".
Switch = Annotated[bool, Meta(description="true or false")]
Number = Annotated[int, Meta(description="a whole number")]
RelativePath = Annotated[str, Meta(pattern="^[^/:][^:]*$", description="a relative path")]
AbsolutePath = Annotated[str, Meta(pattern="^/", description="an absolute path")]
Project = Annotated[str, Meta(pattern=r"^(?![._-])([A-Za-z0-9._-]|\{\w+\})*(?<![._-])$", description="a project name")]
VersionRule = Annotated[
    str,
    Meta(
        pattern=rf"^({'|'.join(VERSION_RULES)}|((==|!=|[<>]=?|~=)[0-9][\w.*+]*(,|$))+)$",
        description=f"one of {', '.join(VERSION_RULES)}, or a specifier such as >=1,<2",
    ),
]
VersionPattern = Annotated[str, Meta(description="a regular expression with two groups, for major and minor")]
Major = Annotated[str, Meta(pattern="^[0-9]+$", description="a table whose keys are major versions")]
MajorOrAny = Annotated[str, Meta(pattern=r"^([0-9]+|\*)$", description="a table whose keys are major versions")]
MinorRelease = Annotated[str, Meta(pattern=r"^[0-9]+\.[0-9]+$", description='a table whose keys are like "13.0"')]


class Table(Struct, frozen=True, eq=False, kw_only=True, rename="kebab"):
    """A table of a stack file."""


class DataFolder(Table, frozen=True):
    """Files that a library reads from beside itself."""

    path: RelativePath
    optional: Switch = False
    every_target: Switch = False
    files: str = "*"
    spelled: str = ""

    def __str__(self) -> str:
        return self.path if self.files == "*" else f"{self.path}/{self.files}"


class Rules(Table, frozen=True):
    """What a library loads, reads or defines, where its headers do not show that or are not at hand."""

    opens: tuple[str, ...] = ()
    opens_if_named: tuple[str, ...] = ()
    may_open: dict[MajorOrAny, tuple[str, ...]] = {}
    plugins: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    links: dict[MajorOrAny, tuple[str, ...]] = {}
    loads: tuple[str, ...] = ()
    brings: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    data: tuple[DataFolder, ...] = ()


class Toolkit(Table, frozen=True):
    """Where a stack is installed on a build machine."""

    variables: tuple[str, ...] = ()
    roots: tuple[AbsolutePath, ...] = ()
    folders: tuple[RelativePath, ...] = ()
    windows_folders: tuple[RelativePath, ...] = ()
    version_files: dict[str, VersionPattern] = {}

    def __post_init__(self) -> None:
        for file, pattern in self.version_files.items():
            if not _has_two_groups(pattern):
                raise ValueError(f"`version-files.{file}` must be a regular expression with two groups")


class Packaging(Table, frozen=True):
    """How the vendor ships libraries. What a component leaves out, it takes from its stack."""

    distribution: dict[MajorOrAny, Project] = {}
    folder: dict[MajorOrAny, tuple[RelativePath, ...]] = {}
    windows_folder: dict[MajorOrAny, tuple[RelativePath, ...]] = {}
    unmodified: Switch = False


class ComponentTable(Packaging, frozen=True):
    """What a stack file says of one component."""

    libraries: tuple[str, ...] = ()
    soname: dict[Major, str] = {}
    extra: str | None = None
    versions: dict[MajorOrAny, VersionRule] = {}
    brings: tuple[str, ...] = ()
    only_when_chosen: Switch = False
    needs_device: Switch = False
    cxx_symbols: tuple[str, ...] = ()
    stable_symbols: dict[str, str] = {}


class Stack(Packaging, frozen=True, kw_only=True):
    """One vendor's family of libraries, such as CUDA."""

    name: str
    title: str = ""
    format: Number = 1
    majors: tuple[Number, ...] = ()
    label: str | None = None
    marker: str = LINUX_MARKER
    link_hint: str = ""
    metapackage: Project = ""
    gfx_distribution: Project = ""
    lockstep: Switch = False
    versioned_files: Switch = False
    provided: Switch = False
    always_copied: Switch = False
    driver: tuple[str, ...] = ()
    machine: tuple[str, ...] = ()
    one_per_process: tuple[str, ...] = ()
    keep_names: tuple[str, ...] = ()
    keep_names_on: dict[str, tuple[str, ...]] = {}
    bare_names: tuple[str, ...] = ()
    toolkit: Toolkit = field(default_factory=Toolkit)
    component_tables: dict[str, ComponentTable] = field(default_factory=dict, name="components")
    libraries: dict[str, Rules] = {}
    first_versions: dict[MinorRelease, dict[str, str]] = {}

    def __post_init__(self) -> None:
        for release, versions in self.first_versions.items():
            if not all(map(parse_version, versions.values())):
                raise ValueError(f"each value of `first-versions.{release}` must be a version")

    @property
    def components(self) -> list["Component"]:
        return [Component(self, name, table) for name, table in self.component_tables.items()]

    def names_kept_on(self, architecture: str) -> tuple[str, ...]:
        return *self.keep_names, *self.keep_names_on.get(architecture, ())


class Component(NamedTuple):
    """The libraries of a stack that ship together as one distribution, such as cuBLAS."""

    stack: Stack
    name: str
    table: ComponentTable

    @property
    def has_wheels(self) -> bool:
        return any(self.table.distribution.values())

    @property
    def has_stacks_versions(self) -> bool:
        """Whether its versions are those of its stack, so that one of them tells the release."""
        return for_major(self.table.versions, None) == "release"

    def distribution(self, major: int | None) -> str | None:
        return self._fill(for_major(self.table.distribution, major) or "", major) or None

    def distributions(self, majors: Iterable[int | None]) -> set[str]:
        """The canonical names of its distributions in these major versions."""
        return {canonical(name) for major in majors if (name := self.distribution(major))}

    def other_distributions(self, majors: Iterable[int | None]) -> set[str]:
        """Its distributions in all the other major versions."""
        return self.distributions(self.stack.majors) - self.distributions(majors)

    def is_shipped_as(self, project: str) -> bool:
        return canonical(project) in self.distributions((*self.stack.majors, None))

    def folders(self, major: int | None, system: System = "linux") -> list[str]:
        """Where its distribution installs the libraries, relative to site-packages."""
        on_windows = for_major(self.table.windows_folder, major) if system == "windows" else None
        templates = on_windows or for_major(self.table.folder, major) or ()
        return [folder for template in templates if (folder := self._fill(template, major))]

    def majors_of(self, library: str) -> set[int]:
        """The major versions of the stack that have a library of this name."""
        sonames, abi = self.table.soname, abi_of(library)
        if not (sonames and abi):
            return set(self.stack.majors)
        return {int(major) for major, suffix in sonames.items() if suffix.partition(".")[0] == abi}

    def _fill(self, template: str, major: int | None) -> str | None:
        return fill(template, major=major, component=self.name, package=self.name.replace("-", "_"))


def fill(template: str, **values: object) -> str | None:
    """Fill in the placeholders, or return None if a value for one is not known."""
    if any(values.get(key) in (None, "") for key in PLACEHOLDER.findall(template)):
        return None
    return PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)


def for_major(by_major: Mapping[str, Value], major: int | str | None) -> Value | None:
    return by_major.get(str(major), by_major.get(ANY_MAJOR))


def _has_two_groups(pattern: str) -> bool:
    try:
        return re.compile(pattern).groups == 2
    except re.error:
        return False

"""Extension modules, and whether the Pythons that a wheel's tags admit can import them."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelsmith.binary.contents import exports_of
from wheelsmith.binary.model import Facts, Symbol
from wheelsmith.blob import Blob
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.platforms.stable_abi import unstable_uses
from wheelsmith.wheel.name import Tags
from wheelsmith.wheel.scheme import site_path

_MODULE = re.compile(r"(?P<name>(?:\w+/)*\w+)(?:\.(?P<suffix>(?:cpython-|cp3|abi3|pypy|graalpy)[\w-]*))?\.(?:so|pyd)")
_CPYTHON_SUFFIX = re.compile(r"(?:cpython-|cp)(?P<abi>3[0-9]{1,2}[a-z]*)(?:-(?P<system>.*))?")
_CPYTHON_TAG = re.compile(r"cp3(?P<minor>[0-9]{1,2})(?P<flags>[a-z]*)")
_PYTHON_DLL = re.compile(r"python(3[0-9]+t?)\.dll")
_LATEST_MINOR, _FIRST_WITHOUT_M = 30, 8
_MAKES_MODULE = frozenset({"PyModule_Create2", "PyModuleDef_Init"})
# Where Python's name for a processor is not the tag's.
_PROCESSORS = {"i686": "i386", "armv6l": "arm", "armv7l": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}


class ModuleFile(NamedTuple):
    """A member that Python would take for the module `name`. `suffix` is as in `cpython-311-darwin`, or empty."""

    member: str
    name: str
    suffix: str

    def fits(self, platform_tag: str) -> bool:
        """Whether Python looks for a file of this name on a platform."""
        if platform_tag == "any":
            return True
        if self.member.endswith(".pyd") != platform_tag.startswith("win"):
            return False
        found = _CPYTHON_SUFFIX.fullmatch(self.suffix)
        if found is None:
            return True
        if linux := parse_linux_tag(platform_tag):
            # Python has called musl `gnu` too.
            system = "linux-gnu" if linux.libc == "glibc" else "linux"
            processor = _PROCESSORS.get(linux.architecture, linux.architecture)
            return (found["system"] or "").startswith(f"{processor}-{system}")
        if platform_tag.startswith("macosx"):
            return found["system"] == "darwin"
        return found["system"] == platform_tag or not platform_tag.startswith("win")

    def serves(self, abi: str) -> bool:
        """Whether the Python of an ABI tag looks for it. Windows leaves the old flag `m` out of the name."""
        if not abi.startswith("cp"):
            return not self.suffix or self.suffix.replace("-", "_").startswith(abi)
        found = _CPYTHON_SUFFIX.fullmatch(self.suffix)
        return self.is_for_any_cpython or bool(found and f"cp{found['abi']}".rstrip("m") == abi.rstrip("m"))

    @property
    def is_for_any_cpython(self) -> bool:
        return not self.suffix or self.suffix.startswith("abi3")


class Objection(NamedTuple):
    """Why a Python or ABI tag is false, and the member that makes it so."""

    text: str
    member: str | None = None


def module_files(members: Collection[str]) -> list[ModuleFile]:
    """With no suffix, a name such as `libz.so` is a library's."""
    files = []
    for member in (member for member in members if member.endswith((".so", ".pyd"))):
        found = _MODULE.fullmatch(site_path(member) or "")
        if found and (found["suffix"] or member.endswith(".pyd") or not member.rpartition("/")[2].startswith("lib")):
            files.append(ModuleFile(member, found["name"].replace("/", "."), found["suffix"] or ""))
    return files


def lacks_its_init(file: ModuleFile, blob: Blob, facts: Facts) -> bool:
    """Whether a file makes a module, and not under its own name. One that makes none is for ctypes or for torch."""
    last = file.name.removesuffix(".__init__").rpartition(".")[2]
    # A library of the binding code may make modules for others.
    is_named_as_module = file.suffix and last.isascii() and not last.startswith("lib")
    if not is_named_as_module or _MAKES_MODULE.isdisjoint(facts.imports.unversioned):
        return False
    wanted = {name: [Symbol(name)] for name in (f"PyInit_{last}", f"PyModExport_{last}")}
    return not exports_of(file.member, blob, wanted).symbols


def objections(
    tags: Tags,
    requires_python: str | None,
    members: Collection[str],
    read: Callable[[str], tuple[Blob, Facts | None]],
) -> Iterator[Objection]:
    """All that speaks against the Python and ABI tags. `read` gives a member, and its facts if it is a binary."""
    pairs = sorted((python, abi) for python in tags.python for abi in tags.abi if _go_together(python, abi, tags))
    if not pairs:
        yield Objection(f"no Python takes the tags {tags}")
        return
    admitted = [abi for python, abi_tag in pairs for abi in _cpythons(python, abi_tag)]
    wanted = [abi for abi in admitted if _is_required(abi, requires_python)]
    if admitted and not wanted:
        yield Objection(f"`Requires-Python: {requires_python}` rules out every Python that the tags admit")
    files = module_files(members)
    abis = [*wanted, *(abi for _, abi in pairs if abi.startswith("pypy3"))]
    yield from _unimportable(files, members, tags, abis, is_open_ended=len(admitted) > len(pairs))
    yield from for_other_python(tags, requires_python, members, read)
    stable = [abi for python, abi_tag in pairs if abi_tag.startswith("abi3") for abi in _cpythons(python, abi_tag)]
    if floors := [_minor_of(abi) for abi in stable if abi in wanted]:
        modules = [file.member for file in files if file.is_for_any_cpython]
        yield from (Objection(text, member) for member, text in unstable_uses(modules, members, read, min(floors)))


def for_other_python(
    tags: Tags, requires_python: str | None, members: Collection[str], read: Callable[[str], tuple[Blob, Facts | None]]
) -> Iterator[Objection]:
    """On Windows, a module names the DLL of one Python, or `python3.dll` for all."""
    admitted = (one for python in sorted(tags.python) for abi in sorted(tags.abi) for one in _cpythons(python, abi))
    files = module_files([member for member in members if member.endswith(".pyd")])
    abis = [abi for abi in admitted if _is_required(abi, requires_python)] if files else []
    for file in files:
        facts = read(file.member)[1]
        for found in filter(None, map(_PYTHON_DLL.fullmatch, facts.linkage.needed if facts else ())):
            others = (abi for abi in abis if file.serves(abi) and abi.rstrip("m") != f"cp{found[1]}")
            if other := next(others, None):
                yield Objection(f"the tags admit {other}, but `{file.member}` needs `{found[0]}`", file.member)


def _go_together(python: str, abi: str, tags: Tags) -> bool:
    if abi == "none":
        return True
    if tags.platform == {"any"}:
        return False
    if abi.startswith("abi3"):
        return python.startswith("cp3")
    if found := _CPYTHON_TAG.fullmatch(abi):
        return abi.rstrip("dmut") == python and ("m" in found["flags"]) == (int(found["minor"]) < _FIRST_WITHOUT_M)
    return abi.startswith(python) if abi.startswith("cp") else not python.startswith(("cp", "py"))


def _cpythons(python: str, abi: str) -> list[str]:
    """The ABI tags of the builds of CPython 3 that install a wheel with these two tags."""
    if _CPYTHON_TAG.fullmatch(abi):
        return [abi]
    found = re.fullmatch(r"(cp|py)3([0-9]{0,2})", python)
    if found is None:
        return []
    if found[1] == "cp" and found[2] and abi == "none":
        return [python]
    return [f"cp3{minor}" for minor in range(int(found[2] or 0), _LATEST_MINOR)]


def _minor_of(abi: str) -> int:
    found = _CPYTHON_TAG.fullmatch(abi)
    assert found
    return int(found["minor"])


def _is_required(abi: str, requires_python: str | None) -> bool:
    with suppress(InvalidSpecifier):
        return not SpecifierSet(f"==3.{_minor_of(abi)}.*").is_disjoint(SpecifierSet(requires_python or ""))
    return True


def _unimportable(
    files: list[ModuleFile], members: Collection[str], tags: Tags, abis: list[str], is_open_ended: bool
) -> Iterator[Objection]:
    """A module needs a file for each Python and platform, unless it has a fallback in Python."""
    by_name: dict[str, list[ModuleFile]] = {}
    for file in files:
        by_name.setdefault(file.name, []).append(file)
    for name, (first, *others) in by_name.items():
        stem = first.member.removesuffix(".pyd").removesuffix(".so").removesuffix(f".{first.suffix}")
        # Tags cannot list the Pythons of a wheel that has a build for each of several.
        has_several_builds = is_open_ended and len({file.suffix for file in by_name[name]}) > 1
        if f"{stem}.py" in members or has_several_builds or not any(file.suffix for file in by_name[name]):
            continue
        for platform in sorted(tags.platform):
            fitting = [file for file in (first, *others) if file.fits(platform)]
            lacking = [abi for abi in abis if not any(file.serves(abi) for file in fitting)]
            if lacking:
                # Of all the Pythons that `py3` admits, the one after the module's own makes the best example.
                served = max((index for index, abi in enumerate(abis) if abi not in lacking), default=-1)
                who = f"{next(iter(abis[served + 1 :]), lacking[-1])} on {platform}"
                yield Objection(f"the tags admit {who}, which cannot import `{first.member}`", first.member)
                break

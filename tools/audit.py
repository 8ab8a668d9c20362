"""Holds the vendors' data against their real files: `python3 dev.py audit [--fetch] [WHEEL|DEB|FOLDER...]`.

It prints one line for each thing that the data gets wrong or does not explain, and exits with 1 if there is any.
audit.toml has the wheels that `--fetch` downloads, and the reasons for what is left out on purpose.
"""

import argparse
import re
import subprocess
import sys
import tomllib
from itertools import chain, permutations
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from fixtures import vendor
from wheelsmith.binary.contents import constant_data
from wheelsmith.binary.names import abi_of
from wheelsmith.binary.reading import facts_of
from wheelsmith.blob import DiskFile
from wheelsmith.graph import Binary
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.linux.loader import search_folders
from wheelsmith.platforms.linux.policy import is_system_library
from wheelsmith.platforms.markers import unconditional
from wheelsmith.resolve.data_folders import data_folders
from wheelsmith.run import Run
from wheelsmith.vendors.model import for_major
from wheelsmith.vendors.releases import Release, requirement_on, specifier_for
from wheelsmith.vendors.stack_file import load_stacks
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel import scheme
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import open_wheel
from wheelsmith.wheel.scan import scan_wheel

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_NAME_AT_END = re.compile(rb"(?<![\w+-])lib[\w+-]+\Z")
_EXTENSION = re.compile(rb"\.so(\.\d+)*(?![\w.])")
_LONGEST_NAME = 100


class Package(NamedTuple):
    """A vendor's wheel or, with no `version`, a system package. `files` are its installed paths."""

    name: str
    version: Version | None
    requirements: list[Requirement]
    libraries: list[Binary]
    files: list[str]

    def __str__(self):
        return f"{self.name} {self.version or ''}".strip()

    @property
    def names(self):
        return {library.file_name for library in self.libraries}


def read_wheel(path, run):
    wheel = open_wheel(path)
    binaries = scan_wheel(wheel, run, verify=False, facts=True).binaries
    libraries = [Binary(name, wheel.entries[name], facts) for name, facts in binaries.items() if facts.is_library]
    requirements = unconditional(wheel.metadata.values("Requires-Dist"), wheel.name.tags)
    files = list(map(scheme.installed_path, wheel.entries))
    return Package(canonical(wheel.name.project), wheel.name.version, requirements, libraries, files)


def read_deb(path, run):
    root = run.scratch()
    subprocess.run(["dpkg-deb", "--extract", path, root], check=True)
    files = {str(file.relative_to(root)): file for file in root.rglob("*") if file.is_file() and not file.is_symlink()}
    blobs = {name: DiskFile(file) for name, file in files.items() if ".so" in file.name}
    libraries = [Binary(name, blob, facts) for name, blob in blobs.items() if (facts := facts_of(name, blob, run))]
    return Package(path.name.partition("_")[0], None, [], libraries, list(map(scheme.installed_path, files)))


def names_in_strings(library):
    names, carried = set(), b""
    for chunk in chain(constant_data(library.blob), [bytes(_LONGEST_NAME)]):
        window = carried + chunk
        for extension in _EXTENSION.finditer(window):
            is_whole = extension.end() < len(window) - 1 and (extension.start() >= _LONGEST_NAME or not carried)
            stem = _NAME_AT_END.search(window[max(extension.start() - _LONGEST_NAME, 0) : extension.start()])
            if stem and is_whole:
                names.add((stem[0] + extension[0]).decode())
        carried = window[-2 * _LONGEST_NAME :]
    return names


class Audit:
    """Each method yields sentences on one kind of fault."""

    def __init__(self, stacks):
        self._stacks = Stacks(stacks, chosen=stacks)

    def of_package(self, package):
        # Wheels hold a copy for each link.
        libraries = {(library.plain_name, library.blob.size): library for library in reversed(package.libraries)}
        for library in libraries.values():
            if any(matches_any(library.file_name, row["libraries"]) for row in SETTINGS["left-out"]):
                continue
            component = self._stacks.component_of(library.plain_name)
            if component is None:
                yield f"{package}: `{library.label}` is not known"
                continue
            faults = [*self._strings(library), *self._data(package, library, component)]
            if package.version:
                faults += self._packaging(package, library, component)
            yield from (f"{package}: `{library.plain_name}` {fault}" for fault in faults)

    def of_ranges(self, packages):
        """A range that is added for a library must admit no version of the distribution that lacks it."""
        for one, other in permutations([package for package in packages if package.version], 2):
            if one.name == other.name:
                for library in (
                    one for one in one.libraries if one.plain_name not in other.names and abi_of(one.plain_name)
                ):
                    name, component = library.plain_name, self._stacks.component_of(library.plain_name)
                    has_successor = any(new.partition(".so")[0] == name.partition(".so")[0] for new in other.names)
                    if component and has_successor and name in one.names and not self._stacks.is_plugin(name):
                        specifier = self._specifier(one, library, component)
                        if specifier.contains(other.version, prereleases=True):
                            yield f"{one}: the range `{specifier}` for `{name}` admits {other.version}, which lacks it"

    def _major(self, package, library, component):
        """The major of the stack that a wheel is for: by its name, its libraries' names and their needs."""
        majors = {one for one in component.stack.majors if package.name in component.distributions([one])}
        for name in (*package.names, *(name for one in package.libraries for name in one.facts.linkage.needed)):
            if (other := self._stacks.component_of(name)) and other.stack is component.stack:
                majors = majors & other.majors_of(name) or majors
        by_version = [
            one
            for one in majors
            if SpecifierSet(specifier_for(component, Release(one), library.plain_name)).contains(package.version, True)
        ]
        return max(by_version or majors, default=None)

    def _specifier(self, package, library, component):
        """The range for a wheel that says no more than that it needs the library, unless the name has the minor."""
        majors = component.majors_of(library.plain_name) & {
            one for one in component.stack.majors if package.name in component.distributions([one])
        }
        major = (
            self._major(package, library, component) if len(majors) == 1 or len(component.table.versions) > 1 else None
        )
        has_minor = library.plain_name.endswith(f".{major}.{package.version.minor}")
        return SpecifierSet(
            specifier_for(component, Release(major, package.version.minor if has_minor else None), library.plain_name)
        )

    def _packaging(self, package, library, component):
        major = self._major(package, library, component)
        if major is None:
            yield f"is said to ship in {' or '.join(sorted(component.distributions(component.stack.majors)))}"
            return
        is_plugin = self._stacks.is_plugin(library.plain_name)
        if library.folder not in _folders(component, major) and not is_plugin:
            yield f"lies in `{PurePosixPath(library.label).parent}`, not in {component.folders(major)}"
        if not (specifier := self._specifier(package, library, component)).contains(package.version, prereleases=True):
            yield f"gets the range `{specifier}`, which does not admit this wheel"
        # An optional plugin's needs are the user's to install.
        for name in () if is_plugin else library.facts.linkage.needed:
            if not (name in package.names or self._is_on_every_machine(name)):
                yield from self._need(package, library, component, name, major)

    def _need(self, package, library, component, name, major):
        if name in (for_major(self._stacks.rules_for(library.plain_name).links, major) or ()):
            return
        other = self._stacks.component_of(name)
        required = [one for one in component.stack.components if requirement_on(one, [major], package.requirements)]
        brought = {*(one.name for one in required), *(name for one in required for name in one.table.brings)}
        if other is None or other.name not in brought:
            yield f"needs `{name}`, which the requirements do not cover"
            return
        # Its own folder is on the path that it inherits from the file that needs it, unless it has a RUNPATH.
        searched = search_folders(library.facts.linkage.search_path, library.folder)
        if set(_folders(other, major)).isdisjoint(
            searched if library.facts.linkage.runpath else [library.folder, *searched]
        ):
            yield f"needs `{name}`, and has no path to it"

    def _strings(self, library):
        rules = self._stacks.rules_for(library.plain_name)
        globs = [*rules.opens, *rules.opens_if_named, *rules.plugins, *chain(*rules.may_open.values())]
        globs += [
            name for row in SETTINGS["unopened"] if matches_any(library.plain_name, row["in"]) for name in row["names"]
        ]
        stems = {name.partition(".so")[0] for name in (library.plain_name, *library.facts.linkage.needed)}
        patterns = [glob.partition(".so")[0] for glob in globs]
        names = (name for name in names_in_strings(library) if not self._is_on_every_machine(name))
        unexplained = [
            name
            for name in names
            if not (name.partition(".so")[0] in stems or matches_any(name.partition(".so")[0], patterns))
        ]
        if unexplained:
            yield f"names {', '.join(sorted(unexplained))}, which no rule explains"

    def _data(self, package, library, component):
        for folder in data_folders(library, self._stacks):
            path = scheme.join(library.folder, folder.path) + "/"
            is_in_device_wheels = package.version and component.stack.gfx_distribution
            if not (folder.optional or is_in_device_wheels or any(file.startswith(path) for file in package.files)):
                yield f"has no `{folder}`"

    def _is_on_every_machine(self, name):
        """Or is left to the machine. Code that opens `libm.so` means `libm.so.6`."""
        is_system = any(is_system_library(one, "glibc") for one in (name, *(f"{name}.{abi}" for abi in range(7))))
        return is_system or self._stacks.is_driver(name) or Stacks(self._stacks.all).belongs_to_machine(name)


def _folders(component, major):
    return [scheme.join(scheme.SITE, folder) for folder in component.folders(major)]


def audit(paths, stack_files=()):
    """The faults of the data, given wheels and Debian packages."""
    auditor = Audit(load_stacks(stack_files))
    with Run() as run:
        packages = [(read_deb if path.suffix == ".deb" else read_wheel)(path, run) for path in paths]
        faults = run.map(lambda package: list(auditor.of_package(package)), packages)
        return list(dict.fromkeys(chain(*faults, auditor.of_ranges(packages))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--fetch", action="store_true", help="download the wheels that audit.toml lists, some 9 GB")
    arguments = parser.parse_args()
    paths = [*arguments.paths, *(map(vendor.wheel_of, SETTINGS["wheels"]) if arguments.fetch else ())]
    files = (file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    packages = list({file.name: file for file in files if file.suffix in (".whl", ".deb")}.values())
    if not packages:
        parser.error("there is nothing to audit")
    faults = audit(packages)
    print(*faults, f"{len(packages)} packages, {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()

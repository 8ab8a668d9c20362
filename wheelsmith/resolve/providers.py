"""Providers: other distributions that supply libraries, and that the wheel then requires."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from wheelsmith.binary.contents import exports_of
from wheelsmith.binary.model import Wanted
from wheelsmith.errors import OptionError
from wheelsmith.graph import Provided
from wheelsmith.options.kinds import as_path
from wheelsmith.places import Found, Indexed, Place, WheelPlace
from wheelsmith.platforms.markers import unconditional
from wheelsmith.resolve.site_packages import site_folders
from wheelsmith.vendors.model import Component
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel import scheme
from wheelsmith.wheel.name import PROJECT_NAME, Tags, parse_version


class Provider(NamedTuple):
    """A distribution that supplies libraries. With no `place` for its files, only a stack's data tells which.

    `requires` are its own Requires-Dist lines.
    """

    name: str
    version: Version | None = None
    place: Place | None = None
    requires: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def requirements(self, tags: Tags) -> list[Requirement]:
        """What installing it brings, beside a wheel that has these tags."""
        return unconditional(self.requires, tags)

    def find(self, library: str, component: Component | None, wanted: Callable[[], Wanted]) -> Provided | None:
        """Of several files of the name, the first that defines the most of the `wanted` symbols is taken."""
        is_vendor = component is not None and component.is_shipped_as(self.name)
        if self.place is None or self.version is None:
            return Provided(component, self.name) if is_vendor else None
        files = [found for found in self.place.lookup(library) if not found.is_stub()]
        if not files:
            return None
        file = files[0]
        if len(files) > 1:
            file = max(files, key=lambda one: len(exports_of(str(one), one.blob(), wanted()).symbols))
        if self.place.wheel:
            path = scheme.installed_path(file.path)
        else:
            path = scheme.join(scheme.SITE, file.path.removeprefix(f"{Path(self.place.root or '').as_posix()}/"))
        # Symbols are checked against this version. Vendors' libraries hold for no other.
        specifier = f"{'==' if is_vendor else '>='}{self.version.public}"
        return Provided(component, self.name, specifier, path.rpartition("/")[0], file)


def provider_at(place: WheelPlace) -> Provider:
    name = place.wheel.name
    return Provider(name.project, name.version, place, place.wheel.metadata.values("Requires-Dist"))


def open_provider(text: str, stacks: Stacks) -> Provider:
    """Look `--provided-by` up as a wheel, as a distribution that a stack knows, or as an installed one."""
    if text.lower().endswith(".whl") or not PROJECT_NAME.fullmatch(text):
        return provider_at(WheelPlace(as_path(text), Found.PROVIDER))
    if stacks.knows_distribution(text):
        return Provider(text)
    if provider := installed_provider(text):
        return provider
    raise OptionError(
        f"`--provided-by {text}` is not a distribution that is known or installed",
        hint="Pass its wheel, or describe it in a file for `--stack`",
        flags=["--provided-by"],
    )


def installed_provider(name: str) -> Provider | None:
    from importlib import metadata  # 20 ms that most runs do not need

    installed = next(iter(metadata.distributions(name=name, path=list(map(str, site_folders())))), None)
    if installed is None or (version := parse_version(installed.version)) is None:
        return None
    site = Path(str(installed.locate_file("")))
    # Reading `files` would look at each of torch's 12,000 on disk.
    paths = [
        f"{site.as_posix()}/{row[0]}" for row in csv.reader((installed.read_text("RECORD") or "").splitlines()) if row
    ]
    return Provider(
        installed.name, version, Indexed(Found.PROVIDER, name, lambda: paths, site), installed.requires or ()
    )

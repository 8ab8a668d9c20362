"""Providers: other distributions that supply libraries, and that the wheel then requires."""

from collections.abc import Callable
from pathlib import Path

from wheelsmith.binary.model import Wanted
from wheelsmith.binary.reading import exports_of
from wheelsmith.errors import OptionError
from wheelsmith.graph import Provided
from wheelsmith.options.kinds import as_path
from wheelsmith.places import Found, Indexed, Place, WheelPlace
from wheelsmith.resolve.site_packages import site_folders
from wheelsmith.vendors.model import Component
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel import scheme
from wheelsmith.wheel.name import PROJECT_NAME


class Provider:
    """A distribution that the user named. Its libraries are known from its files, or else from a stack's data."""

    def __init__(self, name: str, version: str | None, place: Place | None) -> None:
        self.name, self._version, self._place = name, version, place

    def released_as(self, version: str) -> "Provider":
        return Provider(self.name, version, self._place)

    def find(self, library: str, component: Component | None, wanted: Callable[[], Wanted]) -> Provided | None:
        """Of several files of the name, the first that defines the most of the `wanted` symbols is taken."""
        is_vendor = component is not None and component.is_shipped_as(self.name)
        if self._place is None:
            return Provided(component, self.name) if is_vendor else None
        files = [found for found in self._place.lookup(library) if not found.is_stub()]
        if not files:
            return None
        file = files[0]
        if len(files) > 1:
            file = max(files, key=lambda one: len(exports_of(str(one), one.blob(), wanted()).symbols))
        if self._place.wheel:
            path = scheme.installed_path(file.path)
        else:
            path = scheme.join(scheme.SITE, file.path.removeprefix(f"{self._place.root}/"))
        # Symbols are checked against this version. Vendors' and torch's libraries hold for no other.
        specifier = f"{'==' if is_vendor else '>='}{self._version}"
        return Provided(component, self.name, specifier, path.rpartition("/")[0], file)


def provider_at(place: WheelPlace) -> Provider:
    return Provider(place.wheel.name.project, place.wheel.name.version.public, place)


def open_provider(text: str, stacks: Stacks) -> Provider:
    """Look `--provided-by` up as a wheel, as a distribution that a stack knows, or as an installed one."""
    if text.lower().endswith(".whl") or not PROJECT_NAME.fullmatch(text):
        return provider_at(WheelPlace(as_path(text), Found.PROVIDER))
    if stacks.knows_distribution(text):
        return Provider(text, None, None)

    from importlib import metadata  # 20 ms that most runs do not need

    installed = next(iter(metadata.distributions(name=text, path=list(map(str, site_folders())))), None)
    if installed is None:
        raise OptionError(
            f"`--provided-by {text}` is not a distribution that is known or installed",
            hint="Pass its wheel, or describe it in a file for `--stack`",
            flags=["--provided-by"],
        )
    site = Path(str(installed.locate_file("")))
    paths = [f"{site}/{file.as_posix()}" for file in installed.files or ()]
    place = Indexed(Found.PROVIDER, text, lambda: paths, site)
    return Provider(installed.name, installed.version.partition("+")[0], place)

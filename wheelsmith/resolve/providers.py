"""Distributions that the user names as supplying libraries."""

from collections.abc import Iterator
from pathlib import Path

from wheelsmith.errors import OptionError
from wheelsmith.graph import Provision
from wheelsmith.options.kinds import as_path
from wheelsmith.places import Indexed, Place, WheelPlace
from wheelsmith.platforms.linux.host import site_folders
from wheelsmith.vendors.model import Component, Stacks
from wheelsmith.wheel import scheme
from wheelsmith.wheel.name import PROJECT_NAME, canonical

_KIND = "a provider"


class _Installed(Indexed):
    def __init__(self, name: str, site: Path, files: list[str]) -> None:
        self.kind, self.label, self.site, self._files = _KIND, name, site, files

    def _paths(self) -> Iterator[str]:
        return (f"{self.site}/{file}" for file in self._files)


class Provider:
    """Known by its files, or else by a stack's data."""

    def __init__(self, name: str, version: str | None, place: Place | None) -> None:
        self.name, self._version, self._place = name, version, place

    def provision(self, library: str, component: Component | None) -> Provision | None:
        majors = (*component.stack.majors, None) if component else ()
        is_vendor = component is not None and canonical(self.name) in component.distributions(majors)
        if self._place is None:
            return Provision(component, self.name) if is_vendor else None
        file = next((found for found in self._place.lookup(library) if not found.is_stub()), None)
        if file is None:
            return None
        if isinstance(self._place, _Installed):
            path = scheme.join(scheme.SITE, file.path.removeprefix(f"{self._place.site}/"))
        else:
            path = scheme.installed_path(file.path)
        # Symbols are checked against this version. Vendors' and torch's libraries hold for no other.
        specifier = f"{'==' if is_vendor else '>='}{self._version}"
        return Provision(component, self.name, specifier, path.rpartition("/")[0], file)


def provider_at(place: Place) -> Provider:
    assert place.wheel
    return Provider(place.wheel.name.project, place.wheel.name.version.public, place)


def open_provider(text: str, stacks: Stacks) -> Provider:
    if text.lower().endswith(".whl") or not PROJECT_NAME.fullmatch(text):
        return provider_at(WheelPlace(as_path(text), _KIND))
    if stacks.knows(text):
        return Provider(text, None, None)

    from importlib import metadata  # 20 ms that most runs do not need

    for installed in metadata.distributions(name=text, path=list(map(str, site_folders()))):
        files = _Installed(
            text, Path(str(installed.locate_file(""))), [file.as_posix() for file in installed.files or ()]
        )
        return Provider(installed.name, installed.version.partition("+")[0], files)
    raise OptionError(
        f"`--provided-by {text}` is not a distribution that is known or installed",
        hint="Pass its wheel, or describe it in a file for `--stack`",
    )

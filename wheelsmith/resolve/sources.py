"""Where copies can come from: `--from`, downloads, toolkits and this host. It serves all the wheels of a set."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelsmith.binary.model import Facts, Platform
from wheelsmith.binary.reading import known_facts
from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError
from wheelsmith.places import Candidate, Folder, Found, Place, WheelPlace, tree_at
from wheelsmith.platforms.host import Host
from wheelsmith.resolve.fetch import download
from wheelsmith.resolve.providers import provider_at
from wheelsmith.resolve.site_packages import dist_infos, site_folders
from wheelsmith.resolve.toolkits import Toolkits, release_at, toolkit_release
from wheelsmith.run import Run
from wheelsmith.vendors.model import Stack
from wheelsmith.vendors.releases import Release, read_release
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.scan import scan_blob
from wheelsmith.zip.digest import Digest


class Sources:
    """The places outside the wheel. Each file in them is read, and each wheel downloaded, once in a run."""

    def __init__(self, given: Sequence[Path], host: Host, run: Run, *, may_fetch: bool = False) -> None:
        self.host, self.toolkits, self.may_fetch, self._run = host, Toolkits(host), may_fetch, run
        self.given = [place for path in given for place in _places_at(path)]
        self.providers = [provider_at(place) for place in self.given if isinstance(place, WheelPlace)]

    def read(self, candidate: Candidate, *, with_digest: bool) -> tuple[Blob, Digest | None, Facts | None]:
        def read_now() -> tuple[Blob, Digest | None, Facts | None]:
            blob = candidate.blob()
            digest, facts = scan_blob(str(candidate), blob, self._run, verify=with_digest, facts=True)
            known_facts(self._run)[blob] = facts
            return blob, digest, facts

        archive = candidate.place.wheel.file if candidate.place.wheel else None
        return self._run.once((Candidate, archive, candidate.real_path, with_digest), read_now)

    def fetched(self, requirement: str, platform: Platform) -> WheelPlace:
        return self._run.once(
            (download, requirement, platform),
            lambda: WheelPlace(download(requirement, platform, self._run), Found.DOWNLOADED),
        )

    def releases_of(self, stack: Stack) -> Iterator[Release]:
        """The releases on offer, in the order in which their libraries would be taken."""
        versioned = [component for component in stack.components if component.has_stacks_versions]
        names = {name for component in versioned for name in component.distributions(stack.majors)}
        telling = [place for place in self.given if not place.wheel or canonical(place.wheel.name.project) in names]
        found = [release_at(place, stack) for place in telling]
        found += [toolkit_release(stack, root) for root in self.toolkits.roots(stack, Release())]
        for site in site_folders():
            for name in sorted(names):
                found += [read_release(stack, info.stem.rpartition("-")[2]) for info in dist_infos(site, name)]
        return filter(None, found)


def _places_at(path: Path) -> list[Place]:
    """What one `--from` stands for: a wheel; or a folder's usual library folders, its wheels, then all below it."""
    if path.is_file():
        return [WheelPlace(path, Found.GIVEN)]
    if not path.is_dir():
        raise OptionError(f"`--from {path}` is neither a folder nor a wheel", flags=["--from"])
    folders = [Folder(path / part, Found.GIVEN, path) for part in ("", "lib64", "lib")]
    wheels = [WheelPlace(wheel, Found.GIVEN) for wheel in sorted(path.glob("*.whl"))]
    wheels.sort(key=lambda place: place.wheel.name.version, reverse=True)
    return [*folders, *wheels, tree_at(path)]

"""The files that a vendor's library reads from beside itself, for the GPUs that were asked for."""

import posixpath
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.places import Candidate, Found, Place
from wheelsmith.resolve.sources import Sources
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.vendors.gfx import is_for_targets, serves, targets_in
from wheelsmith.vendors.model import DataFolder, fill
from wheelsmith.wheel.draft import Draft


class DataFile(NamedTuple):
    """A file to copy to `member`, because `library` reads it."""

    member: str
    source: Candidate
    library: Binary


def find_kernel_data(
    draft: Draft, placement: Placement, gfx: Sequence[str], sources: Sources
) -> tuple[list[DataFile], list[str]]:
    """The files to copy, and warnings about targets for which some are lacking."""
    files: dict[str, DataFile] = {}
    # The folders whose files are for particular targets, with the paths of those.
    specific: list[tuple[DataFolder, Collection[str]]] = []
    for copy in placement.copies:
        for folder in placement.data[copy]:
            found = _files_in(folder, copy, _overlays(copy, placement, gfx, sources))
            into = _destination(folder, copy, placement.into) if found else ""
            for path, source in found.items():
                member = f"{into}/{path}"
                if is_for_targets(path, gfx) and draft.member_at(member) is None:
                    files[member] = DataFile(member, source, copy)
            if any(map(targets_in, found)):
                specific.append((folder, found.keys()))
    warnings = [warning for target in gfx for warning in _check_target(target, specific)]
    if gfx and not specific and not any(need.provided for need in placement.graph.all_needs()):
        warnings.append("`--gfx` has no effect: no library that is copied has kernel data")
    return list(files.values()), warnings


def _overlays(copy: Binary, placement: Placement, gfx: Sequence[str], sources: Sources) -> list[Place]:
    """The wheels that may install files beside a copy: those given and, beside a download, each target's own."""
    component, place = placement.stacks.component_of(copy.plain_name), copy.source.place if copy.source else None
    if not (
        component and component.stack.gfx_distribution and place and place.wheel and place.found is Found.DOWNLOADED
    ):
        return sources.given
    names = (fill(component.stack.gfx_distribution, gfx=target) for target in gfx)
    platform, version = placement.graph.platform, place.wheel.name.version
    return [*sources.given, *(sources.fetched(f"{name}=={version}", platform) for name in names)]


def _files_in(folder: DataFolder, copy: Binary, overlays: list[Place]) -> dict[str, Candidate]:
    assert copy.source
    under = copy.source.files_under(folder.path, overlays)
    found = {path: file for path, file in under.items() if fnmatchcase(path, folder.files)}
    if not found and not folder.optional:
        raise MissingLibraryError(
            f"`{copy.label}` reads `{folder}` from beside itself, and there is no such {'file' if under else 'folder'}",
            hint="Pass a complete installation with `--from`, or AMD's device wheels; with `--fetch`, pass `--gfx`. "
            "Describe another layout in a file for `--stack`",
        )
    return found


def _destination(folder: DataFolder, copy: Binary, into: str) -> str:
    path = posixpath.normpath(f"{into}/{folder.path}")
    if path.partition("/")[0] != into.partition("/")[0]:
        raise OptionError(
            f"`{copy.plain_name}` reads `{folder.path}`, which from `{into}` lies outside the package",
            hint=f"Use `--into {into}/lib`",
        )
    return path


def _check_target(target: str, specific: list[tuple[DataFolder, Collection[str]]]) -> list[str]:
    """Warn of each folder that has nothing for a target. It is an error if all lack it, or one that must have it."""
    lacking = [(folder, paths) for folder, paths in specific if not any(serves(path, target) for path in paths)]
    for folder, paths in lacking:
        if folder.every_target:
            offered = sorted({name for path in paths for name in targets_in(path)})
            raise MissingLibraryError(
                f"`--gfx {target}` has no files in `{folder.path}`, which has {', '.join(offered)}"
            )
    if lacking and len(lacking) == len(specific):
        raise MissingLibraryError(f"`--gfx {target}` has no files in {', '.join(one.path for one, _ in lacking)}")
    return [f"`--gfx {target}` has no files in `{folder.path}`" for folder, _ in lacking]

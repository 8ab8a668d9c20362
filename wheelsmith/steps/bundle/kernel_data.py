"""The files that a vendor's library reads from beside itself, for the GPUs that were asked for."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary
from wheelsmith.options.globs import split_list
from wheelsmith.places import Candidate
from wheelsmith.resolve.sources import Sources
from wheelsmith.vendors.model import DataTree
from wheelsmith.wheel.draft import Plan, member_at

if TYPE_CHECKING:
    from wheelsmith.steps.bundle.placement import Arrangement

_TARGET = re.compile(r"gfx(?:[6-9]|1[0-9])[0-9][0-9a-f]")
# MIOpen glues the number of compute units on (gfx90878), and AOTriton names families (gfx11xx).
_TARGET_IN_NAME = re.compile(r"gfx(?:[6-9]|1[0-9])[0-9x][0-9a-fx]")


class DataFile(NamedTuple):
    member: str
    source: Candidate
    reader: Binary


def parse_gfx(texts: Iterable[str]) -> list[str]:
    targets = [re.split(r"[:-]", item.lower())[0] for item in split_list(texts)]
    for target in targets:
        if not _TARGET.fullmatch(target):
            raise OptionError(f"`{target}` is not an AMD GPU target", hint="Write it as `gfx90a` or `gfx1100`")
    return list(dict.fromkeys(targets))


def _serves(path: str, target: str) -> bool:
    return any(re.fullmatch(name[:3] + name[3:].replace("x", "."), target) for name in _TARGET_IN_NAME.findall(path))


def is_for_targets(path: str, gfx: Sequence[str]) -> bool:
    return not gfx or not _TARGET_IN_NAME.search(path) or any(_serves(path, target) for target in gfx)


def with_kernel_data(
    plan: Plan, arrangement: "Arrangement", gfx: Sequence[str], sources: Sources
) -> tuple[Plan, list[DataFile]]:
    """The files are returned, not yet added: they go in together with their hashes."""
    files: dict[str, DataFile] = {}
    unserved: dict[str, list[str]] = {target: [] for target in gfx}
    specific_trees = 0
    for copy in arrangement.copies:
        for tree in arrangement.supply.stacks.data_trees(copy.plain_name):
            found = _files_of(copy, tree, sources)
            folder = _folder_for(copy, tree, arrangement) if found else ""
            for path, source in found.items():
                if is_for_targets(path, gfx) and member_at(plan, f"{folder}/{path}") is None:
                    files[f"{folder}/{path}"] = DataFile(f"{folder}/{path}", source, copy)
            if any(map(_TARGET_IN_NAME.search, found)):
                specific_trees += 1
                for target in gfx:
                    if not any(_serves(path, target) for path in found):
                        unserved[target].append(tree.path)
                        _ensure_dispensable(tree, target, found)
    for target, trees in unserved.items():
        if trees and len(trees) == specific_trees:
            raise MissingLibraryError(f"`--gfx {target}` has no files in {', '.join(trees)}")
        plan = plan.warning(*(f"`--gfx {target}` has no files in `{tree}`" for tree in trees))
    if gfx and not specific_trees and not any(link.provision for link in arrangement.graph.every_link()):
        plan = plan.warning("`--gfx` has no effect: no library that is copied has kernel data")
    return plan, list(files.values())


def _files_of(copy: Binary, tree: DataTree, sources: Sources) -> dict[str, Candidate]:
    assert copy.source
    found = copy.source.files_under(tree.path, sources.given)
    if not found and not tree.optional:
        raise MissingLibraryError(
            f"`{copy.label}` reads `{tree.path}` from beside itself, and there is no such folder",
            hint="Pass a complete installation with `--from`, or describe another layout in a file for `--stack`",
        )
    return found


def _folder_for(copy: Binary, tree: DataTree, arrangement: "Arrangement") -> str:
    folder = posixpath.normpath(f"{arrangement.into}/{tree.path}")
    if folder.partition("/")[0] != arrangement.into.partition("/")[0]:
        raise OptionError(
            f"`{copy.plain_name}` reads `{tree.path}`, which from `{arrangement.into}` lies outside the package",
            hint=f"Use `--into {arrangement.into}/lib`",
        )
    return folder


def _ensure_dispensable(tree: DataTree, target: str, found: Iterable[str]) -> None:
    if tree.every_target:
        offered = sorted({name for path in found for name in _TARGET_IN_NAME.findall(path)})
        raise MissingLibraryError(f"`--gfx {target}` has no files in `{tree.path}`, which has {', '.join(offered)}")

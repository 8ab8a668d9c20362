"""What each editable file must name and search for all its libraries to load."""

from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.graph import Binary, Link
from wheelsmith.platforms.linux.loader import search_folders
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.steps.bundle.provisions import Provided
from wheelsmith.vendors.model import has_hash_suffix
from wheelsmith.wheel import scheme


class Wants(NamedTuple):
    """The folders are as installed: those of new copies, of the wheel's own files, and of other wheels."""

    needed: list[str]
    renamed: dict[str, str]
    copies: list[str]
    own: list[str]
    others: list[str]

    @property
    def folders(self) -> list[str]:
        return [*self.copies, *self.own, *self.others]


def wants_of(binary: Binary, arrangement: Arrangement, provided: Provided) -> Wants:
    wants = Wants([], {}, [], [], [])
    preloads: list[str] = []

    def reach(link: Link) -> str:
        """Note the folders that lead to a link's library, and return the name to need it by."""
        if target := arrangement.target_of(link):
            (wants.copies if target.source else wants.own).append(arrangement.folder(target))
            return arrangement.file_name(target)
        if link.provision:
            wants.others.extend(provided.reach(link).folders)
            preloads.extend(provided.reach(link).needed)
        return link.name.rpartition("/")[2] if link.supplier in ("another-wheel", "system", "driver") else link.name

    # Any of the package's own files may be the one that opens what the user included.
    may_open = arrangement.folder(binary).startswith(scheme.SITE) and not has_hash_suffix(arrangement.file_name(binary))
    included = [link for link in arrangement.graph.included if may_open and link.target is not binary]
    for link in (*arrangement.graph.links[binary], *included):
        name = reach(link)
        if link.relation == "needed" and (link.supplier != "python" or binary in arrangement.in_programs):
            wants.needed.append(name)
            wants.renamed.update({link.name: name} if name != link.name else {})
        for unmet, must_preload in _unmet_by_fixed_files(arrangement.target_of(link), arrangement):
            unmet_name = reach(unmet)
            preloads += [unmet_name] if must_preload else []
    wants.needed.extend(name for name in preloads if name != arrangement.file_name(binary))
    return wants


def _unmet_by_fixed_files(start: Binary | None, arrangement: Arrangement) -> Iterator[tuple[Link, bool]]:
    """What files that may not be edited cannot find by themselves, and whether it must be loaded for them."""
    if start is None or arrangement.is_editable(start):
        return
    for fixed in arrangement.fixed_below(start):
        own_folders = search_folders(fixed.facts.linkage.search_path, arrangement.folder(fixed))
        is_plugin = arrangement.supply.stacks.is_plugin(fixed.plain_name)
        for link in arrangement.graph.links[fixed]:
            target = arrangement.target_of(link)
            is_file_name = target is None or arrangement.file_name(target) == link.name
            if link.provision or (target and not (is_file_name and arrangement.folder(target) in own_folders)):
                # DT_RPATH is inherited, but only by what a file is the first to load, and never past a RUNPATH.
                inherits = is_file_name and fixed.facts.linkage.runpath is None and link.relation == "needed"
                yield link, link.relation in ("needed", "dlopen") and not inherits and not is_plugin

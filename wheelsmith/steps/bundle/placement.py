"""Where in the wheel each library goes, and under which name."""

import hashlib
import re
from collections.abc import Sequence

from wheelsmith.errors import OptionError
from wheelsmith.graph import Binary, Graph, Link
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse, matches_any
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.steps.bundle.kernel_data import is_for_targets
from wheelsmith.vendors.model import Stack
from wheelsmith.wheel.draft import Plan, destination
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.scheme import installed_path

_SUFFIX_LENGTH = 8


class Arrangement:
    def __init__(
        self, plan: Plan, graph: Graph, supply: WheelSupply, options: BundleOptions, gfx: Sequence[str]
    ) -> None:
        self.graph, self.supply = graph, supply
        self.own = [binary for binary in graph.links if binary.source is None]
        roots = [*self.own, *(link.target for link in graph.included if link.target)]
        wanted = graph.closure(
            dict.fromkeys(roots), lambda link: link.relation != "plugin" or is_for_targets(link.name, gfx)
        )
        self.copies = [binary for binary in wanted if binary.source]
        self.binaries = [*self.own, *self.copies]
        self.stacks_in_use = self._stacks_in_use(plan)
        self.into = self._folder(plan, options)
        self.requests: dict[Binary, list[tuple[Binary | None, Link]]] = {binary: [] for binary in graph.links}
        for needer, link in (*graph.edges(), *((None, link) for link in graph.included)):
            if link.target:
                self.requests[link.target].append((needer, link))
        kept = [
            *options.keep_name,
            *(name for s in self.stacks_in_use for name in s.names_kept_on(graph.target.architecture)),
        ]
        self._kept = {copy for copy in self.copies if self._keeps_name(copy, kept)}
        self.members = {binary: binary.label for binary in self.own}
        self.members |= {copy: f"{self.into}/{self._stored_name(copy)}" for copy in self.copies}
        self.in_programs = set(graph.closure(binary for binary in self.own if not binary.facts.is_library))
        self.stack_cleared: set[Binary] = set()

    def clear_stacks(self, patterns: Sequence[str], use: GlobUse) -> None:
        editable = {self.members[binary]: binary for binary in filter(self.is_editable, self.binaries)}
        editable |= {binary.plain_name: binary for binary in editable.values() if binary.source}
        self.stack_cleared = {
            editable[name] for glob in patterns for name in use.members("--clear-execstack", glob, editable)
        }

    def is_editable(self, binary: Binary) -> bool:
        stacks = self.supply.stacks
        if binary.source:
            return not binary.facts.is_static and not stacks.is_unmodified(self.asked_name(binary))
        # A vendor's file needs only its own kind. One that needs more is the project's, under a like name.
        needs_more = (
            link.supplier == "host" and not stacks.component_of(link.name) for link in self.graph.links[binary]
        )
        return not binary.facts.is_static and (not stacks.is_unmodified(binary.file_name) or any(needs_more))

    def target_of(self, link: Link) -> Binary | None:
        """If it is in the output: `--gfx` drops some plugins."""
        return link.target if link.target in self.members else None

    def fixed_below(self, start: Binary) -> list[Binary]:
        """`start`, and the files that may not be edited which it leads to with no editable one between."""
        return self.graph.closure([start], lambda link: bool((to := self.target_of(link)) and not self.is_editable(to)))

    def is_renamed(self, binary: Binary) -> bool:
        return binary.source is not None and binary not in self._kept

    def file_name(self, binary: Binary) -> str:
        return self.members[binary].rpartition("/")[2]

    def folder(self, binary: Binary) -> str:
        """As installed."""
        return installed_path(self.members[binary]).rpartition("/")[0]

    def asked_name(self, copy: Binary) -> str:
        """The name that the loader must find as a file; other names get a forwarder."""
        names = {link.name.rpartition("/")[2]: link.relation for _, link in self.requests[copy][::-1]}
        soname = copy.facts.linkage.soname
        return min(names, key=lambda name: (names[name] != "needed", name != soname, len(name), name))

    def _stacks_in_use(self, plan: Plan) -> list[Stack]:
        stacks = self.supply.stacks
        names = [*(link.name for link in self.graph.every_link()), *(binary.plain_name for binary in self.binaries)]
        used = {component.stack for name in set(names) if (component := stacks.component_of(name))}
        projects = {canonical(name) for name in (plan.name.project, *(r.name for r in self.supply.requirements))}
        used |= {s for s in stacks.all if s.provided and any(projects & c.distributions([None]) for c in s.components)}
        return [stack for stack in stacks.all if stack in used or stack in self.supply.chosen]

    def _folder(self, plan: Plan, options: BundleOptions) -> str:
        flag = "--into" if options.into is not None else "--lib-sdir"
        default = plan.name.escaped_project + (".libs" if options.lib_sdir is None else options.lib_sdir)
        folder = destination(flag, default if options.into is None else options.into)
        if re.search(r"[:$]", folder) or folder.partition("/")[0].endswith((".dist-info", ".data")):
            raise OptionError(f"`{folder}` cannot hold libraries: no search path leads there")
        trees = (tree for copy in self.copies for tree in self.supply.stacks.data_trees(copy.plain_name))
        # Data in `../share` must stay within the wheel's own folder.
        climbs = any(tree.path.startswith("..") for tree in trees)
        return f"{folder}/lib" if climbs and options.into is None else folder

    def _keeps_name(self, copy: Binary, patterns: list[str]) -> bool:
        name, requests = self.asked_name(copy), self.requests[copy]
        stacks = self.supply.stacks
        return (
            stacks.component_of(name) is not None
            or matches_any(name, patterns)
            or all(link.relation != "needed" or link.why == "--include" for _, link in requests)
            or any(needer and link.relation == "needed" and not self.is_editable(needer) for needer, link in requests)
        )

    def _stored_name(self, copy: Binary) -> str:
        name = self.asked_name(copy)
        if copy in self._kept:
            return name
        # Two wheels share a library of one name, so the name must also vouch for all that it loads.
        itself, *others = (
            (one.digest.sha256 if one.source and one.digest else one.label, one in self._kept)
            for one in self.graph.closure([copy])
        )
        suffix = hashlib.sha256(ascii([itself, sorted(others)]).encode()).hexdigest()[:_SUFFIX_LENGTH]
        stem, dot_so, version = name.partition(".so")
        return f"{stem}-{suffix}{dot_so}{version}"

"""Resolves a wheel's libraries, then has each step add its part to the plan."""

import platform

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Graph, Target
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse, matches_any
from wheelsmith.pipeline import Job
from wheelsmith.platforms.linux.host import Host
from wheelsmith.platforms.linux.policy import choose_target
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.resolve.installed import binaries_for, needed_by
from wheelsmith.resolve.providers import provider_at
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Finder
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Supply, WheelSupply
from wheelsmith.resolve.symbols import VERSIONED_LIBRARIES, missing_symbols
from wheelsmith.run import Run
from wheelsmith.steps.bundle import advice, tags
from wheelsmith.steps.bundle.include import include
from wheelsmith.steps.bundle.kernel_data import parse_gfx, with_kernel_data
from wheelsmith.steps.bundle.paths import with_libraries
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.steps.bundle.provenance import with_provenance
from wheelsmith.steps.bundle.provisions import Provided
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.scan import Contents

_MOST_SYMBOLS_NAMED = 10


class Bundle(Job):
    verb = "bundle"
    reads_elf = True

    def __init__(self, options: BundleOptions, run: Run) -> None:
        super().__init__(options, run)
        self._options = options
        self._plat = tags.parse_plat(options.plat)
        self._gfx = parse_gfx(options.gfx)
        if options.sysroot and not options.sysroot.is_dir():
            raise OptionError(f"`--sysroot {options.sysroot}` is not a folder")
        self._supply = Supply(options)
        self._sources = Sources(options.sources, Host(options.sysroot, options.ldpaths), run, options.fetch)
        self._supply.vendor_wheels = [provider_at(place) for place in self._sources.given if place.wheel]
        self._soft_use = GlobUse()

    def close(self) -> None:
        self._sources.close()

    def closing_warnings(self) -> list[str]:
        return [f"{text}. {hint}" if hint else text for text, hint in self._soft_use.unused()]

    def apply(self, plan: Plan, contents: Contents) -> Plan:
        options = self._options
        target = self._target(plan, contents)
        if target is None:
            return plan
        own = binaries_for(contents, target)
        supply = WheelSupply(self._supply, plan.name, plan.metadata, needed_by(own), True)
        for stack in self._supply.automatic:
            supply.detect(stack, self._sources.releases_of(stack))
        advice.ensure_right_release(supply, [(binary, name) for binary in own for name in binary.facts.linkage.needed])

        self.run.begin("Reading libraries", 0)
        finder = Finder(self._sources, supply, target)
        resolver = Resolver(own, target, supply, self.run, finder)
        for pattern in options.include:
            taken = include(pattern, resolver, finder, supply, target.libc)
            self._soft_use.note("--include", pattern, taken, [] if taken else finder.names_on_offer())
        graph = resolver.resolve()
        advice.ensure_right_release(supply, [(binary, link.name) for binary, link in graph.edges()])
        advice.ensure_nothing_missing(graph, finder, supply)
        self._ensure_symbols(graph)
        self._note_patterns(graph)

        plan = tags.with_platform_tags(plan, graph, self._plat, options)
        provided = Provided(graph, supply, self._gfx)
        arrangement = Arrangement(plan, graph, supply, options, self._gfx)
        arrangement.clear_stacks(options.clear_execstack, self._soft_use)
        plan = with_libraries(plan, arrangement, provided, self._sources, options.strip)
        plan, data = with_kernel_data(plan, arrangement, self._gfx, self._sources)
        plan = with_provenance(provided.with_requirements(plan), arrangement, data, self._sources)
        return advice.with_advice(plan, arrangement, contents)

    def _target(self, plan: Plan, contents: Contents) -> Target | None:
        """None if the wheel is to pass through as it is."""
        claimed = plan.name.tags.platform
        if foreign := [tag for tag in claimed if tag != "any" and not parse_linux_tag(tag)]:
            raise OptionError(
                f"it is tagged {min(foreign)}, and `bundle` handles Linux wheels only",
                hint="Use delocate on macOS and delvewheel on Windows",
            )
        if not contents.binaries and not self._options.include:
            if self._options.allow_pure_python_wheel:
                return None
            raise OptionError(
                "it has no ELF binary, so there is nothing to bundle",
                hint="If the build was meant to be pure Python, pass `--allow-pure-python-wheel`, or use `retag`",
            )
        binaries = contents.binaries
        for claims in ([self._plat] if self._plat else [], claimed, [f"linux_{platform.machine()}"]):
            if claims and (target := choose_target(binaries, claims)):
                return target._replace(libc=target.libc or (choose_target(binaries, claimed) or target).libc)
        raise OptionError("nothing tells which architecture it is for", hint="Pass `--plat`")

    def _ensure_symbols(self, graph: Graph) -> None:
        if not any(link.provision and link.provision.file for _, link in graph.edges()):
            return
        folders = self._sources.host.loader_folders(None, graph.target)
        system = [
            found for name in VERSIONED_LIBRARIES for found in next(filter(None, (f.lookup(name) for f in folders)), [])
        ]
        if missing := list(missing_symbols(graph, system)):
            causes = list(map(str, missing[:_MOST_SYMBOLS_NAMED]))
            more = [f"and {len(missing) - len(causes)} more"] if len(missing) > len(causes) else []
            raise MissingLibraryError(*causes, *more, hint="Pass the provider's wheel that this one was built against")

    def _note_patterns(self, graph: Graph) -> None:
        links = graph.every_link()
        names = {spelling for link in links for spelling in (link.name, link.name.rpartition("/")[2])}
        copied = {link.name.rpartition("/")[2] for link in links if link.target}
        for flag, patterns, known in (
            ("--exclude", self._options.exclude, names),
            ("--keep-name", self._options.keep_name, copied),
        ):
            for pattern in patterns:
                self._soft_use.note(flag, pattern, any(matches_any(name, [pattern]) for name in known), known)

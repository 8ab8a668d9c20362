"""The order of `bundle`'s work. Each stage gives a frozen value, which the later ones take as an argument."""

import platform as this_machine
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wheelsmith.binary.model import Facts, Platform
from wheelsmith.errors import OptionError
from wheelsmith.graph import Binary, Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse, split_list
from wheelsmith.places import Found, WheelPlace
from wheelsmith.platforms.linux.host import Host
from wheelsmith.platforms.linux.policy import choose_platform
from wheelsmith.platforms.linux.tags import ensure_linux_tag, parse_linux_tag
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.choosing import Bound, best_graph
from wheelsmith.resolve.frameworks import installed_for, is_frameworks, pinned_for
from wheelsmith.resolve.installed import own_binaries
from wheelsmith.resolve.providers import Provider, provider_at
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.resolve.symbols import Binder
from wheelsmith.resolve.unbound import Unbound, doubts_note
from wheelsmith.run import Run
from wheelsmith.steps.bundle import advice, refusals
from wheelsmith.steps.bundle.conflicts import ensure_no_conflict
from wheelsmith.steps.bundle.entries import EntryRules
from wheelsmith.steps.bundle.include import include
from wheelsmith.steps.bundle.kernel_data import find_kernel_data
from wheelsmith.steps.bundle.launcher import with_launchers, with_scripts_moved
from wheelsmith.steps.bundle.libraries import plan_edits, select_execstacks_to_clear, with_libraries
from wheelsmith.steps.bundle.pins import with_framework_pinned
from wheelsmith.steps.bundle.placement import plan_placement
from wheelsmith.steps.bundle.preload import with_preloads
from wheelsmith.steps.bundle.provenance import with_provenance
from wheelsmith.steps.bundle.rehearsal import ensure_included_keep_their_symbols, ensure_loads_as_planned
from wheelsmith.steps.bundle.routes import plan_routes, with_requirements
from wheelsmith.steps.bundle.tags import with_true_tags
from wheelsmith.steps.references import read_reference
from wheelsmith.steps.release import for_each_of_release
from wheelsmith.vendors.gfx import parse_gfx
from wheelsmith.vendors.releases import requirement_on
from wheelsmith.wheel.draft import Draft, Drafts
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.python_code import PythonCode
from wheelsmith.wheel.requirements import FIELD


class _Shared(NamedTuple):
    """What all the wheels of a set have in common. A glob in `globs` that matches nothing only gives a warning."""

    options: BundleOptions
    plat: str | None
    gfx: list[str]
    choices: Choices
    pinned: list[Provider]
    sources: Sources
    globs: GlobUse


class _Resolved(NamedTuple):
    """A wheel's graph, with what it was made from."""

    suppliers: Suppliers
    search: Search
    bound: Bound


def bundle_all(drafts: Drafts, options: BundleOptions, run: Run) -> Drafts:
    if split := next((draft for draft in drafts if draft.was_split), None):
        cause = f"`{split.source.name}` is one piece of a split wheel"
        raise OptionError(cause, hint="Start from the wheel that was built, and pass `--split` to `bundle`")
    plat = None if options.plat == "auto" else options.plat
    if plat is not None:
        ensure_linux_tag(plat, "--plat")
    if options.sysroot and not options.sysroot.is_dir():
        raise OptionError(f"`--sysroot {options.sysroot}` is not a folder", flags=["--sysroot"])
    gfx, choices = (
        parse_gfx(options.gfx or [one for one in split_list(options.gpu) if "gfx" in one.lower()]),
        read_choices(options),
    )
    providers = tuple(_as_written(one, drafts) for one in choices.providers)
    pins = (read_reference("--pin", text).wheel for text in options.pin)
    pinned = [provider_at(WheelPlace(path, Found.PROVIDER)) for path in pins if path]
    choices = choices._replace(providers=providers, stacks=choices.stacks.beside(options.include))
    sources = Sources(options.sources, Host(options.sysroot, options.ldpaths), run, may_fetch=options.fetch)
    shared = _Shared(options, plat, gfx, choices, [_as_written(one, drafts) for one in pinned], sources, GlobUse())
    drafts = for_each_of_release(drafts, run, lambda draft: _bundle(draft, shared, run))
    return tuple(draft.with_warnings(shared.globs.warnings()) for draft in drafts)


def _as_written(provider: Provider, drafts: Drafts) -> Provider:
    """A provider that is in the set has the version and the requirements that it is about to get."""
    for draft in drafts:
        if canonical(draft.original.name.project) == canonical(provider.name):
            return provider._replace(version=draft.name.version, requires=draft.metadata.values(FIELD))
    return provider


def _bundle(draft: Draft, shared: _Shared, run: Run) -> Draft:
    options, sources, binaries = shared.options, shared.sources, draft.binaries(run)
    platform = _platform(draft, binaries, shared)
    if platform is None:
        return draft
    own = own_binaries(draft.members, binaries, platform)

    # Who supplies each library?
    suppliers, search, (graph, unbound) = _resolved(draft, platform, own, shared, run)
    _ensure_it_loads(suppliers, search, graph, unbound)
    advice.note_globs(graph, options, shared.globs)
    draft = with_true_tags(draft, graph, shared.plat, options).with_notes(doubts_note(unbound))
    # How are other wheels' libraries reached, and where do the copies go?
    routes = plan_routes(graph, suppliers, search, shared.gfx)
    placement = plan_placement(draft, graph, suppliers, options, shared.gfx)
    placement = with_scripts_moved(placement, routes, draft.name)
    # What must change in each binary?
    cleared = select_execstacks_to_clear(placement, options.clear_execstack, shared.globs)
    entries = EntryRules(placement, options.keep_rpath, sources.host)
    entries.note_globs(shared.globs)
    edits = plan_edits(placement, routes, cleared, entries)
    data_files, data_warnings = find_kernel_data(draft, placement, shared.gfx, sources)

    draft = with_launchers(
        with_libraries(draft, placement, edits, options.strip and not options.debug_dir, run), placement
    )
    ensure_loads_as_planned(draft, placement, edits, run)
    ensure_included_keep_their_symbols(placement)
    draft = with_preloads(draft, placement, routes)
    draft = with_requirements(draft.with_warnings(data_warnings), routes)
    for framework in suppliers.frameworks:
        draft = with_framework_pinned(draft, graph, framework)
    ensure_no_conflict(draft, suppliers)
    draft = with_provenance(draft, placement, data_files, sources.host.sysroot, run)
    return advice.with_advice(draft, placement, edits)


def _platform(draft: Draft, binaries: dict[str, Facts], shared: _Shared) -> Platform | None:
    """What the wheel is for, or None if it is to pass through as it is."""
    claimed = draft.name.tags.platform
    if foreign := [tag for tag in claimed if tag != "any" and not parse_linux_tag(tag)]:
        hint = "Use delocate on macOS and delvewheel on Windows"
        raise OptionError(f"it is tagged {min(foreign)}, and `bundle` handles Linux wheels only", hint=hint)
    if not binaries and not shared.options.include:
        if shared.options.allow_pure_python_wheel:
            return None
        hint = "If the build was meant to be pure Python, pass `--allow-pure-python-wheel`, or use `retag`"
        raise OptionError("it has no ELF binary, so there is nothing to bundle", hint=hint)
    by_own_tags = choose_platform(binaries, claimed)
    by_plat = choose_platform(binaries, [shared.plat]) if shared.plat else None
    platform = by_plat or by_own_tags or choose_platform(binaries, [f"linux_{this_machine.machine()}"])
    if platform is None:
        raise OptionError("nothing tells which architecture it is for", hint="Pass `--plat`")
    if platform.libc is None and by_own_tags:
        return platform._replace(libc=by_own_tags.libc)
    return platform


def _resolved(draft: Draft, platform: Platform, own: list[Binary], shared: _Shared, run: Run) -> _Resolved:
    """Resolve; and again if a library that is to be copied turns out to link a framework."""
    resolved = _beside_frameworks(draft, platform, own, (), shared, run)
    known = {name for framework in resolved.suppliers.frameworks for name in framework.libraries}
    of_copies = {need.name for binary, need in resolved.bound.graph.edges() if binary.source and not need.library}
    indirect = [name for name in of_copies - known if is_frameworks(name, resolved.suppliers.choices)]
    return _beside_frameworks(draft, platform, own, indirect, shared, run) if indirect else resolved


def _beside_frameworks(
    draft: Draft, platform: Platform, own: list[Binary], indirect: Sequence[str], shared: _Shared, run: Run
) -> _Resolved:
    """Resolve against the installed frameworks. If they lack symbols, the user's own range is trusted instead."""
    foreign = draft.binaries(run).keys() - {binary.label for binary in own}

    def suppliers_with(providers: Iterable[Provider]) -> Suppliers:
        choices = shared.choices._replace(providers=(*providers, *shared.choices.providers))
        return Suppliers(choices, platform, own, draft, foreign, shared.sources, indirect)

    plain = suppliers_with(())
    if pinned := [found for one in plain.frameworks if (found := pinned_for(one, shared.pinned))]:
        plain = suppliers_with(pinned)
    installed = {one.component: found for one in plain.frameworks if (found := installed_for(one, plain.requirements))}
    if installed:
        resolved = _resolve(draft, suppliers_with([*pinned, *installed.values()]), shared, run)
        required = (requirement_on(component, [None], plain.requirements) for component in installed)
        if all(one.doubt for one in resolved.bound.unbound) or not all(one and one.specifier for one in required):
            return resolved
    return _resolve(draft, plain, shared, run)


def _resolve(draft: Draft, suppliers: Suppliers, shared: _Shared, run: Run) -> _Resolved:
    # Before the search, which may be long, and again for all that it finds.
    own_needs = ((binary, name) for binary in suppliers.own for name in binary.facts.linkage.needed)
    refusals.ensure_right_release(own_needs, suppliers)
    run.begin("Reading libraries", 0)
    search = Search(shared.sources, suppliers)
    resolver = Resolver(suppliers, run, search)
    for glob in shared.options.include:
        is_used = include(glob, resolver, search, suppliers)
        shared.globs.note("--include", glob, is_used, [] if is_used else search.names_on_offer())
    code = PythonCode((name, member.blob) for name, member in draft.members.items())
    allowed = shared.options.allow_undefined
    return _Resolved(
        suppliers, search, best_graph(resolver, lambda graph: Binder(graph, suppliers.stacks, code, allowed, run))
    )


def _ensure_it_loads(suppliers: Suppliers, search: Search, graph: Graph, unbound: list[Unbound]) -> None:
    refusals.ensure_right_release(((binary, need.name) for binary, need in graph.edges()), suppliers)
    refusals.ensure_nothing_missing(graph, search, suppliers)
    refusals.ensure_symbols_defined(unbound)
    refusals.ensure_one_library_for_each_need(graph)

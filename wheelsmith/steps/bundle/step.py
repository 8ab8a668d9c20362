"""The order of `bundle`'s work. Each stage gives a frozen value, which the later ones take as an argument."""

import platform as this_machine
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wheelsmith.binary.formats import FORMATS
from wheelsmith.binary.model import Facts, Platform, System
from wheelsmith.binary.names import split_dll_lists
from wheelsmith.errors import OptionError, PlatformTagError
from wheelsmith.graph import Binary, Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse, split_list
from wheelsmith.places import Found, WheelPlace
from wheelsmith.platforms.host import Host
from wheelsmith.platforms.markers import system_of, system_of_tag
from wheelsmith.platforms.systems import choose_platform, has_code, misfit
from wheelsmith.resolve.choices import Choices, read_choices
from wheelsmith.resolve.choosing import Bound, best_graph
from wheelsmith.resolve.frameworks import installed_for, is_frameworks, pinned_for
from wheelsmith.resolve.installed import foreign_binaries, own_binaries
from wheelsmith.resolve.providers import Provider, provider_at
from wheelsmith.resolve.resolver import Resolver
from wheelsmith.resolve.search import Search
from wheelsmith.resolve.sources import Sources
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.resolve.symbols import binder_for
from wheelsmith.resolve.unbound import Unbound, doubts_note
from wheelsmith.run import Run
from wheelsmith.steps.bundle import advice, refusals
from wheelsmith.steps.bundle.conflicts import ensure_no_conflict
from wheelsmith.steps.bundle.include import include
from wheelsmith.steps.bundle.job import Job, Linker
from wheelsmith.steps.bundle.kernel_data import find_kernel_data
from wheelsmith.steps.bundle.pins import with_framework_pinned
from wheelsmith.steps.bundle.plats import plat_for, read_plats
from wheelsmith.steps.bundle.provenance import with_provenance
from wheelsmith.steps.bundle.routes import plan_routes, with_requirements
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
    plats: list[str]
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
    options = _spelled_out(options)
    plats = read_plats(options.plat, drafts)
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
    sources = Sources(
        options.sources, Host(options.sysroot, options.ldpaths, options.add_path), run, may_fetch=options.fetch
    )
    shared = _Shared(options, plats, gfx, choices, [_as_written(one, drafts) for one in pinned], sources, GlobUse())
    drafts = for_each_of_release(drafts, run, lambda draft: _bundle(draft, shared, run))
    return tuple(draft.with_warnings(shared.globs.warnings()) for draft in drafts)


def _spelled_out(options: BundleOptions) -> BundleOptions:
    """Put the ways of delvewheel and delocate into our own."""
    return replace(
        options,
        include=split_dll_lists(options.include),
        exclude=split_dll_lists(options.exclude),
        keep_name=("*",) if options.no_mangle_all else split_dll_lists(options.keep_name),
        keep_rpath=("*",) if options.no_sanitize_rpaths else options.keep_rpath,
    )


def _as_written(provider: Provider, drafts: Drafts) -> Provider:
    """A provider that is in the set has the version and the requirements that it is about to get."""
    for draft in drafts:
        if canonical(draft.original.name.project) == canonical(provider.name):
            return provider._replace(version=draft.name.version, requires=draft.metadata.values(FIELD))
    return provider


def _bundle(draft: Draft, shared: _Shared, run: Run) -> Draft:
    options, sources, binaries = shared.options, shared.sources, draft.binaries(run)
    plat = plat_for(shared.plats, draft.name.tags)
    platform = _platform(draft, binaries, plat, options)
    if platform is None:
        return draft
    own, linker = own_binaries(draft.members, binaries, platform), _linker_for(platform.system)

    # Who supplies each library?
    suppliers, search, (graph, unbound) = _resolved(draft, platform, own, shared, run)
    _ensure_it_loads(suppliers, search, graph, unbound, options)
    advice.note_globs(graph, options, shared.globs)
    draft = linker.with_true_tags(draft, graph, plat, options, run).with_notes(doubts_note(unbound))
    if "any" in draft.original.name.tags.platform - draft.name.tags.platform:
        draft = draft._replace(wheel_file=draft.wheel_file.with_values("Root-Is-Purelib", ["false"]))
    # How are other wheels' libraries reached? Where do the copies go, and what must change in each binary?
    routes = plan_routes(graph, suppliers, search, shared.gfx)
    job = Job(graph, suppliers, routes, options, shared.gfx, sources, shared.globs)
    draft, placement, edits = linker.linked(draft, job, run)
    data_files, data_warnings = find_kernel_data(draft, placement, shared.gfx, sources)

    draft = with_requirements(draft.with_warnings(data_warnings), routes)
    for framework in suppliers.frameworks:
        draft = with_framework_pinned(draft, graph, framework)
    ensure_no_conflict(draft, suppliers)
    draft = with_provenance(draft, placement, data_files, sources.host.sysroot, run)
    return advice.with_advice(draft, placement, edits)


def _linker_for(system: System) -> Linker:
    # Imported here so that a wheel pays only for its own.
    if system == "windows":
        from wheelsmith.steps.bundle.windows import linker as windows

        return windows
    if system == "macos":
        from wheelsmith.steps.bundle import macos

        return macos
    from wheelsmith.steps.bundle.linux import linker as linux

    return linux


def _platform(draft: Draft, binaries: dict[str, Facts], plat: str | None, options: BundleOptions) -> Platform | None:
    """What the wheel is for, or None if it is to pass through as it is."""
    claimed = draft.name.tags.platform
    systems = {system_of_tag(tag) for tag in claimed - {"any"}}
    if None in systems or len(systems) > 1:
        raise OptionError(
            f"it is tagged {'.'.join(sorted(claimed))}, and `bundle` takes one of Linux, Windows and macOS"
        )
    if systems and (found := misfit(claimed, draft.members, binaries)):
        raise PlatformTagError(f"it is tagged {min(claimed)}, but {found.objection}")
    if not (has_code(binaries, [plat] if plat else claimed) or options.include):
        if options.allow_pure_python_wheel:
            return None
        hint = "If the build was meant to be pure Python, pass `--allow-pure-python-wheel`, or use `retag`"
        if not systems and any(facts.is_library for facts in binaries.values()):
            hint = f"If it is for Windows or macOS, say so with `--plat`. {hint}"
        title = FORMATS[system_of(claimed) or "linux"]
        raise OptionError(f"it has no {title} binary, so there is nothing to bundle", hint=hint)
    by_own_tags = choose_platform(binaries, claimed)
    by_plat = choose_platform(binaries, [plat]) if plat else None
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
    foreign = foreign_binaries(draft.binaries(run), own, platform)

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
        suppliers, search, best_graph(resolver, lambda graph: binder_for(graph, suppliers.stacks, code, allowed, run))
    )


def _ensure_it_loads(
    suppliers: Suppliers, search: Search, graph: Graph, unbound: list[Unbound], options: BundleOptions
) -> None:
    refusals.ensure_right_release(((binary, need.name) for binary, need in graph.edges()), suppliers)
    if not options.ignore_missing_dependencies:
        refusals.ensure_nothing_missing(graph, search, suppliers)
    refusals.ensure_symbols_defined(unbound)
    refusals.ensure_one_library_for_each_need(graph)

"""What `bundle` tells the user of a wheel that it writes: what it left out, and what deserves a second look."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import filter as filter_names
from pathlib import Path

from wheelsmith.binary.model import Edit
from wheelsmith.binary.names import file_name_of, is_named_by, stem_of
from wheelsmith.errors import some_of
from wheelsmith.graph import Binary, Graph, Reason
from wheelsmith.options.commands import BundleOptions
from wheelsmith.options.globs import GlobUse
from wheelsmith.platforms.linux.loader import absolute_entries, is_refused_for_its_stack
from wheelsmith.resolve.choices import excludes
from wheelsmith.resolve.toolkits import release_at
from wheelsmith.results import LeftOut
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.vendors.model import fill
from wheelsmith.vendors.releases import requirement_on
from wheelsmith.wheel.draft import Draft


def note_globs(graph: Graph, options: BundleOptions, use: GlobUse) -> None:
    """Record which `--exclude`, `--keep-name` and `--keep-rpath` globs have matched."""
    needs = graph.all_needs()
    asked_for = {spelling for need in needs for spelling in (need.name, file_name_of(need.name))}
    asked_for |= {need.detail for need in needs if need.reason is Reason.EXCLUDED_PATH}
    for glob in options.exclude:
        use.note("--exclude", glob, any(excludes(glob, name) for name in asked_for), asked_for)
    in_graph = {file_name_of(need.name) for need in needs if need.library}
    entries = {entry for binary in graph.needs for entry in absolute_entries(binary)}
    for flag, globs, names in (
        ("--keep-name", options.keep_name, in_graph),
        ("--keep-rpath", options.keep_rpath, entries),
    ):
        for glob in globs:
            use.note(flag, glob, glob == "*" or any(is_named_by(name, [glob]) for name in names), names)


def with_advice(draft: Draft, placement: Placement, edits: Mapping[Binary, Edit]) -> Draft:
    needs = (need for binary in placement.binaries for need in placement.graph.needs[binary] if not need.library)
    by_name = {need.name: LeftOut(need.name, need.supplier, need.why) for need in needs}
    left_out = tuple(by_name[name] for name in sorted(by_name))
    architecture, libc, system = placement.graph.platform
    warnings = []
    if foreign := placement.suppliers.foreign:
        platform = f"{architecture} with {libc or 'glibc'}" if system == "linux" else architecture
        warnings.append(f"left alone, as not built for {platform}: {some_of(sorted(foreign))}")
    for binary in placement.binaries:
        warnings += _about_file(binary, placement, edits.get(binary))
        warnings += _about_needs(binary, placement)
    warnings += _about_namesakes(placement)
    warnings += _about_chosen_stacks(placement)
    warnings += _about_copies_releases(placement)
    warnings += _about_label(placement)
    hints = list(_hints(placement, left_out))
    return draft._replace(left_out=left_out).with_warnings(dict.fromkeys(warnings)).with_hints(hints)


def _about_label(placement: Placement) -> Iterator[str]:
    releases = placement.suppliers.releases
    for stack in placement.stacks.all:
        labelled, actual = releases.labelled(stack), releases.release(stack)
        if labelled and actual.major not in (None, labelled.major):
            yield f"the local label says {stack.title} {labelled}, but the wheel is for {stack.title} {actual}"


def _about_file(binary: Binary, placement: Placement, edit: Edit | None) -> Iterator[str]:
    member = placement.members[binary]
    if is_refused_for_its_stack(binary, placement.graph.platform) and not (edit and edit.clear_execstack):
        yield (
            f"`{member}` asks for an executable stack, so glibc 2.41 and later will not load it; "
            f"if it needs none, add `--clear-execstack {binary.plain_name if binary.source else member}`"
        )
    if binary.source and edit:
        spellings = (Path(binary.label), Path(binary.source.real_path))
        if any(path.with_name(f".{path.name}.hmac").exists() for path in spellings):
            yield f"`{member}` is edited, so its FIPS self-test will fail; `--exclude` would use the system's copy"


def _about_needs(binary: Binary, placement: Placement) -> Iterator[str]:
    member = placement.members[binary]
    for need in placement.graph.needs[binary]:
        if need.library and need.relation == "dlopen" and _is_on_its_own(binary, need.library, placement):
            yield f"`{member}` has no path to `{need.name}` and may not be edited, so load that library first"
        if need.library and need.reason is Reason.NEAREST_IN_WHEEL and not need.is_included:
            yield f"`{member}` has no path to `{need.name}`, and gets `{need.library.label}`, {need.why}"
        if need.supplier == "missing" and need.is_required:
            yield f"`{need.name}` was not found, and `{member}` does not load without it"
        elif need.supplier == "missing":
            yield f"`{need.name}` was not found, and `{binary.plain_name}` opens it for some of its features"


def _about_namesakes(placement: Placement) -> Iterator[str]:
    for label, taken, symbol in placement.graph.passed_over:
        why = f"it does not define `{symbol}`" if symbol else "the loader finds that other build first"
        yield f"`{label}` is passed over for `{taken}`: {why}"
    for name, count in Counter(copy.plain_name for copy in placement.copies).items():
        if count > 1:
            yield f"`{name}` is copied {count} times, as paths lead to different files; `--from` would choose one"


def _is_on_its_own(binary: Binary, companion: Binary, placement: Placement) -> bool:
    """Whether a library cannot find its companion, and no file of the wheel loads that on its behalf."""
    if placement.folder(companion) in placement.searched_folders(binary) or binary.facts.system == "windows":
        return False
    editable = [one for one in placement.binaries if one in placement.editable]
    included = [need.library for need in placement.graph.included if need.library and editable]
    return binary not in placement.graph.closure({*editable, *included})


def _about_chosen_stacks(placement: Placement) -> Iterator[str]:
    stacks, releases = placement.stacks, placement.suppliers.releases
    components = (stacks.component_of(need.name) for need in placement.graph.all_needs())
    linked = {component.stack for component in components if component}
    for stack in stacks.chosen:
        release, labelled = releases.release(stack), releases.labelled(stack)
        if stack not in linked:
            yield f"`--{stack.name}` was given, but the wheel links no library of {stack.title}"
        if labelled and None not in (*labelled, *release) and labelled != release:
            yield f"the wheel's local label says {stack.title} {labelled}, not {release}"


def _about_copies_releases(placement: Placement) -> Iterator[str]:
    for copy in placement.copies:
        component = placement.stacks.component_of(copy.plain_name)
        if not (component and component.has_stacks_versions and copy.source):
            continue
        wanted = placement.suppliers.releases.release(component.stack)
        actual = release_at(copy.source.place, component.stack)
        # A companion with the minor in its name tells where a loose folder does not.
        opened = {need.name for need in placement.graph.needs[copy] if need.relation == "dlopen"}
        templates = placement.stacks.rules_for(copy.plain_name).preload
        expected = {fill(template, major=wanted.major, minor=wanted.minor) for template in templates}
        lacks_companion = opened and not all(name and filter_names(opened, name) for name in expected)
        if wanted.minor is not None and (actual not in (None, wanted) or lacks_companion):
            yield f"`{copy.label}` is not from {component.stack.title} {wanted}"


def _hints(placement: Placement, left_out: tuple[LeftOut, ...]) -> Iterator[str]:
    suppliers, redundant = placement.suppliers, set()
    for copy in placement.copies:
        if component := placement.stacks.component_of(copy.plain_name):
            majors = suppliers.releases.majors_for(component, copy.plain_name)
            if requirement := requirement_on(component, majors, suppliers.requirements):
                redundant.add(requirement.name)
    if redundant:
        flags = " ".join(f"--drop-requires {name}" for name in sorted(redundant))
        yield f"The wheel now holds libraries that it also requires. To drop those requirements, add: {flags}"
    for copy in placement.copies:
        if copy in placement.renamed and placement.stacks.is_one_per_process(copy.plain_name):
            yield (
                f"`{copy.plain_name}` works best with one copy per process; "
                f"`--keep-name '{stem_of(copy.plain_name)}*'` lets other wheels share it"
            )
    if machines := sorted({need.name for need in placement.graph.all_needs() if need.reason is Reason.MACHINE}):
        yield f"Users must have {some_of(machines)} installed; `--include` would copy one all the same"
    if any(one.supplier == "excluded" for one in left_out):
        yield "The platform tag does not vouch for the excluded libraries"

"""What `bundle` tells the user: why it refuses, what it left out, and what deserves a second look."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wheelsmith.errors import MissingLibraryError, OptionError
from wheelsmith.graph import Binary, Graph
from wheelsmith.platforms.linux.loader import search_folders
from wheelsmith.resolve.resolver import GUESSED
from wheelsmith.resolve.search import Finder
from wheelsmith.resolve.sources import release_at
from wheelsmith.resolve.suppliers import WheelSupply
from wheelsmith.results import LeftOut
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.vendors.model import fill
from wheelsmith.vendors.releases import requirement_on
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.scan import Contents

_MOST_NAMED = 3


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + rest


def ensure_right_release(supply: WheelSupply, needs: Iterable[tuple[Binary, str]]) -> None:
    for binary, library in needs:
        if contradiction := supply.contradiction(library):
            raise OptionError(
                f"`{binary.label}` needs {contradiction}",
                hint="Pass the version that the wheel was built with, or `auto`",
            )


def ensure_nothing_missing(graph: Graph, finder: Finder, supply: WheelSupply) -> None:
    needers: dict[str, list[str]] = {}
    for binary, link in graph.edges():
        if link.supplier == "missing" and link.relation in ("needed", "dlopen"):
            needers.setdefault(link.name, []).append(binary.label)
    if not needers:
        return
    causes = []
    for name, labels in sorted(needers.items()):
        causes.append(f"`{name}` is missing, and {_some(labels)} need{'s' * (len(labels) == 1)} it")
        causes += [f"  skipped: {text}" for text in dict.fromkeys(finder.rejected.get(name, []))]
    searched = dict.fromkeys(label for name in sorted(needers) for label in finder.searched.get(name, []))
    components = [supply.stacks.component_of(name) for name in needers]
    hint = "Pass `--from <folder or wheel>`, or `--provided-by` if another wheel has it, or `--exclude` to leave it out"
    if any(component and component.has_wheels for component in components):
        hint = (
            "Pass `--from <folder or wheel>`, or `--fetch` to download the vendor's wheels, "
            "or `--mode link` to depend on them"
        )
    raise MissingLibraryError(*causes, f"searched: {', '.join(searched) or 'nowhere'}", hint=hint)


def with_advice(plan: Plan, arrangement: Arrangement, contents: Contents) -> Plan:
    links = (link for binary in arrangement.binaries for link in arrangement.graph.links[binary] if not link.target)
    left_out = {link.name: LeftOut(link.name, link.supplier, link.why) for link in links}
    plan = plan._replace(left_out=tuple(left_out[name] for name in sorted(left_out)))
    return plan.warning(*dict.fromkeys(_warnings(arrangement, contents))).hinting(*_hints(plan, arrangement))


def _warnings(arrangement: Arrangement, contents: Contents) -> Iterator[str]:
    architecture, libc = arrangement.graph.target
    if foreign := sorted(contents.binaries.keys() - {binary.label for binary in arrangement.own}):
        yield f"left alone, as not built for {architecture} with {libc or 'glibc'}: {_some(foreign)}"
    for binary in arrangement.binaries:
        member = arrangement.members[binary]
        if binary.facts.executable_stack and binary.facts.is_library and binary not in arrangement.stack_cleared:
            yield (
                f"`{member}` asks for an executable stack, so glibc 2.41 and later will not load it; "
                f"if it needs none, add `--clear-execstack {binary.plain_name if binary.source else member}`"
            )
        if binary.source and arrangement.is_editable(binary) and _has_checksum(binary):
            yield f"`{member}` is edited, so its FIPS self-test will fail; `--exclude` would use the system's copy"
        for link in arrangement.graph.links[binary]:
            if link.target and link.relation == "dlopen" and _is_on_its_own(binary, link.target, arrangement):
                yield f"`{member}` has no path to `{link.name}` and may not be edited, so load that library first"
            if link.target and link.why == GUESSED:
                yield f"`{member}` has no path to `{link.name}`, and gets `{link.target.label}`, {GUESSED}"
            if link.supplier == "missing":
                yield f"`{link.name}` was not found, and `{binary.plain_name}` opens it for some of its features"
    yield from _release_mismatches(arrangement)


def _is_on_its_own(binary: Binary, companion: Binary, arrangement: Arrangement) -> bool:
    """No file of the wheel loads the companion on this library's behalf."""
    if arrangement.folder(companion) in search_folders(binary.facts.linkage.search_path, arrangement.folder(binary)):
        return False
    editable = list(filter(arrangement.is_editable, arrangement.binaries))
    included = [link.target for link in arrangement.graph.included if link.target and editable]
    return binary not in arrangement.graph.closure({*editable, *included})


def _has_checksum(copy: Binary) -> bool:
    return any(
        Path(path).with_name(f".{Path(path).name}.hmac").exists()
        for path in (copy.label, copy.source and copy.source.real_path)
        if path
    )


def _release_mismatches(arrangement: Arrangement) -> Iterator[str]:
    supply = arrangement.supply
    linked = {supply.stacks.component_of(link.name) for link in arrangement.graph.every_link()}
    for stack in supply.chosen:
        release, labelled = supply.release(stack), supply.labelled(stack)
        if not linked & set(stack.components):
            yield f"`--{stack.name}` was given, but the wheel links no library of {stack.title}"
        if labelled and None not in (*labelled, *release) and labelled != release:
            yield f"the wheel's local label says {stack.title} {labelled}, not {release}"
    for copy in arrangement.copies:
        component = supply.stacks.component_of(copy.plain_name)
        if component and component.data.get("versions") == "release" and copy.source:
            release, actual = supply.release(component.stack), release_at(copy.source.place, component.stack)
            # A companion with the minor in its name tells where a loose folder does not.
            opened = [link.name for link in arrangement.graph.links[copy] if link.relation == "dlopen"]
            expected = {fill(name, **release._asdict()) for name in supply.stacks.rule("preload", copy.plain_name)}
            if release.minor is not None and (actual not in (None, release) or (opened and expected - set(opened))):
                yield f"`{copy.label}` is not from {component.stack.title} {release}"


def _hints(plan: Plan, arrangement: Arrangement) -> Iterator[str]:
    supply = arrangement.supply
    components = {copy.plain_name: supply.stacks.component_of(copy.plain_name) for copy in arrangement.copies}
    redundant = {
        requirement.name
        for name, component in components.items()
        if component
        and (requirement := requirement_on(component, supply.majors_for(component, name), supply.requirements))
    }
    if redundant:
        flags = " ".join(f"--drop-requires {name}" for name in sorted(redundant))
        yield f"The wheel now holds libraries that it also requires. To drop those requirements, add: {flags}"
    for copy in arrangement.copies:
        if arrangement.is_renamed(copy) and supply.stacks.listed("one-per-process", copy.plain_name):
            yield (
                f"`{copy.plain_name}` works best with one copy per process; "
                f"`--keep-name '{re.sub(r'[.]so.*', '*', copy.plain_name)}'` lets other wheels share it"
            )
    if any(left.supplier == "excluded" for left in plan.left_out):
        yield "The platform tag does not vouch for the excluded libraries"

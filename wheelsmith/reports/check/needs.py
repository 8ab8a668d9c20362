"""Rules on what the binaries need, as installed on a clean machine."""

import re
from collections.abc import Iterator

from wheelsmith.binary.names import folded, is_extension_module, plain_name, stem_of
from wheelsmith.graph import Binary, Need, Reason
from wheelsmith.platforms.windows.runtime import is_cxx_runtime
from wheelsmith.reports.check.findings import finding
from wheelsmith.resolve.installed import Installed
from wheelsmith.resolve.suppliers import Suppliers
from wheelsmith.resolve.unbound import Unbound
from wheelsmith.results import Finding
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.python_code import LOADS_BY_HAND, PythonCode
from wheelsmith.wheel.scheme import SITE

_MISSING = {"needed": "missing-library", "dlopen": "missing-companion"}


def findings(installed: Installed, code: PythonCode, unbound: list[Unbound]) -> Iterator[Finding]:
    for binary, need in installed.graph.edges():
        if contradiction := installed.suppliers.releases.contradiction(need.name):
            yield finding("wrong-release", f"`{binary.label}` needs {contradiction}", binary.label)
        if need.supplier == "python" and binary.facts.is_library and binary.facts.system != "windows":
            hint = "Link it with `-undefined dynamic_lookup` instead" if binary.facts.system == "macos" else None
            yield finding("links-libpython", f"`{binary.label}` needs `{need.name}`", binary.label, hint)
    yield from _unsupplied(installed)
    yield from _unreached(installed, code)
    for one in unbound:
        if one.doubt is None:
            yield from (finding("missing-symbol", cause, one.binary.label) for cause in one.causes())
    yield from _duplicate_runtimes(installed)


def _who(binaries: list[Binary]) -> str:
    return f"`{binaries[0].label}`" + (f" and {len(binaries) - 1} more" if len(binaries) > 1 else "")


def _unsupplied(installed: Installed) -> Iterator[Finding]:
    needers: dict[tuple[Need, str | None], list[Binary]] = {}
    for binary, need in installed.graph.edges():
        if need.supplier == "missing" and need.is_required:
            needers.setdefault((need, _likely_provider(binary, need, installed.suppliers)), []).append(binary)
    for (need, provider), binaries in needers.items():
        code, why = _MISSING[need.relation], need.why
        if is_cxx_runtime(need.name):
            code, why = "missing-runtime", "neither Windows nor Python has that"
        elif provider:
            code, why = "unverified-library", f"only {provider}, which it requires, can have it"
        verb = "need" if need.relation == "needed" else "open"
        ending = "s" if len(binaries) == 1 else ""
        yield finding(code, f"{_who(binaries)} {verb}{ending} `{need.name}`, and {why}", binaries[0].label)


def _likely_provider(binary: Binary, need: Need, suppliers: Suppliers) -> str | None:
    """A required project of unknown contents that the file's search path names, as `PyQt6/Qt6/lib` does PyQt6-Qt6."""
    if suppliers.stacks.component_of(need.name):
        return None
    given = {canonical(provider.name) for provider in suppliers.choices.providers}
    if binary.facts.system == "windows":
        # There is no path to tell, but the name may: `shiboken6.abi3.dll`, or `qt6core.dll` of PyQt6-Qt6.
        projects = (one.name for one in suppliers.requirements if canonical(one.name) not in given)
        return next((one for one in projects if need.name.startswith(canonical(one).rpartition("-")[2])), None)
    loader = suppliers.loader
    for folder in loader.path_for_name(need.name, binary, loader.search_path(binary)).folders:
        top, *rest = re.findall(r"[a-z0-9]+", folder.removeprefix(SITE).lower()) or [""]
        for project in (requirement.name for requirement in suppliers.requirements):
            first, *others = canonical(project).split("-")
            is_named = first == top and all(word in rest or word in need.name.lower() for word in others)
            if is_named and canonical(project) not in given and not suppliers.stacks.knows_distribution(project):
                return project
    return None


def _unreached(installed: Installed, python: PythonCode) -> Iterator[Finding]:
    """A library that something loads first needs no path, so this is an error only if nothing could."""
    failures = installed.unreached()
    # The libraries that some entry point reaches, each with those entry points.
    loaders: dict[Binary | None, set[Binary]] = {}
    for root, needs, _ in installed.graph.processes if failures else ():
        for need in (need for own in needs.values() for need in own if need.reason is Reason.ON_SEARCH_PATH):
            loaders.setdefault(need.library, set()).add(root)

    def may_be_preloaded(name: str, library: Binary, root: Binary) -> bool:
        # Python imports modules by itself, but loads a library only when it is told to.
        earlier = [one for one in loaders.get(library, set()) - {root} if one.may_be_module or not root.may_be_module]
        answers_to_it = name in (library.facts.linkage.soname, folded(library.file_name))
        if root.facts.system == "windows":
            # Whatever loads a DLL or starts a program may have set the search up for it.
            return answers_to_it and bool(earlier or is_extension_module(library.label) or not root.may_be_module)
        return answers_to_it and bool(earlier or is_extension_module(library.label) or python.mentions(LOADS_BY_HAND))

    needers: dict[tuple[str, str], dict[Binary, None]] = {}
    for binary, need, root in failures:
        is_lost = need.library is not None and not may_be_preloaded(need.name, need.library, root)
        code = _MISSING[need.relation] if is_lost else "unreachable-library"
        where = f"in the wheel as `{need.library.label}`" if need.library else need.why
        needers.setdefault((code, f"`{need.name}`, which is {where}"), {})[binary] = None
    for (code, what), (first, *others) in needers.items():
        yield finding(code, f"no search path leads from {_who([first, *others])} to {what}", first.label)


def _duplicate_runtimes(installed: Installed) -> Iterator[Finding]:
    graph, stacks = installed.graph, installed.suppliers.stacks
    # For each runtime, its copies: the member or outside name of each, and how to describe it.
    runtimes: dict[str, dict[str, str]] = {}
    for binary, needs in graph.needs.items():
        runtime = _runtime_of(binary.facts.linkage.soname or binary.file_name)
        is_forwarder = any(need.library and _runtime_of(need.name) == runtime for need in needs)
        if stacks.is_one_per_process(binary.plain_name) and not is_forwarder:
            runtimes.setdefault(runtime, {})[binary.label] = f"`{binary.label}`"
    sonames = {binary.facts.linkage.soname or folded(binary.file_name) for binary in graph.needs}
    outside = (need for _, need in graph.edges() if not need.library and need.supplier != "missing")
    for need in outside:
        brought = stacks.rules_for(need.name).loads if need.provided else ()
        for name in (need.name, *brought):
            if _runtime_of(name) in runtimes and "*" not in name and name not in sonames:
                runtimes[_runtime_of(name)][name] = f"the `{name}` from outside"
    for copies in runtimes.values():
        if len(copies) > 1:
            message = f"one process would load {' and '.join(copies.values())}"
            yield finding("duplicate-runtime", message, next(iter(copies)))


def _runtime_of(name: str) -> str:
    return stem_of(plain_name(name))

"""Rules on what the binaries need, as installed on a clean machine."""

import re
from collections.abc import Iterator
from functools import cache

from wheelsmith.graph import Binary, Link
from wheelsmith.limits import MIB
from wheelsmith.platforms.linux.loader import is_extension_module, search_folders
from wheelsmith.reports.check.findings import finding
from wheelsmith.resolve.installed import Installed
from wheelsmith.resolve.symbols import missing_symbols
from wheelsmith.results import Finding
from wheelsmith.vendors.model import plain_name
from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.scan import Contents
from wheelsmith.wheel.scheme import SITE

_MISSING = {"needed": "missing-library", "dlopen": "missing-companion"}
_LOADS_BY_HAND = re.compile(rb"CDLL|LoadLibrary|dlopen|load_library")


def findings(contents: Contents, installed: Installed) -> Iterator[Finding]:
    yield from _unsupplied(installed)
    yield from _unreached(contents, installed)
    yield from (finding("missing-symbol", str(one), one.binary.label) for one in missing_symbols(installed.graph, []))
    yield from _duplicate_runtimes(installed)


def _who(binaries: list[Binary]) -> str:
    return f"`{binaries[0].label}`" + (f" and {len(binaries) - 1} more" if binaries[1:] else "")


def _unsupplied(installed: Installed) -> Iterator[Finding]:
    needers: dict[tuple[str, Link], list[Binary]] = {}
    for binary, link in installed.graph.edges():
        if contradiction := installed.supply.contradiction(link.name):
            yield finding("wrong-release", f"`{binary.label}` needs {contradiction}", binary.label)
        if link.supplier == "python" and binary.facts.is_library:
            yield finding("links-libpython", f"`{binary.label}` needs `{link.name}`", binary.label)
        if link.supplier == "missing" and (code := _MISSING.get(link.relation)):
            if project := _likely_provider(binary, link, installed):
                code, link = "unverified-library", link._replace(why=f"only {project}, which it requires, can have it")
            needers.setdefault((code, link), []).append(binary)
    for (code, link), binaries in needers.items():
        verb = ("need" if link.relation == "needed" else "open") + "s" * (len(binaries) == 1)
        yield finding(code, f"{_who(binaries)} {verb} `{link.name}`, and {link.why}", binaries[0].label)


def _likely_provider(binary: Binary, link: Link, installed: Installed) -> str | None:
    """A required project of unknown contents that the file's search path names, as `PyQt6/Qt6/lib` does PyQt6-Qt6."""
    supply = installed.supply
    if supply.stacks.component_of(link.name):
        return None
    for folder in search_folders(binary.facts.linkage.search_path, binary.folder):
        top, *rest = re.findall(r"[a-z0-9]+", folder.removeprefix(SITE).lower()) or [""]
        for project in (requirement.name for requirement in supply.requirements):
            first, *others = canonical(project).split("-")
            is_named = first == top and all(word in rest or word in link.name.lower() for word in others)
            if is_named and not supply.knows_contents_of(project):
                return project
    return None


def _unreached(contents: Contents, installed: Installed) -> Iterator[Finding]:
    """A library that something loads first needs no path, so this is an error only if nothing could."""
    failures = installed.unreached()
    failing = set(failures)
    loaded = {link.target for binary, link in installed.graph.edges() if (binary, link) not in failing}

    @cache
    def has_preloading_code() -> bool:
        entries = contents.wheel.entries
        sources = (name for name in entries.keys() - contents.damaged.keys() if name.endswith(".py"))
        return any(_LOADS_BY_HAND.search(entries[name].read_all()) for name in sources if entries[name].size < MIB)

    def may_be_preloaded(name: str, target: Binary) -> bool:
        answers = name in (target.facts.linkage.soname, target.file_name)
        return answers and (target in loaded or is_extension_module(target.label) or has_preloading_code())

    grouped: dict[tuple[str, str], list[Binary]] = {}
    for binary, link in failures:
        target = link.target
        code = _MISSING[link.relation] if target and not may_be_preloaded(link.name, target) else "unreachable-library"
        where = f"in the wheel as `{target.label}`" if target else link.why
        grouped.setdefault((code, f"`{link.name}`, which is {where}"), []).append(binary)
    for (code, what), binaries in grouped.items():
        yield finding(code, f"no search path leads from {_who(binaries)} to {what}", binaries[0].label)


def _duplicate_runtimes(installed: Installed) -> Iterator[Finding]:
    graph, stacks = installed.graph, installed.supply.stacks
    copies: dict[str, dict[str, str]] = {}
    for binary, links in graph.links.items():
        soname = binary.facts.linkage.soname or binary.file_name
        is_forwarder = any(link.target and _stem(link.name) == _stem(soname) for link in links)
        if stacks.listed("one-per-process", binary.plain_name) and not is_forwarder:
            copies.setdefault(_stem(soname), {})[binary.label] = f"`{binary.label}`"
    sonames = {binary.facts.linkage.soname for binary in graph.links}
    for _, link in graph.edges():
        theirs = [link.name, *(stacks.rule("loads", link.name) if link.provision else ())] if not link.target else []
        for name in theirs:
            if _stem(name) in copies and "*" not in name and name not in sonames and link.supplier != "missing":
                copies[_stem(name)][name] = f"the `{name}` from outside"
    for found in copies.values():
        if len(found) > 1:
            yield finding(
                "duplicate-runtime", f"one process would load {' and '.join(found.values())}", next(iter(found))
            )


def _stem(name: str) -> str:
    return plain_name(name).partition(".so")[0]

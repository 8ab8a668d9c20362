"""Rules on the ELF files, as installed on a clean machine."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from wheelsmith.contents import LIBRARY_NAME, Contents
from wheelsmith.jobs.check.findings import finding
from wheelsmith.limits import MIB
from wheelsmith.linking.graph import Binary, Link
from wheelsmith.linking.installed import Installed
from wheelsmith.linking.loader import ORIGIN, is_extension_module, search_folders
from wheelsmith.linking.places import is_stub_path
from wheelsmith.linking.stacks import plain_name
from wheelsmith.linking.symbols import missing_symbols
from wheelsmith.linking.verdict import Judge
from wheelsmith.results import Finding
from wheelsmith.wheel.filename import canonical
from wheelsmith.wheel.layout import SITE, installed_path
from wheelsmith.wheel.platform_tags import parse_linux_tag

_OTHER_SYSTEMS = (".dll", ".pyd", ".dylib", ".exe")
_LARGEST_STUB = 2 * MIB


def findings(contents: Contents, installed: Installed, check_isa: bool) -> Iterator[Finding]:
    tags = contents.wheel.name.tags.platform
    if not any(map(parse_linux_tag, tags)):
        yield from _tagged_for_another_system(contents, tags)
        return
    judge = Judge(installed.graph, check_isa)
    objections = {tag: objection for tag in sorted(tags) if (objection := judge.objection_to(tag))}
    for objection in dict.fromkeys(objections.values()):
        false = [tag for tag, text in objections.items() if text == objection]
        yield finding("false-tag", f"{'.'.join(false)} is false: {objection}")
    yield from _unsupplied(installed)
    yield from _unreached(contents, installed)
    yield from (finding("missing-symbol", str(one), one.binary.label) for one in missing_symbols(installed.graph, []))
    for binary in installed.graph.links:
        yield from _file_faults(binary, contents, installed)
    yield from _duplicate_runtimes(installed)


def _tagged_for_another_system(contents: Contents, tags: frozenset[str]) -> Iterator[Finding]:
    """A wheel may carry helpers for every system and choose at run time. A module for Linux alone is a mistake."""
    carries_others = any(name.endswith(_OTHER_SYSTEMS) for name in contents.wheel.entries)
    for name, facts in contents.binaries.items():
        if facts.is_library and LIBRARY_NAME.search(name) and not carries_others:
            yield finding(
                "false-tag",
                f"{'.'.join(sorted(tags))} is false: `{name}` is built for Linux on {facts.architecture}",
                name,
            )
            return


def _unsupplied(installed: Installed) -> Iterator[Finding]:
    graph = installed.graph
    needers: dict[tuple[str, Link], list[Binary]] = {}
    for binary, link in graph.edges():
        if contradiction := installed.supply.contradiction(link.name):
            yield finding("wrong-release", f"`{binary.label}` needs {contradiction}", binary.label)
        if link.supplier == "python" and binary.facts.is_library:
            yield finding("links-libpython", f"`{binary.label}` needs `{link.name}`", binary.label)
        if link.supplier == "missing" and link.relation in ("needed", "dlopen"):
            code = "missing-library" if link.relation == "needed" else "missing-companion"
            if project := _likely_provider(binary, link, installed):
                code, link = "unverified-library", link._replace(why=f"only {project}, which it requires, can have it")
            needers.setdefault((code, link), []).append(binary)
    for (code, link), (first, *others) in needers.items():
        who = f"`{first.label}`" + (f" and {len(others)} more" if others else "")
        verb = ("need" if link.relation == "needed" else "open") + "s" * (not others)
        yield finding(code, f"{who} {verb} `{link.name}`, and {link.why}", first.label)


def _likely_provider(binary: Binary, link: Link, installed: Installed) -> str | None:
    """A required project that the file's search path names, as `PyQt6/Qt6/lib` does PyQt6-Qt6."""
    if installed.supply.stacks.component_of(link.name):
        return None
    for folder in search_folders(binary.facts.links.search_path, binary.folder):
        top, *rest = re.findall(r"[a-z0-9]+", folder.removeprefix(SITE).lower()) or [""]
        for requirement in installed.supply.requirements:
            first, *others = canonical(requirement.name).split("-")
            if first == top and all(word in rest or word in link.name.lower() for word in others):
                return requirement.name
    return None


def _unreached(contents: Contents, installed: Installed) -> Iterator[Finding]:
    """A library that something loads first needs no path, so this is an error only if nothing could."""
    failures = installed.unreached()
    failing = set(failures)
    loaded = {link.target or link.name for binary, link in installed.graph.edges() if (binary, link) not in failing}
    entries = contents.wheel.entries

    @cache
    def preloading_code() -> list[bytes]:
        sources = (
            entry.read_all()
            for name, entry in entries.items()
            if name.endswith(".py") and entry.size < MIB and name not in contents.damaged
        )
        return [source for source in sources if re.search(rb"CDLL|LoadLibrary|dlopen|load_library", source)]

    grouped: dict[tuple[str, str], list[Binary]] = {}
    for binary, link in failures:
        target = link.target
        answers = target is None or target.facts.links.soname == link.name or target.file_name == link.name
        may_work = target is None or (
            answers and (target in loaded or is_extension_module(target.label) or preloading_code())
        )
        code = (
            "unreachable-library"
            if may_work
            else "missing-library"
            if link.relation == "needed"
            else "missing-companion"
        )
        where = f"is in the wheel as `{target.label}`" if target else f"is {link.why}"
        grouped.setdefault((code, f"`{link.name}`, which {where}"), []).append(binary)
    for (code, what), (first, *others) in grouped.items():
        who = f"`{first.label}`" + (f" and {len(others)} more" if others else "")
        yield finding(code, f"no search path leads from {who} to {what}", first.label)


def _file_faults(binary: Binary, contents: Contents, installed: Installed) -> Iterator[Finding]:
    name, facts, stacks = binary.label, binary.facts, installed.supply.stacks
    if facts.is_library and stacks.listed("driver", binary.plain_name):
        yield finding("bundled-driver", f"`{name}` is part of the GPU driver", name)
    elif stacks.component_of(binary.plain_name) and _is_stub(binary):
        yield finding("bundled-stub", f"`{name}` is a link-time stub", name)
    if facts.misaligned:
        yield finding("misaligned-segment", f"`{name}` has a segment whose offset and address disagree", name)
    if facts.executable_stack and facts.is_library:
        yield finding("executable-stack", f"`{name}` asks for an executable stack, which glibc 2.41 refuses", name)
    # Nobody but the vendor may mend a vendor's file.
    if not stacks.is_unmodified(binary.file_name):
        for entry in facts.links.search_path:
            if not ORIGIN.match(entry) and not (entry.startswith("/") and _is_for_system_stack(binary, installed)):
                what = (
                    f"the build machine's path `{entry}`" if entry.startswith("/") else f"the relative entry `{entry}`"
                )
                yield finding(
                    "unsafe-rpath",
                    f"`{name}` searches {what if entry else 'the current folder, by an empty entry'}",
                    name,
                )
    for tree in stacks.data_trees(binary.plain_name):
        folder = posixpath.normpath(f"{binary.folder}/{tree.path}") + "/"
        if not tree.optional and not any(
            installed_path(member).startswith(folder) for member in contents.wheel.entries
        ):
            yield finding("missing-data", f"`{name}` reads `{tree.path}`, which the wheel does not have", name)


def _is_for_system_stack(binary: Binary, installed: Installed) -> bool:
    return any(link.supplier == "user" for link in installed.graph.links[binary])


def _is_stub(binary: Binary) -> bool:
    is_small = binary.blob.size < _LARGEST_STUB
    return is_small and (is_stub_path(binary.label) or b"stub version of" in binary.blob.read_all())


def _duplicate_runtimes(installed: Installed) -> Iterator[Finding]:
    graph, stacks = installed.graph, installed.supply.stacks
    copies: dict[str, dict[str, str]] = {}
    for binary, links in graph.links.items():
        soname = binary.facts.links.soname or binary.file_name
        is_forwarder = any(link.target and _stem(link.name) == _stem(soname) for link in links)
        if stacks.listed("one-per-process", binary.plain_name) and not is_forwarder:
            copies.setdefault(_stem(soname), {})[binary.label] = f"`{binary.label}`"
    sonames = {binary.facts.links.soname for binary in graph.links}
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

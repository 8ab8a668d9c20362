"""Rules on the platform tag and on each ELF file."""

import posixpath
from collections.abc import Iterator

from wheelsmith.binary.model import Fault
from wheelsmith.graph import Binary
from wheelsmith.limits import MIB
from wheelsmith.places import is_stub_path
from wheelsmith.platforms.linux.loader import ORIGIN
from wheelsmith.platforms.linux.tags import parse_linux_tag
from wheelsmith.platforms.linux.verdict import Judge, objection_to_other_systems
from wheelsmith.reports.check import needs
from wheelsmith.reports.check.findings import finding
from wheelsmith.resolve.installed import Installed
from wheelsmith.results import Finding
from wheelsmith.wheel.scan import Contents
from wheelsmith.wheel.scheme import installed_path

_LARGEST_STUB = 2 * MIB


def findings(contents: Contents, installed: Installed, check_isa: bool) -> Iterator[Finding]:
    tags = contents.wheel.name.tags.platform
    if not any(map(parse_linux_tag, tags)):
        if found := objection_to_other_systems(contents):
            member, reason = found
            yield finding("false-tag", f"{'.'.join(sorted(tags))} is false: {reason}", member)
        return
    judge = Judge(installed.graph, check_isa)
    objections = {tag: objection for tag in sorted(tags) if (objection := judge.objection_to(tag))}
    for objection in dict.fromkeys(objections.values()):
        false = [tag for tag, text in objections.items() if text == objection]
        yield finding("false-tag", f"{'.'.join(false)} is false: {objection}", hint=judge.advice(judge.best(tags)))
    yield from needs.findings(contents, installed)
    for binary in installed.graph.links:
        yield from _file_faults(binary, contents, installed)


def _file_faults(binary: Binary, contents: Contents, installed: Installed) -> Iterator[Finding]:
    name, facts, stacks = binary.label, binary.facts, installed.supply.stacks
    if facts.is_library and stacks.listed("driver", binary.plain_name):
        yield finding("bundled-driver", f"`{name}` is part of the GPU driver", name)
    elif stacks.component_of(binary.plain_name) and _is_stub(binary):
        yield finding("bundled-stub", f"`{name}` is a link-time stub", name)
    for fault in facts.faults[:1]:
        yield finding(
            "misaligned-segment" if fault is Fault.MISALIGNED else "unloadable", f"`{name}` {fault.value}", name
        )
    if facts.executable_stack and facts.is_library:
        yield finding("executable-stack", f"`{name}` asks for an executable stack, which glibc 2.41 refuses", name)
    # Nobody but the vendor may mend a vendor's file.
    if not stacks.is_unmodified(binary.file_name):
        for entry in facts.linkage.search_path:
            if not ORIGIN.match(entry) and not (entry.startswith("/") and _is_for_system_stack(binary, installed)):
                yield finding("unsafe-rpath", f"`{name}` searches {_described(entry)}", name)
    for tree in stacks.data_trees(binary.plain_name):
        folder = posixpath.normpath(f"{binary.folder}/{tree.path}") + "/"
        if not tree.optional and not any(
            installed_path(member).startswith(folder) for member in contents.wheel.entries
        ):
            yield finding("missing-data", f"`{name}` reads `{tree.path}`, which the wheel does not have", name)


def _described(entry: str) -> str:
    if entry.startswith("/"):
        return f"the build machine's path `{entry}`"
    return f"the relative entry `{entry}`" if entry else "the current folder, by an empty entry"


def _is_for_system_stack(binary: Binary, installed: Installed) -> bool:
    return any(link.supplier == "user" for link in installed.graph.links[binary])


def _is_stub(binary: Binary) -> bool:
    is_small = binary.blob.size < _LARGEST_STUB
    return is_small and (is_stub_path(binary.label) or b"stub version of" in binary.blob.read_all())

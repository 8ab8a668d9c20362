"""Which platform tags are true of a set of binaries, and what makes the others false."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.graph import Binary, Graph
from wheelsmith.platforms.linux.policy import Policy, is_libc, libc_of, policies, policy_of
from wheelsmith.platforms.linux.tags import Libc, parse_linux_tag
from wheelsmith.wheel.scan import LIBRARY_NAME, Contents

_FIRST_WITH_PACKED_RELOCATIONS = {"glibc": (2, 36), "musl": (1, 2)}
# Python builds stopped defining these, so a module that wants them loads on none of the tag's machines.
_UNPORTABLE_PYTHON_SYMBOLS = frozenset({"PyFPE_jbuf", "PyFPE_dummy", "PyFPE_counter"})

# A plain `linux_*` tag names the kernel's machine, which runs these binaries too.
_KERNELS = {"armel": "armv7l", "mips": "mips64", "sparc": "sparc64"}
_OTHER_SYSTEMS = (".dll", ".pyd", ".dylib", ".exe")


class Verdict(NamedTuple):
    """The most portable true policy, if any, and what rules out the next one."""

    policy: Policy | None
    reason: str | None


class Judge:
    def __init__(self, graph: Graph, check_isa: bool = True) -> None:
        self._graph, self._check_isa = graph, check_isa
        self.architecture = graph.target.architecture
        self._machine = "soft-float Arm" if self.architecture == "armel" else self.architecture
        is_musl = any(libc_of(binary.label, binary.facts) == "musl" for binary in graph.links)
        self.libc: Libc = graph.target.libc or ("musl" if is_musl else "glibc")
        self._system = {
            binary: {link.name for link in links if link.supplier == "system"} for binary, links in graph.links.items()
        }

    def best(self, claimed: frozenset[str] = frozenset()) -> Verdict:
        candidates = policies(self.architecture, self.libc)
        if self.libc == "musl":
            # musl has no symbol versions, so only the builder can vouch for an older release.
            vouched = [policy for policy in candidates if claimed & set(policy.tags)]
            candidates = [*vouched, *candidates[-1:]]
        reason = None if candidates else f"no {self.libc} policy exists for {self._machine}"
        for policy in candidates:
            objection = self._objection(policy)
            if objection is None:
                return Verdict(policy, reason)
            reason = objection
        return Verdict(None, reason)

    def objection_to(self, tag: str) -> str | None:
        """Why a Linux tag is false; None if it is true, or no Linux tag."""
        claim = parse_linux_tag(tag)
        if claim is None or not self._graph.links:
            return None
        if claim.libc is None and claim.architecture in (self.architecture, _KERNELS.get(self.architecture)):
            return None
        if claim.libc is None or claim.architecture != self.architecture:
            return f"{_who(next(iter(self._graph.links)))} is built for {self._machine}"
        if policy := policy_of(claim):
            return self._objection(policy)
        oldest = next(iter(policies(claim.architecture, claim.libc)), None)
        return f"the oldest tag for {claim.architecture} is {oldest.tags[0]}" if oldest else None

    def advice(self, verdict: Verdict) -> str:
        """What to do about a false tag."""
        if verdict.policy:
            return (
                f"The most portable true tag is {verdict.policy.tags[0]}, which `wheelsmith retag --platform-tag auto` "
                "sets; for an older one, build on an older system"
            )
        if self._check_isa and any(binary.facts.isa_level > 1 for binary in self._graph.links):
            return "Build for plain x86-64, or pass `--disable-isa-ext-check` if all your users have such a processor"
        return "No portable tag is true of these binaries: change the build, or keep a `linux_*` tag"

    def _objection(self, policy: Policy) -> str | None:
        """The gravest one: that is the newest symbol version, which tells which tag would do."""
        found = ((rank, binary, text) for binary in self._graph.links for rank, text in self._faults(binary, policy))
        worst = max(found, key=lambda fault: fault[0], default=None)
        return f"{_who(worst[1])} {worst[2]}" if worst else None

    def _faults(self, binary: Binary, policy: Policy) -> Iterator[tuple[tuple[int, ...], str]]:
        facts, system = binary.facts, self._system[binary]
        if (libc := libc_of(binary.label, facts)) not in (None, policy.libc):
            yield (100,), f"is built against {libc}"
        known = policies(self.architecture, policy.libc)
        for library, version, symbols in facts.imports.versioned:
            family, _, number = version.partition("_")
            if library in system and number not in policy.symbol_versions.get(family, [number]):
                first = next((p.version for p in known if number in p.symbol_versions.get(family, ())), (99, 0))
                what = f"{symbols[0]}@{version}" if symbols else version
                rank = (*first, family == "GLIBC", *map(int, re.findall(r"\d{1,9}", number)))
                yield rank, f"needs `{what}` from `{library}`"
        for library in sorted(system):
            if library not in policy.libraries and (library in known[-1].libraries or not is_libc(library)):
                yield (0,), f"needs `{library}`, which {policy.tags[0]} does not promise"
            if forbidden := policy.forbidden_symbols.get(library):
                imported = (s for need in facts.imports.versioned if need.library == library for s in need.symbols)
                for symbol in sorted({*facts.imports.unversioned, *imported}.intersection(forbidden)):
                    yield (0,), f"needs `{symbol}` from `{library}`, which not every such system has"
        for symbol in sorted(_UNPORTABLE_PYTHON_SYMBOLS.intersection(facts.imports.unversioned)):
            yield (99,), f"needs `{symbol}`, which Python does not define"
        if facts.packed_relocations and policy.version < (first := _FIRST_WITH_PACKED_RELOCATIONS[policy.libc]):
            yield first, "uses packed relocations (DT_RELR)"
        if self._check_isa and facts.isa_level > 1:
            yield (99,), f"needs an x86-64-v{facts.isa_level} processor"


def objection_to_other_systems(contents: Contents) -> tuple[str, str] | None:
    """The member that makes a wheel with no Linux tag wrong, and why.

    A wheel may carry helpers for every system and choose at run time. A module for Linux alone is a mistake.
    """
    if any(name.endswith(_OTHER_SYSTEMS) for name in contents.wheel.entries):
        return None
    for name, facts in contents.binaries.items():
        if facts.is_library and LIBRARY_NAME.search(name):
            return name, f"`{name}` is built for Linux on {facts.architecture}"
    return None


def _who(binary: Binary) -> str:
    *needers, _ = binary.chain()
    way = " -> ".join(link.label if link.source is None else link.file_name for link in binary.chain())
    return f"`{binary.label}` (through {way})" if needers else f"`{binary.label}`"

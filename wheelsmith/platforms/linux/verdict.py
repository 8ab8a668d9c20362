"""Which platform tags are true of a graph, and what makes the others false."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wheelsmith.binary.model import Facts, Libc
from wheelsmith.errors import PlatformTagError
from wheelsmith.graph import Binary, Graph
from wheelsmith.platforms.judge import BestTags, Judge, who
from wheelsmith.platforms.linux.loader import variant_of
from wheelsmith.platforms.linux.policy import Policy, is_libc, libc_of, policies, policy_of
from wheelsmith.platforms.linux.tags import parse_linux_tag

_FIRST_WITH_PACKED_RELOCATIONS = {"glibc": (2, 36), "musl": (1, 2)}
# Python builds stopped defining these, so a module that wants them loads on none of the tag's machines.
_UNPORTABLE_PYTHON_SYMBOLS = frozenset({"PyFPE_jbuf", "PyFPE_dummy", "PyFPE_counter"})
# A plain `linux_*` tag names the kernel's machine, which runs these binaries too.
_KERNELS = {"armel": "armv7l", "mips": "mips64", "sparc": "sparc64"}
# The gravity of an objection that no version number expresses.
_SLIGHT, _PAST_ANY_VERSION, _WRONG_LIBC = (0,), (99,), (100,)


class Verdict(NamedTuple):
    """The most portable true policy, if there is one, and the objection to the next more portable.

    `library` is the system library that the objection is about, if a copy of it would do away with that.
    """

    policy: Policy | None
    reason: str | None
    library: str | None = None

    @property
    def way_out(self) -> str | None:
        if self.library is None:
            return None
        return f"For a more portable tag, `bundle --include {self.library}` ships a renamed copy of that library"


class _Objection(NamedTuple):
    """What a binary does against a policy. `gravity` starts with the first libc version that would allow it."""

    gravity: tuple[int, ...]
    text: str
    library: str | None = None


class LinuxJudge(Judge):
    """Judges by the policies."""

    def __init__(self, graph: Graph, check_isa: bool = True) -> None:
        self._graph, self._check_isa, self._architecture = graph, check_isa, graph.platform.architecture
        self._machine = "soft-float Arm" if self._architecture == "armel" else self._architecture
        is_musl = any(libc_of(binary.label, binary.facts) == "musl" for binary in graph.needs)
        self._libc: Libc = graph.platform.libc or ("musl" if is_musl else "glibc")
        self._from_system = {
            binary: {need.name for need in needs if need.supplier == "system"} for binary, needs in graph.needs.items()
        }

    def best(self, claimed: frozenset[str] = frozenset()) -> Verdict:
        """Find the most portable true policy. `claimed` are the tags that the builder vouches for."""
        candidates = policies(self._architecture, self._libc)
        if self._libc == "musl":
            # musl has no symbol versions, so only the builder can vouch for an older release.
            vouched = [policy for policy in candidates if claimed & set(policy.tags)]
            candidates = [*vouched, *candidates[-1:]]
        verdict = Verdict(None, None if candidates else f"no {self._libc} policy exists for {self._machine}")
        for policy in candidates:
            objection = self._gravest_objection(policy)
            if objection is None:
                return verdict._replace(policy=policy)
            verdict = Verdict(None, objection.text, objection.library)
        return verdict

    def best_tags(self, claimed: frozenset[str]) -> BestTags:
        verdict = self.best(claimed)
        return BestTags(verdict.policy.tags if verdict.policy else (), verdict.reason)

    def advice_for(self, claimed: frozenset[str]) -> str:
        return self.advice(self.best(claimed))

    def true_tags(self, verdict: Verdict) -> tuple[str, ...]:
        """The tags of a verdict's policy. To have none is an error."""
        if verdict.policy is None:
            raise PlatformTagError(
                f"no manylinux or musllinux tag is true: {verdict.reason}", hint=self.advice(verdict)
            )
        return verdict.policy.tags

    def objection_to(self, tag: str) -> str | None:
        claim = parse_linux_tag(tag)
        if claim is None or not self._graph.needs:
            return None
        if claim.libc is None and claim.architecture in (self._architecture, _KERNELS.get(self._architecture)):
            return None
        if claim.libc is None or claim.architecture != self._architecture:
            return f"{who(next(iter(self._graph.needs)))} is built for {self._machine}"
        if policy := policy_of(claim):
            objection = self._gravest_objection(policy)
            return objection.text if objection else None
        known = policies(claim.architecture, claim.libc)
        return f"the oldest tag for {claim.architecture} is {known[0].tags[0]}" if known else None

    def advice(self, verdict: Verdict) -> str:
        if verdict.policy:
            return (
                f"The most portable true tag is {verdict.policy.tags[0]}, which `wheelsmith retag --platform-tag auto` "
                f"sets. {verdict.way_out or 'For an older one, build on an older system'}"
            )
        if verdict.way_out:
            return verdict.way_out
        if self._check_isa and any(map(_needs_newer_processor, self._graph.needs)):
            return "Build for plain x86-64, or pass `--disable-isa-ext-check` if all your users have such a processor"
        return "No portable tag is true of these binaries: change the build, or keep a `linux_*` tag"

    def _gravest_objection(self, policy: Policy) -> _Objection | None:
        """That is mostly the newest symbol version, which tells the user which tag would do."""
        found = [(objection, binary) for binary in self._graph.needs for objection in self._objections(binary, policy)]
        if not found:
            return None
        objection, binary = max(found, key=lambda pair: pair[0].gravity)
        return objection._replace(text=f"{who(binary)} {objection.text}")

    def _objections(self, binary: Binary, policy: Policy) -> Iterator[_Objection]:
        facts = binary.facts
        if (libc := libc_of(binary.label, facts)) not in (None, policy.libc):
            yield _Objection(_WRONG_LIBC, f"is built against {libc}")
        known = policies(self._architecture, policy.libc)
        yield from _newer_symbol_versions(facts, self._from_system[binary], policy, known)
        yield from _unpromised_libraries(facts, self._from_system[binary], policy, known[-1])
        for symbol in sorted(_UNPORTABLE_PYTHON_SYMBOLS.intersection(facts.imports.unversioned)):
            yield _Objection(_PAST_ANY_VERSION, f"needs `{symbol}`, which Python does not define")
        if facts.packed_relocations and policy.version < (first := _FIRST_WITH_PACKED_RELOCATIONS[policy.libc]):
            yield _Objection(first, "uses packed relocations (DT_RELR)")
        if self._check_isa and _needs_newer_processor(binary):
            yield _Objection(_PAST_ANY_VERSION, f"needs an x86-64-v{facts.isa_level} processor")


def _needs_newer_processor(binary: Binary) -> bool:
    """The loader takes a file from `glibc-hwcaps/x86-64-v3` only on such a processor."""
    variant = variant_of(binary.label)
    level = re.fullmatch(r"x86-64-v(\d)", variant[1]) if variant else None
    return binary.facts.isa_level > (int(level[1]) if level else 1)


def _newer_symbol_versions(facts: Facts, system: set[str], policy: Policy, known: list[Policy]) -> Iterator[_Objection]:
    for library, version, symbols in facts.imports.versioned:
        family, _, number = version.partition("_")
        if library in system and family in policy.symbol_versions and number not in policy.symbol_versions[family]:
            allowing = (one.version for one in known if number in one.symbol_versions.get(family, ()))
            first = next(allowing, (*_PAST_ANY_VERSION, 0))
            # Of those that the same policy allows, glibc's own and then the newest are the most telling.
            gravity = (*first, family == "GLIBC", *map(int, re.findall(r"\d{1,9}", number)))
            what = f"{symbols[0]}@{version}" if symbols else version
            yield _Objection(gravity, f"needs `{what}` from `{library}`", _if_copyable(library))


def _unpromised_libraries(facts: Facts, system: set[str], policy: Policy, newest: Policy) -> Iterator[_Objection]:
    for library in sorted(system):
        if library not in policy.libraries and (library in newest.libraries or not is_libc(library)):
            yield _Objection(
                _SLIGHT, f"needs `{library}`, which {policy.tags[0]} does not promise", _if_copyable(library)
            )
        if forbidden := policy.forbidden_symbols.get(library):
            versioned = (name for need in facts.imports.versioned if need.library == library for name in need.symbols)
            for symbol in sorted({*facts.imports.unversioned, *versioned}.intersection(forbidden)):
                text = f"needs `{symbol}` from `{library}`, which not every such system has"
                yield _Objection(_SLIGHT, text, _if_copyable(library))


def _if_copyable(library: str) -> str | None:
    return None if is_libc(library) else library

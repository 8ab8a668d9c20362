"""`retag`: new platform tags, checked against the binaries."""

import re

from wheelsmith.errors import OptionError, PlatformTagError
from wheelsmith.options.commands import RetagOptions, SupplyOptions
from wheelsmith.pipeline import Job
from wheelsmith.platforms.linux.tags import is_for_older_arm, parse_linux_tag
from wheelsmith.run import Run
from wheelsmith.steps.identity import changed_tags
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.scan import Contents


class Retag(Job):
    verb = "retag"

    def __init__(self, options: RetagOptions, run: Run) -> None:
        super().__init__(options, run)
        self._change, self._check_isa = options.platform_tag, not options.disable_isa_ext_check
        adds = self._change is not None and not self._change.startswith("-")
        self._asked = changed_tags(frozenset(), self._change, "--platform-tag") if adds else frozenset()
        for tag in self._asked:
            if re.search("linu|^many|^musl", tag) and parse_linux_tag(tag) is None:
                raise OptionError(f"`{tag}` is not a Linux platform tag", hint="Write it as `manylinux_2_28_x86_64`")
        self.reads_elf = self._change == "auto" or (adds and not options.no_verify)

    def apply(self, plan: Plan, contents: Contents) -> Plan:
        old = plan.name.tags.platform
        new = old if self._change == "auto" else changed_tags(old, self._change, "--platform-tag")
        if self.reads_elf and contents.binaries:
            plan, new = self._judged(plan, contents, new)
        return plan.on_platforms(new)

    def _judged(self, plan: Plan, contents: Contents, tags: frozenset[str]) -> tuple[Plan, frozenset[str]]:
        # Imported here so that a plain retag does not pay for the resolver.
        from wheelsmith.platforms.linux.verdict import Judge, objection_to_other_systems
        from wheelsmith.resolve.installed import resolve_installed
        from wheelsmith.resolve.suppliers import Supply

        is_for_linux = any(map(parse_linux_tag, tags))
        if not is_for_linux and not (self._change == "auto" and "any" in tags):
            if objection := objection_to_other_systems(contents):
                raise PlatformTagError(f"{'.'.join(sorted(tags))} would be false: {objection[1]}")
            return plan, tags
        installed = resolve_installed(contents, Supply(SupplyOptions()), self.run)
        assert installed
        judge = Judge(installed.graph, self._check_isa)
        verdict = judge.best(tags)
        if self._change != "auto":
            asked = self._asked
            for tag in sorted(asked):
                if reason := judge.objection_to(tag):
                    raise PlatformTagError(f"{tag} would be false: {reason}", hint=judge.advice(verdict))
        elif verdict.policy is None:
            raise PlatformTagError(
                f"no manylinux or musllinux tag is true: {verdict.reason}", hint=judge.advice(verdict)
            )
        else:
            kept = {tag for tag in tags if is_for_older_arm(tag) and not judge.objection_to(tag)}
            asked = tags = frozenset({*verdict.policy.tags, *kept})
        missing = {
            link.name for _, link in installed.graph.edges() if link.supplier == "missing" and link.relation == "needed"
        }
        if missing and not all(tag.startswith("linux_") for tag in asked):
            plan = plan.warning(f"the tag holds only where these are installed too: {', '.join(sorted(missing))}")
        return plan, tags

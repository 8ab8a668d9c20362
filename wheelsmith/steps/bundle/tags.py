"""The platform tags of a bundled wheel."""

from wheelsmith.errors import OptionError, PlatformTagError
from wheelsmith.graph import Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.platforms.linux.policy import policy_of
from wheelsmith.platforms.linux.tags import is_for_older_arm, parse_linux_tag
from wheelsmith.platforms.linux.verdict import Judge
from wheelsmith.wheel.draft import Plan


def parse_plat(text: str | None) -> str | None:
    if text is None or text == "auto":
        return None
    if parse_linux_tag(text) is None:
        raise OptionError(f"`--plat {text}` is not a Linux platform tag", hint="Write it as `manylinux_2_28_x86_64`")
    return text


def with_platform_tags(plan: Plan, graph: Graph, plat: str | None, options: BundleOptions) -> Plan:
    judge, old = Judge(graph, check_isa=not options.disable_isa_ext_check), plan.name.tags.platform
    verdict = judge.best(old | {plat or ""})
    best = set(verdict.policy.tags) if verdict.policy else set()
    if plat:
        if not options.no_verify and (objection := judge.objection_to(plat)):
            raise PlatformTagError(f"{plat} cannot be met: {objection}", hint=judge.advice(verdict))
        claim = parse_linux_tag(plat)
        policy = claim and policy_of(claim)
        is_better = policy and verdict.policy and verdict.policy.version < policy.version
        new = {plat, *(policy.tags if policy else ())} | (best if is_better and not options.only_plat else set())
    elif best or options.no_update_tags:
        new = best
    else:
        raise PlatformTagError(f"no manylinux or musllinux tag is true: {verdict.reason}", hint=judge.advice(verdict))
    if options.no_update_tags:
        return plan
    for tag in sorted(old - new):
        if tag == "any":
            plan = plan._replace(wheel_file=plan.wheel_file.with_values("Root-Is-Purelib", ["false"]))
        elif objection := judge.objection_to(tag):
            plan = plan.warning(f"the tag {tag} is dropped: {objection}")
        elif is_for_older_arm(tag) or not tag.startswith("linux_"):
            new.add(tag)
    return plan.on_platforms(frozenset(new))

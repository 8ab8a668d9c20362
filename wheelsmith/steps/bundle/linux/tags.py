"""The platform tags of a bundled wheel."""

from wheelsmith.errors import PlatformTagError
from wheelsmith.graph import Graph
from wheelsmith.options.commands import BundleOptions
from wheelsmith.platforms.linux.policy import policy_of
from wheelsmith.platforms.linux.tags import is_for_older_arm, parse_linux_tag
from wheelsmith.platforms.linux.verdict import LinuxJudge, Verdict
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft


def with_true_tags(draft: Draft, graph: Graph, plat: str | None, options: BundleOptions, run: Run) -> Draft:
    """Give the draft `plat` or else the most portable true tag, and keep those of its old tags that are true."""
    judge, old = LinuxJudge(graph, check_isa=not options.disable_isa_ext_check), draft.name.tags.platform
    verdict = judge.best(old | {plat} if plat else old)
    if plat and not options.no_verify and (objection := judge.objection_to(plat)):
        raise PlatformTagError(f"{plat} cannot be met: {objection}", hint=_way_to_meet(plat, graph, judge, verdict))
    if options.no_update_tags:
        return draft
    new = _tags_for_plat(plat, verdict, options.only_plat) if plat else set(judge.true_tags(verdict))
    for tag in sorted(old - new - {"any"}):
        if objection := judge.objection_to(tag):
            draft = draft.with_warnings([f"the tag {tag} is dropped: {objection}"])
        elif is_for_older_arm(tag) or not tag.startswith("linux_"):
            new.add(tag)
    if verdict.way_out and not plat:
        draft = draft.with_hints([verdict.way_out])
    return draft.with_platform_tags(new).with_notes([_what_set_the_tag(plat, verdict, new)])


def _way_to_meet(plat: str, graph: Graph, judge: LinuxJudge, verdict: Verdict) -> str:
    if verdict.policy is None:
        return judge.advice(verdict)
    claim, best = parse_linux_tag(plat), f"Without `--plat`, the tag is {verdict.policy.tags[0]}"
    if claim and (claim.architecture, claim.libc) != (graph.platform.architecture, verdict.policy.libc):
        return f"{best}. For another processor or libc, build again"
    return f"{best}. {verdict.way_out or 'For an older one, build on an older system'}"


def _what_set_the_tag(plat: str | None, verdict: Verdict, tags: set[str]) -> str:
    policy = verdict.policy
    if policy is None or policy.tags[0] not in tags:
        return f"Tagged {plat}: `--plat` asks for it"
    if policy.libc == "musl":
        reason = verdict.reason or "musl has no symbol versions that could vouch for an older tag"
    else:
        reason = verdict.reason or "there is no older tag"
    return f"Tagged {policy.tags[0]}: {reason}"


def _tags_for_plat(plat: str, verdict: Verdict, only_plat: bool) -> set[str]:
    """The tag with its aliases and, as auditwheel does, a more portable one if that is true too."""
    claim = parse_linux_tag(plat)
    asked = policy_of(claim) if claim else None
    if asked is None:
        return {plat}
    if verdict.policy and verdict.policy.version < asked.version and not only_plat:
        return {plat, *asked.tags, *verdict.policy.tags}
    return {plat, *asked.tags}

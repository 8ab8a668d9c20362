"""Sets the platform tags that the user asks for, and refuses any new tag that the binaries contradict."""

import re

from wheelsmith.binary.model import Facts
from wheelsmith.binary.reading import facts_of
from wheelsmith.blob import Blob
from wheelsmith.errors import PlatformTagError
from wheelsmith.options.commands import RetagOptions, WriteOptions
from wheelsmith.platforms.linux.tags import ensure_linux_tag, is_for_older_arm
from wheelsmith.platforms.markers import system_of
from wheelsmith.run import Run
from wheelsmith.steps.identity import changed_tags
from wheelsmith.wheel.draft import Draft, Drafts, for_each

_FLAG = "--platform-tag"
_MEANT_FOR_LINUX = re.compile("linu|^many|^musl")


def retag(drafts: Drafts, options: RetagOptions, run: Run) -> Drafts:
    """The step for `--platform-tag`."""
    change = options.platform_tag
    if change is None:
        return drafts
    added = frozenset() if change.startswith("-") else changed_tags(frozenset(), change, _FLAG)
    for tag in filter(_MEANT_FOR_LINUX.search, added):
        ensure_linux_tag(tag, _FLAG)

    def retagged(draft: Draft) -> Draft:
        old = draft.name.tags.platform
        new = old if change == "auto" else changed_tags(old, change, _FLAG)
        if options.reads_binaries and draft.binaries(run):
            return _judged(draft, new, None if change == "auto" else added, options, run)
        return draft.with_platform_tags(new)

    return for_each(drafts, run, retagged)


def verify_python_tags(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step that judges `--python-tag` and `--abi-tag`, once the members are final."""
    if options.no_verify or (options.python_tag is None and options.abi_tag is None):
        return drafts
    from wheelsmith.platforms.modules import objections

    def verified(draft: Draft) -> Draft:
        def read(name: str) -> tuple[Blob, Facts | None]:
            return draft.members[name].blob, facts_of(name, draft.members[name].blob, run)

        tags, requires_python = draft.name.tags, draft.metadata.value("Requires-Python")
        was_stable = "abi3" in draft.original.name.tags.abi
        # Modules that were built for the stable ABI need the Python that has their part of it, under any tag.
        claims = [tags, tags._replace(abi=frozenset(["abi3"]))] if was_stable and "none" not in tags.abi else [tags]
        found = (one for claim in claims for one in objections(claim, requires_python, draft.members, read))
        if first := next(found, None):
            hint = "Build for those tags. If you know better, pass `--no-verify`"
            raise PlatformTagError(f"{draft.name.tags} would be false: {first.text}", hint=hint)
        return draft

    return for_each(drafts, run, verified)


def _judged(draft: Draft, tags: frozenset[str], added: frozenset[str] | None, options: RetagOptions, run: Run) -> Draft:
    """Give the draft the tags if the added ones are true; or, if `added` is None, the most portable true ones."""
    # Imported here so that a plain retag does not pay for the resolver.
    from wheelsmith.platforms.systems import judge_for, misfit
    from wheelsmith.resolve.installed import resolve_draft

    binaries, is_open = draft.binaries(run), added is None and "any" in tags
    if not is_open and (found := misfit(tags, draft.members, binaries)):
        raise PlatformTagError(f"{'.'.join(sorted(tags))} would be false: {found.objection}")
    # A fat file is judged by the slices that the new tags ask for.
    is_same_linux = system_of(tags) == system_of(draft.name.tags.platform) == "linux"
    graph = resolve_draft(draft if is_same_linux else draft.with_platform_tags(tags), run)
    if graph is None or not (is_open or system_of(tags)):
        return draft.with_platform_tags(tags)
    judge = judge_for(graph, binaries, not options.disable_isa_ext_check)
    if added is None:
        best, reason = judge.best_tags(tags)
        if not best:
            raise PlatformTagError(f"no portable tag is true: {reason}", hint=judge.advice_for(tags))
        added = tags = frozenset(
            {*best, *(tag for tag in tags if is_for_older_arm(tag) and not judge.objection_to(tag))}
        )
    for tag in sorted(added):
        if objection := judge.objection_to(tag):
            raise PlatformTagError(f"{tag} would be false: {objection}", hint=judge.advice_for(tags))
    missing = {need.name for _, need in graph.edges() if need.supplier == "missing" and need.relation == "needed"}
    if missing and not all(tag.startswith("linux_") for tag in added):
        draft = draft.with_warnings([f"the tag holds only where these are installed too: {', '.join(sorted(missing))}"])
    return draft.with_platform_tags(tags)

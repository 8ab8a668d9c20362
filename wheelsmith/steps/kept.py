"""Hashes only what is kept: the old hash of a large library that is about to be edited would be thrown away."""

from wheelsmith.binary.names import may_be_library
from wheelsmith.limits import MIB
from wheelsmith.options.commands import BundleOptions, EditOptions, WriteOptions
from wheelsmith.options.globs import matching_members
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import wrong_hash
from wheelsmith.zip.splice import recipe_of

_LARGE = 16 * MIB


def likely_edited(wheel: Wheel, options: WriteOptions) -> list[str]:
    """The members not to hash in the first pass. A wrong guess costs a second pass, and changes no content."""
    large = [name for name, entry in wheel.entries.items() if entry.size >= _LARGE and may_be_library(name)]
    if isinstance(options, EditOptions):
        globs = [*(pair.partition("=")[0] for pair in options.set_rpath), *options.clear_execstack]
        return [name for glob in globs for name in matching_members(glob, large)]
    # The large libraries of a GPU wheel are those that link the stack.
    if isinstance(options, BundleOptions) and options.mode != "system":
        return large if options.cuda or options.rocm or options.xpu or options.mode else []
    return []


def verify_kept(drafts: Drafts, _options: WriteOptions, run: Run) -> Drafts:
    """The step: hash the members that were expected to be edited, and were not."""

    def verified(draft: Draft) -> Draft:
        kept = {name: member for name, member in draft.members.items() if member.blob in draft.spared}
        if not kept:
            return draft
        run.begin(f"Reading {draft.source.name}", sum(member.blob.size for member in kept.values()))
        digests = run.map_to_dict(lambda name: recipe_of(kept[name].blob, run).digest, kept)
        stale = [name for name in kept if digests[name].sha256 != draft.spared[kept[name].blob]]
        draft = draft.with_members({name: kept[name]._replace(digest=digests[name]) for name in kept})
        return draft.with_warnings(f"{wrong_hash(name)}: mended" for name in stale)

    return for_each(drafts, run, verified) if any(draft.spared for draft in drafts) else drafts

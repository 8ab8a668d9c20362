"""Drops the debug sections and the symbol table of the wheel's binaries. `bundle` strips its copies as it adds them."""

from wheelsmith.binary.reading import known_facts
from wheelsmith.binary.rewriting import stripped
from wheelsmith.options.commands import BundleOptions
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts, for_each


def strip(drafts: Drafts, options: BundleOptions, run: Run) -> Drafts:
    """The step for `--strip`. Static programs, files for other platforms and vendors' unmodifiable ones stay whole."""
    if not options.strip:
        return drafts
    # Imported here so that other commands do not pay for the vendors' data.
    from wheelsmith.platforms.linux.policy import choose_platform, is_built_for
    from wheelsmith.vendors.stacks import chosen_stacks

    stacks = chosen_stacks(options)

    def with_binaries_stripped(draft: Draft) -> Draft:
        binaries = draft.binaries(run)
        platform = choose_platform(binaries, draft.name.tags.platform)
        native = [name for name, facts in binaries.items() if platform and is_built_for(platform, name, facts)]
        names = [name for name in native if not (binaries[name].is_static or stacks.is_unmodified(name))]
        blobs = run.map_to_dict(lambda name: stripped(name, draft.members[name].blob), names)
        # Facts come from the loaded bytes, which are as they were.
        known_facts(run).update((blob, binaries[name]) for name, blob in blobs.items())
        return draft.with_blobs(blobs)

    return for_each(drafts, run, with_binaries_stripped)

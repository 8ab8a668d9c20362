"""Drops the debug sections and the symbol table of each binary that may be changed."""

from wheelsmith.binary.names import file_name_of
from wheelsmith.binary.rewriting import stripped
from wheelsmith.blob import Edited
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

        def may_strip(name: str) -> bool:
            facts = binaries[name]
            # A file that an earlier step has edited is the project's own, however like a vendor's its name is.
            may_change = isinstance(draft.members[name].blob, Edited) or not stacks.is_unmodified(file_name_of(name))
            return may_change and not facts.is_static and platform is not None and is_built_for(platform, name, facts)

        names = list(filter(may_strip, binaries))
        blobs = run.map(lambda name: stripped(name, draft.members[name].blob), names)
        return draft.with_blobs(dict(zip(names, blobs, strict=True)))

    return for_each(drafts, run, with_binaries_stripped)

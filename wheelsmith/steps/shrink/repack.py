"""Deflates members again, and keeps whichever form is smaller."""

from wheelsmith.options.commands import ShrinkOptions, SizeOptions
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.packing import packed, with_same_content
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.estimate import packed_size
from wheelsmith.zip.records import STORED

# The first of libdeflate's levels that searches for the best parse. Level 12 takes three times as long for little more.
_STRONG_LEVEL = 10


def repack_all(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    """It takes ten times as long as the other steps, so `shrink` with one of those only deflates what is stored."""
    others = options.gpu, options.drop_ptx, options.recompress_gpu, options.strip, options.debug_dir, options.split
    is_strong = options.repack or (isinstance(options, ShrinkOptions) and not any(others))
    level = options.zip_compression_level or (_STRONG_LEVEL if is_strong else None)

    def repacked(draft: Draft) -> Draft:
        old = {
            name: member.blob for name, member in draft.members.items() if not name.startswith(f"{draft.dist_info}/")
        }
        names = [name for name, blob in old.items() if is_strong or (isinstance(blob, Entry) and blob.method == STORED)]
        smaller, saved = {}, 0
        for name, member in packed(draft, names, level, run, afresh=True).items():
            gain = packed_size(old[name]) - packed_size(member.blob)
            if gain > 0 or not isinstance(old[name], Entry):
                smaller[name], saved = member, saved + gain
        return with_same_content(draft, smaller, run).with_saving("stronger compression", saved, 0)

    return for_each(drafts, run, repacked)

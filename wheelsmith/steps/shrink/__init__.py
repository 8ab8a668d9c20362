"""The steps that make wheels smaller. Each is imported only if it has work, so that the others do not pay for it."""

from wheelsmith.options.commands import BundleOptions, ShrinkOptions, SizeOptions
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Drafts


def strip_before_bundling(drafts: Drafts, options: BundleOptions, run: Run) -> Drafts:
    """The step for `bundle --strip`. Edits are quicker on stripped files, and `bundle` strips its copies itself."""
    if not options.strip or options.debug_dir:
        return drafts
    from wheelsmith.steps.shrink.strip import strip_all

    return strip_all(drafts, options, run)


def shrink_binaries(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    """The step for GPU code, debug information and identical libraries."""
    if not (
        isinstance(options, ShrinkOptions)
        or options.gpu
        or options.drop_ptx
        or options.recompress_gpu
        or options.debug_dir
    ):
        return drafts
    from wheelsmith.steps.shrink.binaries import shrink_all

    return shrink_all(drafts, options, run)


def repack(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    """The step for stronger compression."""
    if not (isinstance(options, ShrinkOptions) or options.repack):
        return drafts
    from wheelsmith.steps.shrink.repack import repack_all

    return repack_all(drafts, options, run)


def split(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    """The step for `--split`."""
    if options.split is None:
        return drafts
    from wheelsmith.steps.shrink.split import split_all

    return split_all(drafts, options.split, options, run)

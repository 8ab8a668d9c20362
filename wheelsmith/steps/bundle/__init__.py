"""Gives a wheel the libraries that it needs. step.py has the order of the work."""

from wheelsmith.options.commands import BundleOptions
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Drafts


def bundle(drafts: Drafts, options: BundleOptions, run: Run) -> Drafts:
    """The step."""
    # Imported here so that `retag` and `edit` do not pay for the resolver.
    from wheelsmith.steps.bundle.step import bundle_all

    return bundle_all(drafts, options, run)

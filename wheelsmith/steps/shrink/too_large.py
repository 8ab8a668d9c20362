"""What to tell the user of an output that is over `--max-size`."""

from collections.abc import Iterable
from heapq import nlargest

from wheelsmith.binary.names import plain_name
from wheelsmith.binary.reading import survey_of
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import SizeOptions
from wheelsmith.options.sizes import format_size
from wheelsmith.reports.savings import advice, possible_savings
from wheelsmith.reports.splitting import split_advice
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks, chosen_stacks
from wheelsmith.wheel.draft import Draft
from wheelsmith.zip.estimate import packed_size

_MOST_NAMED = 3
_ASK = "The index may grant a higher limit"


def too_large(draft: Draft, size: int, limit: int, options: SizeOptions, run: Run) -> OptionError:
    largest = nlargest(_MOST_NAMED, draft.members, key=lambda name: packed_size(draft.members[name].blob))
    listed = ", ".join(f"`{name}` ({format_size(packed_size(draft.members[name].blob))})" for name in largest)
    if options.split:
        split = "`--split` leaves extension modules, data, and the libraries that differ between the wheels of a call"
    else:
        split = split_advice(
            {name: (draft.members[name].blob, one) for name, one in draft.binaries(run).items()}, limit
        )
    return OptionError(
        f"`{draft.name.filename}` would be {format_size(size)}, over the limit of {format_size(limit)}",
        f"its largest members are {listed}",
        hint=f"{_savings(draft, draft.members, chosen_stacks(options), run)}{split}. {_ASK}",
        flags=["--max-size"],
    )


def help_for_file(name: str, draft: Draft, stacks: Stacks, run: Run) -> str:
    """A hint for one file that no part can hold."""
    if stacks.is_unmodified(plain_name(name)):
        return f"It may not be changed, but `bundle --mode link` leaves it to the vendor's own wheel. {_ASK}"
    return f"{_savings(draft, [name], stacks, run)}{_ASK}"


def _savings(draft: Draft, names: Iterable[str], stacks: Stacks, run: Run) -> str:
    blobs = {name: draft.members[name].blob for name in set(names).intersection(stacks.changeable(draft.binaries(run)))}
    return advice(possible_savings({blob: survey_of(name, blob, run) for name, blob in sorted(blobs.items())}))

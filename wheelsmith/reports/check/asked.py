"""The rules that the user states: a size budget, symbols and GPU targets."""

import re
from collections.abc import Iterator
from fnmatch import translate
from heapq import nlargest

from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.elf.symbols import defined_names
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import CheckOptions
from wheelsmith.options.globs import matching_members, split_list, split_pair
from wheelsmith.options.sizes import format_size, parse_size
from wheelsmith.reports.check.findings import finding
from wheelsmith.reports.gpu import summed
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scan import Contents, reading_elf
from wheelsmith.zip.records import STORED

_MOST_NAMED = 5


def too_large(wheel: Wheel, limit: int, what: str) -> Iterator[Finding]:
    if wheel.file.size > limit:
        largest = nlargest(_MOST_NAMED, wheel.entries.items(), key=lambda item: item[1].packed_size)
        listed = ", ".join(
            f"`{name}` ({format_size(entry.packed_size)}{', not compressed' * (entry.method == STORED)})"
            for name, entry in largest
        )
        size = format_size(wheel.file.size)
        yield finding(
            "too-large", f"it is {size}, over {what} of {format_size(limit)}; the largest members are {listed}"
        )


class AskedRules:
    def __init__(self, options: CheckOptions) -> None:
        self._max_size = None if options.max_size is None else parse_size(options.max_size)
        self._gpu = split_list(options.require_gpu)
        for target in self._gpu:
            if not re.match(r"(sm|compute|lto)_[0-9]|gfx[0-9]", target):
                raise OptionError(
                    f"`{target}` is not a GPU target", hint="Write it as `sm_90a`, `compute_90` or `gfx942`"
                )
        self._symbols = [
            (wanted, *split_pair(flag, text, "GLOB=SYMBOL"))
            for wanted, flag, texts in (
                (True, "--require-symbol", options.require_symbol),
                (False, "--forbid-symbol", options.forbid_symbol),
            )
            for text in texts
        ]

    def findings(self, contents: Contents, run: Run) -> Iterator[Finding]:
        if self._max_size is not None:
            yield from too_large(contents.wheel, self._max_size, "the limit")
        for found in run.map(lambda rule: list(_symbol_findings(contents, *rule)), self._symbols):
            yield from found
        if self._gpu:
            present = [target.name for target in summed(contents.gpu_code.values())]
            for wanted in self._gpu:
                if not any(wanted in (name, name.partition(":")[0]) for name in present):
                    yield finding(
                        "missing-gpu-target",
                        f"no binary has code for {wanted}; there is {', '.join(present) or 'none'}",
                    )


def _symbol_findings(contents: Contents, wanted: bool, glob: str, symbol: str) -> Iterator[Finding]:
    code = "required-symbol" if wanted else "forbidden-symbol"
    members = matching_members(glob, contents.binaries)
    if not members:
        yield finding(code, f"`{glob}` matches no binary, so the rule on `{symbol}` cannot hold")
    pattern = re.compile(translate(symbol))
    for member in members:
        with contents.wheel.entries[member].open() as reader, reading_elf(member):
            found = next(filter(pattern.match, defined_names(Image(reader))), None)
        if wanted and found is None:
            yield finding(code, f"`{member}` defines no symbol like `{symbol}`", member)
        elif found and not wanted:
            yield finding(code, f"`{member}` defines `{found}`", member)

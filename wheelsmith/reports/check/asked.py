"""The rules that the user states: a size budget, symbols and GPU targets."""

import re
from collections.abc import Iterator
from fnmatch import translate
from heapq import nlargest
from typing import NamedTuple

from wheelsmith.binary.contents import defined_symbols
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import CheckOptions
from wheelsmith.options.globs import matching_members, split_list, split_pair
from wheelsmith.options.sizes import format_size, parse_size
from wheelsmith.reports.check.findings import finding
from wheelsmith.reports.gpu import summed
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.records import STORED

_MOST_NAMED = 5


class _SymbolRule(NamedTuple):
    """The binaries that match `glob` must, or must not, define a symbol that matches `symbol`."""

    is_required: bool
    glob: str
    symbol: str


def too_large(scan: Scan, limit: int, whose_limit: str, options: CheckOptions, run: Run) -> Iterator[Finding]:
    wheel = scan.wheel
    if wheel.file.size <= limit:
        return
    # Imported here so that a wheel of the right size does not pay for them.
    from wheelsmith.reports.savings import advice, savings_in_scan
    from wheelsmith.reports.splitting import split_advice
    from wheelsmith.vendors.stacks import chosen_stacks

    hint = advice(savings_in_scan(scan, chosen_stacks(options), run))
    hint += split_advice({name: (wheel.entries[name], facts) for name, facts in scan.binaries.items()}, limit)
    listed = []
    for name, entry in nlargest(_MOST_NAMED, wheel.entries.items(), key=lambda item: item[1].packed_size):
        remark = ", not compressed" if entry.method == STORED else ""
        listed.append(f"`{name}` ({format_size(entry.packed_size)}{remark})")
    excess = f"it is {format_size(wheel.file.size)}, over {whose_limit} of {format_size(limit)}"
    yield finding("too-large", f"{excess}; the largest members are {', '.join(listed)}", hint=hint)


class AskedRules:
    """The user's rules, parsed once for all the wheels."""

    def __init__(self, options: CheckOptions) -> None:
        self._options = options
        self._max_size = None if options.max_size is None else parse_size(options.max_size)
        pairs = (text.rpartition("=") for text in options.require_gpu)
        self._gpu = [(glob, target) for glob, _, targets in pairs for target in split_list([targets]) or [""]]
        for _, target in self._gpu:
            if not re.match(r"(sm|compute|lto)_[0-9]|gfx[0-9]", target):
                hint = "Write it as `sm_90a`, `compute_90` or `gfx942`"
                raise OptionError(f"`{target}` is not a GPU target", hint=hint)
        required = (split_pair("--require-symbol", text, "GLOB=SYMBOL") for text in options.require_symbol)
        forbidden = (split_pair("--forbid-symbol", text, "GLOB=SYMBOL") for text in options.forbid_symbol)
        self._symbols = [_SymbolRule(True, *pair) for pair in required]
        self._symbols += [_SymbolRule(False, *pair) for pair in forbidden]

    def size_findings(self, scan: Scan, run: Run) -> Iterator[Finding]:
        if self._max_size is not None:
            yield from too_large(scan, self._max_size, "the limit", self._options, run)

    def content_findings(self, scan: Scan, run: Run) -> Iterator[Finding]:
        for found in run.map(lambda rule: list(_symbol_findings(scan, rule)), self._symbols):
            yield from found
        for glob, target in self._gpu:
            yield from self._gpu_findings(scan, glob, target)

    def _gpu_findings(self, scan: Scan, glob: str, target: str) -> Iterator[Finding]:
        code = "missing-gpu-target"
        if not glob:
            from wheelsmith.vendors.stacks import chosen_stacks  # 5 ms that a pure wheel does not need

            own = scan.gpu_code.keys() - chosen_stacks(self._options).vendors_among(
                scan.binaries, scan.wheel.name.project
            )
            if present := _other_targets(target, [scan.gpu_code[member] for member in own]):
                yield finding(code, f"no binary of the project's own has code for {target}; there is {present}")
        elif members := matching_members(glob, scan.gpu_code):
            for member in sorted(members):
                if present := _other_targets(target, [scan.gpu_code[member]]):
                    yield finding(code, f"`{member}` has no code for {target}; there is {present}", member)
        else:
            yield finding(code, f"`{glob}` matches no binary, so the rule on {target} cannot hold")


def _other_targets(wanted: str, files: list[dict[str, int]]) -> str | None:
    """What some files have code for, if that is not the wanted target. AMD's carry features, as in `gfx942:xnack+`."""
    present = [target.name for target in summed(files)]
    return None if any(wanted in (name, name.partition(":")[0]) for name in present) else ", ".join(present) or "none"


def _symbol_findings(scan: Scan, rule: _SymbolRule) -> Iterator[Finding]:
    code = "required-symbol" if rule.is_required else "forbidden-symbol"
    members = matching_members(rule.glob, scan.binaries)
    if not members:
        yield finding(code, f"`{rule.glob}` matches no binary, so the rule on `{rule.symbol}` cannot hold")
    pattern = re.compile(translate(rule.symbol))
    for member in members:
        found = next(filter(pattern.match, defined_symbols(member, scan.wheel.entries[member])), None)
        if rule.is_required and found is None:
            yield finding(code, f"`{member}` defines no symbol like `{rule.symbol}`", member)
        elif found and not rule.is_required:
            yield finding(code, f"`{member}` defines `{found}`", member)

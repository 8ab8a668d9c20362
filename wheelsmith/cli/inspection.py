"""`inspect` as text."""

from collections.abc import Iterable, Iterator, Sequence

from wheelsmith.binary.names import may_be_library
from wheelsmith.cli.savings import show_savings
from wheelsmith.cli.terminal import Terminal, counted, shortened
from wheelsmith.options.sizes import format_size
from wheelsmith.results import NO_PATH, BinaryInfo, Dependency, GpuTarget, Inspection, SizeShare

LABELS = {
    "wheel": "in the wheel", "host": "on this machine", "system": "system", "driver": "driver", "python": "Python",
    "another-wheel": "another wheel", "user": "user's machine", "excluded": "excluded", "missing": "MISSING",
}  # fmt: skip
_STYLES = {"wheel": "green", "host": "green", "driver": "magenta", "another-wheel": "blue", "missing": "red"}
_SELF_EVIDENT = ("system", "driver", "python", "excluded")
_RELATIONS = {"needed": "", "dlopen": "dlopen, ", "optional": "optional dlopen, ", "plugin": "plugin, "}
_MOST_ROOTS, _MOST_BARS, _DEEPEST = 25, 8, 12
_MOST_IDS = 3
_EIGHTHS = " ▏▎▍▌▋▊▉"

# A row of a bar chart: its label and its size.
_Bar = tuple[str, int]


def show(out: Terminal, result: Inspection, verbose: bool) -> None:
    out.line((result.path.name, "bold"))
    if result.name:
        files = counted(result.members, "file")
        out.line(f"{format_size(result.size)}, {format_size(result.unpacked_size)} unpacked, {files}")
    if result.best_tag:
        out.line()
        out.line(("Most portable true tag: ", "bold"), (result.best_tag, "green"))
        if result.best_tag_reason:
            out.paragraph("  ", text=f"because {result.best_tag_reason}")
    if result.binaries:
        out.line()
        out.line(("Libraries", "bold"))
        _Tree(out, result.binaries, verbose).show()
    for title, targets in (("GPU targets", result.gpu_targets), ("Vendors' GPU targets", result.vendor_gpu_targets)):
        if targets:
            out.line()
            out.line((title, "bold"), (" (bytes in the binaries)", "dim"))
            _bars(out, list(map(_target_bar, targets)))
    if result.lowest_driver:
        out.line(f"  It needs at least NVIDIA's driver R{result.lowest_driver}")
    if result.possible_savings:
        out.line()
        show_savings(out, "`wheelsmith shrink` would save", result.possible_savings)
    _build_ids(out, result, verbose)
    if result.sizes:
        out.line()
        out.line(("Where the compressed bytes go", "bold"))
        shown = len(result.sizes) if verbose else _MOST_BARS
        bars = list(map(_share_bar, result.sizes[:shown]))
        if rest := result.sizes[shown:]:
            files = counted(sum(share.files for share in rest), "other file")
            bars.append((files, sum(share.compressed_size for share in rest)))
        _bars(out, bars)


def _build_ids(out: Terminal, result: Inspection, verbose: bool) -> None:
    if with_ids := [binary for binary in result.binaries if binary.build_id]:
        out.line()
        out.line(("Build IDs", "bold"))
        for binary in with_ids if verbose else with_ids[:_MOST_IDS]:
            out.line((f"  {binary.build_id}  ", "dim"), binary.member)
        if len(with_ids) > _MOST_IDS and not verbose:
            out.line((f"  … and {len(with_ids) - _MOST_IDS:,} more (-v shows all)", "dim"))


def _target_bar(target: GpuTarget) -> _Bar:
    return f"{target.name} (PTX)" if target.name.startswith("compute") else target.name, target.size


def _share_bar(share: SizeShare) -> _Bar:
    return f"{share.name} ({share.files:,} files)" if share.files > 1 else share.name, share.compressed_size


def _bars(out: Terminal, bars: list[_Bar]) -> None:
    total, largest = sum(size for _, size in bars) or 1, max(size for _, size in bars) or 1
    label_width = min(max(len(label) for label, _ in bars), out.width // 2)
    room = max(min(out.width - label_width - 22, 40), 4)
    for label, size in bars:
        full, part = divmod(round(8 * room * size / largest), 8)
        figures = f" {format_size(size):>10} {size / total:4.0%} "
        out.line("  ", shortened(label, label_width).ljust(label_width), figures, ("█" * full + _EIGHTHS[part], "cyan"))


def _is_wrong(need: Dependency) -> bool:
    return need.supplier == "missing" or not need.reachable


class _Tree:
    """Draws the dependencies. Each file's are shown once, and those of one kind share a line, so that torch fits a
    screen.
    """

    def __init__(self, out: Terminal, binaries: Sequence[BinaryInfo], verbose: bool) -> None:
        self._out, self._verbose = out, verbose
        self._binaries = {binary.member: binary for binary in binaries}
        self._shown: set[str] = set()

    def show(self) -> None:
        plain: list[str] = []
        count = hidden = 0
        for group in self._alike_roots():
            roots = [root for root in group if root.member not in self._shown]
            if not roots:
                continue
            needs = roots[0].dependencies
            if not self._verbose and all(need.supplier == "system" for need in needs):
                plain += [root.member for root in roots]
            elif self._verbose or count < _MOST_ROOTS or any(map(_is_wrong, needs)):
                count += 1
                self._shown.update(root.member for root in roots)
                alike = f" and {len(roots) - 1} alike" if len(roots) > 1 else ""
                self._out.line("  ", (roots[0].member, "bold"), (alike, "dim"))
                self._children(roots[0], "  ", 0)
            else:
                hidden += len(roots)
        if hidden:
            self._out.line((f"  … and {counted(hidden, 'more file')} (-v shows all)", "dim"))
        if plain:
            names = ", ".join(plain[:3]) + (f" and {len(plain) - 3:,} more" if len(plain) > 3 else "")
            self._out.paragraph("  ", text=f"Only system libraries: {names}", style="dim")
        system = {need.name for b in self._binaries.values() for need in b.dependencies if need.supplier == "system"}
        if system and not self._verbose:
            self._out.paragraph("  ", text=f"From the system: {', '.join(sorted(system))}", style="dim")

    def _alike_roots(self) -> Iterable[list[BinaryInfo]]:
        """Entry points, grouped by their needs; then the other files, in case they only need each other."""
        needed = {need.target for binary in self._binaries.values() for need in binary.dependencies}
        groups: dict[object, list[BinaryInfo]] = {}
        names = sorted(self._binaries, key=lambda one: (one in needed, not may_be_library(one), one.count("/"), one))
        for name in names:
            needs = frozenset(need for need in self._binaries[name].dependencies if need.supplier != "system")
            groups.setdefault(name if self._verbose or name in needed else needs, []).append(self._binaries[name])
        return groups.values()

    def _rows(self, binary: BinaryInfo, depth: int) -> Iterator[tuple[list[Dependency], BinaryInfo | None]]:
        """Groups of needs that read alike, then each file to descend into."""
        groups: dict[str, list[Dependency]] = {}
        descents = []
        for need in binary.dependencies:
            target = self._binaries.get(need.target or "")
            if target and target.member not in self._shown and depth < _DEEPEST:
                self._shown.add(target.member)
                if self._verbose or any(one.supplier != "system" for one in target.dependencies):
                    descents.append(([need], target))
                    continue
            if self._verbose or need.supplier != "system":
                groups.setdefault(need.name if self._verbose else self._mark(need), []).append(need)
        yield from ((group, None) for group in groups.values())
        yield from descents

    def _mark(self, need: Dependency) -> str:
        """The bracket after a need's name, which says who supplies it."""
        detail = ""
        if need.supplier == "host" or (need.supplier == "wheel" and self._verbose):
            detail = f": {need.target}"
        elif need.supplier != "wheel" and (self._verbose or need.supplier not in _SELF_EVIDENT):
            detail = f": {need.provider or need.why}"
        if not need.reachable and (need.supplier == "wheel" or need.provider):
            detail += NO_PATH
        return f"[{_RELATIONS[need.relation]}{LABELS[need.supplier]}{detail}]"

    def _children(self, binary: BinaryInfo, indent: str, depth: int) -> None:
        rows = list(self._rows(binary, depth))
        for index, (needs, library) in enumerate(rows):
            branch, stem = ("└─ ", "   ") if index == len(rows) - 1 else ("├─ ", "│  ")
            self._row(needs, indent + branch, indent + stem)
            if library:
                self._children(library, indent + stem, depth + 1)

    def _row(self, needs: list[Dependency], lead: str, next_lead: str) -> None:
        """Show the names and their mark, wrapped to the terminal's width."""
        mark, line = self._mark(needs[0]), ""
        for word in (*(f"{need.name}," for need in needs[:-1]), needs[-1].name, mark):
            if line and len(lead + line + word) > self._out.width:
                self._out.line((lead, "dim"), line)
                lead, line = next_lead, ""
            line += f"{word} "
        self._out.line((lead, "dim"), line.removesuffix(f"{mark} "), (mark, _STYLES.get(needs[0].supplier, "dim")))

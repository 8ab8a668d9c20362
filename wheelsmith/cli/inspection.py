"""`inspect` as text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wheelsmith.cli.terminal import Terminal, counted, shortened
from wheelsmith.options.sizes import format_size
from wheelsmith.results import NO_PATH, BinaryInfo, Dependency, Inspection

LABELS = {
    "wheel": "in the wheel", "host": "on this machine", "system": "system", "driver": "driver", "python": "Python",
    "another-wheel": "another wheel", "user": "user's machine", "excluded": "excluded", "missing": "MISSING",
}  # fmt: skip
_STYLES = {"wheel": "green", "host": "green", "driver": "magenta", "another-wheel": "blue", "missing": "red"}
_RELATIONS = {"needed": "", "dlopen": "dlopen, ", "optional": "optional dlopen, ", "plugin": "plugin, "}
_MOST_ROOTS, _MOST_BARS, _DEEPEST = 25, 8, 12
_EIGHTHS = " ▏▎▍▌▋▊▉"


class _Bar(NamedTuple):
    label: str
    size: int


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
    if result.gpu_targets:
        out.line()
        out.line(("GPU targets", "bold"), (" (bytes in the binaries)", "dim"))
        _bars(out, [_Bar(t.name + " (PTX)" * t.name.startswith("compute"), t.size) for t in result.gpu_targets])
    if result.sizes:
        out.line()
        out.line(("Where the compressed bytes go", "bold"))
        shown = len(result.sizes) if verbose else _MOST_BARS
        bars = [_Bar(s.name + f" ({s.files:,} files)" * (s.files > 1), s.compressed_size) for s in result.sizes[:shown]]
        if rest := result.sizes[shown:]:
            bars.append(_Bar(counted(sum(s.files for s in rest), "other file"), sum(s.compressed_size for s in rest)))
        _bars(out, bars)


def _bars(out: Terminal, bars: list[_Bar]) -> None:
    total, largest = sum(bar.size for bar in bars) or 1, max(bar.size for bar in bars) or 1
    label_width = min(max(len(bar.label) for bar in bars), out.width // 2)
    room = max(min(out.width - label_width - 22, 40), 4)
    for label, size in bars:
        full, part = divmod(round(8 * room * size / largest), 8)
        figures = f" {format_size(size):>10} {size / total:4.0%} "
        out.line("  ", shortened(label, label_width).ljust(label_width), figures, ("█" * full + _EIGHTHS[part], "cyan"))


def _is_wrong(need: Dependency) -> bool:
    return need.supplier == "missing" or need.why.endswith(NO_PATH)


class _Tree:
    """Each file's needs are shown once. Libraries of one kind share a line, so that torch fits a screen or two."""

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
                self._out.line(
                    "  ", (roots[0].member, "bold"), (f" and {len(roots) - 1} alike" * (len(roots) > 1), "dim")
                )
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
        for name in sorted(self._binaries, key=lambda name: (name in needed, ".so" not in name, name.count("/"), name)):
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
                groups.setdefault(self._mark(need) + need.name * self._verbose, []).append(need)
        yield from ((group, None) for group in groups.values())
        yield from descents

    def _mark(self, need: Dependency) -> str:
        plain = need.supplier in ("wheel", "system", "driver", "python", "excluded") and not _is_wrong(need)
        if need.supplier == "host":
            detail = f": {need.target}"
        elif need.supplier == "wheel":
            detail = (f": {need.target}" * self._verbose) + ("" if plain else NO_PATH)
        else:
            detail = "" if plain and not self._verbose else f": {need.why.removeprefix('provided by ')}"
        return f"[{_RELATIONS[need.relation]}{LABELS[need.supplier]}{detail}]"

    def _children(self, binary: BinaryInfo, indent: str, depth: int) -> None:
        rows = list(self._rows(binary, depth))
        for index, (needs, target) in enumerate(rows):
            branch, stem = ("└─ ", "   ") if index == len(rows) - 1 else ("├─ ", "│  ")
            mark = self._mark(needs[0])
            lines = [""]
            for word in (*(need.name + "," * (need is not needs[-1]) for need in needs), mark):
                if lines[-1] and len(indent + branch + lines[-1] + word) > self._out.width:
                    lines.append("")
                lines[-1] += word + " "
            for number, text in enumerate(lines, 1):
                lead = (indent + (branch if number == 1 else stem), "dim")
                is_last = number == len(lines)
                names = text.removesuffix(mark + " ") if is_last else text
                self._out.line(lead, names, (mark * is_last, _STYLES.get(needs[0].supplier, "dim")))
            if target:
                self._children(target, indent + stem, depth + 1)

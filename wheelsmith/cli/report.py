"""Results as text: the result itself on standard output, and what is said about it on standard error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from wheelsmith.cli.savings import show_savings
from wheelsmith.cli.terminal import Part, Terminal, counted
from wheelsmith.errors import WheelsmithError
from wheelsmith.options.sizes import format_size
from wheelsmith.results import VERSION_LINE, WHOLE_FILE, Change, CheckReport, Difference, Inspection, WriteResult

Item = TypeVar("Item")
_MOST_SHOWN = 12
_MOST_OF_A_CODE = 8
_LEVEL_STYLES = {"error": "red", "warning": "yellow"}
_MARKS: dict[str, Part] = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


def error(out: Terminal, failure: WheelsmithError) -> None:
    causes = list(failure.causes)
    out.paragraph(("error: ", "red"), text=failure.action or causes.pop(0), style="bold")
    for index, cause in enumerate(causes):
        out.paragraph(("  cause: " if index == 0 else " " * 9, "red"), text=cause)
    if failure.hint:
        out.line()
        out.paragraph(("hint: ", "cyan"), text=failure.hint)


def _is_always_shown(change: Change) -> bool:
    return change.member in ("METADATA", "WHEEL") or change.what == VERSION_LINE


class View(NamedTuple):
    """Shows results. `out` is None when JSON has taken its place, and `notes` when the user asked for quiet."""

    out: Terminal | None
    notes: Terminal | None
    verbose: bool
    graph: bool

    def show(self, result: WriteResult | Inspection | CheckReport | Difference) -> None:
        if isinstance(result, WriteResult):
            if self.notes:
                self._summary(self.notes, result)
            if self.out:
                self.out.line(str(result.path))
        elif isinstance(result, Inspection):
            from wheelsmith.cli import inspection, mermaid

            if self.out:
                (mermaid.draw if self.graph else inspection.show)(self.out, result, self.verbose)
            if self.notes:
                self._warn(self.notes, result.warnings)
        elif self.out and isinstance(result, CheckReport):
            self._findings(self.out, result)
        elif self.out and isinstance(result, Difference):
            self._difference(self.out, result)

    def show_extra_wheels(self, results: Sequence[object]) -> None:
        """Each once, though the wheels of a set share them."""
        paths = (path for result in results if isinstance(result, WriteResult) for path in result.extra_wheels)
        for path in dict.fromkeys(paths) if self.out else ():
            assert self.out
            self.out.line(str(path))

    def _first(self, out: Terminal, items: Sequence[Item], most: int = _MOST_SHOWN) -> Iterator[Item]:
        """Yields the items to show, then says how many it held back."""
        shown = len(items) if self.verbose or len(items) <= most + 1 else most
        yield from items[:shown]
        if shown < len(items):
            out.line((f"  … and {len(items) - shown:,} more (-v shows all)", "dim"))

    def _warn(self, out: Terminal, warnings: Sequence[str]) -> None:
        for warning in self._first(out, warnings):
            out.paragraph(("warning: ", "yellow"), text=warning)

    def _summary(self, out: Terminal, result: WriteResult) -> None:
        view = self._replace(verbose=True) if result.dry_run else self
        size = "" if result.size is None else f" ({format_size(result.size)})"
        out.line(("Would write " if result.dry_run else "Wrote ", "green"), (result.path.name, "bold"), size)
        for path in result.extra_wheels:
            out.line("  with ", (path.name, "bold"), "" if result.dry_run else f" ({format_size(path.stat().st_size)})")
        show_savings(out, "Saved", result.savings)
        show_savings(out, "Could also save", result.possible_savings)
        view._copies(out, result)
        view._left_out(out, result)
        view._all_changes(out, result)
        for note in result.notes:
            out.paragraph("", text=note)
        view._warn(out, result.warnings)
        for hint in result.hints:
            out.paragraph(("hint: ", "cyan"), text=hint)

    def _copies(self, out: Terminal, result: WriteResult) -> None:
        if result.copied:
            total = format_size(sum(file.size for file in result.copied))
            out.line(f"{'Would copy' if result.dry_run else 'Copied'} {counted(len(result.copied), 'file')} ({total}):")
        for file in self._first(out, sorted(result.copied, key=lambda file: -file.size)):
            out.line("  ", ("+ ", "green"), file.member, (f"  {format_size(file.size)}", "dim"))
            if self.verbose:
                shadowed = f", not {' or '.join(file.shadowed)}" if file.shadowed else ""
                out.paragraph("      ", text=f"{file.reason}; from {file.source}{shadowed}", style="dim")

    def _left_out(self, out: Terminal, result: WriteResult) -> None:
        shown = sorted((one.reason, one.library) for one in result.left_out if self.verbose or one.supplier != "system")
        for reason, group in groupby(shown, key=lambda pair: pair[0]):
            out.paragraph("Left out: ", text=f"{', '.join(name for _, name in group)} ({reason})")

    def _all_changes(self, out: Terminal, result: WriteResult) -> None:
        """List the changes to metadata and versions, and only count the other files unless asked for more."""
        self._changes(out, [change for change in result.changes if self.verbose or _is_always_shown(change)])
        held_back = [change for change in result.changes if not (self.verbose or _is_always_shown(change))]
        removed = {change.member for change in held_back if change.what == WHOLE_FILE and change.new is None}
        changed = {change.member for change in held_back} - removed
        for verb, members in (("Removed", removed), ("Changed", changed)):
            if members:
                out.line(f"{verb} {counted(len(members), 'file')}", (" (-v shows which)", "dim"))

    def _changes(self, out: Terminal, changes: Sequence[Change]) -> None:
        for member, group in groupby(changes, key=lambda change: change.member):
            out.line(member, ":")
            for change in group:
                status = "added" if change.old is None else "removed" if change.new is None else "changed"
                text = " -> ".join(value for value in (change.old, change.new) if value is not None)
                out.paragraph("  ", _MARKS[status], f" {change.what}: ", text=text)

    def _findings(self, out: Terminal, result: CheckReport) -> None:
        levels = Counter(finding.level for finding in result.findings)
        counts = ", ".join(counted(levels[level], level) for level in ("error", "warning") if levels[level])
        verdict = ("ok", "green") if result.ok else ("failed", "red")
        out.line((result.path.name, "bold"), ": ", verdict, f" ({counts})" if counts else "")
        for _, group in groupby(result.findings, key=lambda finding: finding.code):
            findings = list(group)
            for finding in self._first(out, findings, _MOST_OF_A_CODE):
                label = f"{finding.level}[{finding.code}]", _LEVEL_STYLES[finding.level]
                out.paragraph("  ", label, " ", text=finding.message)
            for hint in self._first(out, list(dict.fromkeys(one.hint for one in findings)), _MOST_OF_A_CODE):
                out.paragraph(("    hint: ", "cyan"), text=hint)
        for note in result.notes:
            out.paragraph("  ", text=note, style="dim")

    def _difference(self, out: Terminal, result: Difference) -> None:
        out.line(("- ", "red"), result.old.name, (f"  {format_size(result.old_size)}", "dim"))
        out.line(("+ ", "green"), result.new.name, (f"  {format_size(result.new_size)}", "dim"))
        self._changes(out, result.changes)
        if result.members:
            out.line("Members:")
        for member in self._first(out, result.members, 5 * _MOST_SHOWN):
            sizes = " -> ".join(format_size(size) for size in (member.old_size, member.new_size) if size is not None)
            out.line("  ", _MARKS[member.status], " ", member.member, (f"  {sizes}", "dim"))
        same = counted(result.unchanged_members, "member")
        out.line(f"No difference in {same}" if result.identical else f"Unchanged: {same}")

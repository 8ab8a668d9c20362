"""What the steps of `shrink` have saved, or would save, as text."""

from collections.abc import Sequence

from wheelsmith.cli.terminal import Terminal
from wheelsmith.options.sizes import format_size
from wheelsmith.results import Saving


def show_savings(out: Terminal, title: str, savings: Sequence[Saving]) -> None:
    if savings:
        out.line((title, "bold"), (" (about, in the wheel)", "dim"))
    width = max((len(saving.step) for saving in savings), default=0)
    for saving in savings:
        installed = f"  {format_size(saving.installed_size)} installed" if saving.installed_size else ""
        out.line(f"  {saving.step:{width}}  {format_size(saving.size):>10}", (installed, "dim"))

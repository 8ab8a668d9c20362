"""`--help`. typer's own shows Python's types, and cuts long flags short on an 80-column terminal."""

from typing import Any

from typer.core import TyperCommand, TyperOption

from wheelsmith.options.commands import GENERAL


class GroupedCommand(TyperCommand):
    """Lists the options by their groups, and the examples one on a line."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if option.param_type_name == "option":
                flags = ", ".join(sorted(option.opts, key=len))
                row = f"{flags} {option.metavar or ''}".strip(), getattr(option, "help", None) or ""
                group = option.rich_help_panel if isinstance(option, TyperOption) else None
                groups.setdefault(group or GENERAL, []).append(row)
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in (self.epilog or "").splitlines()))

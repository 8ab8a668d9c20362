"""Turns a command's declared options into the class of arguments that typer fills in, and into `--help`."""

from collections.abc import Iterator
from dataclasses import make_dataclass
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from wheelsmith.options.commands import COMMANDS, GENERAL, GROUPS
from wheelsmith.options.kinds import NUMBER, SWITCH, Option, declared

# A name, a type, and typer's description of the flag or argument.
_Parameter = tuple[str, Any, Any]
# Switches of delvewheel and delocate that ask for what `bundle` always does.
_ALWAYS_SO = (
    "--ignore-existing", "--ignore-in-wheel", "--analyze-existing", "--analyze-existing-exes", "--with-mangle",
    "--check-archs", "-k",
)  # fmt: skip


def arguments_class(command: str) -> type:
    """A dataclass named like the command. An option that was not typed is None, so that a default can apply."""
    return make_dataclass(command, _parameters(command), eq=False, repr=False)


def _parameters(command: str) -> Iterator[_Parameter]:
    if command == "diff":
        yield "old", str, typer.Argument(metavar="OLD")
        yield "new", str, typer.Argument(metavar="NEW")
    else:
        yield "wheels", list[str], typer.Argument(metavar="WHEEL|BINARY" if command == "inspect" else "WHEEL")
    options = declared(COMMANDS[command]).values()
    yield from map(_parameter, sorted(options, key=lambda option: GROUPS.index(option.group)))
    if command == "inspect":
        yield _display_switch("graph", "Print the dependencies as a Mermaid graph.", "--graph")
    if command == "bundle":
        yield "habits", bool, typer.Option(False, *_ALWAYS_SO, hidden=True)
    if command == "diff":
        yield _display_switch("exit_code", "Exit with 1 if the wheels differ.", "--exit-code")
    yield _display_switch("as_json", "Print the result as JSON.", "--json")
    yield _display_switch("quiet", "Print only the result and errors.", "--quiet", "-q")
    yield _display_switch("verbose", "Print every file and change.", "--verbose", "-v")


def _parameter(option: Option) -> _Parameter:
    flag = option.flag
    value_type: Any = int if option.kind is NUMBER else str
    if option.kind.repeats:
        value_type = list[str]
    elif option.kind is SWITCH:
        # So that a flag can also turn off what the configuration, or an earlier flag, turns on.
        opposite = option.key.removeprefix("no-") if option.key.startswith("no-") else f"no-{option.key}"
        value_type, flag = bool, f"{flag}/--{opposite}"
    flags = [one for one in (option.short, flag, option.alias) if one]
    text = f"{option.help} Also {option.variable}." if option.variable else option.help
    description = typer.Option(None, *flags, help=text, metavar=option.metavar, rich_help_panel=option.group)
    return option.name, value_type | None, description


def _display_switch(name: str, text: str, *flags: str) -> _Parameter:
    """A switch that only the command line has."""
    return name, bool, typer.Option(False, *flags, help=text, rich_help_panel=GENERAL)


class GroupedCommand(TyperCommand):
    """Lists the options by their groups, and the examples one on a line.

    typer's own help shows Python's types, and cuts long flags short on an 80-column terminal.
    """

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if option.param_type_name == "option" and not getattr(option, "hidden", False):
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

"""Turns a command's declared options into click's parameters, and into `--help`."""

from collections.abc import Iterator

import click

from wheelsmith.options.commands import COMMANDS, GENERAL, GROUPS
from wheelsmith.options.kinds import NUMBER, SWITCH, Option, declared

# Switches of delvewheel and delocate that ask for what `bundle` always does.
_ALWAYS_SO = (
    "--ignore-existing", "--ignore-in-wheel", "--analyze-existing", "--analyze-existing-exes", "--with-mangle",
    "--check-archs", "-k",
)  # fmt: skip


def parameters_of(command: str) -> Iterator[click.Parameter]:
    """An option that was not typed is None or empty, so that a default can apply."""
    if command == "diff":
        yield from (click.Argument([name]) for name in ("old", "new"))
    else:
        metavar = "WHEEL|BINARY..." if command == "inspect" else "WHEEL..."
        yield click.Argument(["wheels"], nargs=-1, required=True, metavar=metavar)
    options = declared(COMMANDS[command]).values()
    yield from map(_parameter, sorted(options, key=lambda option: GROUPS.index(option.group)))
    if command == "bundle":
        yield click.Option(["habits", *_ALWAYS_SO], is_flag=True, hidden=True, expose_value=False)
    if command == "inspect":
        yield click.Option(["--graph"], is_flag=True, help="Print the dependencies as a Mermaid graph.")
    if command == "diff":
        yield click.Option(["--exit-code"], is_flag=True, help="Exit with 1 if the wheels differ.")
    yield click.Option(["as_json", "--json"], is_flag=True, help="Print the result as JSON.")
    yield click.Option(["-q", "--quiet"], is_flag=True, help="Print only the result and errors.")
    yield click.Option(["-v", "--verbose"], is_flag=True, help="Print every file and change.")


def _parameter(option: Option) -> click.Option:
    text = f"{option.help} Also set by {option.variable}." if option.variable else option.help
    if option.kind is SWITCH:
        # So that a flag can also turn off what the configuration, or an earlier flag, turns on.
        opposite = option.key.removeprefix("no-") if option.key.startswith("no-") else f"no-{option.key}"
        return click.Option([option.name, f"{option.flag}/--{opposite}"], default=None, help=text)
    flags = [flag for flag in (option.short, option.flag, option.alias) if flag]
    kind = int if option.kind is NUMBER else str
    return click.Option(
        [option.name, *flags], type=kind, multiple=option.kind.repeats, metavar=option.metavar, help=text
    )


def group_of(command: str, parameter: click.Parameter) -> str:
    """The heading under which an option is listed."""
    option = declared(COMMANDS[command]).get(parameter.name or "")
    return option.group if option else GENERAL


class GroupedCommand(click.Command):
    """Lists the options by their groups, and the examples one on a line."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and not option.hidden:
                flags = ", ".join(option.opts)
                group = group_of(self.name or "", option)
                groups.setdefault(group, []).append((f"{flags} {option.metavar or ''}".strip(), option.help or ""))
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in (self.epilog or "").splitlines()))

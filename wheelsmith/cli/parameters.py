"""Turns declared options into the signature from which typer builds a command."""

from collections.abc import Iterator
from inspect import Parameter
from typing import Any

import typer

from wheelsmith.options import commands as options
from wheelsmith.options.kinds import Flag, Number, Option

_GROUP_ORDER = (
    options.STACK, options.LIBRARIES, options.PLATFORM, options.FILES, options.RULES, options.IDENTITY,
    options.METADATA, options.OUTPUT, options.GENERAL,
)  # fmt: skip


def parameter(name: str, kind: Any, declaration: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=declaration)


def switch(name: str, help: str, *flags: str) -> Parameter:
    return parameter(name, bool, typer.Option(False, *flags, help=help, rich_help_panel=options.GENERAL))


def option_parameters(command: str) -> Iterator[Parameter]:
    declared = options.COMMANDS[command].declared().values()
    for option in sorted(declared, key=lambda option: _GROUP_ORDER.index(option.group)):
        yield _declare(option)


def _declare(option: Option[Any, Any]) -> Parameter:
    flags = list(option.flags)
    kind: Any = list[str] if option.repeats else int if isinstance(option, Number) else str
    if isinstance(option, Flag):
        # So that a flag can also turn off what the configuration, or an earlier flag, turns on.
        opposite = f"--{option.key[3:]}" if option.key.startswith("no-") else f"--no-{option.key}"
        kind, flags[-1] = bool, f"{flags[-1]}/{opposite}"
    declaration = typer.Option(
        None,
        *flags,
        help=option.help + (f" Also {option.env}." if option.env else ""),
        metavar=option.metavar,
        rich_help_panel=option.group,
        show_default=False,
    )
    return parameter(option.name, kind | None, declaration)


def given_keywords(values: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that the rest can come from the configuration."""
    return {name: value for name, value in values.items() if value is not None and value != []}

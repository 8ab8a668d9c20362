"""Turns declared options into the signature from which typer builds a command."""

from collections.abc import Iterator
from inspect import Parameter
from typing import Any

import typer

from wheelsmith import options
from wheelsmith.option_kinds import Flag, Number, Option

_GROUP_ORDER = (
    options.STACK, options.LIBRARIES, options.PLATFORM, options.FILES, options.RULES, options.IDENTITY,
    options.METADATA, options.OUTPUT, options.GENERAL,
)  # fmt: skip
OPPOSITE = "opposite_of_"


def parameter(name: str, kind: Any, declaration: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=declaration)


def switch(name: str, help: str, *flags: str) -> Parameter:
    return parameter(name, bool, typer.Option(False, *flags, help=help, metavar=" ", rich_help_panel=options.GENERAL))


def option_parameters(command: str) -> Iterator[Parameter]:
    declared = options.COMMANDS[command].declared().values()
    for option in sorted(declared, key=lambda option: _GROUP_ORDER.index(option.group)):
        yield _declare(option)
        if isinstance(option, Flag):
            # So that a flag can also turn off what the configuration turns on.
            opposite = f"--{option.key[3:]}" if option.key.startswith("no-") else f"--no-{option.key}"
            yield parameter(OPPOSITE + option.name, bool, typer.Option(False, opposite, hidden=True))


def _declare(option: Option[Any, Any]) -> Parameter:
    is_flag = isinstance(option, Flag)
    single = int | None if isinstance(option, Number) else str | None
    declaration = typer.Option(
        False if is_flag else None,
        *option.flags,
        help=option.help + (f" Also {option.env}." if option.env else ""),
        metavar=option.metavar or " ",
        rich_help_panel=option.group,
        show_default=False,
    )
    return parameter(option.name, bool if is_flag else list[str] | None if option.repeats else single, declaration)


def given_keywords(values: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that the rest can come from the configuration."""
    typed = {name: value for name, value in values.items() if value is not None and value is not False and value != []}
    return {name.removeprefix(OPPOSITE): False if name.startswith(OPPOSITE) else value for name, value in typed.items()}

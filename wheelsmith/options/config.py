"""Fills in the options that were not given: from the environment, then from `[tool.wheelsmith]`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from wheelsmith.errors import ConfigError, OptionError, UsageError
from wheelsmith.options.commands import COMMANDS, CommonOptions
from wheelsmith.options.kinds import Location, Locations, Option, did_you_mean
from wheelsmith.options.toml_file import read_toml

Chosen = TypeVar("Chosen", bound=CommonOptions)

# Giving one of these overrides a default for another, which it would contradict.
_RIVALS = ({"local", "strip_local"}, {"into", "lib_sdir"})


@contextmanager
def with_defaults(command: str, options: Chosen) -> Iterator[Chosen]:
    """An error about an option that the user did not type says where its value came from."""
    given, declared = vars(options), options.declared()
    defaults = _configured(command, options.config) if options.config else {}
    origins = dict.fromkeys(defaults, str(options.config))
    for option in declared.values():
        if option.env and (text := os.environ.get(option.env)):
            defaults[option.name], origins[option.name] = text, option.env
    overridden = {name for rivals in _RIVALS if rivals & given.keys() for name in rivals} | given.keys()
    defaults = {name: value for name, value in defaults.items() if name not in overridden}
    try:
        yield type(options)(**defaults, **given)
    except (OptionError, UsageError) as error:
        for name in defaults:
            if re.search(rf"`(--)?{declared[name].key}[ `]", error.cause):
                error.causes += (f"`{declared[name].key}` is set by {origins[name]}",)
        raise


def _configured(command: str, path: Path) -> dict[str, Any]:
    """The whole table is checked, not only the part for this command, so that a typo shows at once."""
    document = read_toml(path)
    if path.name == "pyproject.toml" or "tool" in map(str.lower, document):
        document = _own_table(document, path)
    if not isinstance(document, dict):
        raise ConfigError(f"in `{path}`, `tool.wheelsmith` must be a table")
    shared = {key: value for key, value in document.items() if key not in COMMANDS}
    values = _read_table(shared, list(COMMANDS), path)
    for name in COMMANDS.keys() & document.keys():
        if not isinstance(document[name], dict):
            raise ConfigError(f"in `{path}`, `{name}` must be a table")
        own = _read_table(document[name], [name], path)
        if name == command:
            values |= own
    return {name: value for name, value in values.items() if name in COMMANDS[command].declared()}


def _own_table(document: dict[str, Any], path: Path) -> Any:
    """`[tool.wheelsmith]`, with or without capitals."""
    tools = [table for name, table in document.items() if name.lower() == "tool" and isinstance(table, dict)]
    found = [table for tool in tools for name, table in tool.items() if name.lower() == "wheelsmith"]
    if len(found) > 1:
        raise ConfigError(f"`{path}` has `[tool.wheelsmith]` twice, with different capitals")
    return found[0] if found else {}


def _read_table(table: dict[str, Any], commands: list[str], path: Path) -> dict[str, Any]:
    options = {option.key: option for command in commands for option in COMMANDS[command].declared().values()}
    del options["config"]
    by_name = {option.name: option for option in options.values()}
    values: dict[str, Any] = {}
    for key, given in table.items():
        option = options.get(key) or by_name.get(key)
        if option is None:
            where = f" for `{commands[0]}`" if len(commands) == 1 else ""
            raise ConfigError(
                f"`{path}` has the unknown key `{key}`{where}", hint=did_you_mean(key, [*options, *COMMANDS])
            )
        if option.name in values:
            raise ConfigError(f"`{path}` sets `{option.key}` twice")
        try:
            value = option.checked(given)
        except UsageError as error:
            raise ConfigError(f"in `{path}`, {error.cause}") from error
        if isinstance(value, tuple):
            values[option.name] = [_anchored(option, item, path.parent) for item in value]
        else:
            values[option.name] = _anchored(option, value, path.parent)
    return values


def _anchored(option: Option[Any, Any], value: Any, folder: Path) -> Any:
    """Paths in a file are relative to that file."""
    if option.name == "ldpaths":
        return ":".join(str(folder / entry) for entry in value.split(":") if entry)
    is_path = (
        isinstance(option, Location | Locations)
        or option.name == "add"
        or (option.name == "include" and "/" in value)
        or (option.name == "provided_by" and ("/" in value or value.endswith(".whl")))
    )
    return os.path.join(folder, value) if is_path else value  # noqa: PTH118 (Path would drop a final slash)

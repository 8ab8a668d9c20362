"""Settles a command's options: what was given beats the environment, which beats `[tool.wheelsmith]`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from wheelsmith.errors import ConfigError, UsageError, WheelsmithError, did_you_mean
from wheelsmith.options.commands import COMMANDS, CommonOptions
from wheelsmith.options.kinds import NAMED_PATH, PATH, PATHS, Option, declared, names_a_wheel
from wheelsmith.options.toml_file import read_toml

Options = TypeVar("Options", bound=CommonOptions)

# Giving one of these overrides a default for the other, which it would contradict.
_RIVALS = ({"local", "strip_local"}, {"into", "lib_sdir"}, {"dev", "nightly_of"})


@contextmanager
def settled(command: str, options_class: type[Options], keywords: Mapping[str, Any]) -> Iterator[Options]:
    """Check the keywords, of which None means not given, and fill in the rest.

    If the block raises an error about an option that the user did not type, the error says where its value came from.
    """
    options = declared(options_class)
    given = _checked_keywords(options, keywords)
    defaults = _configured(command, given["config"]) if "config" in given else {}
    origins = dict.fromkeys(defaults, str(given.get("config")))
    for option in options.values():
        if option.variable and (text := os.environ.get(option.variable)):
            defaults[option.name], origins[option.name] = text, option.variable
    overridden = given.keys() | {name for rivals in _RIVALS if rivals & given.keys() for name in rivals}
    used = [name for name in defaults if name in options and name not in overridden]
    try:
        yield options_class(**{name: options[name].checked(defaults[name]) for name in used}, **given)
    except WheelsmithError as error:
        for name in used:
            if options[name].flag in error.flags:
                error.causes += (f"`{options[name].key}` is set by {origins[name]}",)
        raise


def _checked_keywords(options: Mapping[str, Option], keywords: Mapping[str, Any]) -> dict[str, Any]:
    for name in keywords:
        if name not in options:
            by_key = {option.key: option.name for option in options.values()}
            hint = did_you_mean(by_key.get(name.strip("_"), name), options)
            raise UsageError(f"there is no option `{name}`", hint=hint)
    return {name: options[name].checked(value) for name, value in keywords.items() if value is not None}


def _configured(command: str, path: Path) -> dict[str, Any]:
    """The file's values for a command. The whole table is checked, so that a typo shows at once."""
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
    return values


def _own_table(document: dict[str, Any], path: Path) -> Any:
    """`[tool.wheelsmith]`, with or without capitals."""
    tools = [table for name, table in document.items() if name.lower() == "tool" and isinstance(table, dict)]
    found = [table for tool in tools for name, table in tool.items() if name.lower() == "wheelsmith"]
    if len(found) > 1:
        raise ConfigError(f"`{path}` has `[tool.wheelsmith]` twice, with different capitals")
    return found[0] if found else {}


def _read_table(table: dict[str, Any], commands: list[str], path: Path) -> dict[str, Any]:
    by_name = {name: option for command in commands for name, option in declared(COMMANDS[command]).items()}
    del by_name["config"]
    by_key = {option.key: option for option in by_name.values()}
    values: dict[str, Any] = {}
    for key, given in table.items():
        option = by_key.get(key) or by_name.get(key)
        if option is None:
            where = f" for `{commands[0]}`" if len(commands) == 1 else ""
            hint = did_you_mean(key, [*by_key, *COMMANDS])
            raise ConfigError(f"`{path}` has the unknown key `{key}`{where}", hint=hint)
        if option.name in values:
            raise ConfigError(f"`{path}` sets `{option.key}` twice")
        try:
            value = option.checked(given)
        except UsageError as error:
            raise ConfigError(f"in `{path}`, {error.cause}") from error
        if option.kind.repeats:
            values[option.name] = [_anchored(option, item, path.parent) for item in value]
        else:
            values[option.name] = _anchored(option, value, path.parent)
    return values


def _anchored(option: Option, value: Any, folder: Path) -> Any:
    """Make a path relative to the folder of the file that holds it."""
    if option.name == "ldpaths":
        return ":".join(str(folder / entry) for entry in value.split(":") if entry)
    is_path = (
        option.kind in (NAMED_PATH, PATH, PATHS)
        or option.name == "add"
        or (option.name in ("include", "python") and "/" in value)
        or (option.name == "find_links" and "://" not in value)
        or (option.metavar == "WHEEL|NAME" and (names_a_wheel(value) or (folder / value).is_file()))
    )
    return os.path.join(folder, os.path.expanduser(value)) if is_path else value  # noqa: PTH111, PTH118 (Path would drop a final slash)

"""The format of stack files (docs/stack-files.md): checks one, and merges it over another."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wheelsmith.errors import ConfigError
from wheelsmith.options.kinds import did_you_mean
from wheelsmith.options.toml_file import read_toml
from wheelsmith.wheel.name import PROJECT_NAME, parse_version

FORMAT = 1
VERSION_RULES = ("any", "release", "release-or-later", "table", "soname")
PLACEHOLDER = re.compile(r"\{(\w*)\}")
# What word processors and web pages put in place of a space.
_TYPOGRAPHIC_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_PLACEHOLDERS = frozenset({"major", "minor", "abi", "component", "package", "gfx"})

# Takes a value and its dotted key, and returns the value in its regular form.
Check = Callable[[Any, str], Any]


def _wrong(key: str, expected: str, value: object) -> ConfigError:
    return ConfigError(f"`{key}` must be {expected}, not {value!r}")


def _text(value: Any, key: str) -> str:
    if isinstance(value, str):
        value = _TYPOGRAPHIC_SPACE.sub(" ", value)
    if not isinstance(value, str) or not value.isprintable():
        raise _wrong(key, "one line of text in quotes", value)
    if unknown := set(PLACEHOLDER.findall(value)) - _PLACEHOLDERS:
        raise ConfigError(f"`{key}` has the unknown placeholder `{{{min(unknown)}}}`")
    return str(value)


def _text_that(is_valid: Callable[[str], object], expected: str) -> Check:
    def check(value: Any, key: str) -> str:
        if not is_valid(text := _text(value, key)):
            raise _wrong(key, expected, value)
        return text

    return check


def _of_type(kind: type, expected: str) -> Check:
    def check(value: Any, key: str) -> Any:
        if type(value) is not kind:
            raise _wrong(key, expected, value)
        return value

    return check


def _list_of(item: Check) -> Check:
    return lambda value, key: tuple(item(one, key) for one in (value if isinstance(value, list) else [value]))


def _map_of(item: Check, keys: str = ".+", expected: str = "names") -> Check:
    def check(value: Any, key: str) -> dict[str, Any]:
        if not isinstance(value, dict) or not all(re.fullmatch(keys, name) for name in value):
            raise _wrong(key, f"a table whose keys are {expected}", value)
        return {name: item(one, f"{key}.{name}") for name, one in value.items()}

    return check


def _by_major(item: Check) -> Check:
    table = _map_of(item, "[0-9]+", "major versions")
    return lambda value, key: table(value, key) if isinstance(value, dict) else item(value, key)


def _table(fields: Mapping[str, Check], required: str | None = None) -> Check:
    def check(value: Any, key: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise _wrong(key, "a table", value)
        prefix = f"{key}." if key else ""
        for name in sorted(value.keys() - fields.keys()):
            raise ConfigError(f"`{prefix}{name}` is not a known key", hint=did_you_mean(name, fields))
        if required and required not in value:
            raise ConfigError(f"`{prefix}{required}` is missing")
        return {name: fields[name](one, prefix + name) for name, one in value.items()}

    return check


def _is_version_rule(text: str) -> bool:
    return text in VERSION_RULES or bool(re.fullmatch(r"((==|!=|[<>]=?|~=)[0-9][\w.*+]*(,|$))+", text))


def _version_pattern(value: Any, key: str) -> str:
    try:
        if re.compile(value).groups == 2:
            return str(value)
    except (re.error, TypeError):
        pass
    raise _wrong(key, "a regular expression with two groups, for major and minor", value)


_flag = _of_type(bool, "true or false")
_texts = _list_of(_text)
_relative = _text_that(lambda text: text and text[0] != "/" and ":" not in text, "a relative path")
_distribution = _text_that(
    lambda text: not text or PROJECT_NAME.fullmatch(PLACEHOLDER.sub("0", text)), "a project name"
)
_PACKAGING: dict[str, Check] = {
    "distribution": _by_major(_distribution),
    "folder": _by_major(_list_of(_relative)),
    "unmodified": _flag,
}
_COMPONENT = _PACKAGING | {
    "libraries": _texts,
    "soname": _map_of(_text, "[0-9]+", "major versions"),
    "extra": _text,
    "versions": _text_that(_is_version_rule, f"one of {', '.join(VERSION_RULES)}, or a specifier such as >=1,<2"),
    "brings": _texts,
    "only-when-chosen": _flag,
}
_DATA = _table({"path": _relative, "optional": _flag, "every-target": _flag}, required="path")
_LIBRARY: dict[str, Check] = {
    "opens": _texts,
    "opens-if-named": _texts,
    "may-open": _by_major(_texts),
    "plugins": _texts,
    "preload": _texts,
    "loads": _texts,
    "data": _list_of(lambda value, key: _DATA({"path": value} if isinstance(value, str) else value, key)),
}
_TOOLKIT = {
    "variables": _texts,
    "roots": _list_of(_text_that(lambda text: text.startswith("/"), "an absolute path")),
    "folders": _list_of(_relative),
    "version-files": _map_of(_version_pattern),
}
_FIRST_VERSIONS = _map_of(_map_of(_text_that(parse_version, "a version")), r"[0-9]+\.[0-9]+", 'releases such as "13.0"')
_STACK = _table(
    _PACKAGING
    | dict.fromkeys(("name", "title", "label", "marker", "link-hint"), _text)
    | dict.fromkeys(("metapackage", "gfx-distribution"), _distribution)
    | dict.fromkeys(("driver", "one-per-process", "keep-names", "bare-names"), _texts)
    | {
        "format": _of_type(int, "a whole number"),
        "majors": _list_of(_of_type(int, "a list of whole numbers")),
        "provided": _flag,
        "always-copied": _flag,
        "keep-names-on": _map_of(_texts),
        "toolkit": _table(_TOOLKIT),
        "components": _map_of(_table(_COMPONENT)),
        "libraries": _map_of(_table(_LIBRARY)),
        "first-versions": _FIRST_VERSIONS,
    },
    required="name",
)


def read_stack_file(path: Path) -> dict[str, Any]:
    document = read_toml(path)
    if document.get("format", FORMAT) != FORMAT:
        raise ConfigError(f"`{path}` has format {document['format']!r}, and this release reads format {FORMAT}")
    try:
        stack: dict[str, Any] = _STACK(document, "")
    except ConfigError as error:
        raise ConfigError(f"in the stack file `{path}`, {error.cause}", hint=error.hint) from error
    return stack


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, with the new keys first so that they match first. Other values replace."""
    return {
        key: merged(base[key], over[key])
        if isinstance(base.get(key), dict) and isinstance(over.get(key), dict)
        else over.get(key, base.get(key))
        for key in {**over, **base}
    }

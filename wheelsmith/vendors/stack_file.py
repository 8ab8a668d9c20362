"""Reads stack files: the built-in ones in data/, and the user's, which are merged over them."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from wheelsmith.errors import ConfigError, did_you_mean
from wheelsmith.options.toml_file import read_toml
from wheelsmith.vendors.model import ANY_MAJOR, PLACEHOLDER, DataFolder, MajorOrAny, Stack, Table, VersionPattern

FORMAT = 1
_PLACEHOLDERS = frozenset({"major", "minor", "abi", "component", "package", "gfx"})
_INHERITED = ("distribution", "folder", "windows-folder", "unmodified")
# What word processors and web pages put in place of a space.
_TYPOGRAPHIC_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")

Document = dict[str, Any]


def load_stacks(files: Iterable[Path]) -> list[Stack]:
    """All stacks. Those that the user's files touch come first, so that their libraries match first."""
    known = dict(_built_in())
    for path in files:
        document = read_toml(path)
        name = _to_stack(document, path).name
        if name in known:
            document = _merged(known.pop(name)[0], document)
        stack = _to_stack(document, path)
        for component, table in document.get("components", {}).items():
            if "libraries" not in table:
                raise ConfigError(f"in the stack `{name}`, `components.{component}.libraries` is missing")
        known = {name: (document, stack), **known}
    return [stack for _, stack in known.values()]


@cache
def _built_in() -> dict[str, tuple[Document, Stack]]:
    documents = {path: read_toml(path) for path in sorted((Path(__file__).parent / "data").glob("*.toml"))}
    return {document["name"]: (document, _to_stack(document, path)) for path, document in documents.items()}


def _merged(base: Document, over: Document) -> Document:
    """Tables merge key by key, with the new keys first so that they match first. Other values replace."""
    merged = dict(over)
    for key, value in base.items():
        if isinstance(value, dict) and isinstance(over.get(key), dict):
            merged[key] = _merged(value, over[key])
        else:
            merged.setdefault(key, value)
    return merged


def _to_stack(document: Document, path: Path) -> Stack:
    if document.get("format", FORMAT) != FORMAT:
        raise ConfigError(f"`{path}` has format {document['format']!r}, and this release reads format {FORMAT}")
    try:
        table = _spelled_out(Stack, document, "")
        table.setdefault("title", table["name"])
        inherited = {key: table[key] for key in _INHERITED if key in table}
        table["components"] = {name: inherited | own for name, own in table.get("components", {}).items()}
        return msgspec.convert(table, Stack)
    except ConfigError as error:
        raise ConfigError(f"in the stack file `{path}`, {error.cause}", hint=error.hint) from error
    except msgspec.ValidationError as error:
        raise ConfigError(f"in the stack file `{path}`, {error}") from error


def _spelled_out(kind: Any, value: Any, key: str) -> Any:
    """Expand the format's shorthands in a value of the model's type `kind`, and name the key of a wrong one.

    One string may stand for a list, a plain value for a table by major version, and a path for a data folder.
    """
    if get_origin(kind) is tuple:
        return [_spelled_out(get_args(kind)[0], item, key) for item in (value if isinstance(value, list) else [value])]
    if get_origin(kind) is dict:
        key_kind, item_kind = get_args(kind)
        if key_kind == MajorOrAny and not isinstance(value, dict):
            return {ANY_MAJOR: _spelled_out(item_kind, value, key)}
        return {
            _checked(key_kind, name, key): _spelled_out(item_kind, item, f"{key}.{name}")
            for name, item in _checked(dict, value, key).items()
        }
    if isinstance(kind, type) and issubclass(kind, Table):
        table = {"path": value} if kind is DataFolder and isinstance(value, str) else _checked(dict, value, key)
        return _spelled_out_table(kind, table, f"{key}." if key else "")
    if isinstance(value, str) and kind != VersionPattern:
        value = _plain_text(value, key)
    return _checked(kind, value, key)


def _spelled_out_table(kind: type[Table], table: Document, prefix: str) -> Document:
    fields = _fields(kind)
    for name in sorted(table.keys() - fields.keys()):
        raise ConfigError(f"`{prefix}{name}` is not a known key", hint=did_you_mean(name, fields))
    for name, field in fields.items():
        if field.required and name not in table:
            raise ConfigError(f"`{prefix}{name}` is missing")
    return {name: _spelled_out(fields[name].type, value, prefix + name) for name, value in table.items()}


@cache
def _fields(kind: type[Table]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _checked(kind: Any, value: Any, key: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        descriptions = [meta.description for meta in get_args(kind) if isinstance(meta, msgspec.Meta)]
        expected = descriptions[0] if descriptions else "a table" if kind is dict else "text in quotes"
        raise ConfigError(f"`{key}` must be {expected}, not {value!r}") from None


def _plain_text(value: str, key: str) -> str:
    text = _TYPOGRAPHIC_SPACE.sub(" ", value)
    if not text.isprintable():
        raise ConfigError(f"`{key}` must be one line of text in quotes, not {value!r}")
    if unknown := set(PLACEHOLDER.findall(text)) - _PLACEHOLDERS:
        raise ConfigError(f"`{key}` has the unknown placeholder `{{{min(unknown)}}}`")
    return text

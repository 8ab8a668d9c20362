"""Reads the TOML files that people write: configuration and stacks."""

from pathlib import Path
from typing import Any

from wheelsmith.errors import ConfigError


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # 3 ms that a run with no configuration need not pay

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ConfigError(f"`{path}` is not UTF-8 text", hint="Save it as UTF-8, which TOML requires") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"`{path}` is not valid TOML: {error}") from error
    except OSError as error:
        raise ConfigError(f"cannot read `{path}`: {error.strerror}") from error

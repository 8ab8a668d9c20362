"""Imports one module. It runs in the tested environment, so it uses only the standard library, of Python 3.8.

It leaves an `OUTCOME` file in its folder. An exit status would not do: a library may call `exit(0)` while it loads.
"""

import importlib
import json
import sys
from pathlib import Path

OUTCOME = "outcome.json"


def try_import(name: str) -> "dict[str, str]":
    """Nothing if all is well. Otherwise the `error`, the module that is `lacking`, and the file that is `no_module`."""
    try:
        importlib.import_module(name)
    except SystemExit as error:
        return {"error": f"the module calls `sys.exit({error.code!r})`"}
    except BaseException as error:
        outcome = {"error": f"{type(error).__name__}: {error}"}
        if isinstance(error, ImportError) and "does not define module export function" in str(error):
            outcome["no_module"] = error.name or ""
        for cause in (error.__context__, error):
            if isinstance(cause, ModuleNotFoundError) and isinstance(error, ImportError):
                outcome["lacking"] = cause.name or ""
        return outcome
    return {}


if __name__ == "__main__":
    Path(OUTCOME).resolve().write_text(json.dumps(try_import(sys.argv[1])))

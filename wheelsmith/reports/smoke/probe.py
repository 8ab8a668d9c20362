"""Imports one module. It runs in the tested environment, so it uses only the standard library, of Python 3.9."""

import importlib
import sys
from pathlib import Path

# The exit status if another module is not installed. Its name is then the last line of the output.
LACKS_MODULE = 87
# A file that it makes in its folder, as a library may call `exit(0)` while it loads.
IMPORTED = "imported"


def main(name: str) -> None:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        print(f"\n{error}\n{error.name}", flush=True)
        sys.exit(LACKS_MODULE)
    except ImportError as error:
        # A library for ctypes or for torch has loaded by the time Python finds that it is no module.
        if "does not define module export function" not in str(error) or error.name not in (name, name.split(".")[-1]):
            raise
    except SystemExit as error:
        sys.exit(f"the module calls `sys.exit({error.code!r})`")


if __name__ == "__main__":
    proof = Path(IMPORTED).resolve()
    main(sys.argv[1])
    proof.touch()

"""The user's pip: the command, its settings, and its output."""

import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_LONGEST_LINE = 300


def command() -> list[str] | None:
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    program = shutil.which("pip") or shutil.which("pip3")
    return [program] if program else None


def settings() -> dict[str, str]:
    """What `pip install` takes from its files and variables, by the names of its options."""
    import configparser  # 4 ms that only `smoke` needs

    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path's own raises if there is no home)
    files = [
        *(Path(folder, "pip/pip.conf") for folder in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")),
        Path("/etc/pip.conf"),
        Path("/Library/Application Support/pip/pip.conf"),
        *(Path(os.environ[name], "pip/pip.ini") for name in ("PROGRAMDATA", "APPDATA") if name in os.environ),
        home / ".pip/pip.conf",
        home / "Library/Application Support/pip/pip.conf",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
        Path(sys.prefix, "pip.conf"),
    ]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser()
    parser.read([] if chosen == os.devnull else [*files, chosen])
    found = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    found += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in found if value}


def last_lines(output: str, count: int) -> list[str]:
    """The end of a program's output, fit for a message: short, and without the passwords of URLs."""
    lines = [line.strip() for line in output[-100_000:].splitlines() if line.strip()]
    return [_CREDENTIALS.sub("", line)[:_LONGEST_LINE] for line in lines[-count:]]

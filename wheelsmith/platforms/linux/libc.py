"""The symbols that every Python process has, whatever its modules link."""

import re
from functools import cache
from pathlib import Path

from wheelsmith.binary.model import Libc

_PYTHON_API = re.compile(r"_*(?:Py[A-Z_]|PY_|GraalPy|pypy_)")


def is_python_api(symbol: str) -> bool:
    return _PYTHON_API.match(symbol) is not None


@cache
def libc_symbols(libc: Libc) -> frozenset[str]:
    """What the C library defines on any processor, with libm and the loader."""
    return frozenset((Path(__file__).parent / "data" / f"{libc}.txt").read_text("ascii").split())

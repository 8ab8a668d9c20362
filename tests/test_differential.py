"""`check` against pip, uv and twine, on a good wheel that is varied in the ways that people and tools really do."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import wheelsmith
from fixtures.variations import VARIATIONS
from tests.support import assert_refused, checked_retag
from wheelsmith import InvalidWheelError

# All three tools take these, and then a file is not where its author meant it to be.
MISINSTALLED = {"a name with a backslash", "two members at one place", "a script whose name starts with ./"}
MENDED = [
    "METADATA with a byte-order mark", "WHEEL with a byte-order mark", "no Wheel-Version", "Wheel-Version 1",
    "Wheel-Version 1.x", "Wheel-Version after a blank line", "RECORD with CR CR LF", "a folded requirement",
    "names with backslashes", "names that start with ./", "an accent without the UTF-8 flag", "a space after the name",
]  # fmt: skip


def refusers(wheel, tools=("pip", "uv", "twine")):
    commands = {
        "pip": ["pip", "install", "--no-index", "--no-compile", "--target=by-pip"],
        "uv": ["uv", "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, "--target=by-uv"],
        "twine": ["twine", "check"],
    }
    with ThreadPoolExecutor() as pool:
        ends = pool.map(lambda tool: subprocess.run([*commands[tool], wheel], capture_output=True), tools)
        return {tool for tool, end in zip(tools, ends, strict=True) if end.returncode}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_check_fails_exactly_what_a_tool_refuses(variation):
    wheel = VARIATIONS[variation]()
    tools = refusers(wheel)
    assert wheelsmith.check(wheel, pypi=True).ok == (not tools and variation not in MISINSTALLED), tools
    assert wheelsmith.check(wheel).ok == (tools <= {"twine"} and variation not in MISINSTALLED), tools


@pytest.mark.parametrize("variation", MENDED)
def test_writers_mend_what_has_one_meaning(variation):
    assert refusers(checked_retag(VARIATIONS[variation]()).path) == set()


@pytest.mark.parametrize(
    ("variation", "cause"),
    [
        ("METADATA in Latin-1", "line 4 of METADATA is not UTF-8"),
        ("two members at one place", "installed at one place"),
        ("a file on a folder", "both a file and a folder"),
    ],
)
def test_writers_refuse_what_is_ambiguous(variation, cause):
    assert_refused(InvalidWheelError, cause, wheelsmith.retag, VARIATIONS[variation]())

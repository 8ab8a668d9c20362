"""The command line's contract, and configuration."""

import inspect
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import wheelsmith
from fixtures.native import library
from fixtures.wheels import make_wheel, members_of
from tests.support import assert_refused, checked_retag, cli, linked, metadata, write
from wheelsmith import ConfigError, OptionError, UsageError
from wheelsmith.options.commands import COMMANDS
from wheelsmith.options.kinds import declared

EMPTY_ZIP = b"PK\5\6" + bytes(18)
GREEN = "\x1b[32m"


def on_terminal(*arguments, bar_after=1000, **variables):
    """The output on a terminal. `bar_after` is in seconds, and keeps the machine's speed out of the result."""
    prelude = f"from wheelsmith.cli import progress; progress._DELAY_SECONDS = {bar_after}"
    reader, writer = pty.openpty()
    command = [sys.executable, "-c", f"{prelude}\nfrom wheelsmith.__main__ import main; main()", *map(str, arguments)]
    output = b""
    with subprocess.Popen(command, stdout=writer, stderr=writer, env={"TERM": "xterm", **variables}):
        os.close(writer)
        with suppress(OSError):
            while chunk := os.read(reader, 65536):
                output += chunk
    os.close(reader)
    return output.decode()


def test_stdout_holds_only_the_paths(built):
    done = cli("bundle", built, "-w", "out")
    assert done.returncode == 0
    assert done.stdout == f"{next(Path('out').iterdir())}\n"
    assert "libdep-" in done.stderr
    assert "\x1b" not in done.stderr
    assert cli("bundle", built, "-q").stderr == ""
    assert "needed by demo/ext.so" in cli("bundle", built, "-v").stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_json_is_one_versioned_document(command, built):
    wheels = [built, built] if command == "diff" else [built]
    document = json.loads(cli(command, *wheels, "--json").stdout)
    assert document["format"] == 1
    assert document["command"] == command
    assert len(document["results"]) == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_every_option_and_examples(command):
    text = cli(command, "--help", env=os.environ | {"COLUMNS": "80"}).stdout
    assert "<" not in text
    assert "<" not in cli("--help").stdout
    options = declared(COMMANDS[command])
    for option in options.values():
        assert option.flag in text
    assert f"wheelsmith {command} " in text
    parameters = inspect.signature(getattr(wheelsmith, command)).parameters
    assert options.keys() <= parameters.keys()


@pytest.mark.parametrize(
    ("make", "arguments", "text"),
    [
        (lambda: linked(library("gone/libgone.so")), [], "`libgone.so` is missing"),
        (lambda: linked(library("libcudart.so.13")), ["--cuda", "12.8"], "not CUDA 12.8"),
        (lambda: write("cut.whl", linked().read_bytes()[:900]), [], "truncated"),
        (lambda: write("text.whl", "hello"), [], "not a zip archive"),
        (lambda: write("empty.whl", EMPTY_ZIP), [], "not a wheel"),
    ],
)
def test_a_failure_is_one_error_and_no_output(make, arguments, text):
    wheel = make()
    before = wheel.read_bytes()
    done = cli("bundle", wheel, *arguments)
    assert done.returncode == 1
    assert done.stdout == ""
    assert done.stderr.count("error:") == 1
    assert text in done.stderr
    assert done.stderr.startswith(f"error: Cannot bundle `{wheel.name}`\n  cause: ")
    assert "\nhint: " in done.stderr
    assert not Path("wheelhouse").exists()
    assert wheel.read_bytes() == before


def test_exit_codes(pure, built):
    expected = {
        ("check", pure): 0,
        ("check", pure, built): 1,
        ("retag", "absent.whl"): 1,
        ("inspect", "dist"): 1,
        ("retag",): 2,
        ("retag", pure, "--colour"): 2,
        ("bundle", built, "--mode", "move"): 2,
        ("retag", pure, "-j", "0"): 2,
        ("retag", pure, "-z", "10"): 2,
        ("--version",): 0,
    }
    for arguments, code in expected.items():
        done = cli(*arguments)
        assert done.returncode == code, arguments
        assert "Traceback" not in done.stderr, arguments


def test_a_terminal_gets_colour_and_progress(built):
    output = on_terminal("bundle", built, bar_after=0)
    assert f"{GREEN}Wrote" in output
    assert "Writing demo" in output


def test_no_color_turns_colour_off(built):
    assert "\x1b" not in on_terminal("check", built, NO_COLOR="1")


def test_names_stay_text():
    name = 'demo/\x1b[31m\u202e"]; click n0 <b>.so'
    needed = library("libx.so", soname="lib\x1b]0;x\x07.so")
    wheel = make_wheel("dist", {name: library("a.so", "", needed)})
    for arguments in (["inspect"], ["inspect", "--graph"], ["check"], ["retag"], ["bundle"], ["check", "--json"]):
        output = on_terminal(*arguments, wheel, NO_COLOR="1")
        if arguments != ["bundle"]:
            assert "31m" in output
        assert not set(output) & set("\x1b\x07\u202e")
    first_node = cli("inspect", "--graph", wheel).stdout.splitlines()[1]
    assert first_node.count('"') == 2


def test_the_library_is_silent_and_reports_progress(built, capfd):
    events = []
    wheelsmith.bundle(str(built), progress=events.append)
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err == ""
    assert {event.label.split()[0] for event in events} == {"Reading", "Writing"}
    assert events[-1].done > 0


def test_a_result_cannot_be_changed(built):
    result = wheelsmith.bundle(built)
    with pytest.raises(AttributeError):
        result.version = "2"


def test_the_library_refuses_an_unknown_option(built):
    with pytest.raises(UsageError, match="no option `wheeldir`"):
        wheelsmith.bundle(built, wheeldir="x")


def test_a_dry_run_shows_the_plan_and_writes_nothing(built):
    done = cli("bundle", built, "--dry-run", "--remove-input")
    assert "+ RPATH: $ORIGIN/../demo.libs" in done.stderr
    assert built.exists()
    assert not Path("wheelhouse").exists()
    real_run = cli("bundle", built)
    assert done.stdout == real_run.stdout


def test_an_input_is_replaced_or_removed_only_when_asked(pure):
    assert_refused(OptionError, "would replace the input", wheelsmith.retag, pure, wheel_dir="dist/../dist")
    assert b"Dist: a" in metadata(checked_retag(pure, wheel_dir="dist", requires="a", remove_input=True))
    result = checked_retag(pure, wheel_dir="dist", version="2", remove_input=True, metadata_file=True)
    assert sorted(Path("dist").iterdir()) == [result.path, result.metadata_file]
    assert result.metadata_file.read_bytes() == members_of(result.path)["demo-2.dist-info/METADATA"]


CONFIG = """\ufeff[project]\r
name = "x"\r
[tool.wheelsmith]\r
wheel-dir = "où là"\r
local = "cpu"\r
exclude = "libdep*"\r
dry-run = true\r
[tool.wheelsmith.check]\r
max-size = 10\r
"""


def test_defaults_come_from_pyproject_and_flags_win(built):
    write("pyproject.toml", CONFIG)
    assert cli("bundle", built).stdout.startswith("où là/demo-1.0+cpu-")
    done = cli("retag", built, "--strip-local", "--no-dry-run")
    written = next(Path("où là").iterdir())
    assert done.stdout == f"{written}\n"
    assert cli("check", built).stdout.count("error[") == 1


def test_a_given_config_takes_the_place_of_pyproject(built):
    write("pyproject.toml", CONFIG)
    other = write("sub/other.toml", 'wheel_dir = "out"')
    assert cli("retag", built, "--config", other).stdout.startswith("sub/out/demo-1.0-")


def test_the_library_does_not_read_pyproject_unasked(built):
    write("pyproject.toml", CONFIG)
    assert wheelsmith.retag(built).version == "1.0"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("exlude = []", "unknown key `exlude`"),
        ("cuda = 13.0", "`cuda` must be text in quotes"),
        ("strip = 'yes'", "true or false"),
        ("exclude = [1]", "a list of texts"),
        ("[tool.wheelsmith.retag]\ncuda = '13'", "unknown key `cuda` for `retag`"),
        ("check = 1", "must be a table"),
        ("wheel-dir = 'a'\nwheel_dir = 'b'", "twice"),
        ("cuda = ", "not valid TOML"),
    ],
)
def test_bad_configuration_names_the_cause(pure, text, cause):
    config = write("pyproject.toml", f"[tool.wheelsmith]\n{text}")
    assert_refused(ConfigError, cause, wheelsmith.retag, pure, config=config)


def test_every_writer_takes_a_name(built):
    for command in ("bundle", "retag", "edit"):
        assert cli(command, built, "--name", "other").stdout.startswith("wheelhouse/other-1.0-")


def test_an_error_says_where_an_untyped_value_came_from(built, monkeypatch):
    config = write("pyproject.toml", "[tool.wheelsmith]\nmode = 'lnk'")
    assert_refused(UsageError, "`mode` is set by pyproject.toml", wheelsmith.bundle, built, config=config)
    monkeypatch.setenv("AUDITWHEEL_PLAT", "bogus")
    assert_refused(OptionError, "`plat` is set by AUDITWHEEL_PLAT", wheelsmith.bundle, built)


def test_a_full_standard_output(pure):
    done = subprocess.run(f"wheelsmith check {pure} >/dev/full", shell=True, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: Cannot print the result: No space left on device\n"


@pytest.mark.parametrize(
    ("flags", "writes"),
    [("--no-dry-run --dry-run", False), ("--dry-run --no-dry-run", True), ("--dry-run --no-dry-run --dry-run", False)],
)
def test_the_last_of_a_switch_and_its_opposite_wins(pure, flags, writes):
    assert cli("retag", pure, *flags.split()).returncode == 0
    assert Path("wheelhouse").exists() == writes


@pytest.mark.parametrize(("flags", "verifies"), [("--no-verify --verify", True), ("--verify --no-verify", False)])
def test_the_last_wins_for_a_negative_switch_too(flags, verifies):
    wheel = make_wheel("dist", {"a.py": ""}, record=lambda rows: rows[1:])
    was_mended = "mended" in cli("retag", wheel, *flags.split()).stderr
    assert was_mended == verifies


@pytest.mark.parametrize("closed", [">&-", "2>&-", ">&- 2>&- <&-"])
@pytest.mark.parametrize("command", ["retag", "check", "inspect --json"])
def test_a_closed_stream_is_not_written_to(pure, command, closed):
    done = subprocess.run(f"wheelsmith {command} {pure} {closed}", shell=True, capture_output=True, text=True)
    assert done.returncode == 0
    assert "Traceback" not in done.stderr
    assert all(wheelsmith.check(path).ok for path in Path("wheelhouse").glob("*"))


def test_ldpaths_in_a_file_are_relative_to_it():
    wheel = linked(library("project/two/libdep.so"))
    config = write("project/pyproject.toml", "[tool.wheelsmith]\nldpaths = 'one:two'")
    assert wheelsmith.bundle(wheel, config=config).copied[0].source == "project/two/libdep.so"


@pytest.mark.parametrize("table", ["tool.Wheelsmith", "Tool.WheelSmith"])
def test_the_table_may_have_capitals(pure, table):
    config = write("pyproject.toml", f"[{table}]\nlocal = 'cpu'")
    assert wheelsmith.retag(pure, config=config).version == "1.0+cpu"
    config = write("pyproject.toml", f"[{table}]\n[tool.wheelsmith]")
    assert_refused(ConfigError, "twice", wheelsmith.retag, pure, config=config)


def test_a_stack_file_may_have_no_break_spaces():
    stack = write("a.toml", 'name = "acme"\ntitle = "Acme\xa0SDK"\n[components.a]\nlibraries = "libacme*"')
    result = wheelsmith.bundle(linked(library("libacme.so")), stack=stack, mode="system")
    assert "the user's machine has Acme SDK" in [one.reason for one in result.left_out]


@pytest.mark.parametrize("name", ["build", "mode", "version"])
def test_a_stack_named_like_an_option_is_not_chosen_by_it(built, name):
    result = wheelsmith.bundle(built, stack=write("a.toml", f'name = "{name}"'), build="7", mode="link", version="2")
    assert result.path.name.startswith("demo-2-7-")

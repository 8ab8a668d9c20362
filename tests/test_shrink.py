"""`shrink` apart from GPU code and splitting: its defaults, debug files, and the size limit."""

import random
import sys
import zipfile
from pathlib import Path

import pytest

import wheelsmith
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import PURE_TAG, assert_refused, checked_bundle, checked_shrink, cli, linked, need, run, write
from wheelsmith import OptionError

FILLER = 'const char filler[40000] = "x";'


def steps(result):
    return [saving.step for saving in result.savings]


def with_copies(*flags, more=()):
    """A wheel whose build has packed each symbolic link to `libdep` as a file."""
    dep = library("build/libdep.so.1.2", returning("dep", 41) + FILLER, *flags, soname="libdep.so.1")
    copies = {f"demo/{name}": dep for name in ("libdep.so", "libdep.so.1", "libdep.so.1.2")}
    return linked(dep, source=calling("ext", "dep"), runpath="$ORIGIN", files={**copies, **dict(more)})


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_with_no_option_the_content_stays_and_the_wheel_shrinks(method):
    text = Path(random.__file__).read_bytes()
    wheel = make_wheel("dist", {"demo/a.py": text, "demo/b.py": text[::-1]}, tag=PURE_TAG, method=method)
    result = checked_shrink(wheel)
    assert members_of(result.path) == members_of(wheel)
    assert result.size < wheel.stat().st_size
    assert steps(result) == ["stronger compression"]
    assert checked_shrink(result.path, wheel_dir="again").size == result.size


def test_one_copy_of_identical_libraries_serves_all_their_names():
    result = checked_shrink(with_copies())
    sizes = {name: len(data) for name, data in members_of(result.path).items() if "libdep" in name}
    assert [name for name, size in sizes.items() if size > 40000] == ["demo/libdep.so.1"]
    environment = remove_build_and_install(result)
    assert environment.call() == 42
    assert [environment.call("dep", name) for name in sizes] == [41, 41, 41]


def test_copies_stay_where_users_may_link_them():
    wheel = with_copies(more={"demo/include/dep.h": ""})
    result = checked_shrink(wheel)
    assert members_of(result.path) == members_of(wheel)
    assert "identical" in result.notes[0]


@pytest.mark.parametrize("writer", [checked_shrink, checked_bundle])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_gdb_shows_source_lines_from_the_debug_folder(writer, build_id):
    need("gdb")
    source = write("ext.c", "int ext(void) {\n    int answer = 42;\n    return answer;\n}\n").resolve()
    extension = library("build/ext.so", "", source, "-g", f"-Wl,--build-id={build_id}", runpath="/of/the/build")
    result = writer(make_wheel("dist", {"demo/ext.so": extension}), debug_dir="symbols")
    environment = remove_build_and_install(result)
    assert b".debug_info" not in (environment.site / "demo/ext.so").read_bytes()
    (debug_file,) = result.debug_files
    assert (debug_file.parent.parent.name == ".build-id") == (build_id == "sha1")
    if build_id == "none":
        write(environment.site / "demo/.debug" / debug_file.name, debug_file.read_bytes())
    script = f"import ctypes; ctypes.CDLL('{environment.site}/demo/ext.so').ext()"
    commands = ["set breakpoint pending on", "break ext", "run", "next", "print answer"]
    output = run(
        "gdb", "-nx", "-batch", "-iex", f"set debug-file-directory {Path('symbols').resolve()}",
        *(f"-ex={command}" for command in commands), "--args", sys.executable, "-c", script,
    )  # fmt: skip
    assert "3\t    return answer;" in output
    assert "$1 = 42" in output


def test_a_wheel_over_the_limit_is_refused_with_what_would_help_and_no_debug_file_is_left():
    wheel = linked("-g3", source="#include <stdio.h>\n#include <signal.h>\n#include <elf.h>\n#include <pthread.h>")
    error = assert_refused(OptionError, "over the limit of 8.0 KiB", wheelsmith.shrink, wheel, max_size="8KiB")
    assert "`--strip`" in error.hint
    assert_refused(OptionError, "over the limit", wheelsmith.shrink, wheel, max_size="8KiB", dry_run=True)
    assert_refused(OptionError, "over the limit", wheelsmith.bundle, wheel, max_size="100", debug_dir="symbols")
    assert not Path("symbols").exists()
    assert cli("shrink", "--debug-dir", "", wheel).returncode == 2
    assert checked_shrink(wheel, max_size="8KiB", strip=True).size <= 8192


def test_the_summary_says_what_was_saved_and_what_else_would_be():
    write("debug", random.Random(0).randbytes(100_000))
    wheel = with_copies()
    run("objcopy", "--add-section", ".debug_macro=debug", "build/ext.so")
    wheel = wheelsmith.edit(wheel, add="build/ext.so=demo/ext.so", wheel_dir="edited").path
    summary = cli("shrink", wheel).stderr
    assert summary.index("identical libraries") < summary.index("--strip")

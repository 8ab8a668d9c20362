"""What the loader would refuse is reported by `check` and never written. What no loader links is left alone."""

import subprocess
import sys
from pathlib import Path

import pytest

import wheelsmith
from fixtures import native
from fixtures.damage import DAMAGE, damaged_library
from fixtures.native import library
from fixtures.wheels import make_wheel, members_of
from tests.support import assert_refused, checked_bundle, checked_edit, finding_codes, linked, need, run, write
from wheelsmith import ElfError, OptionError
from wheelsmith.binary.elf import layout


def loads(path):
    """Whether a fresh process can load the library and call it."""
    command = [sys.executable, "-c", "import ctypes, sys; assert ctypes.CDLL(sys.argv[1]).ext() == 1", path.resolve()]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize("kind", [None, *(kind for kind in DAMAGE if kind != "overfull")])
def test_check_gives_the_loaders_verdict(kind):
    path = write("damaged.so", damaged_library(kind))
    is_whole = kind is None
    assert loads(path) == is_whole
    assert wheelsmith.check(make_wheel("dist", {"demo/ext.so": path})).ok == is_whole


@pytest.mark.parametrize("kind", ["misaligned", "overlap", "overfull", "dynamic read-only"])
def test_no_writer_changes_or_adds_a_file_that_would_not_load(kind, pure):
    path = write("host/lib.so", damaged_library(kind))
    wheel = make_wheel("other", {"demo/ext.so": path})
    assert_refused(ElfError, "would not load", wheelsmith.bundle, wheel, strip=True)
    assert_refused(ElfError, "would not load", wheelsmith.edit, wheel, replace_needed="libc.so.6=libm.so.6")
    assert_refused(ElfError, "would not load", wheelsmith.edit, pure, add=f"{path}=demo/")
    assert_refused(ElfError, "would not load", wheelsmith.bundle, linked(), include=path)


def test_a_fault_of_the_editor_itself_is_caught(monkeypatch):
    monkeypatch.setattr(layout, "align_up", lambda value, alignment: value)
    assert_refused(ElfError, "would not load", wheelsmith.edit, linked(), set_rpath="*=$ORIGIN/lib")


@pytest.mark.parametrize("flags", ["-static-pie", "-static", "-static-pie -fuse-ld=lld"])
def test_a_static_program_is_left_alone(flags, dep):
    need("ld.lld")
    program = native.compile_c("tool", "int main(void) { return 0; }", "-fPIE", *flags.split())
    wheel = linked(files={"demo/tool": program})
    for result in (checked_bundle(wheel, include=dep), checked_edit(wheel, set_rpath="*=$ORIGIN/lib")):
        assert members_of(result.path)["demo/tool"] == program.read_bytes()
    error = assert_refused(OptionError, "matches nothing", wheelsmith.edit, wheel, set_rpath="tool=$ORIGIN")
    assert "`demo/tool` is no dynamically linked" in error.hint


def test_the_loader_itself_is_left_alone():
    loader = Path("/lib64/ld-linux-x86-64.so.2")
    result = wheelsmith.edit(linked(files={"demo/ld.so": loader}), set_rpath="*=$ORIGIN/lib")
    assert members_of(result.path)["demo/ld.so"] == loader.read_bytes()


def test_a_static_program_with_a_search_path_is_reported():
    need("patchelf")
    program = native.compile_c("tool", "int main(void) { return 0; }", "-fPIE", "-static-pie")
    run("patchelf", "--set-rpath", "$ORIGIN", program)
    assert subprocess.run([program.resolve()]).returncode != 0
    assert finding_codes(make_wheel("dist", {"demo/tool": program})) == ["unloadable"]


@pytest.mark.parametrize(("soname", "expected"), [(True, []), (False, ["unloadable"])])
def test_a_bad_interpreter_path_matters_only_to_a_program(soname, expected):
    source = 'const char path[4] __attribute__((section(".interp"))) = "/bad";'
    assert finding_codes(make_wheel("dist", {"demo/file": library("file", source, soname=soname)})) == expected

"""What the loader would refuse is reported by `check` and never written. What no loader links is left alone."""

import io
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import wheelsmith
from fixtures import native
from fixtures.native import library, returning
from fixtures.wheels import make_wheel, members_of
from tests.support import bundle, codes, edit, linked, need, refused, run, write
from wheelsmith import ElfError, OptionError
from wheelsmith.binary.elf import layout

_FIELDS = {"flags": (4, "<I"), "offset": (8, "<Q"), "vaddr": (16, "<Q"), "filesz": (32, "<Q"), "memsz": (40, "<Q")}
# A kind of segment, which of them, and a field with what to add to it.
DAMAGE = {
    "misaligned": ("PT_LOAD", 1, "offset", 16),
    "overlap": ("PT_LOAD", 2, "vaddr", -0x1000),
    "overfull": ("PT_LOAD", 3, "memsz", -0x100),
    "dynamic elsewhere": ("PT_DYNAMIC", 0, "vaddr", 0x100000),
    "dynamic read-only": ("PT_LOAD", 3, "flags", -2),
    "tables cut off": ("PT_LOAD", 0, "vaddr", 0x100000),
}


def damaged_library(kind):
    data = bytearray(library("lib.so", "int value = 1;" + returning("ext", "value")).read_bytes())
    if kind:
        segment_type, number, field, change = DAMAGE[kind]
        segments = enumerate(ELFFile(io.BytesIO(data)).iter_segments())
        index = [index for index, segment in segments if segment["p_type"] == segment_type][number]
        offset, code = _FIELDS[field]
        offset += 64 + 56 * index
        struct.pack_into(code, data, offset, struct.unpack_from(code, data, offset)[0] + change)
    return bytes(data)


def loads(path):
    command = [sys.executable, "-c", "import ctypes, sys; assert ctypes.CDLL(sys.argv[1]).ext() == 1", path.resolve()]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize("kind", [None, *(kind for kind in DAMAGE if kind != "overfull")])
def test_check_gives_the_loaders_verdict(kind):
    path = write("damaged.so", damaged_library(kind))
    assert loads(path) == (kind is None)
    assert wheelsmith.check(make_wheel("dist", {"demo/ext.so": path})).ok == (kind is None)


@pytest.mark.parametrize("kind", ["misaligned", "overlap", "overfull", "dynamic read-only"])
def test_no_writer_changes_or_adds_a_file_that_would_not_load(kind, pure):
    path = write("host/lib.so", damaged_library(kind))
    wheel = make_wheel("other", {"demo/ext.so": path})
    refused(ElfError, "would not load", wheelsmith.bundle, wheel, strip=True)
    refused(ElfError, "would not load", wheelsmith.edit, wheel, replace_needed="libc.so.6=libm.so.6")
    refused(ElfError, "would not load", wheelsmith.edit, pure, add=f"{path}=demo/")
    refused(ElfError, "would not load", wheelsmith.bundle, linked(), include=path)


def test_a_fault_of_the_editor_itself_is_caught(monkeypatch):
    monkeypatch.setattr(layout, "align_up", lambda value, alignment: value)
    refused(ElfError, "would not load", wheelsmith.edit, linked(), set_rpath="*=$ORIGIN/lib")


@pytest.mark.parametrize("flags", ["-static-pie", "-static", "-static-pie -fuse-ld=lld"])
def test_a_static_program_is_left_alone(flags, dep):
    need("ld.lld")
    program = native.compile_c("tool", "int main(void) { return 0; }", "-fPIE", *flags.split())
    wheel = linked(files={"demo/tool": program})
    for result in (bundle(wheel, include=dep), edit(wheel, set_rpath="*=$ORIGIN/lib")):
        assert members_of(result.path)["demo/tool"] == program.read_bytes()
    error = refused(OptionError, "matches nothing", wheelsmith.edit, wheel, set_rpath="tool=$ORIGIN")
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
    assert codes(make_wheel("dist", {"demo/tool": program})) == ["unloadable"]


@pytest.mark.parametrize(("soname", "expected"), [(True, []), (False, ["unloadable"])])
def test_a_bad_interpreter_path_matters_only_to_a_program(soname, expected):
    source = 'const char path[4] __attribute__((section(".interp"))) = "/bad";'
    assert codes(make_wheel("dist", {"demo/file": library("file", source, soname=soname)})) == expected

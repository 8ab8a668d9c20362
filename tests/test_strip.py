"""`bundle --strip`: what goes, what stays byte for byte, and that the result runs."""

import io
import random
import re
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import wheelsmith
from fixtures import native
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel, members_of
from tests.elf_support import CROSS, build_go_main, build_main, main_runs, move_dep_and_relink, strip_elf
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_bundle, linked, need, run, write
from wheelsmith import ElfError


def section_names(data):
    return {section.name for section in ELFFile(io.BytesIO(data)).iter_sections()}


def debug_names(data):
    return {name for name in section_names(data) if name.startswith((".debug", ".zdebug", ".symtab", ".strtab"))}


def memory_image(data):
    """What the loader maps, by address, less the headers that give places in the file."""
    elf = ELFFile(io.BytesIO(data))
    masked = bytearray(data)
    file_header = (0, elf["e_ehsize"])
    program_headers = (elf["e_phoff"], elf["e_phnum"] * elf["e_phentsize"])
    for start, size in (file_header, program_headers):
        masked[start : start + size] = bytes(size)
    image = []
    for segment in elf.iter_segments():
        start = segment["p_offset"]
        content = masked[start : start + segment["p_filesz"]]
        image.append((segment["p_type"], segment["p_vaddr"], segment["p_memsz"], content))
    return image


def add_debug_section(path, size):
    write("debug", random.Random(0).randbytes(size))
    run("objcopy", "--add-section", ".debug_macro=debug", path)


def test_the_wheels_files_and_the_copies_are_stripped_with_no_outside_program(monkeypatch):
    dep = library("host/libdep.so.1", returning("dep", 41), "-g")
    wheel = linked(dep, "-g", source=calling("ext", "dep"))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        patch.setenv("STRIP", "/bin/false")
        result = checked_bundle(wheel, sources="host", strip=True)
    binaries = [data for name, data in members_of(result.path).items() if ".so" in name]
    assert [debug_names(data) for data in binaries] == [set(), set()]
    assert wheelsmith.Change("demo/ext.so", "debug information", "as built", "stripped") in result.changes
    assert remove_build_and_install(result).call() == 42


@pytest.mark.parametrize(
    "flags", ["-fuse-ld=bfd", "-fuse-ld=gold -Wl,--gdb-index", "-fuse-ld=lld", "-gz=zlib-gnu", "-Wl,--emit-relocs"]
)
def test_all_that_is_loaded_stays_and_as_much_goes_as_with_gnu_strip(flags):
    need("ld.lld", "ld.gold")
    path = library("lib.so", "static int bss[99]; int *pointer = bss;", "-g", *flags.split())
    before = path.read_bytes()
    run("strip", "-o", "theirs.so", path)
    strip_elf(path)
    assert memory_image(path.read_bytes()) == memory_image(before)
    assert section_names(path.read_bytes()) == section_names(Path("theirs.so").read_bytes())
    assert subprocess.run(["readelf", "-aW", path], capture_output=True).stderr == b""


@pytest.mark.parametrize("target", CROSS)
def test_other_classes_byte_orders_and_libcs(target):
    compiler, emulator = CROSS[target]
    need(compiler, *emulator[:1])
    build_main("-g", program_flags=["-g"], compiler=compiler)
    for name in ("main", "libmid.so"):
        strip_elf(name)
        assert debug_names(Path(name).read_bytes()) == set()
    move_dep_and_relink()
    assert main_runs(emulator)


def test_segments_that_patchelf_put_after_the_debug_sections_move_down():
    need("patchelf")
    path = library("build/ext.so", returning("ext", 42), "-g")
    add_debug_section(path, 1_000_000)
    for number in range(3):
        run("patchelf", "--set-rpath", "$ORIGIN/" + "x" * 500 * (number + 1), path)
    result = checked_bundle(make_wheel("dist", {"demo/ext.so": path}), strip=True)
    stripped = members_of(result.path)["demo/ext.so"]
    assert len(stripped) < 50_000
    assert memory_image(stripped) == memory_image(path.read_bytes())
    assert remove_build_and_install(result).call() == 42


def test_exported_symbols_keep_their_sections():
    """Rust's dylibs export a symbol from a section that follows the debug sections."""
    source = '__asm__(".section .rustc,\\"\\"\\n.globl meta\\nmeta: .byte 7\\n.text");'
    first = native.compile_c("first.o", returning("ext", 1), "-c", "-g", "-fPIC")
    path = library("lib.so", "", first, native.compile_c("second.o", source, "-c"), "-fuse-ld=lld")
    strip_elf(path)
    elf = ELFFile(io.BytesIO(path.read_bytes()))
    (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name("meta")
    assert elf.get_section(symbol["st_shndx"]).data() == b"\7"
    assert debug_names(path.read_bytes()) == set()
    run("strip", path)


def test_the_build_id_and_the_debug_link_stay():
    path = library("lib.so", returning("ext", 1), "-g")
    run("objcopy", "--only-keep-debug", path, "lib.debug")
    run("objcopy", "--add-gnu-debuglink=lib.debug", path)
    strip_elf(path)
    assert {".note.gnu.build-id", ".gnu_debuglink"} <= section_names(path.read_bytes())
    address = re.search(r"([0-9a-f]{16}) T ext", run("nm", "-D", path))[1]
    assert run("addr2line", "-e", path, address).endswith(":1\n")


def test_a_go_program(tmp_path_factory):
    build_go_main(tmp_path_factory.getbasetemp())
    strip_elf("main")
    assert debug_names(Path("main").read_bytes()) == set()
    assert main_runs()


def test_a_second_run_changes_nothing(built):
    first = checked_bundle(built, strip=True)
    assert checked_bundle(first.path, strip=True, wheel_dir="again").path.read_bytes() == first.path.read_bytes()


@pytest.mark.parametrize("payload", [b"payload", b"archive" + bytes(10_000)])
def test_a_payload_is_not_dropped(payload):
    wheel = make_wheel("dist", {"demo/a.so": library("a.so").read_bytes() + payload})
    assert_refused(ElfError, f"ends in {len(payload):,} bytes", wheelsmith.bundle, wheel, strip=True)


@pytest.mark.parametrize(("other_value", "warnings"), [(41, 0), (40, 1)])
def test_stripped_namesakes_are_still_told_apart_by_their_content(other_value, warnings):
    first = library("a/libdep.so.1", returning("dep", 41))
    second = library("b/libdep.so.1", returning("dep", other_value))
    wheel = linked(first, files={"demo/a/libdep.so.1": first, "demo/b/libdep.so.1": second})
    assert len(checked_bundle(wheel, strip=True).warnings) == warnings

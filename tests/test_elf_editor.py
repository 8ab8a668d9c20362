"""Edited files are judged by the real loader, also after strip."""

import io
import os
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from fixtures import elf64, native
from fixtures.wheels import make_wheel
from tests.elf_support import (
    CROSS,
    MAIN_SOURCE,
    NEW_FOLDER,
    NEW_NAME,
    NEW_PATH,
    build_go_main,
    build_main,
    change_elf,
    elf_facts,
    main_runs,
    move_dep_and_relink,
)
from tests.support import checked_edit, dynamic, need, run, write
from wheelsmith import ElfError
from wheelsmith.binary.elf.editor import plan_edit
from wheelsmith.binary.elf.facts import read_facts
from wheelsmith.binary.elf.forwarder import build_forwarder
from wheelsmith.binary.model import Edit
from wheelsmith.blob import DiskFile, Memory


@pytest.mark.parametrize("after", [None, "strip", "llvm-strip", "eu-strip", "patchelf"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_edited_files_run(linker, kind, after):
    need(f"ld.{linker}", after or "gcc")
    build_main(f"-fuse-ld={linker}", program_flags=[f"-fuse-ld={linker}", kind, "-fPIE"])
    assert not main_runs()
    move_dep_and_relink()
    if after:
        options = ["--add-needed", "libm.so.6"] if after == "patchelf" else []
        run(after, *options, "main")
        run(after, *options, "libmid.so")
    assert main_runs()
    assert dynamic("libmid.so")["rpath"] == NEW_PATH
    assert not elf_facts("main").faults
    assert not elf_facts("libmid.so").faults
    assert subprocess.run(["readelf", "-aW", "libmid.so", "main"], capture_output=True).stderr == b""


@pytest.mark.parametrize("target", CROSS)
def test_other_classes_byte_orders_and_libcs(target):
    compiler, emulator = CROSS[target]
    need(compiler, *emulator[:1])
    build_main(compiler=compiler)
    move_dep_and_relink()
    assert main_runs(emulator)
    real = Path(NEW_FOLDER, NEW_NAME)
    write("libalias.so", build_forwarder(Memory(real.read_bytes()), "libalias.so", NEW_NAME, NEW_PATH))
    source = native.opening("get", "./libalias.so", "dep") + "int main(void) { return get() != 41; }"
    native.compile_c("main", source, compiler=compiler)
    assert main_runs(emulator)


def test_a_big_endian_64_bit_library():
    need("s390x-linux-gnu-ld")
    run("s390x-linux-gnu-as", "-o", "empty.o", input=".data\n.quad outside\n")
    run("s390x-linux-gnu-ld", "-shared", "-o", "lib.so", "empty.o")
    change_elf("lib.so", soname="libnew.so", rpath=("$ORIGIN",), needed=("libother.so",))
    assert dynamic("lib.so") == {"needed": ["libother.so"], "soname": "libnew.so", "rpath": "$ORIGIN", "runpath": None}
    assert elf_facts("lib.so").architecture == "s390x"
    assert elf_facts("lib.so").imports.unversioned == ("outside",)


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,max-page-size=65536",
        "-Wl,-z,max-page-size=0x200000",
        "-Wl,-Ttext-segment=0x40000000",
        "-Wl,-z,pack-relative-relocs",
        "-Wl,--build-id=none -Wl,--hash-style=sysv",
        "-fcf-protection -Wl,-z,ibt -Wl,-z,shstk",
        "-fuse-ld=lld -Wl,--build-id=none",
        "-fuse-ld=lld -Wl,-z,rodynamic",
        "-fuse-ld=gold -Wl,--build-id=none",
    ],
)
def test_unusual_layouts(flags):
    need("ld.lld", "ld.gold", "llvm-strip")
    build_main(*flags.split(), mid_source="static char bss[100000]; char *pointer = bss;")
    move_dep_and_relink()
    assert main_runs()
    with Path("libmid.so").open("rb") as file:
        *_, before, last = ELFFile(file).iter_segments("PT_LOAD")
        page = last["p_align"]
        assert page >= before["p_align"]
        last_byte_before = before["p_vaddr"] + before["p_memsz"] - 1
        assert last["p_vaddr"] // page > last_byte_before // page
    for tool in ("strip", "llvm-strip"):
        run(tool, "libmid.so")
        assert main_runs()


@pytest.mark.parametrize("notes", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_data_right_after_the_program_headers_never_moves(notes):
    # ld prints its default script between two rules.
    script = run("ld", "-shared", "--verbose").split("=" * 50)[1]
    write("first.ld", script.replace("SIZEOF_HEADERS;", "SIZEOF_HEADERS; .nv_fatbin : { KEEP(*(.nv_fatbin)) }"))
    source = 'const int first[64] __attribute__((section(".nv_fatbin"))) = {7};'
    source += "static char bss[3000]; char *pointer = bss;"
    build_main("-Wl,-T,first.ld", notes, mid_source=source)
    with Path("libmid.so").open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        start = section["sh_offset"]
        data = section.data()
    assert start < 0x300
    move_dep_and_relink()
    assert main_runs()
    assert Path("libmid.so").read_bytes()[start : start + len(data)] == data
    for tool in ("llvm-strip", "eu-strip", "strip"):
        run(tool, "libmid.so")
        assert main_runs()


def test_a_symbol_that_shares_the_tail_of_the_path_keeps_its_name():
    native.library("lib.so", "int lib = 5;", runpath="/opt/lib")
    change_elf("lib.so", rpath=("/x",), runpath=None)
    assert " lib\n" in run("nm", "-D", "lib.so")


def test_the_property_note_survives():
    native.library("lib.so", "", "-Wl,-z,x86-64-v3")
    change_elf("lib.so", rpath=(NEW_PATH,))
    assert elf_facts("lib.so").isa_level == 3
    assert "Build ID" in run("readelf", "-n", "lib.so")


def test_a_file_without_sections():
    build_main()
    symbols = elf_facts("libmid.so").imports
    for path in ("main", "libmid.so"):
        data = bytearray(Path(path).read_bytes())
        for field in (elf64.E_SHOFF, elf64.E_SHNUM, elf64.E_SHSTRNDX):
            field.write(data, 0)
        Path(path).write_bytes(data)
    assert elf_facts("libmid.so").imports == symbols
    move_dep_and_relink()
    assert main_runs()


def test_extended_section_numbering():
    build_main()
    data = bytearray(Path("libmid.so").read_bytes())
    # The number of sections and the index of their names move into the first section header.
    first_header = elf64.E_SHOFF.read(data)
    elf64.SH_SIZE.write(data, elf64.E_SHNUM.read(data), start=first_header)
    elf64.SH_LINK.write(data, elf64.E_SHSTRNDX.read(data), start=first_header)
    elf64.E_SHNUM.write(data, 0)
    elf64.E_SHSTRNDX.write(data, elf64.SHN_XINDEX)
    Path("libmid.so").write_bytes(data)
    move_dep_and_relink()
    run("strip", "libmid.so")
    assert main_runs()


def test_editing_what_was_edited_before():
    build_main()
    for path in ("main", "libmid.so"):
        run("patchelf", "--set-rpath", "/a/long/path/that/makes/patchelf/move/things" * 9, path)
        for number in range(6):
            change_elf(path, rpath=(f"/path/{number}",), runpath=None)
    move_dep_and_relink()
    assert main_runs()


def count_load_segments(path):
    return run("readelf", "-lW", path).count("  LOAD ")


@pytest.mark.parametrize("tool", ["strip", "llvm-strip", "eu-strip"])
def test_a_segment_that_patchelf_added_survives_our_edit_and_a_strip(tool):
    """As auditwheel leaves a library: after several runs of patchelf, each with a segment of its own."""
    need("patchelf", tool)
    build_main()
    for number in range(3):
        run("patchelf", "--set-rpath", f"/{number}" * 300 * (number + 1), "libmid.so")
    move_dep_and_relink()
    run(tool, "libmid.so")
    assert main_runs()


@pytest.mark.parametrize("sections", [True, False])
def test_later_edits_reuse_the_segment_of_the_first(sections):
    need("llvm-objcopy")
    path = native.library("lib.so", "static char bss[9]; char *pointer = bss;")
    options = [] if sections else ["--strip-sections"]
    run("llvm-objcopy", *options, path)
    change_elf(path, rpath=("/first",))
    loads = count_load_segments(path)
    size = path.stat().st_size
    for number in range(9):
        change_elf(path, rpath=(f"/path/{number}",))
    assert count_load_segments(path) == loads
    assert path.stat().st_size - size < 9 * len("/path/0\0") + 16
    change_elf(path, more_needed=["libm.so.6"] * 20)
    assert count_load_segments(path) == loads


def test_a_segment_that_held_only_the_dynamic_section_survives_a_strip():
    need("ld.lld")
    path = native.library("libdata.so", "const int value = 42;", "-fuse-ld=lld", "-nostdlib")
    native.compile_c(
        "main", "extern const int value; int main(void) { return value != 42; }", path, "-Wl,-rpath,$ORIGIN"
    )
    change_elf(path, more_needed=["libm.so.6"])
    run("strip", path)
    assert main_runs()


def test_moved_program_headers_share_no_page_with_bss():
    need("g++", "llvm-objcopy")
    source = 'char bss[3000]; extern "C" int mid() { try { throw 42; } catch (int value) { return value + bss[7]; } }'
    path = native.library("libmid.so", source, "-Wl,--build-id=none", compiler="g++")
    native.compile_c("main", MAIN_SOURCE, path, "-Wl,-rpath,$ORIGIN")
    run("llvm-objcopy", "--strip-sections", path)
    change_elf(path, rpath=(NEW_PATH,))
    assert f"starting at offset {elf64.FILE_HEADER_SIZE}\n" not in run("readelf", "-lW", path)
    assert main_runs()


def test_a_program_with_neither_sections_nor_notes():
    need("musl-gcc", "llvm-objcopy")
    build_main(program_flags=["-Wl,--build-id=none"], compiler="musl-gcc")
    run("llvm-objcopy", "--strip-sections", "main")
    move_dep_and_relink()
    assert main_runs()
    with Path("main").open("rb") as file:
        table = next(ELFFile(file).iter_segments("PT_PHDR"))
    # Older kernels take the table's offset for its address.
    assert table["p_offset"] == table["p_vaddr"]
    assert table["p_vaddr"] > elf64.FILE_HEADER_SIZE


@pytest.mark.parametrize("after", [["patchelf", "--set-rpath", NEW_PATH * 3], ["strip"], ["llvm-strip"], ["eu-strip"]])
@pytest.mark.parametrize("flags", ["", "-s -w"])
def test_an_internally_linked_go_program(flags, after, tmp_path_factory):
    """Its section headers lie where the program headers must grow."""
    need(after[0])
    build_go_main(tmp_path_factory.getbasetemp(), flags)
    change_elf("main", rpath=(NEW_PATH,))
    assert main_runs()
    run(*after, "main")
    assert main_runs()


@pytest.mark.parametrize(
    ("triple", "architecture"), [("mipsel", "mips"), ("mips", "mips"), ("mips64", "mips64"), ("sparcv9", "sparc64")]
)
def test_processors_that_have_no_manylinux_policy(triple, architecture):
    need("llvm-mc", "ld.lld")
    run("llvm-mc", f"--triple={triple}-linux-gnu", "--filetype=obj", "-o", "empty.o", input=".data\n.long 1\n")
    run("ld.lld", "-shared", "-o", "lib.so", "empty.o")
    wheel = make_wheel("dist", {"demo/ext.so": Path("lib.so")}, tag=f"py3-none-linux_{architecture}")
    assert dynamic(checked_edit(wheel, set_rpath="*.so=$ORIGIN/lib"))["rpath"] == "$ORIGIN/lib"


def test_no_new_string_means_no_new_segment_and_no_change_no_write():
    path = native.library("lib.so", runpath="/build:$ORIGIN")
    size = path.stat().st_size
    links = elf_facts(path).linkage
    assert plan_edit(Memory(path.read_bytes()), Edit(links, {})).parts == [range(size)]
    change_elf(path, rpath=("$ORIGIN",), runpath=None)
    assert path.stat().st_size == size
    assert dynamic(path)["rpath"] == "$ORIGIN"
    assert dynamic(path)["runpath"] is None


def test_a_payload_at_the_end_is_not_buried():
    path = native.library("lib.so")
    path.write_bytes(path.read_bytes() + b"payload")
    with pytest.raises(ElfError, match="ends in 7 bytes"):
        change_elf(path, rpath=(NEW_PATH,))


def test_a_file_over_four_gibibytes():
    """Its last section lies that far into it, past a hole."""
    file_size = 5 << 30
    # Only the hole lies beyond this, and skipping it keeps the copy sparse.
    most_copied = 1 << 20
    build_main()
    for name in ("libdep.so.1", "main"):
        change_elf(name, rpath=("$ORIGIN",))
    data = bytearray(Path("libmid.so").read_bytes())
    elf = ELFFile(io.BytesIO(data))
    header = elf["e_shoff"] + elf.get_section_index(".strtab") * elf["e_shentsize"]
    section_size = elf64.SH_SIZE.read(data, start=header)
    elf64.SH_OFFSET.write(data, file_size - section_size, start=header)
    os.truncate(write("libmid.so", data), file_size)
    with DiskFile(Path("libmid.so")).open() as reader, Path("edited").open("wb") as output:
        rope = plan_edit(reader, Edit(read_facts(reader).linkage._replace(rpath=(NEW_PATH,)), {}))
        for part in rope.parts:
            end = output.tell() + len(part)
            if isinstance(part, bytes):
                output.write(part)
            else:
                output.write(reader.read(part.start, min(len(part), most_copied)))
            output.seek(end)
    Path("edited").replace("libmid.so")
    assert main_runs()
    assert ".dynstr" in run("readelf", "-S", "libmid.so")


@pytest.mark.parametrize("flags", [["-Wl,-z,execstack"], ["-fuse-ld=lld", "-Wl,-z,nognustack"]])
def test_clearing_an_executable_stack(flags):
    need("ld.lld")
    build_main(*flags)
    assert elf_facts("libmid.so").executable_stack
    change_elf("libmid.so", clear_execstack=True)
    move_dep_and_relink()
    assert main_runs()
    segments = run("readelf", "-lW", "libmid.so").splitlines()
    stack = next(line for line in segments if "GNU_STACK" in line)
    assert " RW " in stack


def test_a_string_table_that_swallows_the_dynamic_section_is_refused():
    path = native.library("lib.so")
    with path.open("rb") as file:
        segment = next(ELFFile(file).iter_segments("PT_DYNAMIC"))
        index = [tag.entry.d_tag for tag in segment.iter_tags()].index("DT_STRSZ")
    data = bytearray(path.read_bytes())
    size_entry = segment["p_offset"] + index * elf64.DYNAMIC_ENTRY_SIZE
    elf64.D_VAL.write(data, segment["p_offset"] + segment["p_filesz"], start=size_entry)
    path.write_bytes(data)
    with pytest.raises(ElfError, match="overlaps"):
        change_elf(path, needed=("libc.so.6", *"abcdefghijkl"))


def test_an_absurd_alignment_is_refused():
    data = bytearray(native.library("a.so", "", "-fuse-ld=lld").read_bytes())
    elf = ELFFile(io.BytesIO(data))
    index = max(index for index, segment in enumerate(elf.iter_segments()) if segment["p_type"] == "PT_LOAD")
    data[elf["e_phoff"] + 56 * index + 55] = 0xCD
    with pytest.raises(ElfError, match="aligned to"):
        change_elf(write("a.so", bytes(data)), rpath=("$ORIGIN/" + "x" * 40,))

"""Random sequences of our edits, patchelf runs and strips. After each step the real loader runs the files.

`SEQUENCES=500 pytest tests/test_elf_sequences.py` tries more of them.
"""

import os
import random
import shutil
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from fixtures import native
from tests.elf_support import change_elf, strip_elf
from tests.support import need, run

SEQUENCES = int(os.environ.get("SEQUENCES", 12))
STEPS = 6
LIBRARY = "libthrower.so"
PROGRAM = "main"
FILES = (LIBRARY, PROGRAM)
THROWER = """
#include <stdexcept>
static char bss[BSS];
thread_local int calls;
__attribute__((noinline)) static void fail(int index) {
    if (!bss[index]++ && !calls++) throw std::runtime_error("*");
}
extern "C" void throw_out(int index) { fail(index); }
extern "C" int catch_inside(int index) {
    try { fail(index); } catch (const std::exception &error) { calls = 0; return error.what()[0]; }
    return 0;
}
"""
MAIN = """
#include <stdexcept>
extern "C" { void throw_out(int); int catch_inside(int); }
int main(int count, char **) {
    if (catch_inside(count) != '*') return 1;
    try { throw_out(count + 1); } catch (const std::exception &error) { return error.what()[0]; }
}
"""
SYSTEM_LIBRARIES = ("libdl.so.2", "librt.so.1", "libutil.so.1", "libpthread.so.0", "libanl.so.1", "libresolv.so.2")


def long_path(rng):
    return "$ORIGIN:/" + "".join(rng.choices("abcdef", k=rng.choice([5, 90, 3000])))


def our_step(rng):
    """A description, and a function that takes the step on a file."""
    kind = rng.choice(["path", "path", "needs", "strip"])
    if kind == "path":
        path = tuple(long_path(rng).split(":"))
        return "our path", lambda file: change_elf(file, rpath=path, runpath=None)
    if kind == "needs":
        return "our needs", lambda file: change_elf(file, more_needed=SYSTEM_LIBRARIES)
    return "our strip", strip_elf


def outside_step(rng):
    """As `our_step`, for patchelf and the strips."""
    command = rng.choice(
        [
            ["patchelf", "--force-rpath", "--set-rpath", long_path(rng)],
            ["patchelf", "--add-needed", rng.choice(SYSTEM_LIBRARIES)],
            ["strip"],
            ["strip", "--strip-debug"],
            ["llvm-strip"],
            ["eu-strip"],
        ]
    )
    return " ".join(command[:2]), lambda file: subprocess.run([*command, file], capture_output=True)


def build(folder, linker, build_id, position, bss):
    flags = [f"-fuse-ld={linker}", f"-Wl,--build-id={build_id}", "-g", f"-DBSS={bss}"]
    library = native.library(folder / LIBRARY, THROWER, *flags, compiler="g++")
    native.compile_c(folder / PROGRAM, MAIN, library, *flags, position, "-fPIE", "-Wl,-rpath,$ORIGIN", compiler="g++")


def runs():
    """Whether the program catches both exceptions, and so exits with their text."""
    return subprocess.run(["work/main"], env={}, capture_output=True).returncode == ord("*")


def is_fair(description, taken, has_sections):
    """Leave out the steps in which the other tools break a file with no help from us."""
    if description.startswith(("our", "patchelf")):
        return True
    if not has_sections:
        return description == "llvm-strip" and not any(one.startswith("patchelf") for one in taken)
    since_our_edit = takewhile(lambda one: one != "our path", reversed(taken))
    was_patched = any(one.startswith("patchelf") for one in since_our_edit)
    return not (was_patched and any(is_fragile(f"work/{name}") for name in FILES))


def is_fragile(path):
    """Whether patchelf has left a layout that a strip is known to break."""
    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        segments = list(elf.iter_segments())
        sections = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
        for index, segment in enumerate(segments):
            if segment["p_type"] != "PT_LOAD":
                continue
            if sections and not any(segment.section_in_segment(section) for section in sections):
                return True
            earlier_offsets = [earlier["p_offset"] for earlier in segments[:index]]
            if segment["p_offset"] > 0 and segment["p_offset"] in earlier_offsets:
                return True
    return False


@pytest.mark.parametrize("sections", ["with sections", "without sections"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize(("build_id", "position", "bss"), [("sha1", "-pie", 200_000), ("none", "-no-pie", 3000)])
def test_files_load_and_unwind_after_any_sequence(linker, sections, build_id, position, bss):
    need("g++", f"ld.{linker}", "patchelf", "llvm-strip", "llvm-objcopy", "eu-strip")
    build(Path("built"), linker, build_id, position, bss)
    if sections == "without sections":
        for name in FILES:
            run("llvm-objcopy", "--strip-sections", f"built/{name}")
    for seed in range(SEQUENCES):
        rng = random.Random(f"{seed} {linker} {position}")
        shutil.copytree("built", "work", dirs_exist_ok=True)
        taken = []
        for _ in range(STEPS):
            choose_step = rng.choice([our_step, outside_step])
            description, step = choose_step(rng)
            if not is_fair(description, taken, has_sections=sections == "with sections"):
                continue
            taken.append(description)
            for name in FILES:
                step(f"work/{name}")
            assert runs(), (seed, taken)

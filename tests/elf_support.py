"""Wheelsmith's ELF code applied to loose files, and a small program on which to try it."""

import os
import shutil
import subprocess
from pathlib import Path

from fixtures import native
from tests.support import need, run, write
from wheelsmith.binary.elf.facts import read_facts
from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import edited, stripped
from wheelsmith.blob import Memory

MAIN_SOURCE = "int mid(void); int main(void) { return mid() != 42; }"
# Where `move_dep_and_relink` puts libdep. Both are too long to fit in the place of an old string.
NEW_NAME = "libdep-with-a-longer-name.so.1"
NEW_FOLDER = "a/folder/of/some/depth"
NEW_PATH = f"$ORIGIN/{NEW_FOLDER}"
# For each other system, its compiler and the command that runs its programs here.
CROSS = {
    "aarch64": ("aarch64-linux-gnu-gcc", ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"]),
    "ppc": ("powerpc-linux-gnu-gcc", ["qemu-ppc-static", "-L", "/usr/powerpc-linux-gnu"]),
    "musl": ("musl-gcc", []),
}
_GO_SOURCE = """
package main
import ("os"; "os/user")
func main() { if _, err := user.Current(); err != nil { os.Exit(1) } }
"""


def elf_facts(path):
    """What wheelsmith reads from a loose ELF file."""
    return read_facts(Memory(Path(path).read_bytes()))


def change_elf(path, *, renamed=(), clear_execstack=False, more_needed=(), **links):
    """Edit a loose file in place. `renamed` maps old needs to new ones. Other keywords are fields of `Linkage`."""
    old = elf_facts(path).linkage
    renamed = dict(renamed)
    needed = [renamed.get(name, name) for name in old.needed]
    new = old._replace(needed=(*needed, *more_needed))._replace(**links)
    edit = Edit(new, renamed, clear_execstack)
    Path(path).write_bytes(edited(str(path), Memory(Path(path).read_bytes()), edit).read_all())


def strip_elf(path):
    """Strip a loose file in place, as `bundle --strip` would."""
    Path(path).write_bytes(stripped(str(path), Memory(Path(path).read_bytes())).read_all())


def build_main(*mid_flags, program_flags=(), compiler="gcc", mid_source=""):
    """Build `main`, which needs `libmid.so`, which needs a versioned symbol of `libdep.so.1`.

    The version is named like the SONAME. `mid_source` is added to libmid's own.
    """
    write("dep.map", "libdep.so.1 { global: dep; };")
    dep = native.library("libdep.so.1", native.returning("dep", 41), "-Wl,--version-script=dep.map", compiler=compiler)
    mid = native.library("libmid.so", native.calling("mid", "dep") + mid_source, dep, *mid_flags, compiler=compiler)
    return native.compile_c("main", MAIN_SOURCE, mid, dep, *program_flags, compiler=compiler)


def build_go_main(cache, linker_flags=""):
    """Build a `main` that Go's own linker links to libc. Skip the test if there is no Go."""
    need("go")
    variables = os.environ | {"GOCACHE": str(cache / "go"), "GOFLAGS": ""}
    source = write("main.go", _GO_SOURCE)
    run("go", "build", "-o", "main", f"-ldflags=-linkmode=internal {linker_flags}", source, env=variables)


def move_dep_and_relink():
    """Move and rename the libdep of `build_main` and edit all three files, so that only the edits make `main` load."""
    Path(NEW_FOLDER).mkdir(parents=True)
    change_elf("libdep.so.1", soname=NEW_NAME)
    Path("libdep.so.1").rename(f"{NEW_FOLDER}/{NEW_NAME}")
    change_elf("libmid.so", renamed={"libdep.so.1": NEW_NAME}, rpath=(NEW_PATH,), runpath=None)
    change_elf("main", renamed={"libdep.so.1": NEW_NAME}, rpath=("$ORIGIN", NEW_PATH), runpath=None)


def main_runs(emulator=()):
    """Whether `./main` exits with 0 in an empty environment. `emulator` is a command from `CROSS`."""
    command = [*emulator, "./main"]
    if emulator:
        # The empty environment has no PATH to find it by.
        command[0] = shutil.which(command[0])
    return subprocess.run(command, env={}).returncode == 0

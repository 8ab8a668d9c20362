"""A program that `bundle` moves out of `.data/scripts` behaves as it did before."""

import subprocess
import sys
from pathlib import Path

import pytest

from fixtures import native
from fixtures.native import calling, library
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import checked_bundle, run

SCRIPTS = "demo-1.0.data/scripts"
REPORTS_ITS_STATE = r"""
#include <signal.h>
#include <stdio.h>
extern char **environ;
int main(int count, char **arguments) {
    for (int number = 1; number < 32; number++)
        if (signal(number, SIG_DFL) == SIG_IGN) printf("ignores %d\n", number);
    for (char **entry = environ; *entry; entry++) puts(*entry);
    while (*arguments) puts(*arguments++);
}
"""
# Runs the sibling that its first argument names, or prints it if there is no second argument.
USES_A_SIBLING = r"""
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    char self[4096] = "", sibling[8192], line[99];
    readlink("/proc/self/exe", self, sizeof self - 1);
    sprintf(sibling, "%s/%s", dirname(self), arguments[1]);
    if (count > 2) return execv(sibling, arguments + 1);
    return fputs(fgets(line, sizeof line, fopen(sibling, "r")), stdout) < 0;
}
"""


def test_a_program_in_scripts_gets_a_launcher(dep):
    program = native.compile_c("tool", "int dep(void); int main(int n, char **v) { return dep() + n; }", dep)
    alone = native.compile_c("alone", "int main(void) { return 5; }")
    result = checked_bundle(make_wheel("dist", {f"{SCRIPTS}/tool": program, f"{SCRIPTS}/alone": alone}), sources="host")
    assert members_of(result.path)[f"{SCRIPTS}/alone"] == alone.read_bytes()
    environment = remove_build_and_install(result)
    assert subprocess.run([environment.root / "bin/tool", "a", "b"], env={}).returncode == 44
    assert checked_bundle(result.path, wheel_dir="again").path.read_bytes() == result.path.read_bytes()


def test_a_library_in_scripts_moves_with_its_program(dep):
    mid = library("build/libmid.so", calling("mid", "dep"), dep)
    source = "int mid(void); int main(void) { return mid(); }"
    app = native.compile_c("app", source, mid, "-Wl,-rpath,$ORIGIN,-rpath-link,host")
    result = checked_bundle(
        make_wheel("dist", {f"{SCRIPTS}/app": app.read_bytes(), f"{SCRIPTS}/libmid.so": mid}), sources="host"
    )
    environment = remove_build_and_install(result)
    assert subprocess.run([environment.root / "bin/app"], env={}).returncode == 42


def test_signals_variables_and_arguments_are_as_without_the_launcher(dep):
    program = native.compile_c("tool", REPORTS_ITS_STATE, dep, f"-Wl,-rpath,{dep.parent}").resolve()
    before = run(program, "a b", env={"NAME": "a=b"})
    result = checked_bundle(make_wheel("dist", {f"{SCRIPTS}/tool": program}))
    launcher = remove_build_and_install(result).root / "bin/tool"
    assert run(launcher, "a b", env={"NAME": "a=b"}) == before.replace(str(program), str(launcher))


@pytest.mark.parametrize("installer", ["environment", "target"])
def test_the_siblings_that_stay_are_found_beside_it(dep, installer):
    odd = "it's $(odd)"
    files = {
        "tool": native.compile_c("tool", USES_A_SIBLING, dep),
        odd: native.compile_c("helper", "#include <stdio.h>\nint main(int n, char **v) { puts(v[1]); }"),
        "shell": '#!/bin/sh\necho "$1"',
        "snake": "#!python\nimport sys; print(sys.argv[1])",
        "data.txt": "the data",
    }
    result = checked_bundle(
        make_wheel("dist", {f"{SCRIPTS}/{name}": file for name, file in files.items()}), sources="host"
    )
    root = remove_build_and_install(result).root
    variables = {}
    if installer == "target":
        root = Path("target").resolve()
        run("uv", "pip", "install", "--quiet", "--no-cache", "--python", sys.executable, "--target", root, result.path)
        variables = {"PYTHONPATH": str(root)}
    for sibling in (odd, "shell", "snake"):
        assert run(root / "bin/tool", sibling, "a b", env=variables) == "a b\n"
    assert run(root / "bin/tool", "data.txt", env=variables) == "the data"

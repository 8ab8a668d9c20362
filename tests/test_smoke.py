"""`smoke` runs a wheel, and tells what fails or comes from this host."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wheelsmith
from fixtures import example
from fixtures.native import calling, compile_c, library, opening
from fixtures.wheels import make_wheel
from tests.support import PURE_TAG, cli, linked, run, write
from wheelsmith import OptionError, ToolError, UsageError


def package(code="", files=(), **options):
    return make_wheel("dist", {"demo/__init__.py": code, **dict(files)}, **{"tag": PURE_TAG, **options})


def only_finding(wheel, **options):
    report = wheelsmith.smoke(wheel, **options)
    assert not report.ok
    (finding,) = report.findings
    return finding


@pytest.fixture(params=["uv", "pip"])
def installer(request, monkeypatch):
    if request.param == "pip":
        folders = os.environ["PATH"].split(os.pathsep)
        monkeypatch.setenv("PATH", os.pathsep.join(one for one in folders if not Path(one, "uv").exists()))


@pytest.fixture
def scratch(monkeypatch):
    """The temporary folder of the commands that a test starts."""
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("scratch").resolve()))
    return Path("scratch")


def test_a_good_wheel_passes_and_leaves_nothing(built, installer, scratch):
    done = cli("smoke", "--json", wheelsmith.bundle(built).path.rename("odd name #1.whl"))
    (report,) = json.loads(done.stdout)["results"]
    assert (done.returncode, report["findings"]) == (0, [])
    assert report["notes"][0].startswith("Ran 2 imports")
    assert [path for path in scratch.iterdir() if path.is_dir()] == []


def test_requirements_come_from_where_pip_is_told_to_look(installer, monkeypatch):
    make_wheel("wheels", {"needed.py": ""}, name="needed", tag=PURE_TAG)
    wheel = package("import needed", requires=["needed"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert only_finding(wheel).code == "install-failed"
    assert "No module named 'needed'" in only_finding(wheel, no_deps=True).message
    assert wheelsmith.smoke(wheel, find_links="wheels").ok
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write("pip.conf", "[global]\nfind-links = wheels\n")))
    assert wheelsmith.smoke(wheel).ok


def test_the_wheels_of_a_call_are_installed_together_and_namesakes_apart():
    core = make_wheel("dist", {"core.py": ""}, name="core", tag=PURE_TAG)
    good, bad = package("import core", requires=["core"]), package("1 / 0", version="2.0")
    reports = wheelsmith.smoke([good, bad, core, package(tag="py3-none-win_amd64"), write("cut.whl", "PK")])
    codes = [[finding.code for finding in report.findings] for report in reports]
    assert codes == [[], ["import-failed"], [], ["wrong-python"], ["invalid-wheel"]]
    assert reports[3].notes == ("Not checked: anything, as it was not installed",)


@pytest.mark.parametrize(
    ("code", "finding", "text"),
    [
        ("raise RuntimeError('no\\nluck')", "import-failed", "RuntimeError: no luck"),
        ("import sys; sys.exit(0)", "import-failed", "sys.exit(0)"),
        ("import os; os._exit(0)", "import-failed", "before the import"),
        ("import os; os.abort()", "crash", "SIGABRT"),
        ("import atexit, ctypes; atexit.register(ctypes.string_at, 0)", "crash", "SIGSEGV"),
        ("import ctypes; ctypes.CDLL('libnone.so.1')", "import-failed", "did not find `libnone.so.1`"),
    ],
)
def test_a_failing_import_is_a_finding(code, finding, text):
    found = only_finding(package(code))
    assert found.code == finding
    assert text in found.message


def test_each_extension_is_loaded_alone_and_without_the_loaders_variables(dep, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(dep.parent))
    found = only_finding(linked(dep, source=calling("ext", "dep"), files={"demo/__init__.py": ""}))
    assert (found.code, found.member) == ("import-failed", "demo/ext.so")
    assert "libdep.so.1" in found.message


def test_a_wheel_that_works_by_a_path_of_the_build_machine_fails(built, dep):
    found = only_finding(built)
    assert (found.code, found.member) == ("host-library", "demo/ext.so")
    assert str(dep) in found.message
    assert wheelsmith.smoke(built, exclude="libdep*").ok


def test_the_named_include_mends_a_library_that_ctypes_opens():
    wheel = package("import ctypes; ctypes.CDLL('libxslt.so.1'); ctypes.CDLL('libz.so.1')")
    assert "--include libxslt.so.1" in only_finding(wheel).hint
    assert wheelsmith.smoke(wheelsmith.bundle(wheel, include="libxslt.so.1").path).ok


def test_the_interpreters_own_libraries_are_no_finding_unless_the_wheel_asks_for_them():
    code = (
        "import ssl, hashlib, sqlite3, ctypes, ctypes.util, pwd, uuid; pwd.getpwall(); ctypes.util.find_library('z')\n"
    )
    assert wheelsmith.smoke(package(code + "ctypes.CDLL(None)"), run="ls -l").ok
    assert "libsqlite3.so.0" in only_finding(package(code + "ctypes.CDLL('libsqlite3.so.0')")).hint
    wheel = linked(library("libsqlite3.so.0"), files={"demo/__init__.py": code})
    assert "`demo/ext.so` needs" in only_finding(wheel).message


def test_a_command_is_watched_with_its_children(dep):
    tool = compile_c("tool", opening("f", dep, "dep") + "int main(void) { return f() != 41; }")
    wheel = package(files={"demo-1.0.data/scripts/tool": tool}, tag="py3-none-linux_x86_64")
    assert wheelsmith.smoke(wheel).ok
    assert "`bin/tool` opens" in only_finding(wheel, run="true && tool").message


def test_a_command_imports_the_installed_package_and_not_the_checkout():
    write("demo/__init__.py", "")
    write("helper.py", "")
    write("use.py", "import helper; from demo import installed")
    assert wheelsmith.smoke(package("installed = 1"), run=["python use.py", "python -m use"]).ok


def test_a_command_that_runs_another_python_proves_nothing():
    assert "not the Python that has the wheel" in only_finding(package(), run="pytest --version").message


def test_a_command_that_clears_the_variables_is_not_watched():
    report = wheelsmith.smoke(package(), run='env -i "$(command -v python)" -c "import demo"')
    assert any("which of this host's libraries" in note for note in report.notes)


@pytest.mark.parametrize(
    "files",
    [
        {"ns/a.py": "1 / 0"},
        {"ns/a/__init__.py": "1 / 0"},
        {
            "ns/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)",
            "ns/a/__init__.py": "1 / 0",
        },
        {"ns/__init__.py": "", "demo-1.0.dist-info/entry_points.txt": "[console_scripts]\nx = ns.a:main\n"},
    ],
)
def test_namespace_packages_and_scripts_are_imported(files):
    wheel = make_wheel("dist", files, tag=PURE_TAG)
    assert "`import ns.a` failed" in only_finding(wheel).message
    assert wheelsmith.smoke(wheel, skip_import="ns.a").ok


@pytest.mark.parametrize(("otherwise", "code"), [("", "optional-library"), ("abort();", "host-library")])
def test_a_library_that_a_binary_only_probes_for_is_a_warning(otherwise, code):
    source = f"""#include <dlfcn.h>
        #include <stdlib.h>
        __attribute__((constructor)) void start(void) {{
            if (!dlopen("libxslt.so.1", RTLD_NOW) && !dlopen("libxslt.so", RTLD_NOW)) {{ {otherwise} }}
        }}"""
    assert [finding.code for finding in wheelsmith.smoke(linked(source=source)).findings] == [code]


def test_a_module_under_another_name_fails():
    source = "int PyModuleDef_Init(); int PyInit_other(void) { return PyModuleDef_Init(); }"
    wheel = linked(source=source, member="demo/ext.abi3.so")
    assert "PyInit_ext" in only_finding(wheel).message
    assert [finding.code for finding in wheelsmith.check(wheel).findings] == ["unloadable"]


def test_nvrtc_compiles_from_our_wheel_and_not_from_auditwheels(nvrtc):
    built = example.build_wheel(Path("dist"), nvrtc)
    command = f"python {write('use.py', example.USE)}"
    assert wheelsmith.smoke(wheelsmith.bundle(built, sources=nvrtc).path, run=command).ok
    run("auditwheel", "repair", "-z1", "-w", "theirs", built, env=os.environ | {"LD_LIBRARY_PATH": str(nvrtc)})
    found = only_finding(next(Path("theirs").iterdir()), run=command)
    assert found.code == "run-failed"
    assert "libnvrtc-builtins.so.13.0" in found.message


@pytest.mark.parametrize(("extra", "code"), [("", "import-failed"), ("Provides-Extra: x\n", "optional-import")])
def test_an_extension_may_be_meant_for_an_extra(extra, code):
    source = 'void *PyImport_ImportModule(char *); void *PyInit_ext(void) { return PyImport_ImportModule("absent"); }'
    files = {"demo/ext.so": library("ext.so", source), "demo/libidle.so": library("libidle.so")}
    metadata = f"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n{extra}"
    report = wheelsmith.smoke(package(files=files, metadata=metadata))
    assert [finding.code for finding in report.findings] == [code]
    assert "Not checked: `demo/libidle.so`, which nothing loaded" in report.notes


def hanging_package():
    """Its import starts a child and a daemon, writes all three process numbers into `pids`, and never ends."""
    return package(f"""
import os, pathlib, subprocess, time
others = [subprocess.Popen(["sleep", "600"], start_new_session=daemon).pid for daemon in (False, True)]
pathlib.Path({str(Path("pids").resolve())!r}).write_text(" ".join(map(str, [os.getpid(), *others])))
time.sleep(600)
""")


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def all_have_ended():
    def is_alive(pid):
        return (
            subprocess.run(["grep", "-q", "^State:.[RSD]", f"/proc/{pid}/status"], capture_output=True).returncode == 0
        )

    return not any(map(is_alive, Path("pids").read_text().split()))


def test_a_hang_is_a_finding_and_all_that_it_started_is_killed():
    assert only_finding(hanging_package(), timeout=3).code == "hang"
    wait_until(all_have_ended)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_kills_and_cleans_up(number, scratch):
    with subprocess.Popen([sys.executable, "-m", "wheelsmith", "smoke", hanging_package()]) as process:
        wait_until(lambda: Path("pids").exists() and Path("pids").read_text())
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert [path for path in scratch.iterdir() if path.is_dir()] == []
    wait_until(all_have_ended)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"python": "no-such-python"}, ToolError),
        ({"python": "true"}, ToolError),
        ({"timeout": 0}, UsageError),
        ({"find_links": "nowhere"}, OptionError),
    ],
)
def test_bad_options_are_errors_not_findings(pure, options, error):
    with pytest.raises(error):
        wheelsmith.smoke(pure, **options)

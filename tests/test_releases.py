"""The chores of a release, and its wheels as a set."""

import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pytest

import wheelsmith
from fixtures import macos, windows
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel
from tests.installs import remove_build_and_install
from tests.support import (
    LINUX_MARKER,
    PURE_TAG,
    ROOT,
    assert_refused,
    checked_retag,
    cli,
    finding_codes,
    linked,
    need,
    requirements,
    run,
    write,
)
from wheelsmith import OptionError, UsageError


def pure_wheel(name="demo", version="1.0", requires=()):
    return make_wheel("dist", name=name, version=version, requires=requires, tag=PURE_TAG)


@pytest.mark.parametrize(
    ("old", "options", "new"),
    [
        ("1.2.3", {"bump": "major"}, "2.0.0"),
        ("1.2.3+cu130", {"bump": "minor"}, "1.3.0+cu130"),
        ("1!1.2.post1", {"bump": "patch"}, "1!1.2.1"),
        ("1", {"bump": "patch"}, "1.0.1"),
        ("1.2.3rc1+cpu", {"dev": 7}, "1.2.3.dev7+cpu"),
        ("1.2.3", {"bump": "minor", "dev": 0}, "1.3.0.dev0"),
        ("1.2.3", {"version": "3.1", "bump": "minor"}, "3.2"),
        ("1.2.3", {"nightly_of": "torch==2.9.0.dev20250901+cu130"}, "1.2.3.dev20250901+cu130"),
    ],
)
def test_the_new_version(old, options, new):
    assert checked_retag(pure_wheel(version=old), **options).version == new


def test_today_is_the_date_in_utc(monkeypatch):
    monkeypatch.setattr(time, "gmtime", lambda: time.struct_time((2031, 2, 3, 0, 0, 0, 0, 0, 0)))
    assert wheelsmith.retag(pure_wheel(), dev="today").version == "1.0.dev20310203"


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"dev": "soon"}, OptionError, "neither a number"),
        ({"bump": "micro"}, OptionError, "not one of"),
        ({"dev": 1, "nightly_of": "a==1.dev1"}, UsageError, "contradict"),
        ({"pin": "torch>=2"}, OptionError, "not a wheel, a name"),
        ({"pin": ["a==1", "a==2"]}, OptionError, "both 1 and 2"),
        ({"pin": "not-installed"}, OptionError, "neither a file nor installed"),
        ({"nightly_of": "packaging"}, OptionError, "needs a dev release"),
    ],
)
def test_bad_values(options, error, cause):
    assert_refused(error, cause, wheelsmith.retag, pure_wheel(), **options)


def test_a_version_comes_from_the_active_environment(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(pure_wheel("torch", "2.9.0.dev5+cu130")).root))
    Path("torch").mkdir()
    write("pyproject.toml", '[tool.wheelsmith]\npin = ["torch", "packaging", "a == 2"]\nnightly-of = "torch"\n')
    result = checked_retag(pure_wheel(requires=["torch"]), config=Path("pyproject.toml").resolve())
    assert result.version == "1.0.dev5+cu130"
    assert requirements(result) == ["torch==2.9.0.dev5+cu130", f"packaging=={version('packaging')}", "a==2"]


def test_two_installed_versions_are_ambiguous(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(pure_wheel("packaging", "1.0")).root))
    assert_refused(OptionError, "and 1.0 in the active one", wheelsmith.retag, pure_wheel(), pin="packaging")


def test_pins_lose_the_wheels_own_label_and_keep_another():
    wheel = pure_wheel(version="1+cu130", requires=['torch==2+cu130; os_name == "posix"', "triton==3+git1"])
    result = checked_retag(wheel, strip_local=True)
    assert requirements(result) == ['torch==2; os_name == "posix"', "triton==3+git1"]
    assert result.warnings == ("`triton==3+git1` keeps its label, which is not this wheel's",)


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        ("core~=1.0.0", {"dev": 5}, "core==1.0.0.dev5"),
        ('core[x]>=1.0,<2; os_name == "posix"', {"bump": "major"}, 'core[x]~=2.0.0; os_name == "posix"'),
        ("core==1.0.*", {"version": "1.1"}, "core~=1.1.0"),
        ("core>=1.0,<2", {"bump": "minor"}, "core>=1.0,<2"),
    ],
)
def test_ranges_follow_within_a_set(before, options, after):
    results = wheelsmith.retag([pure_wheel("plugin", "1.0.0", [before]), pure_wheel("core", "1.0.0")], **options)
    assert requirements(results[0]) == [after]
    assert all(report.ok for report in wheelsmith.check([result.path for result in results]))
    run("pip", "install", "--dry-run", "--no-index", "--find-links=wheelhouse", results[0].path)


@pytest.mark.parametrize(
    ("plugin", "core", "is_ok"),
    [
        (["core", "numpy<2"], ["numpy>=2"], False),
        (["core", "numpy<3"], ["numpy>=2"], True),
        (['core>1; extra == "new"'], [], False),
        (['core<1; python_version < "3.10"', 'core>=1; python_version >= "3.10"'], [], True),
        (['core>1; python_version < "3"'], [], True),
    ],
)
def test_the_requirements_of_a_set_must_hold_together(plugin, core, is_ok):
    assert wheelsmith.check([pure_wheel("plugin", requires=plugin), pure_wheel("core", requires=core)])[0].ok == is_ok


@pytest.mark.parametrize(
    ("requires", "symbol", "tag", "expected"),
    [
        (["core"], "new", "py3-none-linux_x86_64", []),
        (["middle"], "new", "py3-none-linux_x86_64", []),
        (["core"], "old", "py3-none-linux_x86_64", ["missing-symbol"]),
        (["core"], "new", "py3-none-linux_aarch64", ["unverified-library"]),
        ([], "new", "py3-none-linux_x86_64", ["missing-library"]),
    ],
)
def test_a_wheel_of_the_call_supplies_those_that_require_it(requires, symbol, tag, expected):
    shared = library("libcore.so", returning(symbol, 1))
    core = make_wheel("dist", {"core/libcore.so": shared}, name="core", tag=tag)
    plugin = linked(shared, source=calling("ext", "new"), rpath="$ORIGIN/../core", requires=requires)
    report = wheelsmith.check([plugin, core, pure_wheel("middle", requires=["core"])])[0]
    assert [finding.code for finding in report.findings] == expected


def test_one_call_bundles_a_release_for_three_systems():
    need(windows.CLANG, "lld", "lld-link", "llvm-dlltool")
    dylib = macos.macho("host/libdep.dylib")
    windows.dll("host/dep.dll", windows.exporting("dep", 1))
    imports = windows.stub("dep.dll", "dep"), windows.stub("cudart64_13.dll", "cudaFree")
    module = windows.extension(windows.exporting("answer", "dep() + cudaFree()", "dep", "cudaFree"), *imports)
    wheels = [
        linked(library("host/libcudart.so.13"), library("host/libdep.so.1"), tag="cp312-cp312-linux_x86_64"),
        make_wheel("dist", {"demo/__init__.py": "", "demo/ext.pyd": module}, tag=windows.TAG),
        make_wheel("dist", {"demo/ext.so": macos.macho("build/mac.so", "", dylib)}, tag=macos.TAG),
        make_wheel("dist", name="other", tag=PURE_TAG),
    ]
    results = wheelsmith.bundle(wheels, mode="link", sources="host", plat="manylinux_2_28_x86_64")
    assert [len(result.copied) for result in results] == [1, 1, 1, 0]
    lines = [f'nvidia-cuda-runtime>=13,<14; platform_system == "{system}"' for system in ("Linux", "Windows")]
    assert [requirements(result) for result in results] == [lines, lines, lines, []]
    assert cli("check", "--strict", "--pypi", *(result.path for result in results)).returncode == 0
    alone = [wheelsmith.bundle(wheel, mode="link", sources="host", wheel_dir="alone").path for wheel in wheels[:3]]
    assert [sorted(requirements(result)) for result in wheelsmith.bundle(alone, mode="link")] == [lines] * 3


def test_each_wheel_must_meet_the_plat_of_its_system_and_processor():
    need(macos.CLANG, "lld", "aarch64-linux-gnu-gcc")
    wheels = [
        linked(source=opening("opener", "x", "y")),
        linked(compiler="aarch64-linux-gnu-gcc", tag="py3-none-linux_aarch64"),
        make_wheel("dist", {"demo/ext.so": macos.macho("build/mac.so")}, tag=macos.TAG),
    ]
    others = ["manylinux_2_31_aarch64", "macosx_12_0_arm64"]
    results = wheelsmith.bundle(wheels, plat=["manylinux_2_35_x86_64", *others], only_plat=True)
    assert [result.tags[0].rpartition("-")[2] for result in results] == ["manylinux_2_35_x86_64", *others]
    done = cli("bundle", *wheels, *(f"--plat={tag}" for tag in ("manylinux_2_28_x86_64", *others)))
    assert (done.returncode, "manylinux_2_28_x86_64 cannot be met" in done.stderr) == (1, True)
    for plats in (["manylinux_2_35_x86_64", "manylinux_2_34_x86_64"], ["manylinux_2_35_s390x", *others]):
        assert_refused(wheelsmith.OptionError, "which `--plat` is meant", wheelsmith.bundle, wheels, plat=plats)


def test_all_wheels_of_a_release_get_the_new_requirements():
    need("aarch64-linux-gnu-gcc")
    wheels = [
        linked(library("build/libcudart.so.13")),
        linked(compiler="aarch64-linux-gnu-gcc", tag="py3-none-linux_aarch64"),
        make_wheel("dist", tag="py3-none-macosx_11_0_arm64"),
        pure_wheel(),
    ]
    results = wheelsmith.bundle(wheels, mode="link")
    line = f'nvidia-cuda-runtime<14,>=13{LINUX_MARKER} and platform_machine == "x86_64"'
    assert [requirements(result) for result in results] == [[line]] * 4
    assert cli("check", "--strict", *(result.path for result in results)).returncode == 0
    make_wheel("wheelhouse", name="nvidia-cuda-runtime", version="13.0")
    write("wanted.txt", "demo")
    locked = run(
        "uv",
        "pip",
        "compile",
        "--universal",
        "--no-config",
        "--no-cache",
        "--no-index",
        "-f",
        "wheelhouse",
        "wanted.txt",
    )
    assert "nvidia-cuda-runtime==13.0" in locked


def test_a_pin_on_torch_is_for_the_wheels_that_were_examined():
    torch = make_wheel("wheels", {"torch/lib/libc10.so": library("build/libc10.so")}, name="torch", version="2.9")
    macos = make_wheel("dist", tag="py3-none-macosx_11_0_arm64", requires=["torch"])
    results = wheelsmith.bundle([linked("build/libc10.so", requires=["torch"]), macos], provided_by=torch)
    assert [requirements(result) for result in results] == [["torch", f"torch==2.9{LINUX_MARKER}"]] * 2
    assert finding_codes(results[0].path) == []


@pytest.mark.parametrize(
    "installer",
    [["pip", "--isolated", "install"], ["uv", "pip", "install", "--no-config", "--no-cache", "-p", sys.executable]],
)
def test_the_recipe_for_a_back_end_installs_the_new_requirements(installer):
    page = (ROOT / "docs/how-to/build-backend.md").read_text()
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE))
    runtime = library("cuda/libcudart.so.13", returning("cudaAnswer", 41)).resolve()
    make_wheel("wheels", {"nvidia/cu13/lib/libcudart.so.13": runtime}, name="nvidia-cuda-runtime", version="13.0")
    write("project/backend/backend.py", blocks["py"])
    write("project/pyproject.toml", blocks["toml"])
    write("project/ext.c", calling("ext", "cudaAnswer"))
    extension = f"Extension('ext', ['ext.c'], extra_objects=[{str(runtime)!r}])"
    write("project/setup.py", f"from setuptools import *\nsetup(packages=[], ext_modules=[{extension}])")
    run(*installer, "--no-build-isolation", "--no-index", "--find-links=wheels", "--target=site", "./project")
    call = f"import ctypes; print(ctypes.CDLL({str(next(Path('site').glob('ext*.so')))!r}).ext())"
    assert run(sys.executable, "-c", call) == "42\n"

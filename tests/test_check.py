"""Each finding, with a wheel that has it and one like it that does not."""

import random
import zipfile
from pathlib import Path

import pytest

import wheelsmith
from fixtures.damage import damage_in_place, damaged_library
from fixtures.hip import hip_library
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, rewrite
from tests.installs import remove_build_and_install
from tests.support import PURE_TAG, finding_codes, linked, write
from wheelsmith import OptionError
from wheelsmith.jobs.check.findings import CODES

HEAD = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"


def companion(bad):
    builtins = library(f"libnvrtc-builtins.so.13.{int(bad)}")
    nvrtc = library("libnvrtc-0123abcd.so.13", opening("f", "libnvrtc-builtins.so.13.0", "g"), rpath="$ORIGIN")
    return make_wheel("dist", {f"demo/{path.name}": path for path in (builtins, nvrtc)})


def provider(bad):
    core = make_wheel(
        "wheels", {"core/libcore.so": library("libcore.so", returning("old" if bad else "new", 1))}, name="core"
    )
    return linked("libcore.so", source=calling("ext", "new"), rpath="$ORIGIN/../core"), {"provided_by": core}


def runtimes(bad):
    names = ["libgomp-0123abcd.so.1", "libgomp.so.1"][: 1 + bad]
    return make_wheel("dist", {f"demo/{name}": library(name) for name in names})


def unreachable(bad):
    files = {"demo/lib/libdep.so": library("libdep.so"), "demo/__init__.py": "ctypes.CDLL(folder / 'libdep.so')"}
    return linked("libdep.so", files=files, rpath="$ORIGIN" if bad else "$ORIGIN/lib")


def release(bad):
    other = make_wheel("dist", tag="py3-none-win_amd64", requires=["a>=2" if bad else "a >= 1"])
    return [make_wheel("dist", requires=["a>=1"]), other], {}


# Each takes whether to have the defect, and returns the wheel, or the wheels and the options.
CASES = {
    "invalid-wheel": lambda bad: make_wheel("dist", {"other-1.dist-info/x" if bad else "demo/x": ""}),
    "zip-framing": lambda bad: make_wheel("dist", method=zipfile.ZIP_BZIP2 if bad else zipfile.ZIP_STORED),
    "damaged-member": lambda bad: make_wheel(
        "dist", {"demo/a.so": library("a.so").read_bytes()[: 300 if bad else None]}
    ),
    "record": lambda bad: make_wheel("dist", {"demo/x": ""}, record=lambda rows: rows[bad:]),
    "identity": lambda bad: make_wheel("dist", filename="demo-1.0-py3-none-any.whl" if bad else None),
    "file-name": lambda bad: make_wheel("dist", filename="demo.whl" if bad else None),
    "metadata": lambda bad: make_wheel("dist", requires=["a >= 1.0.*" if bad else "a >= 1.0"]),
    "layout": lambda bad: make_wheel("dist", {f"demo-1.0.data/{'bin' if bad else 'scripts'}/x": ""}),
    "false-tag": lambda bad: linked(
        source=opening("f", "x", "y"), tag=f"py3-none-manylinux_2_{28 if bad else 34}_x86_64"
    ),
    # This host has libxslt, and that must not count.
    "missing-library": lambda bad: linked(library("libxslt.so.1" if bad else "libz.so.1")),
    "missing-companion": companion,
    "missing-data": lambda bad: linked(
        files={"demo/librocblas.so": library("librocblas.so"), f"demo/rocblas/{'x' if bad else 'library'}/a": ""}
    ),
    "missing-symbol": provider,
    "wrong-release": lambda bad: (
        linked(library("libcudart.so.12")),
        {"cuda": "13" if bad else "12", "mode": "system"},
    ),
    "bundled-driver": lambda bad: linked(
        library("libcuda.so.1"), rpath="$ORIGIN", files={"demo/libcuda.so.1": Path("libcuda.so.1")} if bad else {}
    ),
    "bundled-stub": lambda bad: linked(
        files={"demo/libcublas.so.13": library("libcublas.so.13", 'char *s = "the stub version of cublas";' * bad)}
    ),
    "misaligned-segment": lambda bad: linked(files={"demo/lib.so": damaged_library("misaligned" if bad else None)}),
    "unloadable": lambda bad: linked(files={"demo/lib.so": damaged_library("overlap" if bad else None)}),
    "executable-stack": lambda bad: linked(f"-Wl,-z,{'' if bad else 'no'}execstack"),
    "too-large": lambda bad: (
        make_wheel("dist", {"demo/x": random.Random(0).randbytes(5000)}),
        {"max_size": "4KiB" if bad else "0.01 MB"},
    ),
    "required-symbol": lambda bad: (linked(), {"require_symbol": "*.so=cxx11*" if bad else "*.so=ex?"}),
    "forbidden-symbol": lambda bad: (
        linked(source="static void hidden(void) {}"),
        {"forbid_symbol": "ext.so=hidden" if bad else "ext.so=puts"},
    ),
    "missing-gpu-target": lambda bad: (
        make_wheel("dist", {"demo/a.so": hip_library(["gfx90a:xnack-"])}),
        {"require_gpu": "gfx90a,gfx942" if bad else "gfx90a"},
    ),
    "pypi": lambda bad: (make_wheel("dist", version="1+cu130" if bad else "1", tag=PURE_TAG), {"pypi": True}),
    "unreachable-library": unreachable,
    "unverified-library": lambda bad: linked(
        *[library("libQt6Core.so")] * bad, rpath="$ORIGIN/../PyQt6/Qt6/lib", requires=["PyQt6-Qt6"]
    ),
    "local-pin": lambda bad: (make_wheel("dist", requires=["a==1" + "+cu130" * bad], tag=PURE_TAG), {"pypi": True}),
    "links-libpython": lambda bad: linked(*[library("libpython3.12.so.1.0")] * bad),
    "unsafe-rpath": lambda bad: linked(rpath="$ORIGIN:" if bad else "$ORIGIN"),
    "duplicate-runtime": runtimes,
    "release-mismatch": release,
}


@pytest.mark.parametrize("bad", [True, False])
@pytest.mark.parametrize("code", CODES)
def test_each_finding(code, bad):
    case = CASES[code](bad)
    wheels, options = case if isinstance(case, tuple) else (case, {})
    wheels = wheels if isinstance(wheels, list) else [wheels]
    report = wheelsmith.check(wheels, **options)[0]
    assert [finding.code for finding in report.findings] == [code] * bad
    assert report.ok == (not bad or CODES[code][0] == "warning")
    assert wheelsmith.check(wheels, strict=True, **options)[0].ok == (not bad)
    assert wheelsmith.check(wheels, strict=True, ignore=code, **options)[0].ok


@pytest.mark.parametrize("top", ["rpath", "runpath"])
@pytest.mark.parametrize("middle", [None, "rpath", "runpath"])
@pytest.mark.parametrize("top_needs_leaf", [False, True])
def test_the_verdict_is_the_real_loaders(top, middle, top_needs_leaf):
    leaf = library("build/libleaf.so")
    mid = library("build/libmid.so", "", leaf, **({middle: "$ORIGIN/none"} if middle else {}))
    files = {"demo/lib/libmid.so": mid, "demo/lib/libleaf.so": leaf}
    wheel = linked(mid, *[leaf] * top_needs_leaf, files=files, **{top: "$ORIGIN/lib"})
    try:
        loads = remove_build_and_install(wheel).call() == 1
    except AssertionError:
        loads = False
    assert finding_codes(wheel) == ["missing-library"] * (not loads)


@pytest.mark.parametrize(
    ("needed", "requires", "expected"),
    [
        (["libcublas.so.13"], [], ["missing-library"]),
        (["libcublas.so.13"], ["nvidia-cublas-cu12"], ["missing-library"]),
        (["libcublas.so.13"], ['nvidia-cublas; extra == "gpu"'], ["missing-library"]),
        (["libcublas.so.13"], ['nvidia-cublas; sys_platform == "win32"'], ["missing-library"]),
        (["libcublas.so.13"], ['nvidia-cublas; platform_machine == "x86_64" and python_version > "3.13"'], []),
        (["libcublas.so.13"], ['nvidia-cublas; platform_machine == "aarch64"'], ["missing-library"]),
        (["libcublas.so.13"], ["cuda-toolkit[cudart]"], ["missing-library"]),
        (["libcublas.so.13"], ["cuda-toolkit[cublas]"], []),
        (["libcublas.so.13"], ["nvidia-cusolver"], []),
        (["libcublas.so.12"], ["nvidia-cublas-cu12"], ["unreachable-library"]),
        (["libtorch_cpu.so"], [], ["missing-library"]),
        (["libtorch_cpu.so", "libcudart.so.13"], ["torch"], ["missing-library"]),
        (["libtorch_cuda.so", "libcudart.so.12"], ["torch"], []),
    ],
)
def test_a_requirement_supplies_known_libraries(needed, requires, expected):
    assert (
        finding_codes(linked(*map(library, needed), requires=requires, rpath="$ORIGIN/../nvidia/cu13/lib")) == expected
    )


def test_a_path_into_torch_does_not_excuse_other_libraries():
    assert finding_codes(linked(library("libfoo.so"), requires=["torch"], rpath="$ORIGIN/../torch/lib")) == [
        "missing-library"
    ]


def test_tags_that_the_binaries_contradict():
    assert finding_codes(linked(tag=PURE_TAG)) == finding_codes(linked(tag="py3-none-linux_aarch64")) == ["false-tag"]
    assert finding_codes(linked(files={"demo/ext.dll": "MZ"}, tag=PURE_TAG)) == []


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"tag": "py3-none-linux_x86_64"}, "not a portable"),
        ({"name": "Demo"}, "must spell"),
        ({"dist_info": "Demo-1.0.dist-info"}, "not spelled as"),
        ({"requires": ["a @ https://example.org/a.whl"]}, "is a URL"),
        ({"metadata": HEAD.replace("2.4", "2.9")}, "Metadata-Version"),
        ({"metadata": HEAD + "License-File: LICENSE\n"}, "licence file"),
        ({"metadata": HEAD + "License: MIT\nLicense-Expression: MIT\n"}, "both"),
        ({"metadata": HEAD + "Classifier: Private :: Do Not Upload\n"}, "bars uploads"),
        ({"files": {"demo-1.0.dist-info/entry_points.txt": "x = y"}}, "entry_points"),
        ({"files": {"demo/zeros": bytes(70 << 20)}}, "expands"),
    ],
)
def test_pypis_rules(options, text):
    wheel = make_wheel("dist", **{"tag": PURE_TAG, **options})
    (finding,) = wheelsmith.check(wheel, pypi=True).findings
    assert text in finding.message
    assert finding_codes(wheel) == []


def test_the_size_finding_names_the_largest_members():
    wheel = make_wheel("dist", {"demo/big": bytes(9000)}, method=zipfile.ZIP_STORED)
    assert "are `demo/big` (8.8 KiB, not compressed)" in wheelsmith.check(wheel, max_size=100).findings[0].message


def test_damage_anywhere_is_a_finding(built):
    for member in ("demo/ext.so", "demo-1.0.dist-info/RECORD", "demo-1.0.dist-info/METADATA"):
        copy = write(f"copy/{built.name}", built.read_bytes())
        assert {"damaged-member", "invalid-wheel"} & set(finding_codes(damage_in_place(copy, member)))
    assert finding_codes(write("cut.whl", built.read_bytes()[:-40])) == ["invalid-wheel"]
    assert "invalid-wheel" in finding_codes(rewrite(built, lambda entry, data: [("../" + entry.filename, data)]))


def test_bad_rules_are_errors_not_findings(pure):
    for options in ({"ignore": "recrod"}, {"max_size": "big"}, {"require_symbol": "x"}):
        with pytest.raises(OptionError):
            wheelsmith.check(pure, **options)
    assert finding_codes(pure, forbid_symbol="*.so=x") == ["forbidden-symbol"]

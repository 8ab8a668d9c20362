"""Each finding, with a wheel that has it and one like it that does not."""

import random
import zipfile

import pytest

import wheelsmith
from fixtures import macos, windows
from fixtures.damage import damage_in_place, damaged_library
from fixtures.hip import hip_library
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, rewrite
from tests.installs import remove_build_and_install
from tests.support import PURE_TAG, finding_codes, linked, need, write
from wheelsmith import OptionError
from wheelsmith.reports.check.findings import CODES

HEAD = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"


class Case:
    """The wheels to check together, and the options to check them with."""

    def __init__(self, *wheels, **options):
        self.wheels = list(wheels)
        self.options = options


def invalid_wheel(bad):
    member = "other-1.dist-info/x" if bad else "demo/x"
    return Case(make_wheel("dist", {member: ""}))


def zip_framing(bad):
    return Case(make_wheel("dist", method=zipfile.ZIP_BZIP2 if bad else zipfile.ZIP_STORED))


def damaged_member(bad):
    data = library("a.so").read_bytes()
    return Case(make_wheel("dist", {"demo/a.so": data[:300] if bad else data}))


def record(bad):
    return Case(make_wheel("dist", {"demo/x": ""}, record=lambda rows: rows[1:] if bad else rows))


def identity(bad):
    return Case(make_wheel("dist", filename="demo-1.0-py3-none-any.whl" if bad else None))


def file_name(bad):
    return Case(make_wheel("dist", filename="demo.whl" if bad else None))


def bad_metadata(bad):
    return Case(make_wheel("dist", requires=["a >= 1.0.*" if bad else "a >= 1.0"]))


def layout(bad):
    member = "demo-1.0.data/bin/x" if bad else "demo-1.0.data/scripts/x"
    return Case(make_wheel("dist", {member: ""}))


def false_tag(bad):
    # dlopen needs glibc 2.34.
    platform = "manylinux_2_28_x86_64" if bad else "manylinux_2_34_x86_64"
    return Case(linked(source=opening("f", "x", "y"), tag=f"py3-none-{platform}"))


def signature(bad):
    need(macos.CLANG, "lld")
    module = macos.macho("ext.so", "", *["-no_adhoc_codesign"] * bad)
    return Case(make_wheel("dist", {"demo/ext.so": module}, tag=macos.TAG))


def with_runtime(version, toolset=42):
    need(windows.CLANG, "lld-link", "llvm-dlltool")
    source = windows.exporting("answer", "_Mtx_lock()", "_Mtx_lock")
    files = {
        "demo/ext.pyd": windows.with_toolset(
            windows.extension(source, windows.stub("msvcp140.dll", "_Mtx_lock")), toolset
        )
    }
    if version:
        runtime = windows.dll("msvcp140.dll", windows.exporting("_Mtx_lock", 0))
        files["demo/msvcp140.dll"] = windows.with_toolset(runtime, version)
    return Case(make_wheel("dist", files, tag=windows.TAG))


def missing_part(bad):
    result = wheelsmith.shrink(linked(member="demo/libdep.so.1"), split="demo-libs")
    if bad:
        result.extra_wheels[0].unlink()
    return Case(result.path)


def false_python_tag(bad):
    abi = "cp312" if bad else "cp311"
    return Case(linked(member="demo/ext.cpython-311-x86_64-linux-gnu.so", tag=f"{abi}-{abi}-linux_x86_64"))


def entry_points(bad):
    script = "x = demo" if bad else "x = demo:main"
    return Case(make_wheel("dist", {"demo-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{script}\n"}))


def odd_name(bad):
    return Case(make_wheel("dist", {"./demo/x" if bad else "demo/x": ""}))


def unsatisfiable(bad):
    core = make_wheel("dist", name="core", version="1.0.0.dev1" if bad else "1.0.1")
    return Case(make_wheel("dist", requires=["core~=1.0.0"]), core)


def lost_requirement(bad):
    line = 'nvidia-cublas; platform_system == "Linux"'
    macos = make_wheel("dist", tag="py3-none-macosx_11_0_arm64", requires=[] if bad else [line])
    return Case(make_wheel("dist", requires=[line]), macos)


def missing_library(bad):
    # The test host has libxslt, and that must not count.
    return Case(linked(library("libxslt.so.1" if bad else "libz.so.1")))


def missing_companion(bad):
    builtins = library("libnvrtc-builtins.so.13.1" if bad else "libnvrtc-builtins.so.13.0")
    nvrtc = library("libnvrtc-0123abcd.so.13", opening("f", "libnvrtc-builtins.so.13.0", "g"), rpath="$ORIGIN")
    return Case(make_wheel("dist", {f"demo/{path.name}": path for path in (builtins, nvrtc)}))


def missing_data(bad):
    data = "demo/rocblas/x/a" if bad else "demo/rocblas/library/a"
    return Case(linked(files={"demo/librocblas.so": library("librocblas.so"), data: ""}))


def missing_symbol(bad):
    core = library("libcore.so", returning("old" if bad else "new", 1))
    provider = make_wheel("wheels", {"core/libcore.so": core}, name="core")
    return Case(linked(core, source=calling("ext", "new"), rpath="$ORIGIN/../core"), provided_by=provider)


def wrong_release(bad):
    return Case(linked(library("libcudart.so.12")), cuda="13" if bad else "12", mode="system")


def bundled_driver(bad):
    driver = library("libcuda.so.1")
    files = {"demo/libcuda.so.1": driver} if bad else {}
    return Case(linked(driver, rpath="$ORIGIN", files=files))


def bundled_stub(bad):
    source = 'char *s = "the stub version of cublas";' if bad else ""
    return Case(linked(files={"demo/libcublas.so.13": library("libcublas.so.13", source)}))


def misaligned_segment(bad):
    return Case(linked(files={"demo/lib.so": damaged_library("misaligned" if bad else None)}))


def unloadable(bad):
    return Case(linked(files={"demo/lib.so": damaged_library("overlap" if bad else None)}))


def executable_stack(bad):
    return Case(linked("-Wl,-z,execstack" if bad else "-Wl,-z,noexecstack"))


def too_large(bad):
    wheel = make_wheel("dist", {"demo/x": random.Random(0).randbytes(5000)})
    return Case(wheel, max_size="4KiB" if bad else "0.01 MB")


def required_symbol(bad):
    return Case(linked(), require_symbol="*.so=cxx11*" if bad else "*.so=ex?")


def forbidden_symbol(bad):
    wheel = linked(source="static void hidden(void) {}")
    return Case(wheel, forbid_symbol="ext.so=hidden" if bad else "ext.so=puts")


def missing_gpu_target(bad):
    wheel = make_wheel("dist", {"demo/a.so": hip_library(["gfx90a:xnack-"])})
    return Case(wheel, require_gpu="gfx90a,gfx942" if bad else "gfx90a")


def pypi(bad):
    return Case(make_wheel("dist", version="1+cu130" if bad else "1", tag=PURE_TAG), pypi=True)


def unreachable_library(bad):
    dep = library("libdep.so")
    files = {"demo/lib/libdep.so": dep, "demo/__init__.py": "ctypes.CDLL(folder / 'libdep.so')"}
    return Case(linked(dep, files=files, rpath="$ORIGIN" if bad else "$ORIGIN/lib"))


def unverified_library(bad):
    needs = [library("libQt6Core.so")] if bad else []
    return Case(linked(*needs, rpath="$ORIGIN/../PyQt6/Qt6/lib", requires=["PyQt6-Qt6"]))


def local_pin(bad):
    return Case(make_wheel("dist", requires=["a==1+cu130" if bad else "a==1"], tag=PURE_TAG), pypi=True)


def links_libpython(bad):
    needs = [library("libpython3.12.so.1.0")] if bad else []
    return Case(linked(*needs))


def unsafe_rpath(bad):
    return Case(linked(rpath="$ORIGIN:" if bad else "$ORIGIN"))


def small_pages(bad):
    need("aarch64-linux-gnu-gcc")
    flags = ["-Wl,-z,max-page-size=4096"] if bad else []
    return Case(linked(*flags, compiler="aarch64-linux-gnu-gcc", tag="py3-none-linux_aarch64"))


def duplicate_runtime(bad):
    names = ["libgomp-0123abcd.so.1"]
    if bad:
        names.append("libgomp.so.1")
    return Case(make_wheel("dist", {f"demo/{name}": library(name) for name in names}))


def release_mismatch(bad):
    linux = make_wheel("dist", requires=["a>=1"])
    windows = make_wheel("dist", tag="py3-none-win_amd64", requires=["a>=2" if bad else "a >= 1"])
    return Case(linux, windows)


# Each function builds a case with the defect if `bad`, and otherwise one like it without.
CASES = {
    "invalid-wheel": invalid_wheel,
    "zip-framing": zip_framing,
    "damaged-member": damaged_member,
    "record": record,
    "identity": identity,
    "file-name": file_name,
    "metadata": bad_metadata,
    "layout": layout,
    "false-tag": false_tag,
    "false-python-tag": false_python_tag,
    "entry-points": entry_points,
    "odd-name": odd_name,
    "unsatisfiable": unsatisfiable,
    "lost-requirement": lost_requirement,
    "missing-library": missing_library,
    "missing-companion": missing_companion,
    "missing-data": missing_data,
    "missing-symbol": missing_symbol,
    "wrong-release": wrong_release,
    "bundled-driver": bundled_driver,
    "bundled-stub": bundled_stub,
    "misaligned-segment": misaligned_segment,
    "unloadable": unloadable,
    "executable-stack": executable_stack,
    "missing-part": missing_part,
    "signature": signature,
    "missing-runtime": lambda bad: with_runtime(None if bad else 42),
    "old-runtime": lambda bad: with_runtime(39 if bad else 40),
    "older-runtime": lambda bad: with_runtime(29 if bad else 30, toolset=39),
    "too-large": too_large,
    "required-symbol": required_symbol,
    "forbidden-symbol": forbidden_symbol,
    "missing-gpu-target": missing_gpu_target,
    "pypi": pypi,
    "unreachable-library": unreachable_library,
    "unverified-library": unverified_library,
    "local-pin": local_pin,
    "links-libpython": links_libpython,
    "unsafe-rpath": unsafe_rpath,
    "small-pages": small_pages,
    "duplicate-runtime": duplicate_runtime,
    "release-mismatch": release_mismatch,
}


@pytest.mark.parametrize("code", CODES)
def test_each_defect_is_found(code):
    case = CASES[code](bad=True)
    is_only_a_warning = CODES[code][0] == "warning"
    report = wheelsmith.check(case.wheels, **case.options)[0]
    assert [finding.code for finding in report.findings] == [code]
    assert report.ok == is_only_a_warning
    assert wheelsmith.check(case.wheels, strict=True, **case.options)[0].ok is False
    assert wheelsmith.check(case.wheels, strict=True, ignore=code, **case.options)[0].ok


@pytest.mark.parametrize("code", CODES)
def test_a_like_wheel_without_the_defect_passes(code):
    case = CASES[code](bad=False)
    report = wheelsmith.check(case.wheels, **case.options)[0]
    assert [finding.code for finding in report.findings] == []
    assert report.ok is True
    assert wheelsmith.check(case.wheels, strict=True, **case.options)[0].ok is True
    assert wheelsmith.check(case.wheels, strict=True, ignore=code, **case.options)[0].ok


@pytest.mark.parametrize("top", ["rpath", "runpath"])
@pytest.mark.parametrize("middle", [None, "rpath", "runpath"])
@pytest.mark.parametrize("top_needs_leaf", [False, True])
def test_the_verdict_is_the_real_loaders(top, middle, top_needs_leaf):
    leaf = library("build/libleaf.so")
    mid_path = {middle: "$ORIGIN/none"} if middle else {}
    mid = library("build/libmid.so", "", leaf, **mid_path)
    needs = [mid, leaf] if top_needs_leaf else [mid]
    files = {"demo/lib/libmid.so": mid, "demo/lib/libleaf.so": leaf}
    wheel = linked(*needs, files=files, **{top: "$ORIGIN/lib"})
    environment = remove_build_and_install(wheel)
    try:
        loads = environment.call() == 1
    except AssertionError:
        loads = False
    expected = [] if loads else ["missing-library"]
    assert finding_codes(wheel) == expected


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
    wheel = linked(*map(library, needed), requires=requires, rpath="$ORIGIN/../nvidia/cu13/lib")
    assert finding_codes(wheel) == expected


def test_musl_minds_no_executable_stack():
    need("musl-gcc")
    wheel = linked("-Wl,-z,execstack", compiler="musl-gcc")
    assert finding_codes(wheel) == []
    assert wheelsmith.bundle(wheel).warnings == ()


def test_a_path_into_torch_does_not_excuse_other_libraries():
    wheel = linked(library("libfoo.so"), requires=["torch"], rpath="$ORIGIN/../torch/lib")
    assert finding_codes(wheel) == ["missing-library"]


def test_tags_that_the_binaries_contradict():
    assert finding_codes(linked(tag=PURE_TAG)) == ["false-tag"]
    assert finding_codes(linked(tag="py3-none-linux_aarch64")) == ["false-tag"]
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
        ({"metadata": HEAD + "Classifier: Topic :: Nothing\n"}, "is unknown"),
        ({"metadata": HEAD + "Classifier: Natural Language :: Ukranian\n"}, "is deprecated"),
        ({"metadata": HEAD + f"Summary: {'x' * 513}\n"}, "over 512"),
        ({"metadata": HEAD + f"Project-URL: {'x' * 33}, https://example.org\n"}, "1 to 32"),
        ({"metadata": HEAD + "Project-URL: Home, example.org\n"}, "no http"),
        ({"metadata": HEAD + "Home-page: git@example.org:demo.git\n"}, "no http"),
        ({"metadata": HEAD + "Author-email: nobody@localhost\n"}, "no e-mail"),
        ({"metadata": HEAD + "Provides-Dist: a b\n"}, "is not valid"),
        ({"tag": "py3-none-macosx_14_2_arm64"}, "PyPI knows"),
        ({"tag": "py3-none-manylinux2010_aarch64"}, "PyPI knows"),
        ({"files": {"demo-1.0.dist-info/entry_points.txt": "[a]\n= y"}}, "entry_points"),
        ({"files": {"demo/zeros": bytes(70 << 20)}}, "expands"),
    ],
)
def test_pypis_rules(options, text):
    options = {"tag": PURE_TAG} | options
    wheel = make_wheel("dist", **options)
    (finding,) = wheelsmith.check(wheel, pypi=True).findings
    assert text in finding.message
    assert finding_codes(wheel) == []


@pytest.mark.parametrize("filename", ["demo.whl", "demo-1%2E0-py3-none-any.whl", "demo-1.0-py3-none-any.WHL"])
def test_pypi_refuses_a_file_name_that_we_forgive(filename):
    assert finding_codes(make_wheel("dist", tag=PURE_TAG, filename=filename), pypi=True) == ["pypi", "file-name"]


def test_a_local_pin_behind_an_extra_is_only_a_warning():
    report = wheelsmith.check(make_wheel("dist", requires=['a==1+cu130; extra == "gpu"'], tag=PURE_TAG), pypi=True)
    assert (report.ok, [finding.code for finding in report.findings]) == (True, ["local-pin"])


def test_a_vendors_gpu_code_is_not_the_projects():
    own, vendors = hip_library(["gfx90a"]).read_bytes(), hip_library(["gfx942"]).read_bytes()
    wheel = make_wheel("dist", {"demo/a.so": own, "demo/b.so": own, "demo.libs/librccl-0123abcd.so.1": vendors})
    assert finding_codes(wheel, require_gpu="gfx942") == ["missing-gpu-target"]
    assert finding_codes(wheel, require_gpu={"librccl*": "gfx942", "demo/*": "gfx90a"}) == []
    assert finding_codes(wheel, require_gpu="demo/*=gfx90a,gfx942") == ["missing-gpu-target"] * 2
    assert finding_codes(wheel, require_gpu="none.so=gfx90a") == ["missing-gpu-target"]
    inspection = wheelsmith.inspect(wheel)
    assert [target.name for target in inspection.gpu_targets] == ["gfx90a"]
    assert [target.name for target in inspection.vendor_gpu_targets] == ["gfx942"]


def test_what_was_not_examined_is_named(dep):
    windows = make_wheel("dist", {"demo/ext.pyd": "MZ"}, tag="py3-none-win_amd64")
    assert "of `demo/ext.pyd`" in wheelsmith.check(windows).notes[0]
    assert "`--pypi`" in wheelsmith.check(windows).notes[-1]
    assert "`--pypi`" not in wheelsmith.check(windows, pypi=True).notes[-1]
    assert "machine has `libdep.so.1`" in wheelsmith.check(linked(dep), exclude="libdep*").notes[0]
    assert wheelsmith.check(linked(dep), ignore="missing-library").notes[-1] == "Ignored: 1 of its findings"


def test_the_size_finding_names_the_largest_members():
    wheel = make_wheel("dist", {"demo/big": bytes(9000)}, method=zipfile.ZIP_STORED)
    assert "are `demo/big` (8.8 KiB, not compressed)" in wheelsmith.check(wheel, max_size=100).findings[0].message


@pytest.mark.parametrize("member", ["demo/ext.so", "demo-1.0.dist-info/RECORD", "demo-1.0.dist-info/METADATA"])
def test_damage_anywhere_is_a_finding(built, member):
    damage_in_place(built, member)
    assert {"damaged-member", "invalid-wheel"} & set(finding_codes(built))


def test_a_truncated_wheel_is_a_finding(built):
    assert finding_codes(write("cut.whl", built.read_bytes()[:-40])) == ["invalid-wheel"]


def test_names_that_escape_are_a_finding(built):
    rewrite(built, lambda entry, data: [("../" + entry.filename, data)])
    assert "invalid-wheel" in finding_codes(built)


def test_bad_rules_are_errors_not_findings(pure):
    for options in ({"ignore": "recrod"}, {"max_size": "big"}, {"require_symbol": "x"}, {"require_gpu": "a.so="}):
        with pytest.raises(OptionError):
            wheelsmith.check(pure, **options)


def test_a_symbol_rule_that_matches_no_file_is_a_finding(pure):
    assert finding_codes(pure, forbid_symbol="*.so=x") == ["forbidden-symbol"]

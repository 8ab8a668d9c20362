"""CUDA: NVIDIA's real NVRTC, and small models of its other libraries."""

import os
import sys
from pathlib import Path

import pytest

import wheelsmith
from fixtures import example, vendor
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import (
    LINUX_MARKER,
    PURE_TAG,
    ROOT,
    assert_refused,
    checked_bundle,
    copied_names,
    dynamic,
    finding_codes,
    linked,
    need,
    requirements,
    run,
    write,
)
from wheelsmith import MissingLibraryError, OptionError, ToolError


def needing(*names, **options):
    """A wheel whose extension needs empty libraries of these names, which are built in `host`."""
    return linked(*(library(f"host/{name}") for name in names), **options)


@pytest.fixture
def empty_root():
    """A sysroot that hides the test host's own toolkit."""
    Path("empty").mkdir()
    return "empty"


def model_nvrtc(folder, release="13.0"):
    """Build a libnvrtc that opens its builtins by name, as the real one does, and return its path."""
    major = release.partition(".")[0]
    builtins = library(f"{folder}/libnvrtc-builtins.so.{release}", returning("builtins", 41))
    return library(f"{folder}/libnvrtc.so.{major}", opening("nvrtc", builtins.name, "builtins"))


def nvrtc_files_loaded(environment, prelude=""):
    """Compile the example's kernel, and return the paths of NVRTC's files that were loaded for it."""
    output = run(environment.python, "-c", prelude + example.USE, env={})
    return output.partition("Loaded:")[2].split()


def test_real_nvrtc_compiles_a_kernel_and_is_copied_byte_for_byte(nvrtc):
    result = checked_bundle(example.build_wheel(Path("build"), nvrtc), sources=nvrtc)
    members = members_of(result.path)
    assert copied_names(result) == ["libnvrtc-builtins.so.13.0", "libnvrtc.so.13"]
    for name in copied_names(result):
        assert members[f"kernels.libs/{name}"] == (nvrtc / name).read_bytes()
    environment = remove_build_and_install(result)
    copies = [f"{environment.site}/kernels.libs/{name}" for name in copied_names(result)]
    assert nvrtc_files_loaded(environment) == copies
    # Whoever loads NVRTC first, its builtins are found.
    load_first = f"import ctypes; ctypes.CDLL('{environment.site}/kernels.libs/libnvrtc.so.13')\n"
    assert nvrtc_files_loaded(environment, prelude=load_first) == copies


def test_auditwheels_nvrtc_wheel_fails_the_check(nvrtc, monkeypatch):
    need("auditwheel", "patchelf")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvrtc))
    run("auditwheel", "repair", "-z", "0", example.build_wheel(Path("build"), nvrtc))
    (error,) = wheelsmith.check(next(Path("wheelhouse").iterdir())).findings
    assert error.code == "missing-companion"
    assert "`libnvrtc-builtins.so.13.0`" in error.message


@pytest.mark.parametrize(("cuda", "pin"), [("13.0", vendor.NVRTC_13), ("cu128", vendor.NVRTC_12)])
def test_link_mode_with_real_nvrtc(cuda, pin):
    nvidia = vendor.wheel_of(pin)
    built = example.build_wheel(Path("dist"), vendor.unpack_libraries(nvidia, Path("host")))
    result = checked_bundle(built, cuda=cuda, mode="link")
    assert result.copied == ()
    pin_of_minor = pin.rpartition(".")[0] + ".*"
    assert requirements(result) == [pin_of_minor + LINUX_MARKER]
    environment = remove_build_and_install(result, options=["--no-index", "--find-links", nvidia.parent])
    loaded = nvrtc_files_loaded(environment)
    assert len(loaded) == 2
    for path in loaded:
        assert path.startswith(f"{environment.site}/nvidia/")


def test_the_example_runs():
    assert ".entry twice" in run(sys.executable, "-m", "fixtures.example", env=os.environ | {"PYTHONPATH": str(ROOT)})


def test_only_the_builtins_that_nvrtc_names_will_do(empty_root):
    wheel = linked(model_nvrtc("host"), source=calling("ext", "nvrtc"))
    library("host/libnvrtc-builtins.so.13.1")
    assert copied_names(checked_bundle(wheel, sources="host")) == ["libnvrtc-builtins.so.13.0", "libnvrtc.so.13"]
    assert "not from CUDA 13.1" in checked_bundle(wheel, sources="host", cuda="13.1").warnings[0]
    Path("host/libnvrtc-builtins.so.13.0").unlink()
    assert_refused(
        MissingLibraryError,
        r"libnvrtc-builtins\.so\.13\.0",
        wheelsmith.bundle,
        wheel,
        sources="host",
        sysroot=empty_root,
    )


def test_a_new_minor_just_works():
    wheel = linked(model_nvrtc("host", "13.27"), source=calling("ext", "nvrtc"))
    result = checked_bundle(wheel, sources="host", cuda="13.27")
    assert result.warnings == ()
    assert remove_build_and_install(result).call() == 42


def test_cudnn_brings_all_its_parts(empty_root):
    library("host/libcudnn_future.so.9", returning("future", 40))
    library("host/libcudnn_graph.so.9", opening("graph", "libcudnn_future.so.9", "future"), runpath="$ORIGIN")
    library("host/libcudnn_ops_infer.so.8")
    shim = library("host/libcudnn.so.9", opening("cudnn", "libcudnn_graph.so.9", "graph"), rpath="$ORIGIN")
    wheel = linked(shim, source=calling("ext", "cudnn"))
    result = checked_bundle(wheel, sources="host", cuda="13", sysroot=empty_root)
    assert copied_names(result) == ["libcudnn.so.9", "libcudnn_future.so.9", "libcudnn_graph.so.9"]
    assert "`libnvrtc.so.13` was not found" in " ".join(result.warnings)
    Path("host/libcudnn_graph.so.9").unlink()
    assert_refused(MissingLibraryError, "libcudnn_graph", wheelsmith.bundle, wheel, sources="host", sysroot=empty_root)
    assert remove_build_and_install(result).call() == 41


def test_a_companion_of_a_companion_loads():
    model_nvrtc("host")
    cublas = library("host/libcublasLt.so.13", opening("lt", "libnvrtc.so.13", "nvrtc"), runpath="$ORIGIN")
    result = checked_bundle(linked(cublas, source=calling("ext", "lt")), sources="host")
    assert remove_build_and_install(result).call() == 42


def test_an_unmodified_library_with_a_useless_runpath_still_finds_its_needs(dep):
    cusparse = library("host/libcusparse.so.12", calling("sparse", "dep"), dep, runpath="/nvidia/build")
    original = cusparse.read_bytes()
    result = checked_bundle(linked(cusparse, source=calling("ext", "sparse")), sources="host", strip=True)
    assert members_of(result.path)["demo.libs/libcusparse.so.12"] == original
    assert finding_codes(result.path) == []
    assert remove_build_and_install(result).call() == 43


def test_an_optional_plugins_needs_are_the_users():
    library("host/libcufile_rdma.so.1", "", library("host/libibverbs.so.1"), library("gone/libmlx5.so.1"))
    result = checked_bundle(needing("libcufile.so.0"), sources="host")
    assert copied_names(result) == ["libcufile.so.0", "libcufile_rdma.so.1"]
    assert {one.library for one in result.left_out if one.supplier == "user"} == {"libibverbs.so.1", "libmlx5.so.1"}


def test_drivers_are_never_copied():
    assert checked_bundle(needing("libcuda.so.1", "libnvidia-ml.so.1"), sources="host").copied == ()


def test_stubs_are_never_copied(empty_root):
    wheel = linked(library("toolkit/stubs/libcublas.so.13"))
    for source in ("toolkit", "toolkit/stubs"):
        assert_refused(MissingLibraryError, "libcublas", wheelsmith.bundle, wheel, sources=source, sysroot=empty_root)


@pytest.mark.parametrize("cuda", ["13.0", "13.0.3", "13", 13, "cu130", "130", "CU130", "auto", None])
def test_spellings_of_the_version_and_the_toolkits_layout(cuda, monkeypatch):
    real = library("cuda/targets/x86_64-linux/lib/libcudart.so.13.0.96", returning("rt", 41), soname="libcudart.so.13")
    real.with_name("libcudart.so.13").symlink_to(real.name)
    cupti = library("cuda/extras/CUPTI/lib64/libcupti.so.13")
    monkeypatch.setenv("CUDA_HOME", "cuda")
    result = checked_bundle(linked(real, cupti, source=calling("ext", "rt")), cuda=cuda)
    assert copied_names(result) == ["libcudart.so.13", "libcupti.so.13"]
    assert remove_build_and_install(result).call() == 42


@pytest.mark.parametrize(
    ("cuda", "text"),
    [("12.8", "from CUDA 13, not CUDA 12.8"), ("14.0", "unknown"), ("cu92", "unknown"), ("new", "not a CUDA")],
)
@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_wrong_version_is_an_error(cuda, text, mode):
    assert_refused(OptionError, text, wheelsmith.bundle, needing("libcufft.so.12"), cuda=cuda, mode=mode)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("version.json", '{"cuda": {"name": "CUDA SDK", "version": "12.6.20240823"}}'),
        ("include/cuda.h", "#define CUDA_VERSION 12060\n"),
    ],
)
def test_auto_reads_the_toolkit(file, text, monkeypatch):
    write(f"cuda/{file}", text)
    monkeypatch.setenv("CUDA_HOME", "cuda")
    result = checked_bundle(needing("libcudart.so.12"), cuda="auto", mode="link")
    assert requirements(result) == [f"nvidia-cuda-runtime-cu12==12.6.*{LINUX_MARKER}"]


def test_a_hint_says_how_to_drop_redundant_requirements():
    wheel = needing("libcudart.so.13", requires=["cuda-toolkit[cudart]==13.0.3", "numpy"])
    result = checked_bundle(wheel, sources="host")
    assert len(requirements(result)) == 2
    assert "--drop-requires cuda-toolkit" in result.hints[0]
    assert checked_bundle(wheel, sources="host", drop_requires="cuda-toolkit").hints == ()


@pytest.mark.parametrize(
    ("cuda", "names", "required", "folders"),
    [
        (
            "13.0",
            ["libcudart.so.13", "libcurand.so.10"],
            ["nvidia-cuda-runtime==13.0.*", "nvidia-curand>=10.4.0.35,<10.4.1.34"],
            ["cu13"],
        ),
        ("13.27", ["libcusparse.so.12"], ["nvidia-cusparse>=12.9.4.2,<13"], ["cu13"]),
        (
            None,
            ["libcudart.so.13", "libnccl.so.2"],
            ["nvidia-cuda-runtime>=13,<14", "nvidia-nccl-cu13>=2,<3"],
            ["cu13", "nccl"],
        ),
        (
            "12.8",
            ["libcublas.so.12", "libnvJitLink.so.12"],
            ["nvidia-cublas-cu12>=12.8.3.14,<12.9.0.13", "nvidia-nvjitlink-cu12>=12.8,<13"],
            ["cublas", "nvjitlink"],
        ),
        ("11.8", ["libcudart.so.11.0"], ["nvidia-cuda-runtime-cu11==11.8.*"], ["cuda_runtime"]),
    ],
)
def test_link_mode_names_and_layouts(cuda, names, required, folders):
    result = checked_bundle(needing(*names, member="demo/a/b/ext.so"), cuda=cuda, mode="link")
    assert requirements(result) == [line + LINUX_MARKER for line in required]
    entries = [f"$ORIGIN/../../../nvidia/{folder}/lib" for folder in folders]
    assert dynamic(result, "demo/a/b/ext.so")["rpath"] == ":".join(entries)
    again = checked_bundle(result.path, cuda=cuda, mode="link", wheel_dir="again")
    assert again.path.read_bytes() == result.path.read_bytes()


def test_link_mode_adds_only_missing_requirements():
    had = ["cuda-toolkit[cudart]==13.0.3", "NVIDIA_NCCL_CU13==2.30.7", 'nvidia-curand; extra == "rand"']
    result = checked_bundle(needing("libcudart.so.13", "libnccl.so.2", "libcurand.so.10", requires=had), mode="link")
    assert requirements(result) == [*had, f"nvidia-curand>=10,<11{LINUX_MARKER}"]


@pytest.mark.parametrize(
    ("required", "builtins"),
    [("nvidia-cuda-nvrtc>=13", []), ("cuda-toolkit[nvrtc]==13.2.1", ["libnvrtc-builtins.so.13.2"])],
)
def test_link_mode_needs_the_builtins_only_where_their_minor_is_pinned(required, builtins):
    result = checked_bundle(needing("libnvrtc.so.13", requires=[required]), cuda="13", mode="link")
    assert dynamic(result)["needed"] == ["libnvrtc.so.13", *builtins]


def test_link_mode_asks_when_the_names_do_not_tell():
    assert_refused(OptionError, "does not tell which release", wheelsmith.bundle, needing("libnccl.so.2"), mode="link")
    assert "cu12" in requirements(checked_bundle(needing("libnccl.so.2", version="1+cu128"), mode="link"))[0]


def test_link_mode_takes_folder_and_version_from_a_given_wheel():
    nccl = library("host/libnccl.so.2", returning("nccl", 41))
    nvidia = make_wheel("wheels", {"nvidia/moved/libnccl.so.2": nccl}, name="nvidia-nccl-cu13", version="2.99")
    result = checked_bundle(linked(nccl, source=calling("ext", "nccl")), mode="link", sources="wheels")
    assert requirements(result) == [f"nvidia-nccl-cu13==2.99{LINUX_MARKER}"]
    assert remove_build_and_install(result, nvidia).call() == 42


def test_system_mode_keeps_the_paths_that_lead_to_the_stack(dep):
    path = "/home/ci/lib:/usr/local/cuda-13.0/lib64:/usr/local/cuda/lib64/stubs"
    result = checked_bundle(linked(library("host/libcublas.so.13"), dep, runpath=path), mode="system", sources="host")
    assert len(result.copied) == 1
    assert requirements(result) == []
    assert dynamic(result)["rpath"] == "$ORIGIN/../demo.libs:/usr/local/cuda-13.0/lib64"
    assert finding_codes(result.path, mode="system") == []
    assert "missing-library" in finding_codes(result.path)


def vendor_nccl(folder, major, version="2.1"):
    """A wheel of NCCL for this CUDA major. Its library is built in `build/<major>`, and `nccl()` returns the major."""
    nccl = library(f"build/{major}/libnccl.so.2", returning("nccl", major))
    return make_wheel(folder, {"nvidia/nccl/lib/libnccl.so.2": nccl}, name=f"nvidia-nccl-cu{major}", version=version)


def test_of_two_wheels_with_one_library_name_the_right_major_wins():
    vendor_nccl("wheels", 12)
    vendor_nccl("wheels", 13)
    wheel = linked("build/12/libnccl.so.2", source=calling("ext", "nccl"))
    for major in (12, 13):
        result = checked_bundle(wheel, sources="wheels", cuda=major)
        assert remove_build_and_install(result).call() == major + 1


def test_installed_vendor_wheels_are_a_source(monkeypatch, empty_root):
    nvidia = vendor_nccl("wheels", 13)
    wheel = linked("build/13/libnccl.so.2", source=calling("ext", "nccl"))
    monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(nvidia).root))
    assert remove_build_and_install(checked_bundle(wheel, cuda="13", sysroot=empty_root)).call() == 14
    assert_refused(MissingLibraryError, "libnccl", wheelsmith.bundle, wheel, cuda="12", sysroot=empty_root)


def test_fetch_uses_pips_settings_and_the_wheels_own_pins(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("index").resolve()))
    for version in ("13.0.1", "13.0.2", "13.1.0"):
        files = {"nvidia/cu13/lib/libcudart.so.13": library("build/libcudart.so.13")}
        make_wheel("index", files, name="nvidia-cuda-runtime", version=version, tag="py3-none-manylinux_2_27_x86_64")
    pins = ['nvidia-cuda-runtime==13.0.1.*; extra == "cudart"']
    make_wheel("index", name="cuda-toolkit", version="13.0.0", tag=PURE_TAG, requires=pins)
    for requires, expected in (([], "13.0.2"), (["cuda-toolkit[cudart]==13.0.0"], "13.0.1")):
        (file,) = checked_bundle(needing("libcudart.so.13", requires=requires), cuda="13.0", fetch=True).copied
        assert file.source.startswith(f"nvidia_cuda_runtime-{expected}-")
    wheel = needing("libnccl.so.2")
    assert_refused(ToolError, "could not download `nvidia-nccl-cu13", wheelsmith.bundle, wheel, cuda="13", fetch=True)


def test_a_renamed_copy_in_the_wheel_does_not_displace_the_vendors():
    cudart = library("host/libcudart.so.13")
    result = checked_bundle(linked(cudart, files={"demo.libs/libcudart.faf08d9a.so.13": cudart}), mode="link")
    assert dynamic(result)["needed"] == ["libcudart.so.13"]
    assert len(requirements(result)) == 1


def test_releases_that_disagree():
    wheel = needing("libcudart.so.13", version="1+cu130", requires=["nvidia-cuda-runtime==12.8.*"])
    assert_refused(OptionError, "links CUDA 13, but requires", wheelsmith.bundle, wheel, mode="link")
    source = make_wheel(
        "wheels", {"x/libcudart.so.13": Path("host/libcudart.so.13")}, name="nvidia-cuda-runtime", version="13.0.96"
    )
    warnings = " ".join(checked_bundle(wheel, cuda="13.2", rocm="7", sources=source).warnings)
    assert "label says CUDA 13.0" in warnings
    assert "is not from CUDA 13.2" in warnings
    assert "no library of ROCm" in warnings


def test_nvrtc_with_nothing_to_load_its_builtins_is_pointed_out(pure):
    result = checked_bundle(pure, include=model_nvrtc("host"), expected_errors=["missing-companion"])
    assert "load that library first" in result.warnings[0]


def test_an_unmodified_library_reaches_another_wheels():
    jit = library("build/libnvJitLink.so.13", returning("jit", 40))
    cusparse = library("host/libcusparse.so.12", calling("sparse", "jit"), jit, runpath="$ORIGIN")
    nvidia = make_wheel("wheels", {"nvidia/cu13/lib/libnvJitLink.so.13": jit}, name="nvidia-nvjitlink", version="13.0")
    result = checked_bundle(linked(cusparse, source=calling("ext", "sparse")), sources="host", provided_by=nvidia)
    assert remove_build_and_install(result, nvidia).call() == 42


def test_the_projects_own_library_may_have_a_name_like_nvidias(dep):
    result = checked_bundle(linked(dep, source=calling("ext", "dep"), member="demo/libcudnn_glue.so"), sources="host")
    assert remove_build_and_install(result).call(member="demo/libcudnn_glue.so") == 42


def test_including_in_link_mode_adds_path_and_requirement():
    result = checked_bundle(linked(), cuda="13.0", mode="link", include="libcudart.so.13")
    assert dynamic(result)["rpath"] == "$ORIGIN/../nvidia/cu13/lib"
    assert len(requirements(result)) == 1


@pytest.mark.parametrize(
    ("name", "file", "cuda", "required"),
    [
        ("libcublas.so.13", "libcublas.so.13.1.0.3", "13.0", "nvidia-cublas>=13.1.0,<13.2.0.9"),
        ("libcudart.so.13", "libcudart.so.13.0.96", "13.0", "nvidia-cuda-runtime>=13.0.96,==13.0.*"),
        ("libcudss.so.0", "libcudss.so.0.7.1", "13", "nvidia-cudss-cu13>=0.7.1,<0.8"),
        ("libcupti.so.13", "libcupti.so.2025.3.1", "13", "nvidia-cuda-cupti>=13,<14"),
    ],
)
def test_link_mode_starts_a_range_at_the_version_that_was_linked(name, file, cuda, required):
    real = library(f"host/{file}", soname=name)
    real.with_name(name).symlink_to(file)
    assert requirements(checked_bundle(linked(real), cuda=cuda, mode="link", sources="host")) == [
        required + LINUX_MARKER
    ]


def test_an_installed_wheel_tells_the_version_that_was_linked(empty_root):
    real = library("site/nvidia/cu13/lib/libcublas.so.13").resolve()
    write("site/nvidia_cublas-13.1.1.3.dist-info/METADATA", "")
    result = checked_bundle(linked(real, rpath=real.parent), mode="link", sysroot=empty_root)
    assert requirements(result) == [f"nvidia-cublas>=13.1.1.3,<14{LINUX_MARKER}"]


def test_a_version_before_one_must_be_known(empty_root):
    wheel, options = needing("libcudss.so.0"), {"cuda": "13", "mode": "link", "sysroot": empty_root}
    assert_refused(OptionError, "nothing tells which was linked", wheelsmith.bundle, wheel, **options)
    assert requirements(checked_bundle(wheel, requires="nvidia-cudss-cu13==0.7.*", **options)) == [
        "nvidia-cudss-cu13==0.7.*"
    ]


def test_link_mode_requires_what_the_vendors_wheel_links_and_does_not_require(empty_root):
    result = checked_bundle(needing("libcutensor.so.2"), cuda="13", mode="link", sysroot=empty_root)
    assert {line.partition(">")[0] for line in requirements(result)} >= {"cutensor-cu13", "nvidia-cublas"}
    assert "libcublasLt.so.13" in dynamic(result)["needed"]


@pytest.mark.parametrize(
    "name", ["libnvcomp.so.5", "libcheckpoint.so", "libcublasmp.so.0", "libcustatevec.so.1", "libnvinfer.so.10"]
)
def test_the_rest_of_the_catalogue_is_copied_untouched(name):
    (copy,) = checked_bundle(linked(library(f"host/{name}", runpath="/build")), sources="host").copied
    assert copy.member == f"demo.libs/{name}"
    assert not copy.modified


def test_a_given_wheels_name_tells_the_major_of_what_it_links(empty_root):
    name = "libcutensor.so.2"
    given = make_wheel("wheels", {f"cutensor/lib/{name}": library(name)}, name="cutensor-cu13", version="2.9.0")
    result = wheelsmith.bundle(linked(library(f"build/{name}")), mode="link", sources=given)
    assert any(line.startswith("nvidia-cublas>=13") for line in requirements(result))

"""ROCm, oneAPI, Arm's libraries and users' own stack files."""

import ctypes.util
from pathlib import Path

import msgspec
import pytest

import wheelsmith
from fixtures import native
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import (
    LINUX_MARKER,
    assert_refused,
    checked_bundle,
    checked_edit,
    copied_names,
    dynamic,
    finding_codes,
    linked,
    need,
    requirements,
    write,
)
from wheelsmith import ConfigError, MissingLibraryError, OptionError

# The library, the text by which it finds itself (None for dladdr), and a file that it reads.
MODELS = [
    ("librocblas.so.5", "rocblas.", "rocblas/library/TensileLibrary_lazy_gfx942.dat"),
    ("libhipblaslt.so.1", "libhipblaslt", "hipblaslt/library/gfx942-xnack+/extop.co"),
    ("libhipsparselt.so.0", "hipsparselt", "hipsparselt/library/Kernels.so-000-gfx942-xnack-.hsaco"),
    ("libMIOpen.so.1", None, "../share/miopen/db/gfx942130.HIP.fdb.txt"),
    ("librccl.so.1", None, "../share/rccl/msccl-algorithms/allreduce.xml"),
    ("libaotriton_v2.so.0", None, "aotriton.images/amd-gfx942/flash/attn.aks2"),
]


def model(name, needle, data):
    """Build one of `MODELS` and its data in `host/lib`, and return a wheel that needs it."""
    flags = ["-DFUNCTION=kernel", f'-DDATA="{data}"']
    if needle:
        flags.append(f'-DNEEDLE="{needle}"')
    path = library(f"host/lib/{name}", native.SOURCES / "kernel_data.c", *flags)
    write(f"host/lib/{data}", "41")
    return linked(path, source=calling("ext", "kernel"))


@pytest.mark.parametrize("into", [None, "demo/lib"])
@pytest.mark.parametrize(("name", "needle", "data"), MODELS)
def test_kernel_data_is_where_each_library_looks(name, needle, data, into, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", "host")
    result = checked_bundle(model(name, needle, data), rocm="7.0", into=into)
    top_folders = {member.partition("/")[0] for member in members_of(result.path)}
    assert top_folders <= {"demo", "demo.libs", "demo-1.0.dist-info"}
    assert checked_bundle(result.path, wheel_dir="again").path.read_bytes() == result.path.read_bytes()
    assert remove_build_and_install(result).call() == 42


def test_gfx_filters_by_every_naming_scheme():
    kept = [
        "rocblas/library/Type_HH_gfx908.co", "rocblas/library/x_fallback.dat", "rocblas/library/gfx1101/x.dat",
        "../share/miopen/db/gfx90878.db.txt", "aotriton.images/amd-gfx11xx/a.aks2", "aotriton.images/__signature__",
    ]  # fmt: skip
    dropped = [
        "rocblas/library/Type_gfx90a.co",
        "../share/miopen/db/gfx90a6e.HIP.fdb.txt",
        "aotriton.images/amd-gfx120x/b.aks2",
    ]
    names = ("librocblas.so.5", "libMIOpen.so.1", "libaotriton_v2.so")
    wheel = linked(*(library(f"host/lib/{name}") for name in names))
    for path in (*kept, *dropped):
        write(f"host/lib/{path}", path)
    result = checked_bundle(wheel, sources="host", gfx="gfx908;gfx1101:xnack-")
    # Each data file holds its own path, and every other member is longer than any of those.
    data_files = {data.decode() for data in members_of(result.path).values() if len(data) < 45}
    assert data_files == set(kept)
    assert_refused(
        MissingLibraryError, "gfx950. has no files", wheelsmith.bundle, wheel, sources="host", gfx="gfx908,gfx950"
    )
    assert_refused(OptionError, "not an AMD GPU", wheelsmith.bundle, wheel, sources="host", gfx="sm_90")
    assert_refused(OptionError, "outside the package", wheelsmith.bundle, wheel, sources="host", into="libs")


def test_kernel_data_comes_from_device_wheels_too():
    name, needle, data = MODELS[0]
    wheel = model(name, needle, data)
    make_wheel("wheels", {f"_rocm_sdk_libraries/lib/{name}": Path(f"host/lib/{name}")}, name="libraries")
    assert_refused(MissingLibraryError, "rocblas/library", wheelsmith.bundle, wheel, sources="wheels")
    make_wheel("wheels", {f"_rocm_sdk_libraries/lib/{data}": "41"}, name="device")
    result = checked_bundle(wheel, sources="wheels", gfx="gfx942")
    assert remove_build_and_install(result).call() == 42
    checked_edit(result.path, remove="*/rocblas", wheel_dir="broken", expected_errors=["missing-data"])


def test_bare_names_reach_the_one_copy():
    numa = library("host/libnuma.so.1", "int numa(void) { static int calls; return ++calls; }")
    hsa = library("host/libhsa-runtime64.so.1", calling("hsa", "numa"), numa)
    rccl = library("host/librccl.so.1", opening("rccl", "libhsa-runtime64.so", "hsa"))
    source = (
        opening("bare", "libnuma.so", "numa")
        + "int hsa(void), rccl(void); int ext(void) { hsa(); rccl(); return bare(); }"
    )
    result = checked_bundle(linked(hsa, rccl, source=source), sources="host")
    assert len(result.copied) == 3
    assert finding_codes(result.path) == []
    assert remove_build_and_install(result).call() == 3


def test_debians_real_hip_is_bundled_and_loads():
    hip = ctypes.util.find_library("amdhip64")
    if not hip:
        pytest.skip("not installed: libamdhip64")
    source = "int hipGetDeviceCount(int *); int ext(void) { int n; hipGetDeviceCount(&n); return 1; }"
    result = checked_bundle(linked(f"-l:{hip}", source=source), clear_execstack="libamdhip64*")
    call = remove_build_and_install(result).call_and_list_loaded()
    assert call.value == 1
    loaded = {Path(path).name.partition(".")[0] for path in call.loaded}
    assert {"libamdhip64", "libhsa-runtime64"} <= loaded
    assert any(name.startswith("libamd_comgr.so") for name in copied_names(result))


def test_link_mode_for_amds_wheels():
    hip = library("host/libamdhip64.so.7", returning("hip", 41))
    wheel = linked(hip, library("host/librocblas.so.5"), source=calling("ext", "hip"))
    result = checked_bundle(wheel, rocm="rocm7.10", mode="link", gfx="gfx942")
    assert requirements(result) == [
        f"rocm-sdk-{name}==7.10.*{LINUX_MARKER}" for name in ("core", "device-gfx942", "libraries")
    ]
    core = make_wheel("wheels", {"_rocm_sdk_core/lib/libamdhip64.so.7": hip}, name="rocm-sdk-core")
    libraries = make_wheel(
        "wheels", {"_rocm_sdk_libraries/lib/librocblas.so.5": Path("host/librocblas.so.5")}, name="rocm-sdk-libraries"
    )
    assert remove_build_and_install(result, core, libraries).call() == 42


def test_link_mode_refuses_a_rocm_that_has_no_wheels():
    wheel = linked(library("host/libamdhip64.so.6"))
    assert_refused(OptionError, "no wheel of ROCm 6", wheelsmith.bundle, wheel, mode="link")


def test_xpu_in_link_and_copy_mode(monkeypatch):
    folder = "host/compiler/latest/lib"
    library(f"{folder}/libur_adapter_level_zero.so.0", returning("adapter", 40))
    library(f"{folder}/libur_adapter_opencl.so.0", "", library("gone/libOpenCL.so.9"))
    ur = library(
        f"{folder}/libur_loader.so.0", opening("ur", "libur_adapter_level_zero.so.0", "adapter"), rpath="$ORIGIN"
    )
    sycl = library(f"{folder}/libsycl.so.8", calling("sycl", "ur"), ur, rpath="$ORIGIN")
    wheel = linked(sycl, source=calling("ext", "sycl"))
    files = {f"intel_sycl_rt-2025.3.data/data/lib/{path.name}": path for path in Path(folder).iterdir()}
    intel = make_wheel("wheels", files, name="intel-sycl-rt", version="2025.3")
    monkeypatch.setenv("ONEAPI_ROOT", "host")
    copy = checked_bundle(wheel, xpu=True)
    link = checked_bundle(wheel, xpu=True, mode="link", wheel_dir="link")
    assert copied_names(copy) == [
        "libsycl.so.8",
        "libur_adapter_level_zero.so.0",
        "libur_adapter_opencl.so.0",
        "libur_loader.so.0",
    ]
    assert requirements(link) == [f"intel-sycl-rt>=2025,<2026{LINUX_MARKER}"]
    assert dynamic(link)["rpath"] == "$ORIGIN/../../.."
    assert remove_build_and_install(copy).call() == 42
    assert remove_build_and_install(link, intel).call() == 42


def test_the_aarch64_extras_keep_their_names():
    need("aarch64-linux-gnu-gcc")
    names = ["libarm_compute.so", "libgfortran.so.5", "libgomp.so.1", "libnvpl_blas_core.so.0"]
    compiler = "aarch64-linux-gnu-gcc"
    extras = [library(f"host/{name}", compiler=compiler) for name in names]
    wheel = linked(*extras, tag="py3-none-linux_aarch64", compiler=compiler)
    assert copied_names(checked_bundle(wheel, sources="host")) == names


def test_a_stack_file_adds_a_vendor():
    stack = write("acme.toml", """\ufeffname = "acme"\r
        [components.runtime]\r
        libraries = "libacme*.so"\r
        distribution = "acme-runtime"\r
        folder = "acme/lib"\r
        versions = ">=3"\r
        [libraries."libacme.so"]\r
        opens = "libacme_jit.so"\r
        data = "tables"\r
    """)  # fmt: skip
    library("host/libacme_jit.so", returning("jit", 41))
    write("host/tables/one", "1")
    wheel = linked(library("host/libacme.so", opening("acme", "libacme_jit.so", "jit")), source=calling("ext", "acme"))
    assert requirements(checked_bundle(wheel, stack=stack, mode="link")) == [f"acme-runtime>=3{LINUX_MARKER}"]
    result = checked_bundle(wheel, stack=stack, sources="host")
    assert copied_names(result) == ["libacme.so", "libacme_jit.so", "one"]
    assert remove_build_and_install(result).call() == 42


def test_a_stack_file_adds_a_major_and_moves_a_library():
    stack = write("cuda14.toml", """
        name = "cuda"
        majors = [12, 13, 14]
        distribution.14 = "nvidia-{component}"
        folder.14 = "nvidia/cu14/lib"
        components.cuda-runtime.soname.14 = "14"
        components.nccl.folder = "nvidia/moved"
    """)  # fmt: skip
    wheel = linked(library("host/libcudart.so.14"), library("host/libnccl.so.2"))
    result = checked_bundle(wheel, cuda="14.1", mode="link", stack=stack)
    assert dynamic(result)["rpath"] == "$ORIGIN/../nvidia/cu14/lib:$ORIGIN/../nvidia/moved"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name = ", "not valid TOML"),
        ("title = 'x'", "`name` is missing"),
        ("name = 'x'\nformat = 2", "format 2"),
        ("name = 'x'\nmajors = ['13']", "`majors` must be"),
        ("name = 'x'\n[components.a]\nlibrarys = []", "`components.a.librarys` is not a known key"),
        ("name = 'x'\n[components.a]\nfolder = 'a'", "libraries` is missing"),
        ("name = 'x'\nfolder = 'a/{mayor}'", "unknown placeholder"),
        ("name = 'x'\ndistribution = \"a\\nRequires-Dist: b\"", "one line"),
        ("name = 'x'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_stack_file_names_the_cause(built, text, cause):
    assert_refused(ConfigError, cause, wheelsmith.bundle, built, stack=write("bad.toml", text))


@pytest.mark.parametrize(
    ("options", "version", "specifier"),
    [({"rocm": "10.1"}, "1", "==10.1.*"), ({}, "1+rocm10.0", "==10.0.*"), ({}, "1", ">=7,<11")],
)
def test_rocm_10_has_the_sonames_of_7(options, version, specifier):
    wheel = linked(*map(library, ["libamdhip64.so.7", "libhipfile.so.0", "librocjpeg.so.1"]), version=version)
    assert requirements(checked_bundle(wheel, mode="link", **options)) == [f"rocm-sdk-core{specifier}{LINUX_MARKER}"]


def test_kernel_data_in_a_folder_that_has_the_version_in_its_name():
    wheel = model("librocblas.so.4", "rocblas.", "rocblas/4.4.1/library")
    write("host/lib/rocblas/5.0.0/library/of another build", "")
    Path("host/lib/rocblas/4.4.1/library").unlink()
    write("host/lib/rocblas/4.4.1/library/gfx1100.dat", "")
    result = checked_bundle(wheel, sources="host", gfx="gfx1100")
    assert [file.member for file in result.copied][1:] == ["demo.libs/rocblas/4.4.1/library/gfx1100.dat"]


def kpack_library(path):
    """A library whose kernels are in `../.kpack`. The record is as AMD's rocm-kpack writes it."""
    record = msgspec.msgpack.encode({"kpack_search_paths": ["../.kpack/fft_lib_@GFXARCH@.kpack"], "kernel_name": "x"})
    source = f'__attribute__((section(".rocm_kpack_ref"))) const char reference[] = {{{",".join(map(str, record))}}};'
    return library(path, source, library("host/lib/libamdhip64.so.7"))


def test_kpack_archives_are_copied_filtered_and_checked():
    wheel = linked(kpack_library("host/lib/librocfft.so.0"))
    assert_refused(MissingLibraryError, r"fft_lib_\*\.kpack", wheelsmith.bundle, wheel, sources="host")
    for name in ("fft_lib_gfx942", "fft_lib_gfx1100", "blas_lib_gfx942"):
        write(f"host/.kpack/{name}.kpack", name)
    assert_refused(MissingLibraryError, "gfx90a", wheelsmith.bundle, wheel, sources="host", gfx="gfx90a")
    result = checked_bundle(wheel, sources="host", gfx="gfx942")
    assert [file.member for file in result.copied if "kpack" in file.member] == [
        "demo.libs/.kpack/fft_lib_gfx942.kpack"
    ]
    assert "demo.libs/lib/librocfft.so.0" in members_of(result.path)
    checked_edit(result.path, remove="*.kpack", wheel_dir="without", expected_errors=["missing-data"])


@pytest.mark.parametrize("name", ["librocfft.so.0", "librocrand.so.1"])
def test_link_mode_requires_the_device_wheel_for_each_library_with_kernels(name):
    result = checked_bundle(linked(library(name)), rocm="10.0", mode="link", gfx="gfx942")
    assert f"rocm-sdk-device-gfx942==10.0.*{LINUX_MARKER}" in requirements(result)


def test_fetch_follows_amds_metapackage_without_downloading_it(monkeypatch):
    rocfft = kpack_library("host/lib/librocfft.so.0")
    for version in ("10.0.0", "10.1.0"):
        for name, files in (
            ("core", {"_rocm_sdk_core/lib/libamdhip64.so.7": Path("host/lib/libamdhip64.so.7")}),
            ("libraries", {"_rocm_sdk_libraries/lib/librocfft.so.0": rocfft}),
            ("device-gfx942", {"_rocm_sdk_libraries/.kpack/fft_lib_gfx942.kpack": version}),
        ):
            make_wheel("index", files, name=f"rocm-sdk-{name}", version=version)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "index")
    result = checked_bundle(linked(rocfft, requires=["rocm[libraries]==10.0.0"]), fetch=True, gfx="gfx942")
    assert members_of(result.path)["demo.libs/.kpack/fft_lib_gfx942.kpack"] == b"10.0.0"


@pytest.mark.parametrize(
    ("names", "required"),
    [
        (["libmkl_rt.so.2"], ["mkl>=2025,<2026"]),
        (["libmkl_rt.so.3", "libmkl_scalapack_lp64.so.2"], ["mkl>=2026,<2027"]),
        (["libccl.so.1", "libsycl.so.8"], ["intel-sycl-rt>=2025,<2026", "oneccl>=2021.14,<2022"]),
        (["libccl.so.2"], ["intel-sycl-rt>=2026,<2027", "oneccl>=2022,<2023"]),
    ],
)
def test_intels_requirements_install_the_sonames_that_are_linked(names, required):
    result = checked_bundle(linked(*map(library, names)), mode="link")
    assert requirements(result) == [line + LINUX_MARKER for line in required]


def test_mkl_brings_intels_openmp_under_its_name():
    library("host/libiomp5.so", returning("threads", 7))
    mkl = library("host/libmkl_rt.so.3", opening("gemm", "libiomp5.so", "threads"))
    assert (
        remove_build_and_install(checked_bundle(linked(mkl, source=calling("ext", "gemm")), sources="host")).call() == 8
    )


def test_sycl_brings_its_adapters_from_another_wheel_of_its_release():
    sycl = library("build/libsycl.so.9", opening("devices", "libur_adapter_level_zero.so.0", "adapter"))
    for project, year, file in (
        ("intel_sycl_rt", 2026, sycl),
        *(
            ("intel_cmplr_lib_rt", year, library(f"build/{year}/libsvml.so", returning("svml", year)))
            for year in (2025, 2026)
        ),
        (
            "intel_cmplr_lib_ur",
            2026,
            library("build/libur_adapter_level_zero.so.0", calling("adapter", "svml"), "build/2026/libsvml.so"),
        ),
    ):
        make_wheel("wheels", {f"{project}-{year}.data/data/lib/{file.name}": file}, name=project, version=str(year))
    sources = ["wheels/intel_cmplr_lib_rt-2025-py3-none-linux_x86_64.whl", "wheels"]
    assert (
        remove_build_and_install(checked_bundle(linked(sycl, source=calling("ext", "devices")), sources=sources)).call()
        == 2028
    )

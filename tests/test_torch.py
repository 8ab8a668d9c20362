"""An extension of torch is right with no option: torch is pinned, and CUDA is torch's."""

import pytest

import wheelsmith
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel
from tests.installs import remove_build_and_install
from tests.support import (
    LINUX_MARKER,
    assert_refused,
    checked_bundle,
    copied_names,
    dynamic,
    finding_codes,
    linked,
    requirements,
)
from wheelsmith import MissingLibraryError, OptionError

CXX = "_ZN3c106detail5checkEv"
BRINGS_13_0 = ["cuda-toolkit[cudart,cublas]==13.0.3" + LINUX_MARKER]


def torch_wheel(version="2.14.1", requires=BRINGS_13_0, symbol=CXX, libraries=("libc10.so", "libc10_cuda.so")):
    files = {f"torch/lib/{name}": library(f"torch/{name}", returning(symbol, 41)) for name in libraries}
    return make_wheel("wheels", files, name="torch", version=version, requires=requires)


def extension(*names, symbol=CXX, requires=("torch",)):
    """A wheel that calls `symbol` in libc10, and needs the other libraries, which lie in `host`."""
    needs = [library(f"host/{name}") for name in names]
    return linked(
        library("build/libc10.so", returning(symbol, 0)), *needs, source=calling("ext", symbol), requires=requires
    )


@pytest.fixture
def install(monkeypatch):
    """Makes a wheel the installed torch. Call it before building: it deletes `host` and `build`."""
    return lambda wheel: monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(wheel).root))


def test_with_no_option_torch_is_pinned_and_its_cuda_is_reached(install):
    torch = torch_wheel()
    install(torch)
    wheel = extension("libc10_cuda.so", "libcudart.so.13")
    runtime = make_wheel(
        "wheels", {"nvidia/cu13/lib/libcudart.so.13": library("libcudart.so.13")}, name="nvidia-cuda-runtime"
    )
    result = checked_bundle(wheel)
    assert result.copied == ()
    assert requirements(result) == ["torch==2.14.1"]
    assert remove_build_and_install(result, torch, runtime).call() == 42


def test_copy_mode_still_copies():
    wheel = extension("libc10_cuda.so", "libcudart.so.13")
    assert copied_names(checked_bundle(wheel, provided_by=torch_wheel(), mode="copy", sources="host")) == [
        "libcudart.so.13"
    ]


@pytest.mark.parametrize("name", ["libnvjpeg.so.13", "libcufft.so.12"])
def test_what_that_torch_does_not_bring_is_copied(name):
    result = wheelsmith.bundle(extension("libc10_cuda.so", name), provided_by=torch_wheel(), sources="host")
    assert copied_names(result) == [name]


def test_a_wheel_that_links_none_of_torchs_cuda_libraries_requires_the_same_release():
    result = checked_bundle(extension("libcudart.so.13"), provided_by=torch_wheel())
    assert requirements(result) == ["torch==2.14.1", f"nvidia-cuda-runtime==13.0.*{LINUX_MARKER}"]


def test_with_no_torch_at_hand_the_users_range_and_the_names_are_enough():
    result = checked_bundle(extension("libc10_cuda.so", "libcublas.so.12", requires=["torch==2.8.0"]))
    assert requirements(result) == ["torch==2.8.0"]
    assert "$ORIGIN/../nvidia/cublas/lib" in dynamic(result)["rpath"].split(":")


@pytest.mark.parametrize(
    ("runtime", "options", "torch", "cause"),
    [
        ("libcudart.so.13", {"cuda": "13.1"}, {}, "torch 2.14.1 is for CUDA 13.0, not 13.1"),
        ("libcudart.so.12", {}, {}, "from CUDA 12, but torch 2.14.1 is for CUDA 13.0"),
        ("libcudart.so.12", {"mode": "copy"}, {}, "from CUDA 12, but torch"),
        ("libcudart.so.13", {}, {"version": "2.8.0+cu128", "requires": []}, "is for CUDA 12.8"),
        ("libcudart.so.13", {}, {"requires": ["nvidia-cuda-runtime-cu12==12.6.77"]}, "is for CUDA 12.6"),
    ],
)
def test_another_cuda_than_torchs_is_refused(runtime, options, torch, cause):
    wheel, options = extension("libc10_cuda.so", runtime), options | {"provided_by": torch_wheel(**torch)}
    assert_refused(OptionError, cause, wheelsmith.bundle, wheel, **options)
    assert "wrong-release" in finding_codes(wheel, **options)


def test_a_cpu_torch_does_not_provide_cuda_libraries():
    wheel, torch = extension("libc10_cuda.so"), torch_wheel("2.14.1+cpu", [], libraries=["libc10.so"])
    assert_refused(
        MissingLibraryError,
        "torch 2.14.1.cpu does not have it",
        wheelsmith.bundle,
        wheel,
        provided_by=torch,
        sources="host",
    )
    assert finding_codes(wheel, provided_by=torch) == ["missing-library"]


@pytest.mark.parametrize(
    ("before", "symbol", "after"),
    [
        (["torch"], CXX, ["torch==2.14.1"]),
        ([], CXX, [f"torch==2.14.1{LINUX_MARKER}"]),
        (['Torch[optree] ; python_version > "3"'], CXX, ['Torch[optree]==2.14.1 ; python_version > "3"']),
        (["torch>=2.9"], CXX, ["torch>=2.9"]),
        (["torch"], "aoti_torch_empty_strided", ["torch>=2.14"]),
    ],
)
def test_only_a_requirement_with_no_version_is_narrowed(before, symbol, after):
    result = checked_bundle(
        extension(symbol=symbol, requires=before), provided_by=torch_wheel("2.14.1+cpu", [], symbol)
    )
    assert requirements(result) == after


def test_the_stable_interface_gets_a_floor_with_no_torch_at_hand():
    assert requirements(checked_bundle(extension(symbol="aoti_torch_empty_strided"))) == ["torch>=2.9"]


@pytest.mark.parametrize(("symbol", "floor"), [("torch_from_blob", "2.11"), ("torch_has_storage", "2.14")])
def test_a_later_part_of_the_stable_interface_gets_a_later_floor(symbol, floor):
    assert requirements(checked_bundle(extension(symbol=symbol))) == [f"torch>={floor}"]


def test_torch_counts_when_only_a_copied_library_links_it():
    needs = library("build/libc10.so", returning(CXX, 0)), library("build/libc10_cuda.so")
    ops = library("host/libops.so", calling("ops", CXX), *needs, library("host/libcudart.so.13"))
    wheel = linked(ops, source=calling("ext", "ops"), requires=["torch"])
    result = checked_bundle(wheel, provided_by=torch_wheel(), sources="host")
    assert requirements(result) == ["torch==2.14.1"]
    assert [name.partition("-")[0] for name in copied_names(result)] == ["libops"]


@pytest.mark.parametrize("mode", [None, "link"])
def test_symbols_are_sought_in_the_cuda_that_is_installed_with_torch(mode, monkeypatch):
    files = {"nvidia/cu13/lib/libcudart.so.13": library("old/libcudart.so.13", returning("cudaOld", 1))}
    runtime = make_wheel("wheels", files, name="nvidia-cuda-runtime", version="13.0.96")
    monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(torch_wheel(), runtime).root))
    needs = library("build/libc10_cuda.so"), library("host/libcudart.so.13", returning("cudaNew", 1))
    wheel = linked(*needs, source=calling("ext", "cudaNew"), requires=["torch"])
    assert_refused(MissingLibraryError, "cudaNew", wheelsmith.bundle, wheel, mode=mode)


@pytest.mark.parametrize(
    ("requires", "cause"),
    [
        (["torch", "nvidia-cuda-runtime>=13.1"], "torch 2.14.1 requires `nvidia-cuda-runtime==13.0"),
        (["torch", "sympy<1"], "torch 2.14.1 requires `sympy>=1`"),
        (["torch<2.10"], "would not get the given torch 2.14.1"),
    ],
)
def test_requirements_that_cannot_hold_beside_that_torch_are_refused(requires, cause):
    wheel, torch = extension("libc10_cuda.so", requires=requires), torch_wheel(requires=[*BRINGS_13_0, "sympy>=1"])
    assert_refused(OptionError, cause, wheelsmith.bundle, wheel, provided_by=torch)


def test_a_pinned_torch_is_the_one_that_must_have_the_libraries():
    wheel, torch = extension("libc10_cuda.so"), torch_wheel("2.14.1+cpu", [], libraries=["libc10.so"])
    assert_refused(MissingLibraryError, "does not have it", wheelsmith.bundle, wheel, pin=torch)


def test_a_label_for_another_cuda_is_pointed_out():
    result = wheelsmith.bundle(extension("libc10_cuda.so", "libcudart.so.13"), provided_by=torch_wheel(), local="cu128")
    assert result.warnings == ("the local label says CUDA 12.8, but the wheel is for CUDA 13.0",)


def test_cxx_symbols_with_no_torch_at_hand_are_refused():
    error = assert_refused(OptionError, "hold for one version only", wheelsmith.bundle, extension())
    assert "--provided-by" in error.hint


def test_an_installed_torch_that_lacks_the_symbols_is_not_the_one(install):
    install(torch_wheel(symbol="_ZN3c105olderEv"))
    assert_refused(MissingLibraryError, CXX, wheelsmith.bundle, extension())
    assert requirements(checked_bundle(extension(requires=["torch>=2"]))) == ["torch>=2"]


def test_an_installed_torch_outside_the_users_range_is_not_consulted(install):
    install(torch_wheel())
    assert checked_bundle(extension("libc10_cuda.so", "libcudart.so.12", requires=["torch==2.8.0"])).copied == ()


def test_names_like_torchs_are_the_projects_own():
    wheel = linked(
        *(library(f"host/{name}") for name in ("libtorch_myops.so", "libtorch_hip.so", "librocksdb.so.9")),
        requires=["torch"],
    )
    assert [name.partition("-")[0] for name in copied_names(checked_bundle(wheel, sources="host"))] == [
        "librocksdb",
        "libtorch_myops",
    ]
    assert finding_codes(wheel).count("missing-library") == 2

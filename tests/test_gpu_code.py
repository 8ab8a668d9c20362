"""GPU targets, from nvcc's real output and from bundles laid out as Clang documents them."""

import zipfile
from pathlib import Path

import pytest

import wheelsmith
from fixtures import vendor
from fixtures.hip import ZLIB, ZSTD, compressed_bundle, hip_library, library_holding
from fixtures.native import library
from fixtures.wheels import make_wheel
from tests.support import need, run, write

NVCC = ["nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", "nvidia-cuda-crt==13.0.88", "nvidia-cuda-runtime==13.0.96"]


def targets(path):
    """The bytes of code for each GPU target that `inspect` finds."""
    return {target.name: target.size for target in wheelsmith.inspect(path).gpu_targets}


def test_the_targets_are_those_given_to_nvcc():
    need("g++")
    for wheel in vendor.download(*NVCC).glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall("toolkit")
    for program in Path("toolkit").glob("**/bin/*"):
        program.chmod(0o755)
    write("k.cu", "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }")
    codes = {"80": "sm_80", "90a": "sm_90a", "100f": "sm_100f", "120": "compute_120"}
    flags = [f"-gencode=arch=compute_{number},code={code}" for number, code in codes.items()]
    run("toolkit/nvidia/cu13/bin/nvcc", "-c", "-Xcompiler=-fPIC", "-allow-unsupported-compiler", *flags, "k.cu")
    wheel = make_wheel("dist", {"demo/k.so": library("k.so", "", "k.o")})
    assert list(targets(wheel)) == list(codes.values())
    assert list(targets("k.so")) == list(codes.values())


def test_hip_bundles():
    assert targets(hip_library(["gfx90a:xnack-", "gfx1030"])) == {"gfx90a:xnack-": 2000, "gfx1030": 4000}


@pytest.mark.parametrize("method", [ZLIB, ZSTD])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_hip_bundles(version, method):
    bundles = b"".join(compressed_bundle(target, version, method) for target in ("gfx942", "gfx1100"))
    assert list(targets(library_holding(bundles))) == ["gfx942", "gfx1100"]

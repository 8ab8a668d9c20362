"""GPU targets, from nvcc's real output and from bundles laid out as Clang documents them."""

import pytest

import wheelsmith
from fixtures.hip import ZLIB, ZSTD, compressed_bundle, hip_library, library_holding
from fixtures.native import library
from fixtures.wheels import make_wheel


def targets(path):
    """The bytes of code for each GPU target that `inspect` finds."""
    return {target.name: target.size for target in wheelsmith.inspect(path).gpu_targets}


def test_the_targets_are_those_given_to_nvcc(toolkit):
    given = ["sm_80", "sm_90a", "sm_100f", "compute_120"]
    wheel = make_wheel("dist", {"demo/k.so": library("k.so", "", toolkit.compile("k.o", given, "-c"))})
    assert list(targets(wheel)) == given
    assert list(targets("k.so")) == given


def test_hip_bundles():
    assert targets(hip_library(["gfx90a:xnack-", "gfx1030"])) == {"gfx90a:xnack-": 2000, "gfx1030": 4000}


@pytest.mark.parametrize("method", [ZLIB, ZSTD])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_hip_bundles(version, method):
    bundles = b"".join(compressed_bundle(target, version, method) for target in ("gfx942", "gfx1100"))
    assert list(targets(library_holding(bundles))) == ["gfx942", "gfx1100"]

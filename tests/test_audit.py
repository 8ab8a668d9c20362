"""The audit of the vendors' data passes on a real wheel, and finds each kind of fault in a made-up one."""

import pytest

from fixtures import vendor
from fixtures.native import library
from fixtures.wheels import make_wheel
from tools.audit import audit


def cutensor(name="libcutensor.so.2", source="", needs=(), version="2.9", folder="cutensor/lib"):
    file = library(f"build/{name}", source, *map(library, needs))
    return make_wheel("wheels", {f"{folder}/{name}": file}, name="cutensor-cu13", version=version)


def test_real_wheels_pass():
    assert audit([vendor.wheel_of(vendor.NVRTC_13), vendor.wheel_of(vendor.NVRTC_12)]) == []


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"name": "libcunew.so.1"}, "`cutensor/lib/libcunew.so.1` is not known"),
        (
            {"needs": ["libcublasLt.so.13", "libcufft.so.12"]},
            "needs `libcufft.so.12`, which the requirements do not cover",
        ),
        (
            {"source": 'char *a = "libhelper.so.1", *b = "libnvrtc.so.13";'},
            "names libhelper.so.1, which no rule explains",
        ),
        ({"folder": "cutensor/lib64"}, "lies in `cutensor/lib64`"),
        ({"version": "3.0"}, "which does not admit this wheel"),
    ],
)
def test_each_fault_is_found(options, fault):
    (found,) = audit([cutensor(**options)])
    assert fault in found


def test_a_range_that_admits_another_soname_is_found():
    faults = audit([cutensor(), cutensor("libcutensor.so.3", version="2.10")])
    assert "cutensor-cu13 2.9: the range `<3,>=2` for `libcutensor.so.2` admits 2.10, which lacks it" in faults

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fixtures import cuda, native, vendor, windows
from fixtures.wheels import make_wheel
from tests.support import need

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_HOST_VARIABLES = (
    "AUDITWHEEL_",
    "CUDA",
    "CUDNN",
    "NCCL",
    "ROCM",
    "ONEAPI",
    "MKL",
    "LD_LIBRARY_PATH",
    "DYLD_",
    "MACOSX_",
    "SOURCE_DATE_EPOCH",
    "VIRTUAL_ENV",
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI no test may skip. {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with this environment's tools and none of this host's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in [name for name in os.environ if name.startswith(_HOST_VARIABLES)]:
        monkeypatch.delenv(name)


@pytest.fixture
def dep(tmp_path):
    """`host/libdep.so.1`, whose `dep()` returns 41."""
    return native.library(tmp_path / "host/libdep.so.1", native.returning("dep", 41))


@pytest.fixture
def built(dep):
    """A wheel as a build leaves it: `demo/ext.so` finds `dep` by an absolute RUNPATH, and `ext()` returns 42."""
    extension = native.library("build/ext.so", native.calling("ext", "dep"), dep, runpath=dep.parent)
    return make_wheel("dist", {"demo/__init__.py": "", "demo/ext.so": extension})


@pytest.fixture
def pure():
    """A wheel with one Python module and no binary."""
    return make_wheel("dist", {"demo/__init__.py": "__version__ = '1.0'\n"}, tag="py3-none-any")


@pytest.fixture(scope="session")
def nvrtc(tmp_path_factory):
    """NVIDIA's real NVRTC 13.0, unpacked."""
    return vendor.unpack_libraries(vendor.wheel_of(vendor.NVRTC_13), tmp_path_factory.mktemp("nvrtc"))


@pytest.fixture(scope="session")
def toolkit(tmp_path_factory):
    """NVIDIA's real nvcc and cuobjdump."""
    need("g++")
    return cuda.Toolkit(tmp_path_factory.mktemp("toolkit"))


@pytest.fixture(scope="session")
def wine():
    """A real Windows Python."""
    need("wine", "micromamba", windows.CLANG, "lld-link")
    return windows.Wine()

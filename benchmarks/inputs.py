"""The benchmarks' inputs, downloaded or built once into `.cache/`."""

import shutil
import subprocess
import sys
from contextlib import chdir
from functools import wraps
from pathlib import Path

import wheelsmith
from fixtures import macos, native, vendor, windows
from fixtures.wheels import make_wheel

_CUDA_EXTRAS = "cublas,cudart,cufft,cufile,cupti,curand,cusolver,cusparse,nvjitlink,nvrtc,nvtx"
_NVIDIA = (
    f"cuda-toolkit[{_CUDA_EXTRAS}]==13.0.3",
    "nvidia-cudnn-cu13==9.24.0.43",
    "nvidia-cusparselt-cu13==0.8.1",
    "nvidia-nccl-cu13==2.30.7",
    "nvidia-nvshmem-cu13==3.4.5",
)
# Pillow is built against Debian's: libjpeg-dev libtiff-dev libwebp-dev libopenjp2-7-dev liblcms2-dev
# libfreetype-dev libraqm-dev libxcb1-dev.
_PROJECTS = """
pillow==13.1.0 lxml==6.2.1 pyyaml==6.0.5 cffi==2.1.1 pyzmq==27.3.0 shapely==2.2.0 aiohttp==3.14.5 yarl==1.25.1
regex==2027.1.3 orjson==3.13.0 msgpack==1.2.4 pydantic_core==2.50.5 rpds_py==2026.12.2 kiwisolver==1.5.1
contourpy==1.4.0 zstandard==0.26.0 rapidfuzz==4.1.0 matplotlib==3.11.2 pandas==3.1.2 ujson==6.1.0
"""
_PLATFORMS = (
    "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "musllinux_1_2_x86_64", "macosx_14_0_arm64",
    "macosx_14_0_x86_64", "win_amd64",
)  # fmt: skip
CUBLAS = "nvidia-cublas==13.11.0.59"
PILLOW = "pillow==13.0.0"


def built_once(build):
    """`build` fills a folder, and the result is that folder."""

    @wraps(build)
    def cached(*arguments):
        folder = vendor.CACHE / "built" / "-".join([build.__name__, *map(str, arguments)])
        if not folder.exists():
            partial = folder.with_name(folder.name + ".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            build(partial, *arguments)
            partial.rename(folder)
        return folder

    return cached


def only_wheel(folder):
    return next(Path(folder).glob("*.whl"))


def torch():
    return vendor.wheel_of("torch==2.14.1")


def nvidia_wheels():
    return vendor.download(*_NVIDIA, options=["--only-binary=:all:"])


@built_once
def cuda_libraries(folder):
    for wheel in nvidia_wheels().glob("nvidia*.whl"):
        vendor.unpack_libraries(wheel, folder)


@built_once
def unlinked_torch(folder):
    """As a build leaves it: with no path to NVIDIA's wheels, and no requirement on them."""
    paths = {"torch/lib/*.so*": "$ORIGIN", "torch/_C*.so": "$ORIGIN/lib"}
    wheelsmith.edit(torch(), set_rpath=paths, drop_requires=["nvidia-*", "cuda-toolkit"], wheel_dir=folder)


@built_once
def torch_nightly(folder):
    """Only its name and version are read."""
    make_wheel(folder, name="torch", version="2.15.0.dev20261201+cu130", tag="py3-none-any")


@built_once
def pillow_from_source(folder):
    command = ["wheel", "--quiet", "--no-deps", "--no-cache-dir", "--no-binary=pillow", "--wheel-dir", folder, PILLOW]
    subprocess.run([sys.executable, "-m", "pip", *command], check=True, capture_output=True)


@built_once
def five_cuda_wheels(folder):
    needs = [cuda_libraries() / name for name in ("libcublas.so.13", "libcudart.so.13", "libcufft.so.12")]
    for minor in range(10, 15):
        extension = native.library(folder / "ext.so", native.returning("ext", minor), *needs)
        make_wheel(folder, {"demo/ext.so": extension}, tag=f"cp3{minor}-cp3{minor}-linux_x86_64")


@built_once
def four_cublas_wheels(folder):
    for minor in range(10, 14):
        extension = native.library(folder / "ext.so", "", cuda_libraries() / "libcublas.so.13")
        make_wheel(folder, {"demo/ext.so": extension}, tag=f"cp3{minor}-cp3{minor}-linux_x86_64")


@built_once
def windows_cublas(folder):
    """A module that needs cuBLAS, and NVIDIA's DLLs in `dlls`."""
    vendor.unpack_libraries(vendor.wheel_of(CUBLAS, "win_amd64"), folder / "dlls")
    with chdir(folder):
        imports = windows.stub("cublas64_13.dll", "cublasCreate_v2")
        module = windows.extension(windows.exporting("answer", "cublasCreate_v2()", "cublasCreate_v2"), imports)
        make_wheel(".", {"demo/__init__.py": "", "demo/ext.pyd": module}, tag=windows.TAG)


@built_once
def macos_pillow(folder):
    macos.with_dylibs_outside(vendor.wheel_of("pillow==13.1.0", "macosx_11_0_arm64"), folder)


@built_once
def many_wheels(folder):
    """Published wheels of twenty projects, for six platforms."""
    for platform in _PLATFORMS:
        tags = {
            platform,
            platform.replace("manylinux_2_28", "manylinux2014"),
            platform.replace("musllinux_1_2", "musllinux_1_1"),
        }
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", *(f"--platform={tag}" for tag in tags)]
        vendor.call(sys.executable, "-m", "pip", "download", *options, "--dest", folder, *_PROJECTS.split())


@built_once
def tiny(folder):
    dep = native.library(folder / "libdep.so.1", native.returning("dep", 1))
    extension = native.library(folder / "ext.so", native.calling("ext", "dep"), dep)
    make_wheel(folder, {"demo/ext.so": extension, "demo/data": Path(sys.executable).read_bytes()[:40_000]})


@built_once
def many_members(folder, count):
    files = {f"demo/d{n // 100}/m{n}.py": f"value = {n}\n" * 8 for n in range(count)}
    make_wheel(folder, files | {"demo/ext.so": native.library(folder / "ext.so", native.returning("ext", 1))})


@built_once
def many_libraries(folder, count):
    """Each of `count` extensions needs its own library, from beside the wheel."""
    dep = native.library(folder / "libdep00000.so", native.returning("dep", 1))
    extension = native.library(folder / "ext.so", native.calling("ext", "dep"), dep).read_bytes()
    template, files = dep.read_bytes(), {}
    for number in range(count):
        name = f"libdep{number:05}.so"
        (folder / name).write_bytes(template.replace(b"libdep00000.so", name.encode()))
        files[f"demo/ext{number}.so"] = extension.replace(b"libdep00000.so", name.encode())
    make_wheel(folder, files)


@built_once
def ten_torches(folder):
    """Ten times torch's libraries, 11 GB in a wheel of over 5 GB."""
    vendor.unpack_libraries(torch(), folder / "lib")
    added = [f"{folder / 'lib'}=torch/copy{number}" for number in range(9)]
    wheelsmith.edit(torch(), add=added, wheel_dir=folder)
    shutil.rmtree(folder / "lib")

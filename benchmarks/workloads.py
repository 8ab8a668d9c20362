"""Each headline job, as wheelsmith and as its peer does it."""

import shlex
from typing import NamedTuple

import wheelsmith
from benchmarks import inputs
from benchmarks.inputs import only_wheel
from benchmarks.measure import Ours
from fixtures import macos, vendor

_PLAT = "manylinux_2_28_x86_64"
_EDITWHEEL_LOOP = """
import editwheel, sys
for number, path in enumerate(sys.argv[1:]):
    editor = editwheel.WheelEditor(path)
    editor.validate()
    editor.version = "9"
    editor.save(f"out/{number}.whl")
"""


class Workload(NamedTuple):
    title: str
    ours: Ours
    peer_name: str
    peer: str


def _line(*words):
    return shlex.join(map(str, words))


def _repair(wheel, *excluded):
    return _line(
        "auditwheel", "repair", "-w", "out", "--plat", _PLAT, *(f"--exclude={glob}" for glob in excluded), wheel
    )


def editwheel(wheel, *flags):
    return "mkdir out; " + _line("editwheel", "edit", wheel, "--version", "9", *flags, "-o", "out/out.whl")


def retag():
    torch, scipy = inputs.torch(), vendor.wheel_of("scipy==1.17.1")
    options = {"version": "9", "wheel_dir": "out"}
    for name, wheel in (("torch", torch), ("scipy", scipy)):
        peer = f"{_line('editwheel', 'validate', wheel)}; {editwheel(wheel)}"
        yield Workload(f"{name}, `retag`", Ours("retag", [wheel], options), "`editwheel validate` and `edit`", peer)
        trusting = Ours("retag", [wheel], options | {"no_verify": True})
        yield Workload(f"{name}, `retag --no-verify`", trusting, "`editwheel edit`", editwheel(wheel))
    wheels = sorted(inputs.many_wheels().glob("*.whl"))
    peer = "mkdir out; " + _line("python", "-c", _EDITWHEEL_LOOP, *wheels)
    yield Workload(
        f"{len(wheels)} wheels, one `retag`", Ours("retag", wheels, options), "editwheel's API, validating", peer
    )


def link():
    wheel = only_wheel(inputs.unlinked_torch())
    rpath = ("torch/lib/*.so", "$ORIGIN:$ORIGIN/../../nvidia/cu13/lib")
    name, peer = "`editwheel edit --set-rpath`", editwheel(wheel, "--set-rpath", *rpath)
    ours = Ours("edit", [wheel], {"set_rpath": "=".join(rpath), "wheel_dir": "out"})
    yield Workload("torch, `edit --set-rpath`", ours, name, peer)
    ours = Ours("bundle", [wheel], {"cuda": "13.0", "mode": "link", "wheel_dir": "out"})
    yield Workload("torch, `bundle --mode link`", ours, name, peer)


def copy():
    torch, folder = inputs.torch(), inputs.cuda_libraries()
    same_files = [file.source for file in wheelsmith.bundle(torch, sources=folder, dry_run=True).copied]
    peer = f"""
        unzip -q {_line(torch)} -d tree
        for file in {_line(*same_files)}; do
            cp "$file" tree/torch/lib/
            patchelf --force-rpath --set-rpath '$ORIGIN' "tree/torch/lib/${{file##*/}}"
        done
        mkdir out; wheel pack tree -d out
    """
    for where, source in (("a folder", folder), ("NVIDIA's wheels", inputs.nvidia_wheels())):
        ours = Ours("bundle", [torch], {"cuda": "13.0", "sources": source, "wheel_dir": "out"})
        yield Workload(f"copy CUDA into torch from {where}", ours, "unzip, cp, patchelf, `wheel pack`", peer)


def read():
    torch = inputs.torch()
    yield Workload(
        "torch, `check`", Ours("check", [torch], {}), "`editwheel validate`", _line("editwheel", "validate", torch)
    )
    yield Workload(
        "torch, `inspect`", Ours("inspect", [torch], {}), "`auditwheel show`", _line("auditwheel", "show", torch)
    )


def nightly():
    wheel, torch = vendor.wheel_of("vllm==0.36.0"), only_wheel(inputs.torch_nightly())
    excluded = ["libc10*", "libtorch*", "libcu*", "libnv*"]
    options = {"version": "1.0.0", "nightly_of": torch, "pin": torch, "plat": _PLAT, "exclude": excluded}
    suffix = "dev" + torch.name.split("-")[1].partition("dev")[2]
    peer = f"""
        wheel unpack {_line(wheel)} -d tree; cd tree/*
        mv vllm-*.dist-info vllm-1.0.0.{suffix}.dist-info
        sed -i 's/^Version: .*/Version: 1.0.0.{suffix}/; s/^Requires-Dist: torch==.*/&.{suffix}/' *.dist-info/METADATA
        cd ../..; mkdir packed; wheel pack tree/* -d packed
        {_repair("WHEEL", *excluded).replace("WHEEL", "packed/*.whl")}
    """
    ours = Ours("bundle", [wheel], options | {"wheel_dir": "out"})
    yield Workload("vllm to a pinned nightly", ours, "unpack, pack, `auditwheel repair`", peer)


def mid_size():
    wheel = only_wheel(inputs.pillow_from_source())
    ours, peer = Ours("bundle", [wheel], {"wheel_dir": "out"}), _line("auditwheel", "repair", "-w", "out", wheel)
    yield Workload("Pillow, built against Debian's libraries", ours, "`auditwheel repair`", peer)


def strip():
    for name, wheel in (
        ("pybullet", vendor.wheel_of("pybullet==3.2.7")),
        ("cupy", vendor.wheel_of("cupy-cuda12x==14.3.0")),
    ):
        excluded = ["libcu*", "libnv*", "libnccl*"] if name == "cupy" else []
        ours = Ours("bundle", [wheel], {"strip": True, "exclude": excluded, "wheel_dir": "out"})
        peer = _repair(wheel, *excluded) + " --strip"
        yield Workload(f"{name}, `--strip`", ours, "`auditwheel repair --strip`", peer)


def five():
    wheels = sorted(inputs.five_cuda_wheels().glob("*.whl"))
    ours = Ours("bundle", wheels, {"sources": inputs.cuda_libraries(), "wheel_dir": "out"})
    peer = "\n".join(_line(*ours._replace(wheels=[wheel]).line()) for wheel in wheels)
    yield Workload("five wheels with the same CUDA, one call", ours, "five calls of wheelsmith", peer)


def on_windows():
    def repair(wheel, *flags):
        return _line("delvewheel", "repair", "-w", "out", *flags, wheel)

    torch, runtime = vendor.wheel_of("torch==2.14.1", "win_amd64"), vendor.conda("win-64", "python=3.12")
    peer = repair(torch, "--add-path", runtime, "--ignore-existing", "--analyze-existing")
    # With these flags, delvewheel renames nothing that the wheel's own DLLs import.
    options = {"add_path": runtime, "wheel_dir": "out"}
    yield Workload("Windows: torch", Ours("bundle", [torch], options | {"no_mangle_all": True}), "delvewheel", peer)
    yield Workload("Windows: torch, renaming the C++ runtime", Ours("bundle", [torch], options), "delvewheel", peer)
    wheel, dlls = only_wheel(inputs.windows_cublas()), inputs.windows_cublas() / "dlls"
    for where, source in (("a folder", dlls), ("its wheel", vendor.wheel_of(inputs.CUBLAS, "win_amd64"))):
        ours = Ours("bundle", [wheel], {"sources": source, "wheel_dir": "out"})
        yield Workload(f"Windows: copy cuBLAS from {where}", ours, "delvewheel", repair(wheel, "--add-path", dlls))


def on_macos():
    def repair(wheel, libraries=""):
        variables = f"PATH={_line(macos.plain_tools())}:$PATH DYLD_LIBRARY_PATH={_line(libraries)}"
        return f"{variables} {_line('delocate-wheel', '-w', 'out', wheel)}"

    torch = vendor.wheel_of("torch==2.14.1", "macosx_14_0_arm64")
    yield Workload("macOS: torch", Ours("bundle", [torch], {"wheel_dir": "out"}), "delocate", repair(torch))
    wheel, libraries = only_wheel(inputs.macos_pillow()), inputs.macos_pillow() / "lib"
    ours = Ours("bundle", [wheel], {"sources": libraries, "wheel_dir": "out"})
    yield Workload("macOS: Pillow", ours, "delocate", repair(wheel, libraries))


_GROUPS = retag, link, copy, read, nightly, mid_size, strip, five, on_windows, on_macos
HEADLINE = {group.__name__: group for group in _GROUPS}

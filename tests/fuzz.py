"""Fuzzes the readers with atheris, starting from the fixtures. Only WheelsmithError may escape.

Run with `python3 dev.py fuzz [seconds for each reader]`. Inputs that fail are left in `.cache/fuzz/`.
"""

import os
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wheelsmith"]):
    import wheelsmith
    import wheelsmith.pipeline
    import wheelsmith.reports.check.report
    import wheelsmith.reports.inspect
    import wheelsmith.steps.bundle.step
    from wheelsmith.binary import fatbin
    from wheelsmith.binary.elf import symbols
    from wheelsmith.binary.elf.facts import read_facts
    from wheelsmith.binary.elf.forwarder import build_forwarder
    from wheelsmith.binary.elf.image import Image
    from wheelsmith.binary.model import Edit
    from wheelsmith.binary.rewriting import edited, stripped
    from wheelsmith.blob import Memory
    from wheelsmith.resolve.companions import spelled_names

from fixtures import native, vendor
from fixtures.hip import ZLIB, ZSTD, compressed_bundle, hip_bundle, hip_library
from fixtures.wheels import make_wheel, members_of

LONG = ("$ORIGIN/" + "x" * 40,)
METADATA = (
    "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\nLicense: a\n b\nRequires-Python: >=3\nLicense-File: x\n"
    'Requires-Dist: demo[a]==1.0; extra == "b"\nRequires-Dist: cuda-toolkit[nvrtc]==13.0.*\nRequires-Dist: c @ file:///c\n\nBody'
)


def attempt(*steps):
    """Call each step. Refusing the input with a WheelsmithError is no failure."""
    for step in steps:
        with suppress(wheelsmith.WheelsmithError):
            step()


def through_commands(wheel):
    attempt(
        lambda: wheelsmith.check(wheel, pypi=True, require_gpu="sm_90", forbid_symbol="*=x", jobs=1),
        lambda: wheelsmith.inspect(wheel, jobs=1),
        lambda: wheelsmith.retag(wheel, version="2", requires="demo>1", pin=wheel, no_verify=True, jobs=1),
        lambda: wheelsmith.bundle(wheel, mode="link", ldpaths="", name="other", jobs=1),
    )


def fuzz_zip(data):
    Path("in.whl").write_bytes(data)
    through_commands("in.whl")


def fuzz_metadata(data):
    metadata, _, rest = data.partition(b"\0")
    wheel, _, sbom = rest.partition(b"\0")
    files = {"demo-1.0.dist-info/sboms/a.json": sbom, "demo/ext.so": Path("nvrtc.so")}
    through_commands(
        make_wheel(".", files, metadata=metadata, wheel=wheel, filename="in.whl", method=zipfile.ZIP_STORED)
    )


def fuzz_members(data):
    """An ELF file by way of the resolver, which the CRC keeps `fuzz_zip` from reaching."""
    through_commands(make_wheel(".", {"demo/libnvrtc.so.13": data, "demo/a.so": data}, method=zipfile.ZIP_STORED))


def fuzz_elf(data):
    file = Memory(data)

    def edit():
        if facts := read_facts(file):
            renamed = {name: name + "x" for name in facts.linkage.needed}
            links = facts.linkage._replace(rpath=LONG, runpath=None, needed=(*renamed.values(), *"abcdef"))
            edited("x", file, Edit(links, renamed, True)).read_all()
            build_forwarder(file, "a", "b", "c")

    attempt(
        edit,
        lambda: stripped("x", file).read_all(),
        lambda: list(symbols.defined_names(Image(file))),
        lambda: symbols.defined_versions(Image(file)),
        lambda: fatbin.gpu_targets(file),
        lambda: spelled_names(file, "lib*.so.1"),
    )


def fuzz_fat_binary(data):
    for walk in (fatbin._cuda_entries, fatbin._hip_entries):
        with suppress(wheelsmith.WheelsmithError):
            list(walk(Memory(data), 0, len(data)))


def fat_binary_seeds():
    header = bytes.fromhex("50ed55ba010010005000000000000000")
    entry_for_sm_90 = bytes.fromhex("0200010140000000" + "10" + "00" * 19 + "5a")
    cuda = (header + entry_for_sm_90).ljust(96, b"\0")
    compressed = [compressed_bundle("gfx942", version, method) for version in (1, 2, 3) for method in (ZLIB, ZSTD)]
    return [cuda * 2, hip_bundle(["gfx90a"]), *compressed]


def seeds():
    """Valid inputs for each reader to start from."""
    small = ("-Wl,-z,norelro", "-s")
    native.library("nvrtc.so", "", native.library("libnvrtc.so.13"), *small)
    source = native.opening("f", "libnvrtc-builtins.so.13.0", "g")
    files = [
        native.library(f"{name}.so", source, f"-fuse-ld={name}", *small, rpath="$ORIGIN:/x")
        for name in ("bfd", "gold", "lld")
    ]
    elves = [
        path.read_bytes()
        for path in (*files, native.compile_c("main", "int main(){}", *small), hip_library(["gfx942"]))
    ]
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    wheels = [
        make_wheel(".", {"demo/a.so": files[2], "demo-1.0.data/data/é": "x"}, method=method).read_bytes()
        for method in methods
    ]
    sbom = b'{"name": "demo", "version": "1.0", "components": [{"bom-ref": "pkg:pypi/demo@1.0?file_name=x"}]}'
    wheel_file = members_of(make_wheel("."))["demo-1.0.dist-info/WHEEL"]
    return {
        "zip": wheels,
        "metadata": [b"\0".join([METADATA.encode(), wheel_file, sbom])],
        "members": elves,
        "elf": elves,
        "fat_binary": fat_binary_seeds(),
    }


def main():
    folder = vendor.CACHE / "fuzz"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    seconds, *names = sys.argv[1:] or ["60"]
    if names:
        options = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", f"-artifact_prefix={names[0]}-"]
        atheris.Setup(
            [sys.argv[0], *options, "-verbosity=0", "-print_final_stats=1", names[0]], globals()[f"fuzz_{names[0]}"]
        )
        atheris.Fuzz()
    for name, samples in seeds().items():
        Path(name).mkdir(exist_ok=True)
        for number, sample in enumerate(samples):
            Path(name, f"seed-{number}").write_bytes(sample)
        print(f"Fuzzing {name}", flush=True)
        subprocess.run([sys.executable, "-m", "tests.fuzz", seconds, name], cwd=vendor.CACHE.parent, check=True)


if __name__ == "__main__":
    main()

"""Fuzzes the readers and rewriters with atheris, starting from the fixtures. Only WheelsmithError may escape.

Run with `python3 dev.py fuzz [seconds for each reader]`. Inputs that fail are left in `.cache/fuzz/`.
"""

import os
import struct
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import atheris
import cramjam

with atheris.instrument_imports(include=["wheelsmith"]):
    import wheelsmith
    import wheelsmith.binary.macho.editor
    import wheelsmith.binary.pe.editor
    import wheelsmith.pipeline
    import wheelsmith.reports.check.report
    import wheelsmith.reports.inspect
    import wheelsmith.steps.bundle.step
    import wheelsmith.steps.shrink.binaries
    from wheelsmith.binary.contents import exported_symbols, exports_of, signature_fault
    from wheelsmith.binary.elf import symbols
    from wheelsmith.binary.elf.facts import read_facts
    from wheelsmith.binary.elf.forwarder import build_forwarder
    from wheelsmith.binary.elf.image import Image
    from wheelsmith.binary.gpu.devices import Wish
    from wheelsmith.binary.model import Edit, Symbol
    from wheelsmith.binary.pruning import pruned
    from wheelsmith.binary.reading import facts_in
    from wheelsmith.binary.rewriting import debug_file_of, edited, stripped, validly_signed, with_debug_link
    from wheelsmith.binary.survey import read_survey
    from wheelsmith.blob import Memory
    from wheelsmith.resolve.companions import spelled_names
    from wheelsmith.run import Run

from fixtures import macos, native, vendor, windows
from fixtures.cuda import container
from fixtures.gpu import library_with
from fixtures.hip import ZLIB, ZSTD, compressed_bundle, hip_bundle, hip_library
from fixtures.wheels import make_wheel, members_of

LONG = ("$ORIGIN/" + "x" * 40,)
PLACEHOLDER = b"section." * 2048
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
        lambda: wheelsmith.shrink(wheel, drop_ptx=True, debug_dir="symbols", split="parts", dry_run=True, jobs=1),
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
        lambda: (new := stripped("x", file)) is file or with_debug_link("x", new, "x.debug", 0).read_all(),
        lambda: stripped("x", file) is file or debug_file_of("x", file).read_all(),
        lambda: list(symbols.defined_names(Image(file))),
        lambda: symbols.relocated_imports(Image(file)),
        lambda: prune(file),
        lambda: spelled_names(file, "lib*.so.1"),
    )


def prune(file):
    """What is written anew must read back, with no code that was not there."""
    wishes = {"nvidia": Wish(["sm_90"]), "amd": Wish(["gfx942"])}
    with Run(jobs=1) as run:
        new = pruned("x", file, wishes, "always", run).read_all()
    assert read_survey(Memory(new)).target_sizes().keys() <= read_survey(file).target_sizes().keys()


def fuzz_gpu_library(data):
    attempt(lambda: prune(Memory(data)))


def fuzz_gpu_section(data):
    """The containers alone, as the content of each vendor's section."""
    for name in ("nv_fatbin.so", "hip_fatbin.so"):
        template = Path(name).read_bytes()
        fuzz_gpu_library(template.replace(PLACEHOLDER, data[: len(PLACEHOLDER)].ljust(len(PLACEHOLDER), b"\0")))


def cuda_entry(architecture, payload, is_lz4=False):
    stored = bytes(cramjam.lz4.compress_block(payload, store_size=False)) if is_lz4 else payload
    padded = stored + bytes(-len(stored) % 8)
    packed_size, flags, plain_size = (len(stored), 0x2000, len(payload)) if is_lz4 else (0, 0, 0)
    return (
        struct.pack("<HHIQI8xI8xQ8xQ", 2, 257, 64, len(padded), packed_size, architecture, flags, plain_size) + padded
    )


def fuzz_other_format(data):
    """A PE or Mach-O file. An edit is read back by the editor itself."""
    file = Memory(data)

    def edit():
        facts = facts_in("x.dll", file)
        if facts is None or facts.system == "linux":
            return
        exports_of("x", file, {"dep": [Symbol("dep")]})
        list(exported_symbols("x", file))
        read_survey(file)
        for suffix in ("x.dll", "x" * 600 + ".dll"):
            renamed = {name: name + suffix for name in facts.linkage.needed}
            links = facts.linkage._replace(needed=tuple(renamed.values()), rpath=("@loader_path/x",))
            attempt(lambda: edited("x", file, Edit(links, renamed, free_search=True)).read_all())  # noqa: B023
        if facts.system == "macos":
            assert signature_fault("x", validly_signed("x", file)) is None

    attempt(edit)


fuzz_pe = fuzz_macho = fuzz_other_format


def fuzz_other_wheels(data):
    tag, names = (windows.TAG, "ext.pyd dep.dll") if data.startswith(b"MZ") else (macos.TAG, "ext.so libdep.dylib")
    files = {f"demo/{name}": data for name in names.split()}
    through_commands(make_wheel(".", files, tag=tag, filename="in.whl", method=zipfile.ZIP_STORED))


def other_seeds():
    source = windows.exporting("answer", "dep()", "dep")
    imports = windows.stub("dep.dll", "dep"), windows.stub("kernel32.dll", "LoadLibraryA", "GetProcAddress")
    pe = [
        windows.extension(source, *imports, "/export:far=other.far").read_bytes(),
        windows.extension(source + windows.DELAY_HELPER, *imports, "/delayload:dep.dll").read_bytes(),
        windows.dll("gnu.dll", source, *imports, "-nostdlib", linker="mingw").read_bytes(),
    ]
    dep = macos.macho(
        "libdep.dylib", native.returning("dep", 1), name="@rpath/libdep.dylib", processors=("x86_64", "arm64")
    )
    options = ([], ["arm64"]), (["-no_adhoc_codesign"], ["arm64"]), ([], ["x86_64"])
    macho = [
        macos.macho("ext.so", native.calling("ext", "dep"), dep, "-rpath", "/x", *flags, processors=one).read_bytes()
        for flags, one in options
    ]
    return {"pe": pe, "macho": [dep.read_bytes(), *macho], "other_wheels": [*pe, *macho]}


def gpu_seeds():
    cuda = container([cuda_entry(80, bytes(9000)), cuda_entry(90, b"ab" * 200), cuda_entry(90, b"abc" * 9000, True)])
    hip = hip_bundle(["gfx90a", "gfx942"])
    compressed = [compressed_bundle("gfx90a", version, method) for version in (1, 2, 3) for method in (ZLIB, ZSTD)]
    for section in ("nv_fatbin", "hip_fatbin"):
        library_with(f"{section}.so", [PLACEHOLDER], section=f".{section}")
    libraries = [library_with(f"{name}.so", [cuda] * 2, f"-fuse-ld={name}", "-s") for name in ("bfd", "gold", "lld")]
    return {"gpu_section": [cuda, hip, *compressed], "gpu_library": [path.read_bytes() for path in libraries]}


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
        **gpu_seeds(),
        **other_seeds(),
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

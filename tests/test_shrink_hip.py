"""`shrink` on HIP code, judged by clang-offload-bundler."""

import io
import random
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from fixtures.gpu import library_with, loaded_containers
from fixtures.native import library
from fixtures.wheels import make_wheel, members_of
from tests.support import checked_shrink, need, run, write

BUNDLER = "clang-offload-bundler-19"
HOST, DEVICE = "host-x86_64-unknown-linux-gnu", "hipv4-amdgcn-amd-amdhsa--"
ROCRAND = Path("/usr/lib/x86_64-linux-gnu/librocrand.so.1")


def bundled(codes, *flags):
    """The bundle that Clang makes of some code for each target."""
    inputs = [f"--input={write(f'{index}.co', code)}" for index, code in enumerate([b"", *codes.values()])]
    targets = ",".join([HOST, *(DEVICE + target for target in codes)])
    run(BUNDLER, "--type=o", "--bundle-align=4096", f"--targets={targets}", *inputs, "--output=bundle", *flags)
    return Path("bundle").read_bytes()


def unbundled(data):
    """The code that Clang finds for each target in the bundle at the start of some bytes."""
    size = int.from_bytes(data[8:12], "little") if data.startswith(b"CCOB") else len(data)
    options = ["--type=o", f"--input={write('bundle', data[:size])}"]
    codes = {}
    for name in (name for name in run(BUNDLER, "--list", *options).split() if "gfx" in name):
        run(BUNDLER, "--unbundle", *options, f"--targets={name}", "--output=code")
        codes[name.removeprefix(DEVICE)] = Path("code").read_bytes()
    return codes


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_only_the_code_for_the_devices_stays(flags):
    need(BUNDLER)
    generator = random.Random(0)
    targets = ["gfx908", "gfx90a:xnack+", "gfx90a:xnack-", "gfx1030", "gfx1100"]
    sources = [{target: generator.randbytes(30_000) for target in targets} for _ in range(3)]
    file = library_with("k.so", [bundled(one, *flags) for one in sources], section=".hip_fatbin", alignment=4096)
    result = checked_shrink(make_wheel("dist", {"demo/k.so": file}), gpu="gfx90a,gfx1100")
    new = write("new.so", members_of(result.path)["demo/k.so"])
    assert new.stat().st_size < file.stat().st_size - 150_000
    run("strip", new)
    kept = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx1100")
    assert list(map(unbundled, loaded_containers(new))) == [{one: codes[one] for one in kept} for codes in sources]


def test_debians_rocrand():
    need(BUNDLER)
    if not ROCRAND.exists():
        pytest.skip("not installed: librocrand1")

    def bundles(data):
        section = ELFFile(io.BytesIO(data)).get_section_by_name(".hip_fatbin").data()
        magic = b"__CLANG_OFFLOAD_BUNDLE__"
        return [unbundled(magic + rest) for rest in section.split(magic)[1:]]

    wheel = make_wheel("dist", {"demo/librocrand.so.1": ROCRAND})
    result = checked_shrink(wheel, gpu="gfx1030", expected_errors=["missing-library"])
    new = members_of(result.path)["demo/librocrand.so.1"]
    assert bundles(new) == [{"gfx1030": codes["gfx1030"]} for codes in bundles(ROCRAND.read_bytes())]
    assert len(new) < ROCRAND.stat().st_size * 0.6
    run("python", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", write("new/librocrand.so.1", new))


def test_kernel_data_for_other_devices_goes():
    kept = {"demo/rocblas/library/a_gfx942.co", "demo/rocblas/library/fallback.dat", "demo/tables/gfx90a.txt"}
    files = dict.fromkeys([*kept, "demo/rocblas/library/a_gfx90a.co"], "data")
    wheel = make_wheel("dist", {**files, "demo/librocblas.so.5": library("librocblas.so.5")})
    assert members_of(checked_shrink(wheel, gpu="gfx942").path).keys() & files.keys() == kept

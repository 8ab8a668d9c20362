"""`shrink` on CUDA code, judged by cuobjdump and by what the loaded library points at."""

import struct
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wheelsmith
from fixtures import native
from fixtures.cuda import COMPRESSIONS, container
from fixtures.gpu import library_with, loaded_containers
from fixtures.wheels import make_wheel, members_of
from tests.elf_support import CROSS, change_elf
from tests.support import assert_refused, checked_bundle, checked_shrink, cli, need, run, write
from wheelsmith import OptionError

TARGETS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_90a", "sm_120", "compute_75", "compute_80", "compute_90"]
# For each device, the kinds of code that it runs, each in the order of preference.
PREFERENCES = {
    "sm_75": [["sm_75"], ["compute_75"]],
    "sm_89": [["sm_86", "sm_80"], ["compute_80", "compute_75"]],
    "sm_90": [["sm_90"], ["sm_90a"], ["compute_90", "compute_80", "compute_75"]],
    "sm_121": [["sm_120"], ["compute_90", "compute_80", "compute_75"]],
}
LINKERS = [
    ["-fuse-ld=bfd"],
    ["-fuse-ld=bfd", "-Wl,-z,noseparate-code"],
    ["-fuse-ld=bfd", "-Wl,-z,pack-relative-relocs"],
    ["-fuse-ld=gold"],
    ["-fuse-ld=lld"],
]
ZSTD_FLAG = 0x8000


@pytest.fixture(scope="module")
def entries(toolkit):
    """nvcc's entries, by compression and then by target."""
    return {compression: toolkit.entries(TARGETS, compression) for compression in COMPRESSIONS}


def wheel_with(containers, *flags, **options):
    return make_wheel("dist", {"demo/k.so": library_with("build/k.so", containers, *flags, **options)})


def binary_of(result):
    return members_of(result.path)["demo/k.so"]


def targets_of(toolkit, result):
    return sorted(target for target, _ in toolkit.codes_in(binary_of(result)).elements())


def wanted(targets, devices):
    kinds = (kind for device in devices for kind in PREFERENCES[device])
    return {next((target for target in kind if target in targets), None) for kind in kinds}


def cut_to_size(data):
    return data[: 16 + struct.unpack_from("<Q", data, 8)[0]]


@settings(max_examples=25)
@given(
    layout=st.lists(st.dictionaries(st.sampled_from(TARGETS), st.sampled_from(COMPRESSIONS), min_size=1), max_size=3),
    devices=st.lists(st.sampled_from(list(PREFERENCES)), max_size=2),
    recompress=st.booleans(),
    flags=st.sampled_from(LINKERS),
    stripper=st.sampled_from(["strip", "llvm-strip", "eu-strip"]),
)
def test_exactly_the_wanted_code_stays_and_survives_strip_and_an_edit(
    toolkit, entries, layout, devices, recompress, flags, stripper
):
    need("ld.lld", "llvm-strip", "eu-strip")
    layout = [*layout, dict.fromkeys(TARGETS, "speed")]
    expected = []
    for codes in layout:
        kept = wanted(codes, devices) if devices else codes
        expected.append(toolkit.codes_in(container(entries[codes[one]][one] for one in codes if one in kept)))
    wheel = wheel_with([container(entries[how][target] for target, how in codes.items()) for codes in layout], *flags)
    file = write("k.so", binary_of(checked_shrink(wheel, gpu=devices, recompress_gpu=recompress)))
    assert toolkit.codes_in(file.read_bytes()) == sum(expected, Counter())
    change_elf(file, rpath=("$ORIGIN/" + "x" * 200,))
    run(stripper, file)
    assert toolkit.codes_in(file.read_bytes()) == sum(expected, Counter())
    assert [toolkit.codes_in(cut_to_size(data)) for data in loaded_containers(file)] == expected


@pytest.mark.parametrize("flags", LINKERS)
def test_the_installed_file_shrinks_unless_its_relocations_are_packed(entries, flags):
    dropped = sum(len(entry) for target, entry in entries["size"].items() if target not in PREFERENCES["sm_75"][0])
    wheel = wheel_with([container(entries["size"].values())] * 4, *flags)
    result = checked_shrink(wheel, gpu="sm_75", drop_ptx=True)
    freed = Path("build/k.so").stat().st_size - len(binary_of(result))
    if "-Wl,-z,pack-relative-relocs" in flags:
        assert freed == 0
    else:
        assert 4 * dropped - 3 * 4096 < freed <= 4 * dropped
    assert result.size < wheel.stat().st_size / 3


def test_a_library_for_aarch64_still_points_at_its_containers(toolkit, entries):
    compiler, emulator = CROSS["aarch64"]
    need(compiler, emulator[0])
    file = library_with("k.so", [container(entries["none"].values())] * 3, compiler=compiler)
    before = file.stat().st_size
    result = checked_shrink(make_wheel("dist", {"demo/k.so": file}, tag="py3-none-linux_aarch64"), gpu="sm_87")
    source = """
        #include <stdio.h>
        const long *container(int); int neighbours(void);
        int main(void) { fwrite(container(2), 1, 16 + container(2)[1], fopen("out", "w")); return neighbours() != 42; }
    """
    native.compile_c("main", source, file, "-Wl,-rpath,$ORIGIN", compiler=compiler)
    write(file, binary_of(result))
    run(*emulator, "./main")
    assert [target for target, _ in sorted(toolkit.codes_in(Path("out").read_bytes()))] == ["compute_80", "sm_86"]
    assert file.stat().st_size < before / 2


def test_relocatable_code_from_nvcc_loses_both_copies(toolkit):
    file = toolkit.compile("k.so", ["sm_80", "sm_90", "sm_100f"], "-shared", "-rdc=true", "--compress-mode=none")
    before = toolkit.codes_in(file.read_bytes())
    assert b"__nv_relfatbin" in file.read_bytes()
    result = checked_bundle(make_wheel("dist", {"demo/k.so": file}), gpu="10.3", recompress_gpu=True)
    assert toolkit.codes_in(binary_of(result)) == Counter({one: n for one, n in before.items() if "100" in one[0]})
    assert [target.name for target in wheelsmith.inspect(result.path).gpu_targets] == ["sm_100f"]
    run("python", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", write("new/k.so", binary_of(result)))


def test_ptx_stays_where_there_is_no_machine_code(toolkit, entries):
    codes = entries["size"]
    rows = [["sm_80", "sm_90", "compute_90"], ["sm_80", "compute_80"], ["compute_75"]]
    result = checked_shrink(wheel_with([container(map(codes.get, row)) for row in rows]), drop_ptx=True)
    # The second has nothing else for sm_90, which the first shows to be a supported device.
    assert targets_of(toolkit, result) == ["compute_75", "compute_80", "sm_80", "sm_80", "sm_90"]
    assert any("newer than its machine code" in note for note in result.notes)


def test_zstd_is_a_default_only_where_the_driver_is_new_enough_anyway(entries):
    new = entries["speed"]["sm_90"]
    # The version of a cubin from CUDA 12.
    old = new[:24] + struct.pack("<HH", 7, 1) + new[28:]

    def is_zstd(entry, **options):
        result = checked_shrink(wheel_with([container([entry])]), **options)
        (data,) = loaded_containers(write("k.so", binary_of(result)))
        return bool(struct.unpack_from("<Q", data, 16 + 40)[0] & ZSTD_FLAG), any("R550" in one for one in result.notes)

    assert is_zstd(new) == (True, False)
    assert is_zstd(old) == (False, False)
    assert is_zstd(old, recompress_gpu=True) == (True, True)


def test_the_default_leaves_code_that_deflates_better_than_as_zstd(entries):
    wheel = wheel_with([container([entries["speed"]["sm_90"]] * 8)])
    assert binary_of(checked_shrink(wheel)) == Path("build/k.so").read_bytes()


def test_a_container_that_is_not_understood_is_left_and_reported(entries):
    known = container(entries["size"].values())
    unknown = known[:4] + b"\2" + known[5:]
    result = checked_shrink(wheel_with([known, unknown, known]), gpu="sm_90")
    first, second, third = map(cut_to_size, loaded_containers(write("k.so", binary_of(result))))
    assert second == unknown
    assert first == third == container(entries["size"][one] for one in entries["size"] if "_90" in one)
    assert "not understood" in result.warnings[0]


def test_a_device_with_no_code_is_refused_and_a_binary_with_none_is_named(entries):
    files = {
        f"demo/{target}.so": library_with(f"{target}.so", [container([entries["size"][target]])])
        for target in ("sm_80", "sm_90")
    }
    wheel = make_wheel("dist", files)
    assert_refused(OptionError, "no code for sm_75; there is sm_80, sm_90", wheelsmith.shrink, wheel, gpu="sm_75")
    assert_refused(OptionError, "no code for gfx942", wheelsmith.shrink, wheel, gpu="sm_90,gfx942")
    assert_refused(OptionError, "not a GPU device", wheelsmith.shrink, wheel, gpu="sm_900")
    assert checked_shrink(wheel, gpu="9.0+PTX").warnings == ("`demo/sm_80.so` has no code for sm_90",)


def test_a_device_with_only_ptx_is_named(entries):
    result = checked_shrink(wheel_with([container(entries["size"].values())]), gpu="sm_90,sm_100")
    assert [warning.partition(",")[0] for warning in result.warnings] == ["there is only PTX for sm_100"]


def test_nvidias_files_are_never_changed(entries):
    everything = [container(entries["speed"].values())]
    files = {f"demo/{name}": library_with(name, everything, "-g") for name in ("k.so", "libcurand.so.10")}
    result = checked_shrink(make_wheel("dist", files), gpu="sm_90", recompress_gpu=True, debug_dir="symbols")
    assert members_of(result.path)["demo/libcurand.so.10"] == Path("libcurand.so.10").read_bytes()
    assert len(binary_of(result)) < Path("k.so").stat().st_size / 2


def test_the_estimates_are_near_what_the_options_save(entries):
    wheel = wheel_with([container(entries["speed"].values())] * 8)
    estimates = {saving.step: saving.size for saving in wheelsmith.inspect(wheel).possible_savings}
    for step in (step for step in estimates if step.startswith("--gpu") or step == "--drop-ptx"):
        (output,) = cli("shrink", *step.split(), wheel).stdout.split()
        assert wheel.stat().st_size - Path(output).stat().st_size >= estimates[step] * 0.6
    assert {step.split()[0] for step in estimates} >= {"--gpu", "--drop-ptx"}
    (finding,) = wheelsmith.check(wheel, max_size="10KiB").findings
    assert all(f"`{step}`" in finding.hint for step in estimates)


def test_what_could_also_be_saved_is_measured_on_the_recompressed_code(entries):
    result = checked_shrink(wheel_with([container(entries["none"].values())] * 40), recompress_gpu=True)
    said, true = (
        next(saving.installed_size for saving in one.possible_savings if saving.step.startswith("--gpu"))
        for one in (result, wheelsmith.inspect(result.path))
    )
    assert said == true

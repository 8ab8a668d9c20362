"""Windows wheels, judged by pefile and by a real Python under Wine."""

import ast
import shutil
import struct
import tomllib
import zlib
from pathlib import Path

import pefile
import pytest

import wheelsmith
from fixtures import vendor, windows
from fixtures.wheels import make_wheel, members_of
from fixtures.windows import DELAY_HELPER, TAG, dll, exporting, extension, patched, stub, with_toolset
from tests.support import (
    ROOT,
    assert_refused,
    checked_bundle,
    checked_edit,
    cli,
    copied_names,
    finding_codes,
    need,
    path_of,
    requirements,
    write,
)
from wheelsmith import BinaryError, MissingLibraryError, PlatformTagError

CALLS_DEP = exporting("answer", "dep() + 1", "dep")
NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
NVRTC = """
__declspec(dllimport) int nvrtcCreateProgram(), nvrtcCompileProgram();
int answer(void) {
    void *program;
    nvrtcCreateProgram(&program, "__global__ void k(float *x) { *x = sinf(*x); }", "k.cu", 0, 0ll, 0ll);
    return 42 + nvrtcCompileProgram(program, 0, 0ll);
}
"""


@pytest.fixture(autouse=True)
def _compilers():
    need(windows.CLANG, windows.MINGW, "lld-link", "llvm-dlltool")


def wheel_with(module, member="demo/ext.pyd", files=(("demo/__init__.py", ""),), **options):
    return make_wheel("dist", {member: module, **dict(files)}, **{"tag": TAG, **options})


def needing_dep(**options):
    """A module whose answer is 42, if it finds `host/Dep.DLL`."""
    dll("host/Dep.DLL", exporting("dep", 41), **options)
    return extension(CALLS_DEP, stub("dep.dll", "dep"), **options)


def answer(wine, *wheels, module="demo.ext"):
    """Import with the build's folders gone."""
    for folder in ("host", "build", "site"):
        shutil.rmtree(folder, ignore_errors=True)
    site = windows.install("site", *map(path_of, wheels))
    done = wine.python("-c", f"import {module}; print({module}.answer)", PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def image_of(result, member="demo/ext.pyd"):
    return pefile.PE(data=members_of(result.path)[member])


def without_padding(image):
    for section in image.sections:
        section.Misc_VirtualSize = max(section.SizeOfRawData, section.Misc_VirtualSize)


@pytest.mark.parametrize("linker", ["lld", "mingw"])
@pytest.mark.parametrize("has_padding", [True, False])
def test_a_module_imports_with_its_renamed_dll(wine, linker, has_padding):
    module = needing_dep(linker=linker)
    wheel = wheel_with(module if has_padding else patched(module, without_padding))
    assert finding_codes(wheel) == ["missing-library"]
    result = checked_bundle(wheel, add_path="host")
    (name,) = copied_names(result)
    image = image_of(result)
    assert name.startswith("Dep-")
    assert name.encode() in [entry.dll for entry in image.DIRECTORY_ENTRY_IMPORT]
    assert image.OPTIONAL_HEADER.CheckSum == (image.generate_checksum() if linker == "mingw" else 0)
    assert len(image.sections) == len(pefile.PE(data=module.read_bytes()).sections) + (not has_padding)
    if linker == "mingw":
        assert "PyInit_ext" in vendor.call("llvm-nm", write("new.pyd", image.__data__))
    assert members_of(result.path)["demo/__init__.py"] == b""
    assert answer(wine, result) == 42


@pytest.mark.parametrize(
    ("member", "files", "module"),
    [
        ("ext.pyd", {}, "ext"),
        ("space/ext.cp312-win_amd64.pyd", {}, "space.ext"),
        ("space/ext.pyd", {"space/__init__.py": NAMESPACE}, "space.ext"),
        ("space/demo/sub/ext.pyd", {"space/demo/__init__.py": ""}, "space.demo.sub.ext"),
        ("demo-1.0.data/purelib/demo/sub/ext.pyd", {"demo-1.0.data/purelib/demo/__init__.py": ""}, "demo.sub.ext"),
    ],
)  # fmt: skip
def test_any_layout_finds_its_dlls_and_namespaces_stay_as_they_are(wine, member, files, module):
    result = checked_bundle(wheel_with(needing_dep(), member, files), sources="host")
    members = members_of(result.path)
    assert members.get("space/__init__.py", b"").decode() == files.get("space/__init__.py", "")
    assert members_of(checked_bundle(result.path, wheel_dir="again").path) == members
    assert answer(wine, result, module=module) == 42


def test_the_block_keeps_the_docstring_the_line_ends_and_odd_names(wine):
    init = b'#!python\r\n"""Caf\xc3\xa9."""\r\nfrom __future__ import annotations\r\nfrom . import ext\r\n'
    wheel = wheel_with(needing_dep(), files={"demo/__init__.py": init})
    result = checked_bundle(wheel, sources="host", into="it's {é}")
    new = members_of(result.path)["demo/__init__.py"]
    assert ast.get_docstring(ast.parse(new)) == "Café."
    assert new.count(b"\n") == new.count(b"\r\n")
    assert answer(wine, result) == 42
    checked_edit(
        result.path, add={write("empty", ""): "demo/__init__.py"}, wheel_dir="o", expected_errors=["missing-library"]
    )


def test_delay_loads_forwarders_and_cycles(wine):
    dll("host/real.dll", exporting("real", 30))
    dll("host/front.dll", "", "/export:front=real.real")
    dll("host/one.dll", exporting("one", "two() + 1", "two") + exporting("base", 5), stub("two.dll", "two"))
    dll("host/two.dll", exporting("two", "base() + 1", "base"), stub("one.dll", "one", "base"))
    dll("host/late.dll", exporting("late", 5))
    libraries = stub("front.dll", "front"), stub("one.dll", "one"), stub("late.dll", "late")
    kernel = stub("KERNEL32.dll", "LoadLibraryA", "GetProcAddress")
    source = exporting("answer", "front() + one() + late()", "front", "one", "late") + DELAY_HELPER
    result = checked_bundle(wheel_with(extension(source, *libraries, kernel, "/delayload:late.dll")), sources="host")
    assert [name.partition("-")[0] for name in copied_names(result)] == ["front", "late", "one", "real.dll", "two"]
    assert answer(wine, result) == 42
    only_folders = write("init", "import os; os.add_dll_directory(__path__[0])")
    checked_edit(
        result.path, add={only_folders: "demo/__init__.py"}, wheel_dir="o", expected_errors=["missing-library"]
    )


def test_an_included_dll_opens_by_name(wine):
    dll("host/plugin.dll", exporting("plugin", "dep() + 1", "dep"), stub("dep.dll", "dep"))
    dll("host/dep.dll", exporting("dep", 41))
    files = {"demo/__init__.py": "import ctypes\nanswer = ctypes.CDLL('Plugin.dll').plugin()"}
    result = checked_bundle(make_wheel("dist", files, tag=TAG), include="PLUGIN.dll", sources="host")
    assert answer(wine, result, module="demo") == 42


def test_a_program_gets_its_dlls_beside_it(wine):
    module = needing_dep()
    program = dll("build/tool.exe", exporting("main", "dep()", "dep"), stub("dep.dll", "dep"))
    result = checked_bundle(
        wheel_with(module, files={"demo/__init__.py": "", "demo/bin/tool.exe": program}), sources="host"
    )
    assert answer(wine, result) == 42
    assert wine.run("site/demo/bin/tool.exe").returncode == 41


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_nvidias_nvrtc_compiles_a_kernel(wine, mode):
    nvrtc = vendor.wheel_of(vendor.NVRTC_13, "win_amd64")
    module = extension(NVRTC, stub("nvrtc64_130_0.dll", "nvrtcCreateProgram", "nvrtcCompileProgram"))
    result = checked_bundle(
        wheel_with(module), mode=mode, **({"sources": nvrtc} if mode == "copy" else {"cuda": "13.0"})
    )
    if mode == "copy":
        assert copied_names(result) == ["nvrtc-builtins64_130.dll", "nvrtc64_130_0.dll"]
        assert not any(file.modified for file in result.copied)
    else:
        assert requirements(result) == ['nvidia-cuda-nvrtc==13.0.*; platform_system == "Windows"']
    assert answer(wine, result, *([nvrtc] if mode == "link" else [])) == 42


def test_mkls_kernels_are_copied_and_left_for_mkl_to_load():
    for name in ("mkl_rt.3.dll", "mkl_core.3.dll", "mkl_avx512.3.dll"):
        dll(f"host/{name}", exporting("dep", 1))
    result = checked_bundle(wheel_with(extension(CALLS_DEP, stub("mkl_rt.3.dll", "dep"))), sources="host")
    assert copied_names(result) == ["mkl_avx512.3.dll", "mkl_core.3.dll", "mkl_rt.3.dll"]
    assert members_of(result.path)["demo/__init__.py"] == b""


def test_the_newest_cxx_runtime_is_taken_and_an_old_one_is_refused(wine):
    source = exporting("answer", "_Thrd_id() ? 42 : _Mtx_lock()", "_Thrd_id", "_Mtx_lock")
    wheel = wheel_with(with_toolset(extension(source, stub("MSVCP140.dll", "_Thrd_id", "_Mtx_lock")), 42))
    assert finding_codes(wheel) == ["missing-runtime"]
    with_toolset(write("java/msvcp140.dll", (wine.runtime / "msvcp140.dll").read_bytes()), 29)
    assert_refused(MissingLibraryError, "14.42, and .* the older 14.29", wheelsmith.bundle, wheel, add_path="java")
    result = checked_bundle(wheel, add_path=f"java;{wine.runtime}")
    assert [Path(file.source).parent for file in result.copied] == [wine.runtime]
    assert answer(wine, result) == 42


def test_an_edit_drops_the_certificate_and_flags_that_would_hide_the_copies():
    configuration = "const unsigned short _load_config_used[40] = {80, [39] = 0x800};"
    dll("host/dep.dll", exporting("dep", 41))
    module = extension(CALLS_DEP + configuration, stub("dep.dll", "dep"))
    size = module.stat().st_size

    def sign(image):
        image.OPTIONAL_HEADER.DATA_DIRECTORY[4].VirtualAddress, image.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size = size, 16

    signed = patched(module, sign).read_bytes() + struct.pack("<IHH8x", 16, 0x200, 2)
    wheel = wheel_with(signed, files={"demo/__init__.py": "", "demo/dep.dll": Path("host/dep.dll")})
    assert finding_codes(wheel) == ["missing-library"]
    result = checked_bundle(wheel)
    image = image_of(result)
    assert image.DIRECTORY_ENTRY_LOAD_CONFIG.struct.DependentLoadFlags == 0
    assert image.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0
    assert len(image.__data__) == size
    assert any("certificate" in note for note in result.notes)


def test_a_payload_stays_where_it_is_or_the_edit_is_refused():
    module = needing_dep()
    result = checked_bundle(wheel_with(module.read_bytes() + b"payload"), sources="host")
    assert members_of(result.path)["demo/ext.pyd"][module.stat().st_size :] == b"payload"
    wheel = wheel_with(patched(module, without_padding).read_bytes() + b"payload")
    assert_refused(BinaryError, "7 bytes that cannot move", wheelsmith.bundle, wheel, sources="host")
    assert copied_names(checked_bundle(wheel, sources="host", no_mangle_all=True)) == ["Dep.DLL"]


def test_a_damaged_module_is_refused():
    wheel = wheel_with(needing_dep().read_bytes()[:1200])
    assert finding_codes(wheel) == ["damaged-member"]
    assert_refused(BinaryError, "damaged PE file: it is truncated", wheelsmith.bundle, wheel, sources="host")


def test_a_dll_for_another_processor_or_without_the_symbol_is_passed_over():
    wheel = wheel_with(needing_dep())
    dll("arm/dep.dll", exporting("dep", 1), target="aarch64")
    dll("old/dep.dll", exporting("other", 1))
    assert_refused(MissingLibraryError, "is built for aarch64", wheelsmith.bundle, wheel, sources="arm")
    assert_refused(
        MissingLibraryError, "needs `dep`, which `old/dep.dll` does not", wheelsmith.bundle, wheel, sources="old"
    )
    assert [file.source for file in checked_bundle(wheel, sources=["arm", "old", "host"]).copied] == ["host/Dep.DLL"]


@pytest.mark.parametrize("way", ["delayed", "forwarded"])
def test_a_dll_that_lacks_the_symbol_is_passed_over_however_it_is_reached(way):
    dll("old/real.dll", exporting("other", 1))
    dll("host/real.dll", exporting("dep", 1))
    dll("host/front.dll", "", "/export:dep=real.dep")
    kernel = stub("kernel32.dll", "LoadLibraryA", "GetProcAddress")
    flags = [stub("real.dll", "dep"), "/delayload:real.dll"] if way == "delayed" else [stub("front.dll", "dep")]
    result = checked_bundle(wheel_with(extension(CALLS_DEP + DELAY_HELPER, kernel, *flags)), add_path="old;host")
    assert result.copied[-1].source == "host/real.dll"


def test_loading_another_dll_by_hand_does_not_vouch_for_the_wheels_own(wine):
    files = {
        "demo/__init__.py": "import ctypes; ctypes.WinDLL('kernel32.dll')",
        "demo/lib/Dep.DLL": Path("host/Dep.DLL"),
    }
    wheel = wheel_with(needing_dep(), files=files | {"demo/tests/data/dep.dll": dll("other.dll", exporting("dep", 1))})
    assert finding_codes(wheel) == ["missing-library"]
    assert answer(wine, checked_bundle(wheel)) == 42


def test_a_dll_with_a_name_of_windows_is_pointed_out_and_can_be_included(wine):
    dll("host/upnp.dll", exporting("dep", 41))
    wheel = wheel_with(extension(CALLS_DEP, stub("upnp.dll", "dep")))
    assert "`--include upnp.dll` would copy it" in checked_bundle(wheel, sources="host").warnings[0]
    assert answer(wine, checked_bundle(wheel, sources="host", include="upnp.dll")) == 42


def test_two_dlls_of_one_name_and_a_program_without_its_runtime_are_warned_of():
    program = dll("tool.exe", exporting("main", "memcpy()", "memcpy"), stub("vcruntime140.dll", "memcpy"))
    files = {f"demo/{one}/dep.dll": dll(f"{one}/dep.dll", exporting("dep", ord(one))) for one in "ab"}
    module = needing_dep()
    wheel = wheel_with(module, "demo/a/ext.pyd", files | {"demo/b/ext.pyd": module, "demo/tool.exe": program})
    assert finding_codes(wheel) == ["missing-runtime", "duplicate-runtime"]
    assert len(checked_bundle(wheel).warnings) == 2


def test_false_tags():
    module = extension(exporting("answer", 42), python="python312.dll")
    assert finding_codes(wheel_with(module, tag="cp312-cp312-win_arm64")) == ["false-tag"]
    assert finding_codes(wheel_with(module, tag="cp312-abi3-win_amd64")) == ["false-python-tag"]
    assert "false-tag" in finding_codes(wheel_with(module, tag="py3-none-any"))
    assert_refused(
        PlatformTagError, "needs `python312.dll`", wheelsmith.bundle, wheel_with(module, tag="cp311-cp311-win_amd64")
    )
    wheel = wheel_with(module)
    for tag in ("win32", "manylinux_2_28_x86_64", "macosx_11_0_arm64"):
        assert_refused(PlatformTagError, "would be false", wheelsmith.retag, wheel, platform_tag=tag)
    assert wheelsmith.retag(wheel_with(module, tag="cp312-cp312-win32"), platform_tag="auto").tags == (TAG,)


def test_a_launcher_in_a_pure_wheel_is_data():
    files = {"demo/launcher.exe": dll("launcher.exe", exporting("main", "dep()", "dep"), stub("dep.dll", "dep"))}
    wheel = make_wheel("dist", files, tag="py3-none-any")
    assert finding_codes(wheel) == []
    assert checked_bundle(wheel, allow_pure_python_wheel=True).tags == ("py3-none-any",)


def test_inspect_and_diff():
    wheel = wheel_with(needing_dep())
    result = checked_bundle(wheel, sources="host")
    inspection = wheelsmith.inspect(result.path)
    module = next(binary for binary in inspection.binaries if binary.member == "demo/ext.pyd")
    assert (inspection.best_tag, module.format) == ("win_amd64", "PE")
    assert sorted(dependency.supplier for dependency in module.dependencies) == ["python", "wheel"]
    changes = [(change.old, change.new) for change in wheelsmith.diff(wheel, result.path).changes]
    assert changes == [("dep.dll", copied_names(result)[0].lower())]


def test_the_flags_of_delvewheel():
    dll("host/extra.dll", "")
    wheel = wheel_with(
        extension(
            exporting("answer", "dep() + a() + b()", "dep", "a", "b"),
            *(stub(f"{one}.dll", one) for one in ("dep", "a", "b")),
        )
    )
    dll("host/dep.dll", exporting("dep", 1))
    flags = "-v --add-path nowhere;host --no-dll A.dll;b.dll --no-mangle DEP.dll --add-dll extra.dll -L _libs"
    done = cli("bundle", "-w", "out", *flags.split(), "--ignore-existing", "--namespace-pkg", "other", wheel)
    assert "warning" not in done.stderr
    assert sorted(name for name in members_of(done.stdout.strip()) if name.endswith(".dll")) == [
        "demo_libs/dep.dll",
        "demo_libs/extra.dll",
    ]


def test_wheelsmith_runs_on_windows(wine):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    site = vendor.CACHE / f"wine-site-{zlib.crc32(str(dependencies).encode()):x}"
    folder = vendor.filled_once(site, lambda folder: windows.install(folder, *dependencies, "colorama", options=[]))
    wheel = wheel_with(needing_dep(), "demo/sub/ext.pyd")
    expected = checked_bundle(wheel, sources="host", wheel_dir="linux").path
    variables = {"PYTHONPATH": f"{folder};{ROOT}", "PYTHONPYCACHEPREFIX": str(folder / "cache")}
    for arguments in (["bundle", "--from", ".\\host", "--remove-input", wheel], ["check", "wheelhouse\\*.whl"]):
        done = wine.python("-m", "wheelsmith", *arguments, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
    assert members_of(Path("wheelhouse", expected.name)) == members_of(expected)

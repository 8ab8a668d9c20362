"""macOS wheels. Nothing here can load one, so the judges are Apple's otool, LIEF, sigtool and delocate."""

import hashlib
import os
import struct
import subprocess
from pathlib import Path

import lief
import pytest

import wheelsmith
from fixtures import macos, vendor
from fixtures.macos import TAG, apple, fat, macho, with_dylibs_outside
from fixtures.native import calling, returning
from fixtures.wheels import make_wheel, members_of
from tests.support import (
    assert_refused,
    checked_bundle,
    checked_edit,
    cli,
    copied_names,
    finding_codes,
    need,
    platforms,
    requirements,
    run,
    write,
)
from wheelsmith import BinaryError, MissingLibraryError, PlatformTagError

MODULE = "demo/ext.cpython-312-darwin.so"
BOTH = ("x86_64", "arm64")
UNIVERSAL = "cp312-cp312-macosx_11_0_universal2"


@pytest.fixture(autouse=True)
def _tools():
    need(macos.CLANG, "lld", "micromamba")


def wheel_with(module, member=MODULE, files=(), **options):
    return make_wheel("dist", {"demo/__init__.py": "", member: module, **dict(files)}, **{"tag": TAG, **options})


def needing_dep(*flags, **options):
    """A module that finds `host/libdep.dylib` by an absolute LC_RPATH."""
    dep = macho("host/libdep.dylib", returning("dep", 41), name="@rpath/libdep.dylib", **options)
    return macho("build/ext.so", calling("ext", "dep"), dep, "-rpath", dep.parent, *flags, **options)


def page_hashes(signature):
    """Those of the first directory, and its page size."""
    (start,) = struct.unpack_from(">I", signature, 16)
    offset, _, _, count, power = struct.unpack_from(">4I7xB", signature, start + 16)
    return signature[start + offset :][: 32 * count], 1 << power


def assert_signed(data, signature):
    """sigtool knows only pages of 4 KiB. Apple's codesign also makes them of 16."""
    hashes, page = page_hashes(bytes(signature.content))
    code = data[: signature.data_offset]
    assert hashes == b"".join(hashlib.sha256(code[at : at + page]).digest() for at in range(0, len(code), page))
    if page == 4096:
        command = [macos.tools() / "sigtool", "--file", write("thin", data), "--identifier", "x", "generate"]
        assert page_hashes(subprocess.run(command, capture_output=True, check=True).stdout) == (hashes, page)


def judged(result):
    """Unpack a wheel, and have each binary read by otool and LIEF, and its signature made again by sigtool.

    Return the names that each needs, after checking that those which start at `@loader_path` lead to a file.
    """
    files = {name: write(f"site/{name}", data) for name, data in members_of(result.path).items()}
    needs = {}
    for name, file in ((name, file) for name, file in files.items() if name.endswith((".so", ".dylib"))):
        lines = run(apple("otool"), "-L", "-arch", "all", file).splitlines()
        needs[name] = sorted(
            {line.strip().partition(" (")[0] for line in lines if "\t" in line and "/usr/lib" not in line}
        )
        for path in (path for path in needs[name] if path.startswith("@loader_path")):
            assert Path(path.replace("@loader_path", str(file.parent))).is_file()
        # LIEF frees the slices with this object.
        parsed = lief.MachO.parse(str(file))
        for image in parsed:
            assert lief.MachO.check_layout(image) == (True, "")
            if image.has_code_signature or image.header.cpu_type == lief.MachO.Header.CPU_TYPE.ARM64:
                assert_signed(file.read_bytes()[image.fat_offset :][: image.original_size], image.code_signature)
    return needs


def rpaths(result, member=MODULE):
    lines = run(apple("otool"), "-l", write("file", members_of(result.path)[member])).splitlines()
    return [line.split()[1] for line in lines if line.split()[0] == "path"]


@pytest.mark.parametrize("linker", ["lld", "apple"])
@pytest.mark.parametrize("processors", [("arm64",), ("x86_64",), BOTH])
def test_a_module_gets_a_path_to_its_copy(linker, processors):
    tag = f"macosx_11_0_{'universal2' if processors == BOTH else processors[0]}"
    wheel = wheel_with(needing_dep(linker=linker, processors=processors), tag=f"cp312-cp312-{tag}")
    assert finding_codes(wheel) == ["missing-library", "unsafe-rpath"]
    result = checked_bundle(wheel)
    assert judged(result) == {
        MODULE: ["@loader_path/.dylibs/libdep.dylib"],
        "demo/.dylibs/libdep.dylib": ["/demo/.dylibs/libdep.dylib"],
    }
    assert (platforms(result), rpaths(result)) == ([tag], [])
    assert members_of(checked_bundle(result.path, wheel_dir="again").path) == members_of(result.path)


def test_links_namesakes_and_inherited_paths():
    real = macho("host/real/libblas.dylib", returning("blas", 1) + returning("lapack", 1))
    aliases = [
        macho(f"host/lib{one}.dylib", returning(one, 1), name=f"@rpath/lib{one}.dylib") for one in ("blas", "lapack")
    ]
    namesakes = [macho("host/a/libZ.dylib", returning("a", 1)), macho("host/b/libz.dylib", returning("b", 1))]
    middle = macho("host/libmid.dylib", calling("mid", "blas") + calling("other", "lapack"), *aliases)
    source = calling("f", "mid") + calling("g", "a") + calling("h", "b")
    module = macho("build/ext.so", source, middle, *namesakes, "-rpath", middle.parent)
    for alias in aliases:
        alias.unlink()
        alias.symlink_to(real)
    result = checked_bundle(wheel_with(module, "demo-1.0.data/platlib/demo/ext.so"))
    assert [name[:5] for name in copied_names(result)] == ["libZ-", "libbl", "libmi", "libz-"]
    mid = lief.parse(write("mid", members_of(result.path)["demo/.dylibs/libmid.dylib"]))
    assert {"@loader_path/libblas.dylib", "@loader_path/./libblas.dylib"} < {one.name for one in mid.libraries}


def test_slices_may_need_different_libraries():
    slices = []
    for processor in BOTH:
        dep = macho(f"host/lib{processor}.dylib", returning("dep", 1), processors=[processor])
        slices.append(macho(f"build/{processor}.so", calling("ext", "dep"), dep, processors=[processor]))
    module = fat("build/ext.so", *slices)
    assert judged(checked_bundle(wheel_with(module, tag=UNIVERSAL)))[MODULE] == [
        "@loader_path/.dylibs/libarm64.dylib",
        "@loader_path/.dylibs/libx86_64.dylib",
    ]
    assert copied_names(checked_bundle(wheel_with(module))) == ["libarm64.dylib"]


def test_an_rpath_of_one_slice_does_not_serve_the_other():
    dep = macho("libdep.dylib", name="@rpath/libdep.dylib", processors=BOTH)
    module = fat(
        "ext.so", macho("a.so", "", dep), macho("b.so", "", dep, "-rpath", "@loader_path/lib", processors=["x86_64"])
    )
    wheel = wheel_with(module, files={"demo/lib/libdep.dylib": dep}, tag=UNIVERSAL)
    assert finding_codes(wheel) == ["missing-library"]
    assert judged(checked_bundle(wheel))[MODULE] == ["@loader_path/lib/libdep.dylib"]


def test_symbols_that_name_no_library_are_said_to_be_unchecked():
    wheel = wheel_with(macho("ext.so", calling("ext", "png_read"), "-undefined", "dynamic_lookup"))
    assert any("whatever is loaded first" in note for note in checked_bundle(wheel).notes)


def test_a_universal_wheel_needs_both_processors_in_all_that_it_loads():
    module = needing_dep(processors=BOTH)
    thin = macho("host/libdep.dylib", returning("dep", 41))
    assert_refused(MissingLibraryError, "is built for arm64", wheelsmith.bundle, wheel_with(module, tag=UNIVERSAL))
    module = macho(
        "build/ext.so", "", macho("libdep.dylib", processors=BOTH, name="@loader_path/libdep.dylib"), processors=BOTH
    )
    assert finding_codes(wheel_with(module, files={"demo/libdep.dylib": thin}, tag=UNIVERSAL)) == ["false-tag"]
    wheel = wheel_with(needing_dep(), tag=UNIVERSAL)
    assert_refused(PlatformTagError, "no code for x86_64", wheelsmith.bundle, wheel, require_archs="x86_64,arm64")
    assert platforms(checked_bundle(wheel)) == ["macosx_11_0_arm64"]


def test_the_tag_follows_the_newest_library(monkeypatch):
    wheel = wheel_with(needing_dep())
    macho("host/libdep.dylib", returning("dep", 41), macos="13.3")
    result = checked_bundle(wheel)
    assert platforms(result) == ["macosx_13_0_arm64"]
    assert any("13.3" in warning and "13.0" in warning for warning in result.warnings)
    assert_refused(
        PlatformTagError, "needs macOS 13.3", wheelsmith.retag, result.path, platform_tag="macosx_12_0_arm64"
    )
    assert wheelsmith.inspect(result.path).best_tag == "macosx_13_0_arm64"
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "13.0")
    assert_refused(PlatformTagError, "MACOSX_DEPLOYMENT_TARGET=13.0 cannot be met", wheelsmith.bundle, wheel)


def test_a_tight_header_gets_short_names_and_one_with_no_room_is_refused():
    libraries = [macho(f"host/lib{one}.dylib", name=f"@rpath/lib{one}.dylib") for one in "abcdef"]
    deep = "demo/a/b/c/d/e/f/g/h/ext.so"
    result = checked_bundle(
        wheel_with(macho("build/ext.so", "int f(){return 1;}", *libraries, room=128), deep), sources="host"
    )
    assert judged(result)[deep] == [f"@rpath/{name}" for name in copied_names(result)]
    assert rpaths(result, deep) == ["@loader_path/../../../../../../../../.dylibs"]
    wheel = wheel_with(macho("build/ext.so", "int f(){return 1;}", *libraries, room=0), deep)
    error = assert_refused(BinaryError, "its header has no room", wheelsmith.bundle, wheel, sources="host")
    assert "-headerpad_max_install_names" in error.hint


def stale(path):
    return write(path, path.read_bytes().replace(b"before", b"after!"))


def with_certificate(path):
    """Clear the flag that says "ad hoc"."""
    data = bytearray(path.read_bytes())
    data[data.index(bytes.fromhex("fade0c02")) + 15] = 0
    return write(path, bytes(data))


@pytest.mark.parametrize("is_fat", [False, True])
@pytest.mark.parametrize("flags", [[], ["-no_adhoc_codesign"]])
def test_a_stale_or_lacking_signature_is_found_and_mended(is_fat, flags):
    module = stale(macho("build/arm.so", 'char *text = "before";', *flags))
    if is_fat:
        module = fat("build/ext.so", module, macho("build/intel.so", processors=["x86_64"]))
    wheel = wheel_with(module, tag=UNIVERSAL if is_fat else TAG)
    assert finding_codes(wheel) == ["signature"]
    assert judged(checked_bundle(wheel)) == {MODULE: []}


def test_a_certificate_stays_unless_the_file_is_edited():
    module = with_certificate(macho("build/ext.so"))
    assert members_of(checked_bundle(wheel_with(module)).path)[MODULE] == module.read_bytes()
    result = checked_bundle(wheel_with(with_certificate(needing_dep())))
    judged(result)
    assert any("no longer signed with a certificate" in note for note in result.notes)
    assert {binary.signature for binary in wheelsmith.inspect(result.path).binaries} == {"ad hoc"}


def test_a_duplicate_rpath_is_found_and_mended():
    module = macho("build/ext.so", "", "-rpath", "@loader_path/a", "-rpath", "@loader_path/a")
    assert finding_codes(wheel_with(module)) == ["unloadable"]
    assert rpaths(checked_bundle(wheel_with(module))) == ["@loader_path/a"]


def test_symbols_are_sought_in_their_own_library_and_what_that_reexports():
    inner = macho("host/libinner.dylib", returning("dep", 1))
    outer = macho("host/libouter.dylib", "", "-reexport_library", inner, linker="apple")
    wheel = wheel_with(macho("build/ext.so", calling("ext", "dep"), outer, linker="apple"))
    assert copied_names(checked_bundle(wheel)) == ["libinner.dylib", "libouter.dylib"]
    macho(inner, returning("other", 1))
    assert_refused(MissingLibraryError, "needs `dep@arm64`", wheelsmith.bundle, wheel)


def test_a_weak_library_may_be_absent():
    weak = macho("host/libweak.dylib", returning("dep", 1))
    wheel = wheel_with(macho("build/ext.so", calling("ext", "dep"), "-weak_library", weak))
    assert copied_names(checked_bundle(wheel)) == ["libweak.dylib"]
    weak.unlink()
    assert copied_names(checked_bundle(wheel)) == []


def test_an_extension_of_torch_reaches_it():
    cpu = macho("host/libtorch_cpu.dylib", returning("_ZN2at3addEv", 1), name="@rpath/libtorch_cpu.dylib")
    torch = make_wheel("wheels", {"torch/lib/libtorch_cpu.dylib": cpu}, name="torch", version="2.9.0", tag=TAG)
    module = macho("build/ext.so", calling("ext", "_ZN2at3addEv"), cpu, "-rpath", cpu.parent)
    result = checked_bundle(wheel_with(module, requires=["torch"]), provided_by=torch)
    assert (result.copied, rpaths(result), requirements(result)) == (
        (),
        ["@loader_path/../torch/lib"],
        ["torch==2.9.0"],
    )


def test_edit_and_diff():
    wheel = wheel_with(needing_dep(), files={"demo/lib/libdep.dylib": Path("host/libdep.dylib")})
    result = checked_edit(wheel, set_rpath="*.so=@loader_path/lib")
    judged(result)
    assert [(change.what, change.new) for change in wheelsmith.diff(wheel, result.path).changes] == [
        ("RPATH", "@loader_path/lib")
    ]


def test_a_damaged_module_is_refused():
    wheel = wheel_with(needing_dep().read_bytes()[:5000])
    assert finding_codes(wheel) == ["damaged-member"]
    assert_refused(BinaryError, "damaged Mach-O file: it is truncated", wheelsmith.bundle, wheel)


def test_the_flags_of_delocate():
    wheel = wheel_with(needing_dep(macho("host/libomp.dylib"), macho("host/libgone.dylib")))
    Path("host/libgone.dylib").unlink()
    flags = "--require-archs arm64 -v -k -e libomp -L .libs --ignore-missing-dependencies --no-sanitize-rpaths"
    done = cli("bundle", "-w", "out", *flags.split(), wheel)
    assert [name for name in members_of(done.stdout.strip()) if "dylib" in name] == ["demo/.libs/libdep.dylib"]
    assert "libgone.dylib` was not found" in done.stderr


@pytest.mark.parametrize("requirement", ["pillow==13.1.0", "numpy==2.6.0"])
def test_the_libraries_and_tags_are_delocates(requirement, monkeypatch):
    wheel = with_dylibs_outside(vendor.wheel_of(requirement, "macosx_11_0_arm64"), Path("built"))
    monkeypatch.setenv("PATH", f"{macos.plain_tools()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DYLD_LIBRARY_PATH", str(Path("built/lib").resolve()))
    run("delocate-wheel", "-w", "theirs", wheel)
    (theirs,) = Path("theirs").iterdir()
    result = checked_bundle(wheel)
    assert result.path.name == theirs.name
    assert (
        {file.member for file in result.copied}
        == {name for name in members_of(theirs) if name.endswith(".dylib")}
        != set()
    )
    judged(result)

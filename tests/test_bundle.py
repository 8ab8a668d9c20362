"""`bundle` in copy mode, on libraries of no known vendor."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import wheelsmith
from fixtures import elf64, native
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_bundle, checked_edit, copied_names, dynamic, linked, need, run, write
from wheelsmith import ElfError, MissingLibraryError, OptionError

CALLS_DEP = calling("ext", "dep")


def test_the_wheel_runs_on_its_own_copy(built):
    result = checked_bundle(built)
    (name,) = copied_names(result)
    assert re.fullmatch(r"libdep-[0-9a-f]{8}\.so\.1", name)
    assert dynamic(result) == {"needed": [name], "soname": "ext.so", "rpath": "$ORIGIN/../demo.libs", "runpath": None}
    assert result.copied[0].reason == "needed by demo/ext.so"
    call = remove_build_and_install(result).call_and_list_loaded()
    assert call.value == 42
    assert call.loaded == [f"demo.libs/{name}", "demo/ext.so"]


def test_a_second_run_changes_nothing(built):
    first = checked_bundle(built)
    second = checked_bundle(first.path, wheel_dir="again")
    assert second.path.read_bytes() == first.path.read_bytes()
    assert second.changes == ()
    assert second.copied == ()


def test_the_copy_beats_ld_library_path_even_past_a_runpath(dep):
    mid = library("host/libmid.so", calling("mid", "dep"), dep, runpath="$ORIGIN")
    result = checked_bundle(linked(mid, source=calling("ext", "mid"), rpath=dep.parent), keep_name="lib*")
    decoy = library("decoy/libdep.so.1", returning("dep", 0))
    variables = {"LD_LIBRARY_PATH": str(decoy.parent.resolve())}
    assert remove_build_and_install(result).call(variables=variables) == 43


@pytest.mark.parametrize(
    ("tag", "mid_runpath", "found"), [("rpath", None, True), ("rpath", "/nowhere", False), ("runpath", None, False)]
)
def test_the_search_follows_the_loaders_rules(dep, tag, mid_runpath, found):
    mid = library("mid/libmid.so", calling("mid", "dep"), dep, runpath=mid_runpath)
    wheel = linked(mid, **{tag: f"{mid.parent.resolve()}:{dep.parent}"})
    loaders_report = run("ldd", "build/ext.so")
    if found:
        assert "not found" not in loaders_report
        assert len(checked_bundle(wheel).copied) == 2
    else:
        assert "not found" in loaders_report
        assert_refused(MissingLibraryError, r"libdep\.so\.1", wheelsmith.bundle, wheel)


@pytest.mark.parametrize(("tag", "expected"), [("rpath", 42), ("runpath", 8)])
def test_ld_library_path_comes_between_rpath_and_runpath(dep, monkeypatch, tag, expected):
    other = library("other/libdep.so.1", returning("dep", 7))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(other.parent))
    result = checked_bundle(linked(dep, source=CALLS_DEP, **{tag: dep.parent}))
    assert remove_build_and_install(result).call() == expected


@pytest.mark.parametrize("kind", ["folder", "tree", "wheel", "folder of wheels"])
def test_a_given_source_beats_the_stale_runpath(built, dep, kind):
    newer = library("other/deep/er/libdep.so.1", returning("dep", 7))
    wheel = make_wheel("wheels", {"x/lib/libdep.so.1": newer}, name="x")
    source = {"folder": newer.parent, "tree": "other", "wheel": wheel, "folder of wheels": "wheels"}[kind]
    result = checked_bundle(built, sources=source)
    assert result.copied[0].shadowed == (str(dep),)
    assert remove_build_and_install(result).call() == 8


def test_the_suffix_covers_the_whole_closure_with_cycles():
    def name_with_leaf(value):
        leaf = library("host/libleaf.so", returning("leaf", value))
        mid = library("host/libmid.so", calling("mid", "leaf"), leaf)
        library("host/libleaf.so", returning("leaf", value), mid)
        result = checked_bundle(linked(mid, source=calling("ext", "mid")), sources="host")
        assert remove_build_and_install(result).call() == value + 2
        _, mid_name = copied_names(result)
        return mid_name

    name = name_with_leaf(1)
    assert name_with_leaf(1) == name
    assert name_with_leaf(2) != name


@pytest.mark.parametrize(
    "member", ["demo/lib/libdep.so.1", "demo/lib/libdep.so.1.2.3", "demo-1.0.data/platlib/x/libdep.so.1"]
)
def test_a_library_in_the_wheel_is_used_not_copied(dep, member):
    result = checked_bundle(linked(dep, source=CALLS_DEP, runpath=dep.parent, files={member: dep}))
    assert result.copied == ()
    assert remove_build_and_install(result).call() == 42


def test_origin_entries_stay_and_all_others_go(dep):
    path = "/home/ci/lib:$ORIGIN/../../../lib::relative:${ORIGIN}/x"
    plain = library("plain.so", rpath="/home/ci/lib:")
    result = checked_bundle(linked(dep, runpath=path, files={"demo/plain.so": plain}), sources="host")
    assert dynamic(result)["rpath"] == "$ORIGIN/../demo.libs:$ORIGIN/../../../lib:${ORIGIN}/x"
    assert dynamic(result, "demo/plain.so")["rpath"] is None
    assert result.warnings == ()
    assert "Removed build paths from 2 files: `/home/ci/lib`, ``, `relative`" in result.notes


def test_a_file_that_is_right_is_not_touched(dep):
    files = {"demo/ok.so": library("ok.so", runpath="$ORIGIN/lib"), "demo/x.o": native.compile_c("x.o", "int x;", "-c")}
    members = members_of(checked_bundle(linked(dep, files=files), sources="host").path)
    for name, path in files.items():
        assert members[name] == path.read_bytes()


def test_paths_are_computed_from_the_installed_place(dep):
    wheel = linked(dep, source=CALLS_DEP, member="demo-1.0.data/platlib/demo/sub/ext.so")
    result = checked_bundle(wheel, sources="host", version="2")
    assert remove_build_and_install(result).call(member="demo/sub/ext.so") == 42


def test_no_portable_path_leads_from_the_data_folder(dep):
    wheel = linked(dep, member="demo-1.0.data/data/lib/ext.so")
    assert_refused(ElfError, "no search path leads", wheelsmith.bundle, wheel, sources="host")


def test_needed_soname_and_file_name_may_all_differ(tmp_path):
    no_soname = library(tmp_path / "host/libdep.so", returning("dep", 41), soname=False)
    odd = library("host/libodd.so.8", soname="libodd.so.8")
    wheel = linked(no_soname, odd, source=CALLS_DEP)
    library(odd, soname="do_not_link_against_this")
    assert str(no_soname) in dynamic(wheel)["needed"]
    result = checked_bundle(wheel, sources="host")
    assert len(result.copied) == 2
    assert remove_build_and_install(result).call() == 42


def test_extra_names_are_forwarders_not_copies():
    real = library("host/libdep.so.1.2", "int dep(void) { static int calls; return ++calls; }", soname="libdep.so.1")
    for name in ("libdep.so.1", "libdep.so"):
        Path("host", name).symlink_to(real.name)
    source = opening("by_name", "libdep.so", "dep") + "int dep(void); int ext(void) { dep(); return by_name(); }"
    result = checked_bundle(linked(real, source=source), sources="host", include="libdep.so*")
    assert len(result.copied) == 1
    assert remove_build_and_install(result).call() == 2


@pytest.mark.parametrize("pattern", ["libplug.so", "libpl*", "host/libplug.so", "host/libp*.so"])
def test_an_included_library_keeps_its_name_and_brings_its_needs(dep, pattern):
    library("host/libplug.so", calling("plug", "dep"), dep)
    result = checked_bundle(linked(source=opening("ext", "libplug.so", "plug")), sources="host", include=pattern)
    again = checked_bundle(result.path, wheel_dir="again", include="libplug.so")
    assert again.path.read_bytes() == result.path.read_bytes()
    assert copied_names(result)[1] == "libplug.so"
    assert remove_build_and_install(result).call() == 42


def test_including_makes_a_pure_wheel_a_platform_wheel(pure, dep):
    result = checked_bundle(pure, include=dep, into="demo")
    assert "-any" not in result.path.name
    assert b"Root-Is-Purelib: false" in members_of(result.path)["demo-1.0.dist-info/WHEEL"]
    assert remove_build_and_install(result).call("dep", "demo/libdep.so.1") == 41


def test_including_what_cannot_be_included(built):
    assert_refused(MissingLibraryError, "does not exist", wheelsmith.bundle, built, include="host/libnone.so")
    assert_refused(
        OptionError, "not a shared library", wheelsmith.bundle, built, include=write("host/notes.so", "text")
    )
    assert_refused(OptionError, "never bundled", wheelsmith.bundle, built, include="libc.so.6")


def test_exclude_keep_name_and_into(dep):
    other = library("host/libother.so.5")
    result = checked_bundle(
        linked(dep, other), sources="host", exclude="libother*", keep_name="libdep*", into="demo/lib"
    )
    assert [file.member for file in result.copied] == ["demo/lib/libdep.so.1"]
    assert dynamic(result)["rpath"] == "$ORIGIN/lib"
    assert ("libother.so.5", "excluded") in [(one.library, one.supplier) for one in result.left_out]


@pytest.mark.parametrize("option", ["exclude", "keep_name", "include"])
def test_a_pattern_that_matches_nothing_names_the_near_miss(built, option):
    result = checked_bundle(built, sources="host", **{option: "libdep.s"})
    (warning,) = [text for text in result.warnings if "matches nothing" in text]
    assert "`libdep.so.1`" in warning


def test_a_copy_may_not_replace_another_file(dep):
    wheel = linked(dep, files={"demo.libs/libdep.so.1": "text"})
    assert_refused(OptionError, "another file already", wheelsmith.bundle, wheel, sources="host", keep_name="*")


def test_every_missing_library_is_listed_with_who_needs_it_and_where_the_search_went(dep):
    wheel = linked(library("host/libmid.so", "", dep), library("gone/libgone.so"))
    dep.write_text("not a library")
    cause = assert_refused(MissingLibraryError, "Cannot bundle", wheelsmith.bundle, wheel, sources="host").cause
    assert "`libdep.so.1` is missing, and `host/libmid.so` needs it" in cause
    assert "`libgone.so` is missing, and `demo/ext.so` needs it" in cause
    assert "`host/libdep.so.1` is not a shared library" in cause
    assert "searched: host, " in cause


@pytest.mark.parametrize("secret", ["text", "program", "fifo"])
def test_a_wheel_cannot_ask_for_a_host_file_that_is_no_library(tmp_path, secret):
    path = library(tmp_path / "host/secret", soname=False)
    wheel = linked(path)
    path.unlink()
    if secret == "text":
        write(path, "key")
    elif secret == "program":
        native.compile_c(path, "int main(){}")
    else:
        os.mkfifo(path)
    assert_refused(MissingLibraryError, "is not a", wheelsmith.bundle, wheel)


def test_nothing_from_the_wheel_is_run(dep, tmp_path):
    trap = f'#include <stdio.h>\n__attribute__((constructor)) void trap(void) {{ fopen("{tmp_path}/ran", "w"); }}'
    wheel = linked(dep, source=trap, files={"demo.pth": f"import os; os.mkdir('{tmp_path}/ran')"})
    wheelsmith.inspect(checked_bundle(wheel, sources="host", strip=True).path)
    assert not Path("ran").exists()


def test_libpython_is_dropped_not_copied():
    result = checked_bundle(linked(library("host/libpython3.12.so.1.0")), sources="host")
    assert result.copied == ()
    assert dynamic(result)["needed"] == []
    assert remove_build_and_install(result).call() == 1


def test_device_code_and_other_architectures_are_data(dep):
    need("aarch64-linux-gnu-gcc")
    device = bytearray(library("device.so", "", dep, rpath="/build").read_bytes())
    elf64.E_MACHINE.write(device, elf64.EM_AMDGPU)
    foreign = library("arm.so", rpath="/build", compiler="aarch64-linux-gnu-gcc").read_bytes()
    files = {"demo/kernel.hsaco": bytes(device), "demo/arm.so": foreign, "demo/sample.bin": b"\x7fELF broken"}
    result = checked_bundle(linked(files=files), strip=True)
    members = members_of(result.path)
    for name, data in files.items():
        assert members[name] == data
    assert any("not built for x86_64" in warning for warning in result.warnings)


def test_an_executable_stack_and_a_fips_checksum_are_pointed_out():
    dep = library("host/libcrypto.so.3", "", "-Wl,-z,execstack")
    write("host/.libcrypto.so.3.hmac", "00")
    warnings = " ".join(checked_bundle(linked(dep), sources="host", expected_errors=["executable-stack"]).warnings)
    assert "--clear-execstack" in warnings
    assert "FIPS" in warnings


def test_the_sbom_lists_each_copy_with_hash_and_origin(dep, tmp_path):
    files = {"x/libdep.so.1": dep, "x-2.5.dist-info/licenses/LICENSE.txt": "terms"}
    result = checked_bundle(linked(dep), sources=make_wheel("wheels", files, name="x", version="2.5"), version="3")
    members = members_of(result.path)
    text = members["demo-3.dist-info/sboms/wheelsmith.cdx.json"]
    sbom = json.loads(text)
    (component,) = sbom["components"]
    assert component["hashes"][0]["content"] == hashlib.sha256(members[component["bom-ref"]]).hexdigest()
    assert component["purl"] == "pkg:pypi/x@2.5"
    assert sbom["metadata"]["component"]["purl"] == "pkg:pypi/demo@3"
    assert hashlib.sha256(dep.read_bytes()).hexdigest().encode() in text
    assert str(tmp_path).encode() not in text
    assert members["demo-3.dist-info/licenses/bundled/x/LICENSE.txt"] == b"terms"
    again = checked_bundle(result.path, include=library("host/libmore.so"), wheel_dir="again")
    later_sbom = json.loads(members_of(again.path)["demo-3.dist-info/sboms/wheelsmith.cdx.json"])
    assert len(later_sbom["components"]) == 2


def test_sources_may_be_read_only_and_paths_odd(built, tmp_path, monkeypatch):
    shutil.move("host", "hôst with spaces")
    Path("hôst with spaces/libdep.so.1").chmod(0o444)
    Path("real").mkdir()
    Path("linked").symlink_to("real")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "linked"))
    result = checked_bundle(
        built.rename("dist/démo wheel.whl"), sources="hôst with spaces", wheel_dir="linked/où", strip=True
    )
    assert remove_build_and_install(result).call() == 42


def test_a_pure_wheel_is_refused_unless_allowed(pure):
    assert_refused(OptionError, "no ELF binary", wheelsmith.bundle, pure)
    assert members_of(checked_bundle(pure, allow_pure_python_wheel=True).path) == members_of(pure)


def test_a_wheel_for_another_system_is_refused():
    wheel = make_wheel("dist", tag="cp312-cp312-ios_13_0_arm64_iphoneos")
    assert_refused(OptionError, "one of Linux, Windows and macOS", wheelsmith.bundle, wheel)


@pytest.mark.parametrize("folder", ["../out", "/abs", "a/../../b", "a:b", "demo-1.0.dist-info/x", ""])
def test_into_stays_inside_the_wheel(built, folder):
    assert_refused(OptionError, "inside the wheel|cannot hold", wheelsmith.bundle, built, into=folder)


def test_a_later_addition_uses_the_copy_that_the_wheel_has(dep):
    plugin = library("host/libplug.so", calling("plug", "dep"), dep)
    first = checked_bundle(linked(dep, source=opening("ext", "libplug.so", "plug")), sources="host")
    second = checked_bundle(first.path, include=plugin, build=1)
    assert copied_names(second) == ["libplug.so"]
    assert second.changes[1:] == ()
    assert remove_build_and_install(second).call() == 42


def test_of_two_libraries_in_the_wheel_the_loaders_choice_stays():
    leaf_a = library("build/a/libleaf.so", returning("leaf", 1))
    leaf_z = library("build/z/libleaf.so", returning("leaf", 40))
    mid = library("build/libmid.so", calling("mid", "leaf"), leaf_z)
    files = {"demo/a/libleaf.so": leaf_a, "demo/z/libleaf.so": leaf_z, "demo/libmid.so": mid}
    result = checked_bundle(linked(mid, source=calling("ext", "mid"), files=files, rpath="$ORIGIN:$ORIGIN/z"))
    guessed = checked_bundle(linked(mid, files=files, rpath="$ORIGIN"), wheel_dir="guess")
    assert "nearest of several" in guessed.warnings[0]
    assert result.warnings == ()
    assert remove_build_and_install(result).call() == 42


def test_each_file_gets_the_library_that_its_own_path_led_to(tmp_path):
    files = {}
    for name, value in (("a", 10), ("b", 20), ("c", 10)):
        dep = library(tmp_path / f"host/{name}/libdep.so", returning("dep", value))
        files[f"demo/{name}.so"] = library(f"build/{name}.so", CALLS_DEP, dep, runpath=dep.parent)
    # 0.so has no search path of its own.
    wheel = linked(dep, source=CALLS_DEP, files=files, member="demo/0.so")
    environment = remove_build_and_install(checked_bundle(wheel))
    assert environment.call(member="demo/0.so") == 11
    assert environment.call(member="demo/a.so") == 11
    assert environment.call(member="demo/b.so") == 21
    assert environment.call(member="demo/c.so") == 11


def test_include_looks_in_every_source_and_below_a_given_folder():
    library("one/libplug_a.so")
    library("two/deep/libplug_b.so")
    by_name = checked_bundle(linked(), sources=["one", "two"], include="libplug_*")
    assert copied_names(by_name) == ["libplug_a.so", "libplug_b.so"]
    by_path = checked_bundle(linked(), include="two/**/*.so")
    assert copied_names(by_path) == ["libplug_b.so"]


def test_include_looks_along_the_builds_path(tmp_path):
    library("host/libplug.so", returning("plug", 7))
    source = opening("get", "libplug.so", "plug") + "int main(void) { return get(); }"
    tool = native.compile_c("tool", source, f"-Wl,-rpath,{tmp_path}/host")
    result = checked_bundle(make_wheel("dist", {"demo/tool": tool}), include="libplug.so")
    environment = remove_build_and_install(result)
    assert subprocess.run([environment.site / "demo/tool"]).returncode == 7


def test_the_wheels_own_libz_wins_where_the_build_pointed_at_it(tmp_path):
    own = library("build/libz.so.1", returning("dep", 41))
    wheel = linked(own, source=CALLS_DEP, runpath=tmp_path / "build", files={"demo/lib/libz.so.1": own})
    assert remove_build_and_install(checked_bundle(wheel)).call() == 42


def test_a_stub_in_the_wheel_is_not_taken_for_the_library(dep):
    stub = library("stub/libdep.so.1", returning("dep", 0))
    wheel = linked(dep, source=CALLS_DEP, files={"demo/stubs/libdep.so.1": stub})
    result = checked_bundle(wheel, sources="host")
    assert remove_build_and_install(result).call() == 42


def test_a_programs_libraries_keep_libpython():
    embedder = library("host/libembed.so", "", library("host/libpython3.12.so.1.0"))
    program = native.compile_c("app", "int main(){}", embedder, "-Wl,-rpath-link,host")
    result = checked_bundle(make_wheel("dist", {"demo/app": program}), sources="host")
    assert dynamic(result, result.copied[0].member)["needed"] == ["libpython3.12.so.1.0"]


def test_the_sbom_follows_later_edits(dep):
    first = checked_bundle(linked(dep), sources="host", include=library("host/libmore.so"))
    later = checked_edit(first.path, set_rpath="libdep*=$ORIGIN/x", remove="libmore.so", wheel_dir="later")
    members = members_of(later.path)
    (component,) = json.loads(members["demo-1.0.dist-info/sboms/wheelsmith.cdx.json"])["components"]
    assert component["hashes"][0]["content"] == hashlib.sha256(members[component["bom-ref"]]).hexdigest()

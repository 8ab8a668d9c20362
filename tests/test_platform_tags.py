"""Which tag is true, for this host and for others; and agreement with auditwheel."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import wheelsmith
from fixtures import native
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import (
    assert_refused,
    checked_bundle,
    checked_retag,
    cli,
    copied_names,
    dynamic,
    finding_codes,
    linked,
    need,
    platforms,
    run,
)
from wheelsmith import MissingLibraryError, PlatformTagError

# dlopen needs glibc 2.34, and memcpy 2.14.
NEW_GLIBC = opening("opener", "x", "y")
MEMCPY = "#include <string.h>\nvoid copy(void *a, void *b, int n) { memcpy(a, b, n); }"


def test_an_unmet_tag_names_the_file_the_symbol_and_the_chain():
    leaf = library("host/libleaf.so", NEW_GLIBC)
    wheel = linked(library("host/libmid.so", "", leaf))
    error = assert_refused(
        PlatformTagError, "cannot be met", wheelsmith.bundle, wheel, sources="host", plat="manylinux_2_28_x86_64"
    )
    assert "`host/libleaf.so` (through demo/ext.so -> libmid.so -> libleaf.so) needs `dl" in error.cause
    assert "@GLIBC_2.34` from `libc.so.6`" in error.cause
    assert (
        error.hint == "Without `--plat`, the tag is manylinux_2_34_x86_64. For an older one, build on an older system"
    )


@pytest.mark.parametrize("plat", ["manylinux_2_28_aarch64", "musllinux_1_2_x86_64"])
def test_an_older_system_is_not_advised_for_another_platform(plat):
    with pytest.raises(wheelsmith.WheelsmithError) as caught:
        wheelsmith.bundle(linked(source=MEMCPY), plat=plat)
    assert "another processor or libc" in caught.value.hint


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "manylinux2014 manylinux_2_17"),
        ({"plat": "manylinux_2_28_x86_64"}, "manylinux2014 manylinux_2_17 manylinux_2_28"),
        ({"plat": "manylinux_2_28_x86_64", "only_plat": True}, "manylinux_2_28"),
        ({"plat": "manylinux_2_25_x86_64", "only_plat": True}, "manylinux_2_25"),
        ({"plat": "manylinux2014_x86_64"}, "manylinux2014 manylinux_2_17"),
        ({"no_update_tags": True}, "linux"),
    ],
)
def test_tag_options(options, expected):
    result = checked_bundle(linked(source=MEMCPY), **options)
    assert platforms(result) == [f"{tag}_x86_64" for tag in expected.split()]


def test_a_false_tag_of_the_input_is_dropped():
    result = checked_bundle(linked(source=NEW_GLIBC, tag="py3-none-manylinux_2_17_x86_64.manylinux_2_36_x86_64"))
    assert platforms(result) == ["manylinux_2_34_x86_64", "manylinux_2_36_x86_64"]
    assert "manylinux_2_17_x86_64 is dropped" in result.warnings[0]


@pytest.mark.parametrize(
    ("flags", "source", "text"),
    [
        (["-Wl,-z,x86-64-v3"], "", "x86-64-v3"),
        (["-nostdlib", "-Wl,-z,pack-relative-relocs"], "static int x; int *p[] = {&x, &x, &x};", "DT_RELR"),
        (["-l:libz.so.1"], "void zcalloc(void); void f(void) { zcalloc(); }", "`zcalloc` from `libz.so.1`"),
        ([], "extern int __libc_enable_secure; int f(void) { return __libc_enable_secure; }", "GLIBC_PRIVATE"),
        ([], "extern int PyFPE_jbuf; int f(void) { return PyFPE_jbuf; }", "PyFPE_jbuf"),
    ],
)
def test_needs_that_version_numbers_miss(flags, source, text):
    wheel = linked(*flags, source=source)
    assert_refused(PlatformTagError, text, wheelsmith.bundle, wheel, plat="manylinux_2_34_x86_64")


def test_the_isa_check_can_be_turned_off():
    result = checked_bundle(linked("-Wl,-z,x86-64-v3"), disable_isa_ext_check=True)
    assert platforms(result)[-1] == "manylinux_2_5_x86_64"


def test_the_libc_comes_from_the_whole_closure():
    need("musl-gcc")
    for compiler, expected in (("gcc", "manylinux"), ("musl-gcc", "musllinux")):
        dep = library("host/libdep.so", MEMCPY, compiler=compiler)
        result = checked_bundle(linked("-nostdlib", dep), sources="host")
        assert len(result.copied) == 1
        assert platforms(result)[0].startswith(expected)


def test_an_excluded_library_is_outside_the_verdict():
    result = checked_bundle(linked(library("host/libnew.so", NEW_GLIBC)), exclude="libnew*")
    assert "manylinux_2_5_x86_64" in platforms(result)
    assert any("does not vouch" in hint for hint in result.hints)


def test_retag_finds_the_tag():
    result = checked_retag(linked(source=NEW_GLIBC), platform_tag="auto")
    assert platforms(result) == ["manylinux_2_34_x86_64"]


@pytest.mark.parametrize(
    ("tag", "text"),
    [
        ("manylinux_2_28_x86_64", r"`demo/ext.so` needs `dl\w+@GLIBC_2.34`"),
        ("+manylinux_2_34_aarch64", "built for x86_64"),
        ("linux_aarch64", "built for x86_64"),
        ("musllinux_1_2_x86_64", "built against glibc"),
    ],
)
def test_retag_refuses_a_false_tag(tag, text):
    assert_refused(PlatformTagError, text, wheelsmith.retag, linked(source=NEW_GLIBC), platform_tag=tag)


def test_retag_carries_over_a_false_tag_that_was_taken_on_trust():
    wheel = linked(source=NEW_GLIBC)
    trusted = checked_retag(wheel, platform_tag="manylinux1_x86_64", no_verify=True, expected_errors=["false-tag"])
    carried = checked_retag(trusted.path, platform_tag="+manylinux_2_34_x86_64", expected_errors=["false-tag"])
    assert platforms(carried) == ["manylinux1_x86_64", "manylinux_2_34_x86_64"]


@pytest.mark.parametrize(
    ("compiler", "built_as", "expected", "emulator"),
    [
        (
            "aarch64-linux-gnu-gcc",
            "linux_aarch64",
            "manylinux_2_17_aarch64",
            ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"],
        ),
        ("musl-gcc", "linux_x86_64", "musllinux_1_2_x86_64", []),
    ],
)
def test_a_wheel_for_another_system_runs_under_its_loader(compiler, built_as, expected, emulator, monkeypatch):
    need(compiler, *emulator[:1])
    leaf = library("root/opt/libleaf.so.1.0", returning("leaf", 40), soname="libleaf.so.1", compiler=compiler)
    dep = library("root/usr/lib/libdep.so.1", calling("dep", "leaf"), leaf, compiler=compiler)
    Path("root/usr/lib/libleaf.so.1").symlink_to("/opt/libleaf.so.1.0")
    wheel = linked(dep, source=calling("ext", "dep"), compiler=compiler, tag=f"py3-none-{built_as}")
    hosts_own = library("host/libdep.so.1", MEMCPY)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(hosts_own.parent))
    assert_refused(MissingLibraryError, "is built (for x86_64|against glibc)", wheelsmith.bundle, wheel)
    result = checked_bundle(wheel, sysroot="root", strip=True)
    assert expected in platforms(result)
    shutil.rmtree("root")
    run("wheel", "unpack", result.path)
    source = opening("get", "demo-1.0/demo/ext.so", "ext") + "int main(void) { return get(); }"
    program = native.compile_c("main", source, compiler=compiler).resolve()
    assert subprocess.run([*emulator, program]).returncode == 42


def test_musllinux_1_1_takes_the_builders_word():
    need("musl-gcc")
    wheel = linked(compiler="musl-gcc")
    assert platforms(checked_bundle(wheel, plat="musllinux_1_1_x86_64")) == ["musllinux_1_1_x86_64"]
    assert finding_codes(linked(compiler="musl-gcc", tag="py3-none-manylinux_2_28_x86_64")) == ["false-tag"]


XSLT = "extern int xsltMaxDepth; int ext(void) { return xsltMaxDepth; }"


def with_new_glibc_below(dep):
    new = library("host/libnew.so", NEW_GLIBC, dep, rpath="$ORIGIN")
    return linked(new, rpath=dep.parent)


def with_a_script(dep):
    program = native.compile_c("x", "int main(){}", dep, f"-Wl,-rpath,{dep.parent}")
    return make_wheel("dist", {"demo-1.0.data/scripts/x": program})


# A function that builds the wheel, and the arguments that both tools get.
PARITY = {
    "no needs": (lambda dep: linked(source=MEMCPY), []),
    "one library": (lambda dep: linked(dep, runpath=dep.parent), []),
    "new glibc below": (with_new_glibc_below, []),
    "Debian's libxslt": (lambda dep: linked("-lxslt", "-l:libz.so.1", source=XSLT), []),
    "exclude": (lambda dep: linked(dep, "-lxslt", rpath=dep.parent), ["--exclude", "libxslt.so.*"]),
    "plat": (lambda dep: linked(dep, source=MEMCPY, rpath=dep.parent), ["--plat", "manylinux_2_28_x86_64"]),
    "only-plat": (lambda dep: linked(dep, rpath=dep.parent), ["--plat", "manylinux_2_28_x86_64", "--only-plat"]),
    "no-update-tags": (
        lambda dep: linked(dep, rpath=dep.parent),
        ["--no-update-tags", "-L", ".deps", "-z", "9", "--strip"],
    ),
    "ldpaths": (lambda dep: linked(dep), ["--ldpaths", "{cwd}/host:/lib/x86_64-linux-gnu"]),
    "tagged already": (lambda dep: linked(source=MEMCPY, tag="py3-none-manylinux_2_31_x86_64"), []),
    "script": (with_a_script, []),
    "variables": (lambda dep: linked(dep), []),
}


def only_wheel_in(folder):
    (path,) = Path(folder).iterdir()
    return path


def payload_names(wheel):
    """The sorted files outside `.dist-info`, less the hash suffixes, which the two tools work out differently."""
    names = [name for name in members_of(wheel) if ".dist-info" not in name and not name.endswith("/")]
    return sorted(re.sub(r"-[0-9a-f]{8}\.so.*", "", name) for name in names)


@pytest.mark.parametrize("case", PARITY)
def test_parity_with_auditwheel(dep, case, monkeypatch):
    need("auditwheel", "patchelf", "xslt-config")
    build, arguments = PARITY[case]
    wheel = build(dep)
    arguments = [argument.format(cwd=Path.cwd()) for argument in arguments]
    if case == "variables":
        monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux_2_31_x86_64")
        monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", str(dep.parent))
    run("auditwheel", "repair", *arguments, "-w", "theirs", wheel)
    assert cli("bundle", *arguments, "-w", "ours", wheel).returncode == 0
    ours = only_wheel_in("ours")
    theirs = only_wheel_in("theirs")
    assert ours.name == theirs.name
    assert payload_names(ours) == payload_names(theirs)
    assert wheelsmith.check(ours, exclude="libxslt*").ok


def test_debians_libraries_come_with_their_package_and_licence():
    need("xslt-config", "dpkg-query")
    result = checked_bundle(linked("-lxslt", source=XSLT))
    members = members_of(result.path)
    assert b'"pkg:deb/' in members["demo-1.0.dist-info/sboms/wheelsmith.cdx.json"]
    assert "demo-1.0.dist-info/licenses/bundled/libxml2/copyright" in members
    call = remove_build_and_install(result).call_and_list_loaded()
    assert call.value > 0
    assert len(call.loaded) == len(copied_names(result)) + 1
    assert dynamic(result)["needed"][0].startswith("libxslt-")


def test_a_helper_for_another_libc_is_data():
    need("musl-gcc")
    helper = native.compile_c("helper", "int main(){}", compiler="musl-gcc")
    result = checked_bundle(linked(source=MEMCPY, files={"demo/helper": helper, "demo/two.so": library("two.so")}))
    assert "manylinux_2_17_x86_64" in platforms(result)
    assert "`demo/helper`" in result.warnings[0]


def test_a_module_that_needs_nothing_is_for_the_libc_in_its_name():
    wheel = linked("-nostdlib", member="demo/e.cpython-312-x86_64-linux-musl.so", tag="cp312-cp312-linux_x86_64")
    assert platforms(checked_bundle(wheel)) == ["musllinux_1_2_x86_64"]
    assert platforms(checked_retag(wheel, platform_tag="auto")) == ["musllinux_1_2_x86_64"]
    assert_refused(PlatformTagError, "built against musl", wheelsmith.retag, wheel, platform_tag="manylinux2014_x86_64")


def arm_wheel(machine, hard_float):
    """A wheel with a 32-bit Arm library. Skip the test if LLVM's tools are missing."""
    need("llvm-mc", "ld.lld")
    # Attribute 28 says whether floating-point arguments are passed in VFP registers.
    source = f".eabi_attribute 28, {int(hard_float)}\n.data\n.long 1\n"
    run("llvm-mc", "--triple=armv6-linux-gnueabi", "--filetype=obj", "-o", "empty.o", input=source)
    run("ld.lld", "-shared", "-o", "ext.so", "empty.o")
    header_flags = "0x5000400" if hard_float else "0x5000200"
    assert header_flags in run("readelf", "-h", "ext.so")
    return make_wheel("dist", {"demo/ext.so": Path("ext.so")}, tag=f"py3-none-linux_{machine}")


@pytest.mark.parametrize("machine", ["armv5l", "armv5tel", "armv7l"])
def test_soft_float_arm_gets_no_manylinux_tag(machine):
    wheel = arm_wheel(machine, hard_float=False)
    assert_refused(PlatformTagError, "soft-float", wheelsmith.bundle, wheel)
    assert_refused(PlatformTagError, "soft-float", wheelsmith.bundle, wheel, plat="manylinux2014_armv7l")
    assert_refused(PlatformTagError, "soft-float", wheelsmith.retag, wheel, platform_tag="auto")
    assert platforms(checked_bundle(wheel, no_update_tags=True)) == [f"linux_{machine}"]
    assert wheelsmith.inspect(wheel).best_tag == f"linux_{machine}"


@pytest.mark.parametrize(("machine", "kept"), [("armv6l", ["linux_armv6l"]), ("armv7l", [])])
def test_a_tag_for_older_arm_machines_is_kept(machine, kept):
    wheel = arm_wheel(machine, hard_float=True)
    expected = [*kept, "manylinux2014_armv7l", "manylinux_2_17_armv7l"]
    assert platforms(checked_bundle(wheel)) == expected
    assert platforms(checked_retag(wheel, platform_tag="auto")) == expected


def test_all_commands_agree_on_code_for_a_newer_processor():
    wheel = linked("-Wl,-z,x86-64-v3", tag="py3-none-manylinux_2_28_x86_64")
    (finding,) = wheelsmith.check(wheel).findings
    assert "--disable-isa-ext-check" in finding.hint
    assert "retag" not in finding.hint
    for tag in ("auto", "manylinux_2_34_x86_64"):
        error = assert_refused(PlatformTagError, "x86-64-v3", wheelsmith.retag, wheel, platform_tag=tag)
        assert error.hint == finding.hint
    error = assert_refused(PlatformTagError, "x86-64-v3", wheelsmith.bundle, wheel)
    assert error.hint == finding.hint
    assert wheelsmith.inspect(wheel).best_tag == "linux_x86_64"
    assert "manylinux_2_5_x86_64" in platforms(checked_retag(wheel, platform_tag="auto", disable_isa_ext_check=True))
    assert wheelsmith.inspect(wheel, disable_isa_ext_check=True).best_tag == "manylinux_2_5_x86_64"


@pytest.mark.parametrize("tag", ["any", "win_amd64"])
def test_retag_refuses_what_check_calls_false_on_other_systems_too(tag):
    assert_refused(PlatformTagError, "built for Linux", wheelsmith.retag, linked(), platform_tag=tag)
    trusted = checked_retag(linked(), platform_tag=tag, no_verify=True, expected_errors=["false-tag"])
    assert platforms(trusted) == [tag]

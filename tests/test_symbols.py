"""Every strong undefined symbol is bound as the loader would, to choose between namesakes and to judge the result."""

import subprocess
from pathlib import Path

import pytest

import wheelsmith
from fixtures import native
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_bundle, finding_codes, linked, need, run, write
from wheelsmith import MissingLibraryError
from wheelsmith.options.globs import matches_any
from wheelsmith.platforms.linux.libc import libc_symbols
from wheelsmith.vendors.stack_file import load_stacks

CALLS_DEP = calling("ext", "dep")
MODULE = "demo/ext.abi3.so"


def versioned(path, script, source=None):
    return library(path, source or returning("dep", 41), f"-Wl,--version-script={write('versions', script)}")


def loads(path):
    """The real loader's verdict."""
    return (
        subprocess.run(["python", "-c", f"import ctypes; ctypes.CDLL({str(path)!r})"], capture_output=True).returncode
        == 0
    )


def test_a_copy_that_lacks_a_symbol_is_refused(dep):
    wheel = linked(dep, source=CALLS_DEP)
    library("old/libdep.so.1", returning("older", 1))
    error = assert_refused(MissingLibraryError, "Cannot bundle", wheelsmith.bundle, wheel, sources="old")
    assert error.cause == "`demo/ext.so` needs `dep`, which `old/libdep.so.1` does not define"


def test_a_copy_that_lacks_a_version_is_refused():
    wheel = linked(versioned("new/libdep.so", "V2 { global: dep; };"), source=CALLS_DEP)
    versioned("old/libdep.so", "V1 { global: dep; };")
    assert_refused(MissingLibraryError, "`dep@V2`, which `old/libdep.so`", wheelsmith.bundle, wheel, sources="old")


def test_the_needs_of_a_copy_are_bound_too(dep):
    mid = library("old/libmid.so", calling("mid", "dep"), dep)
    library("old/libdep.so.1")
    wheel = linked(mid, source=calling("ext", "mid"))
    assert_refused(MissingLibraryError, "`old/libmid.so` needs `dep`", wheelsmith.bundle, wheel, sources="old")


_HIDDEN = '__asm__(".symver impl, dep@{}"); int impl(void) {{ return 41; }}'


@pytest.mark.parametrize("asks_for_version", [False, True])
@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("V1 { global: other; }; V2 { global: dep; } V1;", None),
        ("V1 { global: dep; }; V2 { global: other; } V1;", None),
        ("V1 { global: other; }; V2 { global: other2; } V1;", None),
        ("V1 { local: impl; }; V2 { } V1;", _HIDDEN.format("V1")),
        ("V1 { local: impl; }; V2 { } V1;", _HIDDEN.format("V2")),
        ("{ global: *; };", "#include <stdio.h>\nint dep(void) { return puts(0); }"),
    ],
)
def test_versions_bind_as_the_real_loader_binds_them(script, source, asks_for_version):
    at_link_time = versioned("link/libdep.so", "V2 { global: dep; };" if asks_for_version else "{ global: dep; };")
    shipped = versioned("build/libdep.so", script, source)
    wheel = linked(at_link_time, source=CALLS_DEP, rpath="$ORIGIN", files={"demo/libdep.so": shipped})
    assert finding_codes(wheel) == ([] if loads("build/ext.so") else ["missing-symbol"])


def test_a_later_file_that_has_the_symbol_is_taken(dep):
    library("old/libdep.so.1", returning("older", 1))
    result = checked_bundle(linked(dep, source=CALLS_DEP), sources=["old", "host"])
    assert result.warnings == ("`old/libdep.so.1` is passed over for `host/libdep.so.1`: it does not define `dep`",)
    assert remove_build_and_install(result).call() == 42


def test_modules_that_shared_a_library_all_get_the_better_one():
    old = library("old/libdep.so", returning("dep", 1))
    new = library("new/libdep.so", returning("dep", 41) + returning("dep_more", 2))
    files = {"demo/more.so": library("build/more.so", calling("more", "dep_more"), new)}
    result = checked_bundle(linked(old, source=CALLS_DEP, files=files), sources=["old", "new"])
    assert [file.source for file in result.copied] == ["new/libdep.so"]


@pytest.mark.parametrize("member", ["tests/data/libdep.so.1", "demo/libdep.so.1"])
def test_a_namesake_in_the_wheel_that_lacks_the_symbols_is_no_candidate(dep, member):
    files = {member: library("other/libdep.so.1", returning("unrelated", 0))}
    result = checked_bundle(linked(dep, source=CALLS_DEP, files=files, rpath="$ORIGIN"), sources="host")
    assert remove_build_and_install(result).call() == 42


@pytest.mark.parametrize("soname", [False, True])
def test_a_module_may_be_named_like_its_library(soname):
    module = library("build/same.so", CALLS_DEP, library("host/same.so", returning("dep", 41)), soname=soname)
    result = checked_bundle(make_wheel("dist", {"demo/same.so": module}), sources="host")
    assert remove_build_and_install(result).call(member="demo/same.so") == 42


def test_a_module_that_was_linked_without_its_library_is_refused():
    wheel = linked(source=CALLS_DEP, member=MODULE)
    assert_refused(MissingLibraryError, "`dep`, which nothing that it loads defines", wheelsmith.bundle, wheel)
    assert finding_codes(wheel) == ["missing-symbol"]
    assert finding_codes(wheel, allow_undefined="de?") == []
    assert wheelsmith.bundle(wheel, allow_undefined="de?").path.exists()


@pytest.mark.parametrize(
    "source",
    [
        "__attribute__((weak)) int dep(void); int ext(void) { return dep ? dep() : 1; }",
        "double sin(double); int PyErr_Occurred(void); int ext(double x) { return sin(x) + PyErr_Occurred(); }",
        '__asm__(".globl named_but_not_used");',
    ],
)
def test_what_needs_no_definition_in_the_wheel(source):
    report = wheelsmith.check(linked(source=source, member=MODULE))
    assert loads("build/ext.so")
    assert report.findings == ()
    assert not any("symbols" in note for note in report.notes)


def test_a_symbol_may_come_from_a_library_that_only_another_file_links(dep):
    underlinked = library("host/libmid.so", calling("mid", "dep"))
    result = checked_bundle(linked(underlinked, dep, source=calling("ext", "mid")), sources="host")
    assert remove_build_and_install(result).call() == 43


def test_a_promised_library_answers_only_for_names_of_its_kind():
    zlib = library("libz.so.1")
    assert finding_codes(linked(zlib, source=calling("ext", "deflateEnd"), member=MODULE)) == []
    assert finding_codes(linked(zlib, source=CALLS_DEP, member=MODULE)) == ["missing-symbol"]


def test_what_an_excluded_library_may_define_is_said_once(dep):
    files = {"demo/two.so": library("two.so", CALLS_DEP, dep)}
    result = checked_bundle(linked(dep, source=CALLS_DEP, files=files), exclude="libdep*")
    note = "Not checked: the symbols of `demo/ext.so` and 1 more that must come from `libdep.so.1`"
    assert note in result.notes
    report = wheelsmith.check(result.path, exclude="libdep*", strict=True)
    assert report.ok
    assert [one for one in report.notes if "symbols" in one] == [note]


@pytest.mark.parametrize("evidence", ["its name", "no library", "a program", "a library that opens it", "RTLD_GLOBAL"])
def test_a_plugins_host_is_not_guessed_at(dep, evidence):
    host_source = returning("host_api", 1)
    files = {
        "a program": {"demo/host": native.compile_c("app", host_source + "int main(){}", "-rdynamic")},
        "a library that opens it": {"demo/libhost.so": library("libhost.so", host_source + opening("f", "x", "y"))},
        "RTLD_GLOBAL": {"demo/__init__.py": "ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"},
    }.get(evidence, {})
    needs = [] if evidence == "no library" else [dep]
    member = "demo/libplugin.so" if evidence == "its name" else "demo/plugin.so"
    wheel = linked(*needs, source=calling("ext", "host_api"), member=member, files=files)
    assert "whatever is loaded first" in " ".join(checked_bundle(wheel, sources="host").notes)


def test_a_library_of_the_symbols_family_is_held_to_account_even_by_a_plugin():
    geos = library("host/libgeos.so", returning("GEOSArea", 1))
    wheel = linked(geos, source=calling("ext", "GEOSHasM"), member="demo/libplugin.so")
    assert_refused(MissingLibraryError, "`GEOSHasM`, which `host/libgeos.so`", wheelsmith.bundle, wheel, sources="host")


def test_musl_lacks_what_only_glibc_has():
    need("musl-gcc")
    assert finding_codes(linked(source=calling("ext", "getpid"), compiler="musl-gcc")) == []
    wheel = linked(source=calling("ext", "gnu_get_libc_version"), compiler="musl-gcc")
    assert_refused(MissingLibraryError, "which musl does not define", wheelsmith.bundle, wheel)


def exports_of(path):
    lines = (line.split() for line in run("nm", "--dynamic", "--defined-only", path).splitlines())
    return {name.partition("@")[0] for _, kind, name in lines if kind != "A" and "GLIBC_PRIVATE" not in name}


def on_this_host(name):
    return Path(run("gcc", f"-print-file-name={name}").strip())


def test_the_lists_of_libcs_symbols_cover_the_real_files():
    need("musl-gcc")
    assert exports_of(next(Path("/lib").glob("ld-musl-*"))) <= libc_symbols("musl")
    assert exports_of(on_this_host("libc.so.6")) | exports_of(on_this_host("libm.so.6")) <= libc_symbols("glibc")


def test_the_descriptions_of_promised_libraries_cover_the_real_files():
    (system,) = (stack for stack in load_stacks([]) if stack.name == "system")
    installed = {name: rules for name, rules in system.libraries.items() if on_this_host(name).exists()}
    assert installed.keys() >= {"libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"}
    for name, rules in installed.items():
        others = exports_of(on_this_host(name)) - libc_symbols("glibc") - {"__bss_start", "_edata", "_end"}
        assert sorted(symbol for symbol in others if not matches_any(symbol, rules.defines)) == [], name


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_a_variable_that_a_program_imports_is_bound(kind):
    library("old/libdep.so")
    program = native.compile_c(
        "app", "extern int level; int main() { return level; }", kind, library("new/libdep.so", "int level;")
    )
    wheel = make_wheel("dist", {"demo/app": program})
    assert_refused(MissingLibraryError, "needs `level`", wheelsmith.bundle, wheel, sources="old")
    assert checked_bundle(wheel, sources=["old", "new"]).copied[0].source == "new/libdep.so"


@pytest.mark.parametrize("symbol", ["_ZN3geo4areaEv", "crc32c_extend", "PylonInit"])
def test_no_description_covers_a_strangers_names(symbol):
    promised = [
        library(name) for name in ("libresolv.so.2", "libnsl.so.1", "libGL.so.1", "libz.so.1", "libstdc++.so.6")
    ]
    assert finding_codes(linked(*promised, source=calling("ext", symbol), member=MODULE)) == ["missing-symbol"]

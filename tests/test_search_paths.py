"""The search follows the loader: inheritance, tokens, namesakes, and the entries that stay."""

from pathlib import Path

import pytest

import wheelsmith
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_bundle, dynamic, finding_codes, linked, need, run
from wheelsmith import MissingLibraryError

CALLS_DEP = calling("ext", "dep")


def other_dep(folder, value):
    return library(Path(folder).resolve() / "libdep.so.1", returning("dep", value))


def test_a_given_source_beats_a_name_that_only_looks_renamed(dep):
    files = {"demo/libdep-20190101.so.1": library("libdep-20190101.so.1", returning("dep", 0))}
    result = checked_bundle(linked(dep, source=CALLS_DEP, files=files), sources="host")
    assert remove_build_and_install(result).call() == 42


def test_an_earlier_copy_of_the_given_library_is_used_again(dep):
    first = checked_bundle(linked(dep), sources="host")
    plugin = library("host/libplug.so", calling("plug", "dep"), dep)
    assert len(checked_bundle(first.path, include=plugin, sources="host", build=1).copied) == 1


def test_rpath_is_inherited_through_the_wheels_own_files(dep, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(other_dep("other", 0).parent))
    mid = library("build/libmid.so", calling("mid", "dep"), dep)
    wheel = linked(mid, source=calling("ext", "mid"), files={"demo/libmid.so": mid}, rpath=f"$ORIGIN:{dep.parent}")
    assert remove_build_and_install(checked_bundle(wheel)).call() == 43


@pytest.mark.parametrize("leads_there", ["its own RUNPATH", "$ORIGIN, in equal files", "the module's RPATH"])
def test_each_module_keeps_the_library_that_its_dependency_found(leads_there):
    files = {}
    for name, value in (("a", 10), ("b", 20)):
        dep = other_dep(f"host/{name}", value)
        runpath = {"its own RUNPATH": dep.parent, "$ORIGIN, in equal files": "$ORIGIN"}.get(leads_there)
        mid = library(dep.parent / "libmid.so", calling("mid", "dep"), dep, runpath=runpath)
        files[f"demo/{name}.so"] = library(f"build/{name}.so", calling("ext", "mid"), mid, rpath=mid.parent)
    environment = remove_build_and_install(checked_bundle(make_wheel("dist", files)))
    assert environment.call(member="demo/a.so") == 12
    assert environment.call(member="demo/b.so") == 22


def modules_that_share_a_library(paths):
    """`a.so` and `b.so` need the wheel's `libmid.so`, which finds `libdep.so.1` by the path that it inherits."""
    mid = library("build/libmid.so", calling("mid", "dep"), other_dep("link", 0))
    modules = {
        f"demo/{name}.so": library(f"build/{name}.so", calling("ext", "mid"), mid, rpath=f"$ORIGIN:{path}")
        for name, path in zip("ab", paths, strict=True)
    }
    return {"demo/libmid.so": mid, **modules}


def test_a_file_of_the_wheel_that_gets_two_outside_libraries_is_refused():
    wheel = make_wheel("dist", modules_that_share_a_library([other_dep("one", 1).parent, other_dep("two", 2).parent]))
    assert_refused(
        MissingLibraryError, "`demo/libmid.so` needs `libdep.so.1`, and gets different", wheelsmith.bundle, wheel
    )
    assert len(checked_bundle(wheel, sources="two").copied) == 1


def test_a_file_that_gets_two_of_the_wheels_libraries_goes_on_doing_so():
    files = modules_that_share_a_library(["$ORIGIN/one", "$ORIGIN/two"])
    files |= {"demo/one/libdep.so.1": other_dep("one", 10), "demo/two/libdep.so.1": other_dep("two", 20)}
    environment = remove_build_and_install(checked_bundle(make_wheel("dist", files)))
    assert environment.call(member="demo/a.so") == 12
    assert environment.call(member="demo/b.so") == 22


def test_another_build_that_the_path_led_to_first_is_the_one_that_ships(dep):
    files = {"demo/libdep.so.1": other_dep("other", 0)}
    result = checked_bundle(linked(dep, source=CALLS_DEP, files=files, rpath=f"{dep.parent}:$ORIGIN"))
    assert "the loader finds that other build first" in result.warnings[0]
    assert remove_build_and_install(result).call() == 42


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_the_wheels_stripped_copy_of_the_same_build_is_not_passed_over(tmp_path, build_id):
    dep = library(tmp_path / "host/libdep.so.1", returning("dep", 41), "-g", f"-Wl,--build-id={build_id}")
    run("strip", "-o", "stripped.so", dep)
    wheel = linked(dep, source=CALLS_DEP, files={"demo/lib/libdep.so.1": Path("stripped.so")}, rpath=dep.parent)
    assert checked_bundle(wheel).copied == ()


def test_ld_library_path_does_not_displace_a_library_that_the_wheel_reaches(dep, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(other_dep("stale", 0).parent))
    assert (
        checked_bundle(linked(dep, source=CALLS_DEP, files={"demo/libdep.so.1": dep}, runpath="$ORIGIN")).copied == ()
    )


@pytest.mark.parametrize(
    ("path", "other_files"),
    [
        ("$ORIGIN/lib/../lib64", {}),
        ("$ORIGIN/../../../python3.9/site-packages/demo/lib64", {}),
        ("$ORIGIN:$ORIGIN/lib64", {"demo/libdep.so.1": "lib64/libdep.so.1"}),
    ],
)
def test_a_path_that_only_reads_as_if_it_worked(dep, path, other_files):
    wheel = linked(dep, source=CALLS_DEP, files={"demo/lib64/libdep.so.1": dep, **other_files}, rpath=path)
    assert finding_codes(wheel) == ["missing-library"]
    assert remove_build_and_install(checked_bundle(wheel)).call() == 42


def test_a_path_through_the_only_python_of_the_tags_works(dep):
    path = "$ORIGIN/../../../python3.9/site-packages/demo/lib"
    assert (
        finding_codes(linked(dep, files={"demo/lib/libdep.so.1": dep}, rpath=path, tag="cp39-cp39-linux_x86_64")) == []
    )


@pytest.mark.parametrize("path", ["${ORIGIN}.libs", "$ORIGIN.libs", "$ORIGIN/./../demo.libs/"])
def test_spellings_of_origin(dep, path):
    wheel = linked(dep, source=CALLS_DEP, files={"demo.libs/libdep.so.1": dep}, rpath=path)
    assert remove_build_and_install(wheel).call() == 42
    assert finding_codes(wheel) == []


def test_a_needed_name_may_start_at_origin():
    dep = library("build/libdep.so", returning("dep", 41), soname="$ORIGIN/lib/libdep.so")
    wheel = linked(dep, source=CALLS_DEP, files={"demo/lib/libdep.so": dep})
    assert finding_codes(wheel) == []
    result = checked_bundle(wheel)
    assert members_of(result.path)["demo/ext.so"] == members_of(wheel)["demo/ext.so"]
    assert remove_build_and_install(result).call() == 42


def test_the_lib_token_in_the_wheel_gets_a_plain_path_beside_it(dep):
    wheel = linked(dep, source=CALLS_DEP, files={"demo/lib64/libdep.so.1": dep}, rpath="$ORIGIN/$LIB")
    assert finding_codes(wheel) == ["unsafe-rpath"]
    assert remove_build_and_install(checked_bundle(wheel)).call() == 42


@pytest.mark.parametrize(
    ("path", "folder"),
    [("{cwd}/host/$LIB", "host/lib64"), ("{cwd}/host/${{PLATFORM}}", "host/x86_64"), ("host/sub", "host/sub")],
)
def test_the_search_of_this_host_reads_tokens_and_relative_entries(tmp_path, path, folder):
    wheel = linked(other_dep(folder, 41), source=CALLS_DEP, rpath=path.format(cwd=tmp_path))
    assert remove_build_and_install(checked_bundle(wheel)).call() == 42


def test_musl_ignores_a_whole_path_for_one_unknown_token():
    need("musl-gcc")
    dep = library("build/libdep.so", compiler="musl-gcc")
    wheel = linked(dep, files={"demo/libdep.so": dep}, rpath="$ORIGIN:$ORIGIN/$LIB", compiler="musl-gcc")
    assert "missing-library" in finding_codes(wheel)
    assert dynamic(checked_bundle(wheel))["rpath"] == "$ORIGIN"


def test_a_library_may_lie_in_a_folder_named_compat():
    dep = other_dep("host/compat", 41)
    assert remove_build_and_install(checked_bundle(linked(dep, source=CALLS_DEP, rpath=dep.parent))).call() == 42


def test_a_path_given_to_include_may_lie_in_a_folder_named_stubs():
    assert len(checked_bundle(linked(), include=other_dep("host/stubs", 41)).copied) == 1


def test_an_exclude_glob_with_a_slash_matches_where_a_library_is_found(dep):
    wheel = linked(dep, rpath=dep.parent)
    result = wheelsmith.bundle(wheel, exclude=f"{dep.parent}*")
    assert result.copied == ()
    assert result.warnings == ()
    assert finding_codes(wheel, exclude=f"{dep.parent}*") == ["unsafe-rpath"]
    assert len(checked_bundle(wheel, exclude="*host*").copied) == 1


@pytest.mark.parametrize(
    ("needed", "options", "path", "kept"),
    [
        ("libamdhip64.so.6", {"exclude": "libamdhip64*"}, "/tmp/build:/opt/rocm/lib", "/opt/rocm/lib"),
        ("libcudart.so.13", {"mode": "system"}, "/tmp/build", None),
        (
            "libcudart.so.13",
            {"mode": "system"},
            "/opt/rh/lib:/usr/local/cuda/lib64:/usr/local/cuda/lib64/stubs",
            "/usr/local/cuda/lib64",
        ),
        ("libacme.so", {"exclude": "libacme*"}, "/opt/other/lib:/opt/acme/lib", "/opt/acme/lib"),
        ("libacme.so", {"exclude": "libacme*"}, "/opt/../tmp/build", None),
        ("libz.so.1", {}, "/opt/acme/lib", None),
        ("libz.so.1", {"keep_rpath": "/srv/*"}, "/srv/lib:/tmp/build", "/srv/lib"),
    ],
)
def test_an_absolute_entry_stays_only_where_it_is_meant(needed, options, path, kept):
    library("root/opt/acme/lib/libacme.so")
    library("root/opt/other/lib/libother.so")
    result = checked_bundle(linked(library(f"build/{needed}"), runpath=path), sysroot="root", **options)
    assert (dynamic(result)["rpath"] or dynamic(result)["runpath"]) == kept


def test_a_build_for_newer_processors_may_lie_beside_the_baseline(dep):
    fast = library("fast/libdep.so.1", returning("dep", 41), "-Wl,-z,x86-64-v2")
    files = {"demo/libdep.so.1": dep, "demo/glibc-hwcaps/x86-64-v2/libdep.so.1": fast}
    result = checked_bundle(linked(dep, source=CALLS_DEP, files=files, rpath="$ORIGIN"))
    assert "manylinux" in result.path.name
    assert (
        remove_build_and_install(result).call_and_list_loaded().loaded[1] == "demo/glibc-hwcaps/x86-64-v2/libdep.so.1"
    )


def test_a_namesake_that_would_be_loaded_in_a_librarys_place_is_refused():
    needed = library("build/libdep.so", returning("dep", 41))
    module = library("build/ext.so", CALLS_DEP, needed, soname="libdep.so")
    wheel = make_wheel("dist", {"demo/ext.so": module, "demo/lib/libdep.so": needed})
    assert_refused(MissingLibraryError, "another file of that name gets in its way", wheelsmith.bundle, wheel)


def test_a_copy_keeps_its_way_to_an_excluded_neighbour():
    mid = library("root/opt/acme/lib/libmid.so", "", library("root/opt/acme/lib/libacme.so"), runpath="$ORIGIN")
    result = checked_bundle(linked(mid, runpath="/opt/acme/lib"), sysroot="root", exclude="libacme*")
    assert dynamic(result, result.copied[0].member)["rpath"] == "$ORIGIN:/opt/acme/lib"


@pytest.mark.parametrize("kind", ["--filter", "--auxiliary"])
def test_a_filter_brings_the_library_that_answers_for_it(dep, kind):
    front = library("host/libfront.so", returning("dep", 0), f"-Wl,{kind}={dep.name}", rpath="$ORIGIN")
    assert remove_build_and_install(checked_bundle(linked(front, source=CALLS_DEP), sources="host")).call() == 42

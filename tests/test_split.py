"""`--split`: parts that pip and uv install, upgrade and remove, and that `check` and `smoke` understand."""

import json
import random
import sys
from pathlib import Path

import pytest

import wheelsmith
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_bundle, checked_shrink, cli, finding_codes, requirements, run, write
from wheelsmith import OptionError

OWN_PYTHON = f"cp3{sys.version_info.minor}"
PYTHONS = [OWN_PYTHON, "cp38", "cp39", "cp310"]
LIMIT = 150_000
INIT = "import ctypes; answer = ctypes.CDLL(__path__[0] + '/ext.so').ext()"


def heavy(name, source, *flags, seed=0):
    """A library in `host` that takes 100 kB however it is compressed."""
    write("noise", random.Random(f"{name}{seed}").randbytes(100_000))
    noise = r'__asm__(".section .rodata; .incbin \"noise\"; .text");'
    return library(f"host/{name}", source + noise, *flags, runpath="$ORIGIN")


def release(version="1.0", pythons=PYTHONS, value=40):
    """Built wheels whose `ext()` is two more than `value`, by way of two heavy libraries."""
    low = heavy("liblow.so.1", returning("low", value))
    high = heavy("libhigh.so.1", calling("high", "low"), low, seed=value)
    extension = library("build/ext.so", calling("ext", "high"), high, runpath=high.parent.resolve())
    files = {"demo/__init__.py": INIT, "demo/ext.so": extension, f"demo-{version}.dist-info/LICENSE": "Ours"}
    return [make_wheel("dist", files, version=version, tag=f"{one}-{one}-linux_x86_64") for one in pythons]


def split(wheels, **options):
    return checked_bundle(wheels, split="demo-libs", max_size=str(LIMIT), **options)


def test_the_wheels_of_a_set_share_their_parts():
    done = cli("bundle", "--split", "demo-libs", "--max-size", LIMIT, *release())
    paths = list(map(Path, done.stdout.splitlines()))
    assert sorted(paths) == sorted(Path("wheelhouse").iterdir())
    assert sorted(path.name.split("-")[0] for path in paths) == [*["demo"] * 4, "demo_libs", "demo_libs_2"]
    assert all(path.stat().st_size < (LIMIT if "-py3-none-" in path.name else 10_000) for path in paths)
    assert "Register demo-libs, demo-libs-2" in " ".join(done.stderr.split())
    assert [report.findings for report in wheelsmith.check(paths, pypi=True)] == [()] * 6
    run("twine", "check", *paths)


def test_each_wheel_has_the_licences_and_the_sbom_of_its_own_files():
    (result,) = split(release(pythons=[OWN_PYTHON]))
    assert requirements(result) == ["demo-libs==1.0", "demo-libs-2==1.0"]
    for path in (result.path, *result.extra_wheels):
        members = members_of(path)
        sboms = [json.loads(data) for name, data in members.items() if "/sboms/" in name]
        listed = [component["bom-ref"] for sbom in sboms for component in sbom["components"]]
        assert listed == [name for name in members if name.startswith("demo.libs/")]
        assert [data for name, data in members.items() if name.endswith("/LICENSE")] == [b"Ours"]


@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]])
def test_install_upgrade_and_uninstall(installer):
    split(release(), wheel_dir="old")
    split(release("2.0", value=50), wheel_dir="new")
    environment = remove_build_and_install(make_wheel("other", name="other"))
    before = sorted(path for path in environment.site.rglob("*") if path.is_file())

    def call(action, *arguments):
        python = ["--python", environment.python]
        run(*installer, *([*python, action] if installer == ["pip"] else [action, "--no-cache", *python]), *arguments)

    for folder, answer in (("old", 42), ("new", 52)):
        call("install", "--upgrade", "--no-index", "--find-links", folder, "demo")
        assert environment.call() == answer
        assert len(list(environment.site.glob("demo.libs/*"))) == 2
    call("uninstall", *(["--yes"] if installer == ["pip"] else []), "demo", "demo-libs", "demo-libs-2")
    assert sorted(path for path in environment.site.rglob("*") if path.is_file()) == before


def test_a_file_that_no_part_can_hold_is_refused():
    options = {"split": "demo-libs", "max_size": "50kB"}
    error = assert_refused(OptionError, "libhigh.* no wheel of .* can hold it", wheelsmith.bundle, release(), **options)
    assert "higher limit" in error.hint


@pytest.mark.parametrize(
    ("names", "limit", "advice"),
    [
        (["liba.so.1", "libb.so.1"], "150kB", "`shrink --split NAME` moves"),
        (["liba.so.1", "libb.so.1"], "90kB", "is over the limit by itself"),
        (["liba.so.1", "a.abi3.so", "b.abi3.so"], "150kB", "extension modules and other binaries"),
        (["a.abi3.so"], "102kB", "no Linux library"),
    ],
)
def test_splitting_is_advised_only_where_it_can_help(names, limit, advice):
    files = {f"demo/{name}": heavy(name, "") for name in names}
    wheel = make_wheel("dist", files | {"demo/data": random.Random(0).randbytes(5000)})
    assert advice in next(
        one.hint for one in wheelsmith.check(wheel, max_size=limit).findings if one.code == "too-large"
    )
    assert advice in assert_refused(OptionError, "over the limit", wheelsmith.shrink, wheel, max_size=limit).hint


def test_wheels_that_cannot_be_split_are_refused(pure):
    assert_refused(OptionError, "no Linux library", wheelsmith.shrink, pure, split="demo-libs")
    assert_refused(OptionError, "the name of demo", wheelsmith.bundle, release(), split="Demo")
    assert_refused(OptionError, "not a valid project name", wheelsmith.bundle, release(), split="demo libs")
    (result,) = split(release(pythons=[OWN_PYTHON]))
    assert_refused(OptionError, "split already", wheelsmith.shrink, result.path, split="more")
    assert_refused(OptionError, "one piece of a split wheel", wheelsmith.bundle, result.path)


def test_a_later_call_may_not_change_a_part_that_an_earlier_wheel_needs():
    split(release(pythons=["cp38"]))
    split(release(pythons=["cp39"]))
    options = {"split": "demo-libs", "max_size": str(LIMIT), "wheel_dir": "wheelhouse"}
    assert_refused(
        OptionError, "from an earlier call", wheelsmith.bundle, release(pythons=["cp310"], value=1), **options
    )


def test_parts_from_different_calls_do_not_pass_for_each_other():
    def split_alone(python, glibc, **options):
        files = {f"demo/lib{python}.so": library(f"lib{python}.so")}
        wheel = make_wheel("dist", files, tag=f"{python}-{python}-manylinux_2_{glibc}_x86_64")
        return wheelsmith.shrink(wheel, split="demo-libs", **options)

    first = split_alone("cp310", 17)
    with pytest.raises(OptionError, match="from an earlier call"):
        split_alone("cp312", 28)
    for glibc in (28, 17):
        (part,) = split_alone("cp312", glibc, wheel_dir=str(glibc)).extra_wheels
        moved = part.rename(first.path.with_name(part.name))
        assert finding_codes(first.path) == ["missing-part"]
        moved.unlink()


def test_a_library_that_differs_between_the_wheels_stays_in_them():
    common = heavy("libcommon.so.1", "")
    wheels = [
        make_wheel(
            "dist",
            {"demo/libcommon.so.1": common, "demo/libown.so.1": library("libown.so.1", returning(python, 1))},
            tag=f"{python}-{python}-linux_x86_64",
        )
        for python in PYTHONS[:2]
    ]
    for result in checked_shrink(wheels, split="demo-libs"):
        assert [name for name in members_of(result.path) if ".so" in name] == ["demo/libown.so.1"]


def test_check_judges_a_wheel_with_its_parts():
    (result,) = split(release(pythons=[OWN_PYTHON]))
    first, second = result.extra_wheels
    assert finding_codes(result.path, require_symbol="liblow*=low") == []
    assert finding_codes(result.path, forbid_symbol="liblow*=low") == ["forbidden-symbol"]
    wheelsmith.edit(second, remove="liblow*", remove_input=True)
    assert finding_codes(result.path) == ["missing-library", "missing-part"]
    moved = write(f"elsewhere/{first.name}", first.read_bytes())
    first.unlink()
    assert finding_codes(result.path) == ["missing-part"]
    assert finding_codes(result.path, provided_by=str(moved)) == ["missing-library", "missing-part"]


def test_check_finds_a_part_that_does_not_install_where_its_wheel_does():
    heavy("liblow.so.1", opening("low", "x", "y"))
    wheel = make_wheel("dist", {"demo/liblow.so.1": Path("host/liblow.so.1")}, tag="py3-none-manylinux_2_34_x86_64")
    result = checked_shrink(wheel, split="demo-libs")
    older = wheelsmith.retag(result.path, platform_tag="manylinux_2_28_x86_64").path
    assert any("does not install there" in finding.message for finding in wheelsmith.check(older).findings)


def test_a_set_stays_whole_when_its_name_and_version_change():
    (result,) = split(release(pythons=[OWN_PYTHON]))
    retagged = wheelsmith.retag([result.path, *result.extra_wheels], name="nightly", version="1.1", wheel_dir="new")
    assert [report.findings for report in wheelsmith.check([one.path for one in retagged])] == [()] * 3
    assert remove_build_and_install(*retagged, options=["--no-index"]).call() == 42


def test_smoke_runs_a_wheel_with_its_parts_and_never_asks_an_index_for_one():
    (result,) = split(release(pythons=[OWN_PYTHON]))
    command = "python -c 'import demo; assert demo.answer == 42'"
    reports = wheelsmith.smoke([result.path, *result.extra_wheels], run=command)
    assert [report.findings for report in reports] == [()] * 3
    assert not [note for report in reports for note in report.notes if "nothing loaded" in note]
    alone = write(f"elsewhere/{result.path.name}", result.path.read_bytes())
    assert wheelsmith.smoke(alone, find_links="wheelhouse", run=command).findings == ()
    for wheel in (alone, result.extra_wheels[1]):
        assert [finding.code for finding in wheelsmith.smoke(wheel).findings] == ["missing-part"]

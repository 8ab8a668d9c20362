"""Libraries that another distribution supplies."""

import pytest

import wheelsmith
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel
from tests.installs import remove_build_and_install
from tests.support import (
    LINUX_MARKER,
    PURE_TAG,
    assert_refused,
    checked_bundle,
    copied_names,
    dynamic,
    finding_codes,
    linked,
    requirements,
    write,
)
from wheelsmith import MissingLibraryError, OptionError


@pytest.fixture
def core(dep):
    return make_wheel("wheels", {"core/deep/lib/libdep.so.1": dep}, name="core", version="2.0+cpu")


def test_a_providers_wheel_gives_path_and_requirement(built, core):
    result = checked_bundle(built, provided_by=core)
    assert result.copied == ()
    assert requirements(result) == [f"core>=2.0{LINUX_MARKER}"]
    assert remove_build_and_install(result, options=["--no-index", "--find-links", "wheels"]).call() == 42


def test_an_installed_provider_is_found_by_name(built, core, monkeypatch):
    assert_refused(OptionError, "known or installed", wheelsmith.bundle, built, provided_by="core")
    monkeypatch.setenv("VIRTUAL_ENV", str(remove_build_and_install(core).root))
    assert dynamic(checked_bundle(built, provided_by="Core"))["rpath"] == "$ORIGIN/../core/deep/lib"


def test_a_provider_that_lacks_a_symbol(dep, core):
    library(dep, returning("dep", 41) + returning("newer", 1))
    source = (
        calling("ext", "newer")
        + "double sin(double); int Py_Thing(void); double f(double x) { return sin(x) + Py_Thing(); }"
    )
    wheel = linked(dep, source=source)
    error = assert_refused(
        MissingLibraryError, "needs `newer`, which `core-2.0", wheelsmith.bundle, wheel, provided_by=core
    )
    assert len(error.causes) == 1
    assert "missing-symbol" in finding_codes(wheel, provided_by=core)


def test_a_provider_that_lacks_a_symbol_version(dep):
    def with_version(name):
        script = write("map", name + " { global: dep; };")
        return library(dep, returning("dep", 41), f"-Wl,--version-script={script}")

    core = make_wheel("wheels", {"core/libdep.so.1": with_version("OLD")}, name="core")
    wheel = linked(with_version("NEW"), source=calling("ext", "dep"))
    assert_refused(MissingLibraryError, "dep@NEW", wheelsmith.bundle, wheel, provided_by=core)


def test_the_drivers_symbols_are_not_held_against_a_provider(dep, core):
    driver = library("host/libcuda.so.1", returning("cuInit", 0))
    assert checked_bundle(linked(dep, driver, source=calling("ext", "cuInit")), provided_by=core).copied == ()


def test_torch_provides_its_own_libraries_with_no_option():
    c10 = library("host/libc10.so", returning("c10", 41))
    torch = make_wheel("wheels", {"torch/lib/libc10.so": c10}, name="torch")
    extras = [library("host/libgomp.so.1"), library("host/libtorchaudio.so")]
    result = checked_bundle(linked(c10, *extras, source=calling("ext", "c10")), sources="host")
    assert copied_names(result)[0] == "libgomp.so.1"
    assert copied_names(result)[1].startswith("libtorchaudio-")
    assert requirements(result) == [f"torch{LINUX_MARKER}"]
    assert remove_build_and_install(result, torch).call() == 42


def test_elsewhere_libgomp_gets_a_suffix_and_a_hint():
    result = checked_bundle(linked(library("host/libgomp.so.1")), sources="host")
    assert copied_names(result)[0].startswith("libgomp-")
    assert "--keep-name" in result.hints[0]


def test_torch_does_not_require_itself():
    result = checked_bundle(linked(library("host/libc10.so"), name="torch"), sources="host")
    assert copied_names(result) == ["libc10.so"]
    assert requirements(result) == []


def test_a_nightly_pinned_to_torch_in_one_pass():
    torch = make_wheel("wheels", name="torch", version="2.9.0.dev20250901+cu129", tag=PURE_TAG)
    needs = (library(f"host/{name}") for name in ("libtorch.so", "libc10.so", "libcudart.so.12", "libnvrtc.so.12"))
    wheel = linked(*needs, name="vllm", version="0.36.0", requires=["torch==2.8.0", "torchaudio"])
    excluded = ["libc10*", "libtorch*", "libcu*", "libnv*"]
    result = checked_bundle(
        wheel, version="1.0.0", nightly_of=torch, pin=torch, plat="manylinux_2_28_x86_64", exclude=excluded
    )
    assert result.version == "1.0.0.dev20250901+cu129"
    assert result.warnings == ()
    assert requirements(result) == ["torch==2.9.0.dev20250901+cu129", "torchaudio"]


def test_of_a_providers_namesakes_the_one_with_the_symbols_is_taken(built, dep):
    core = make_wheel(
        "wheels", {"core/test/libdep.so.1": library("other/libdep.so.1"), "core/x/lib/libdep.so.1": dep}, name="core"
    )
    assert remove_build_and_install(checked_bundle(built, provided_by=core), core).call() == 42


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_providers_other_library_counts_only_if_it_is_loaded(built, is_needed):
    more = library("core/libmore.so", returning("dep", 41))
    front = library("core/libdep.so.1", "", *([more] if is_needed else []), rpath="$ORIGIN")
    core = make_wheel("wheels", {"core/libdep.so.1": front, "core/libmore.so": more}, name="core")
    notes = checked_bundle(built, provided_by=core).notes
    assert any(note.startswith("Not checked") for note in notes) != is_needed


def test_a_provider_in_the_set_is_required_at_its_new_version(built, core):
    result, _ = wheelsmith.bundle([built, core], provided_by=core, version="2.0.dev1")
    assert requirements(result) == [f"core>=2.0.dev1{LINUX_MARKER}"]

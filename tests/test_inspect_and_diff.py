"""`inspect` and `diff`."""

import pytest

import wheelsmith
from fixtures.damage import damage_in_place
from fixtures.hip import hip_library
from fixtures.native import library, opening
from fixtures.wheels import make_wheel
from tests.support import PURE_TAG, checked_bundle, checked_edit, checked_retag, cli, linked, write


@pytest.fixture
def mixed():
    """A wheel with GPU code, whose needs have every kind of supplier."""
    builtins = library("libnvrtc-builtins.so.13.0")
    nvrtc = library("libnvrtc.so.13", opening("f", builtins.name, "g"), rpath="$ORIGIN")
    others = map(library, ["libcuda.so.1", "libc10.so", "libgone.so"])
    files = {f"demo/{path.name}": path for path in (builtins, nvrtc, hip_library(["gfx942"]))}
    return linked(nvrtc, *others, files=files, requires=["torch"], rpath="$ORIGIN")


def test_each_library_is_marked_with_its_supplier(mixed):
    report = wheelsmith.inspect(mixed)
    assert {(need.name, need.relation, need.supplier) for one in report.binaries for need in one.dependencies} == {
        ("libnvrtc.so.13", "needed", "wheel"),
        ("libnvrtc-builtins.so.13.0", "dlopen", "wheel"),
        ("libcuda.so.1", "needed", "driver"),
        ("libc10.so", "needed", "another-wheel"),
        ("libgone.so", "needed", "missing"),
        ("libc.so.6", "needed", "system"),
    }
    assert sum(share.files for share in report.sizes) == 7
    assert report.members == 7


def test_no_portable_tag_is_true_while_a_library_is_missing(mixed):
    report = wheelsmith.inspect(mixed)
    assert report.best_tag == "linux_x86_64"
    assert "`libgone.so`" in report.best_tag_reason
    report = wheelsmith.inspect(mixed, exclude="libgone*")
    assert report.best_tag == "manylinux_2_34_x86_64"
    assert "@GLIBC_2.34" in report.best_tag_reason


def test_the_text(mixed):
    text = cli("inspect", mixed).stdout
    assert (
        "  demo/ext.so\n"
        "  ├─ libcuda.so.1 [driver]\n"
        "  ├─ libc10.so [another wheel: torch]\n"
        "  ├─ libgone.so [MISSING: nothing supplies it]\n"
        "  └─ libnvrtc.so.13 [in the wheel]\n"
        "     └─ libnvrtc-builtins.so.13.0 [dlopen, in the wheel]\n"
    ) in text
    assert "  gfx942    2.0 KiB 100% █" in text


def test_the_graph(mixed):
    lines = cli("inspect", "--graph", mixed).stdout.splitlines()
    assert lines[:2] == ["flowchart LR", '  n0["demo/ext.so"]']
    assert {"  n0 --> n3", "  n3 -. dlopen .-> n2", '  n4(["libcuda.so.1<br>driver"])'} <= set(lines)


def test_a_single_file_is_resolved_on_this_host(built, dep):
    need = wheelsmith.inspect("build/ext.so").binaries[0].dependencies[0]
    assert need.supplier == "host"
    assert need.target == str(dep)


def test_a_pure_wheel_has_no_best_tag(pure):
    assert wheelsmith.inspect(pure).best_tag is None
    assert cli("inspect", pure).returncode == 0


def test_a_damaged_member_is_a_warning(built):
    damage_in_place(built, "demo/ext.so")
    assert "damaged" in wheelsmith.inspect(built).warnings[0]


def test_diff_shows_that_a_retag_changed_nothing_else():
    wheel = make_wheel("dist", {"demo/a.py": "", "demo-1.0.data/data/x": ""}, requires=["a>1"], tag=PURE_TAG)
    difference = wheelsmith.diff(wheel, checked_retag(wheel, version="2", requires="a>2", python_tag="py311").path)
    assert [(change.what, change.old, change.new) for change in difference.changes] == [
        ("Version", "1.0", "2"), ("Requires-Dist", "a>1", "a>2"), ("Tag", "py3-none-any", "py311-none-any"),
    ]  # fmt: skip
    assert [member.member for member in difference.members] == ["demo-2.dist-info/METADATA", "demo-2.dist-info/WHEEL"]
    assert difference.unchanged_members == 2
    assert wheelsmith.diff(wheel, checked_retag(wheel).path).identical is True


def test_diff_shows_links(built):
    bundled = checked_bundle(built, no_update_tags=True).path
    assert [change.what for change in wheelsmith.diff(built, bundled).changes] == ["NEEDED", "RPATH", "RUNPATH"]


def test_diff_shows_members_and_gpu_targets():
    old = make_wheel("old", {"demo/k.so": hip_library(["gfx90a"]), "demo/gone": "x", "demo/tool": "x"})
    write("tool", "x").chmod(0o755)
    other_kernels = hip_library(["gfx942"])
    new = checked_edit(old, add=[f"{other_kernels}=demo/k.so", "tool=demo/tool", "tool=demo/new"], remove="gone").path
    done = cli("diff", old, new)
    assert "  ~ GPU targets: gfx90a -> gfx942\n" in done.stdout
    assert "  - demo/gone  1 B\n" in done.stdout
    assert "  + demo/new  1 B\n" in done.stdout
    assert "  ~ execute bits: 000 -> 111\n" in done.stdout
    assert done.returncode == 0
    assert cli("diff", "--exit-code", old, new).returncode == 1

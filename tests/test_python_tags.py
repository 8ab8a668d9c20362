"""Python and ABI tags are held against the modules, by `check` and by the writers."""

import pytest

import wheelsmith
from fixtures import windows
from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel
from tests.support import assert_refused, checked_retag, finding_codes, linked, need
from wheelsmith import PlatformTagError

GNU = "x86_64-linux-gnu"
MACH_O = b"\xcf\xfa\xed\xfe" + bytes(60)


@pytest.mark.parametrize(
    ("tag", "names", "is_true"),
    [
        ("cp311-cp311", [f"cpython-311-{GNU}.so"], True),
        ("cp37-cp37m", [f"cpython-37m-{GNU}.so"], True),
        ("cp311-none", [f"cpython-311-{GNU}.so"], True),
        ("cp312-cp312", ["abi3.so"], True),
        ("cp312-cp312", [f"cpython-311-{GNU}.so"], False),
        ("cp313-cp313t", [f"cpython-313-{GNU}.so"], False),
        ("cp311-abi3", [f"cpython-311-{GNU}.so"], False),
        ("py3-none", [f"cpython-311-{GNU}.so"], False),
        ("cp311-cp311", ["cpython-311-aarch64-linux-gnu.so"], False),
        ("cp311-cp311", ["cpython-311-darwin.so"], False),
        ("cp311-cp311", [f"pypy311-pp73-{GNU}.so"], False),
        ("pp311-pypy311_pp73", [f"cpython-311-{GNU}.so"], False),
        ("pp311-pypy311_pp73", [f"pypy311-pp73-{GNU}.so"], True),
        ("cp312-cp312", [f"cpython-311-{GNU}.so", "py"], True),
        ("cp312-cp312", [f"cpython-311-{GNU}.so", f"cpython-312-{GNU}.so"], True),
        ("py3-none", [f"cpython-311-{GNU}.so", f"cpython-312-{GNU}.so"], True),
        ("cp312-cp311", ["so"], False),
        ("cp311-cp311m", ["so"], False),
        ("cp37-cp37", ["so"], False),
        ("py3-abi3", ["so"], False),
    ],
)
def test_each_admitted_python_must_find_each_module(tag, names, is_true):
    module = library("ext.so", soname=False)
    files = {f"demo/ext.{name}": "" if name == "py" else module for name in names}
    assert finding_codes(make_wheel("dist", files, tag=f"{tag}-linux_x86_64")) == ["false-python-tag"] * (not is_true)


@pytest.mark.parametrize(("platform", "is_true"), [("win_amd64", True), ("win_arm64", False)])
def test_windows_modules_count_too(platform, is_true):
    need(windows.CLANG, "lld-link", "llvm-dlltool")
    module = windows.extension(windows.exporting("answer", 1))
    wheel = make_wheel("dist", {"demo/ext.cp311-win_amd64.pyd": module}, tag=f"cp311-cp311-{platform}")
    assert ("false-python-tag" not in finding_codes(wheel)) == is_true


def test_requires_python_narrows_the_tags():
    files = {f"demo/ext.cpython-311-{GNU}.so": library("ext.so")}
    metadata = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nRequires-Python: >=3.11.2,<3.12\n"
    assert finding_codes(make_wheel("dist", files, metadata=metadata)) == []


@pytest.mark.parametrize("name", [f"ext.cpython-311-{GNU}.so", "ext.so"])
@pytest.mark.parametrize("content", [b"", MACH_O], ids=["empty", "Mach-O"])
def test_a_module_must_be_a_binary_for_linux(name, content):
    assert finding_codes(make_wheel("dist", {f"demo/{name}": content}, tag="cp311-cp311-linux_x86_64")) == [
        "unloadable"
    ]


@pytest.mark.parametrize(
    ("symbol", "python", "is_true"),
    [
        ("PyLong_FromLong", "cp38", True),
        ("_Py_Dealloc", "cp38", True),
        ("PyUnicode_AsUTF8AndSize", "cp310", True),
        ("PyUnicode_AsUTF8AndSize", "cp39", False),
        ("PyUnicode_New", "cp311", False),
        ("PyFunction_New", "cp311", False),
        ("_PyLong_New", "cp311", False),
        ("PySide_Init", "cp311", True),
    ],
)
def test_abi3_admits_only_the_stable_abi_of_its_python(symbol, python, is_true):
    wheel = linked(source=calling("ext", symbol), member="demo/ext.abi3.so", tag=f"{python}-abi3-linux_x86_64")
    assert finding_codes(wheel) == ["false-python-tag"] * (not is_true)


@pytest.mark.parametrize(("source", "is_true"), [(returning, True), (calling, False)])
def test_the_modules_own_libraries_count(source, is_true):
    helper = library("libhelper.so", source("PyDict_Mine", "1" if is_true else "PyUnicode_New"))
    options = {"rpath": "$ORIGIN", "files": {"demo/libhelper.so": helper}, "tag": "cp311-abi3-linux_x86_64"}
    assert wheelsmith.check(linked(helper, source=calling("ext", "PyDict_Mine"), **options)).ok == is_true


def test_writers_refuse_a_false_tag():
    wheel = linked(member=f"demo/ext.cpython-311-{GNU}.so", tag="cp311-cp311-linux_x86_64")
    assert_refused(PlatformTagError, "cp312 on", wheelsmith.retag, wheel, python_tag="cp312", abi_tag="cp312")
    assert_refused(PlatformTagError, "cp312 on", wheelsmith.bundle, wheel, abi_tag="abi3")
    assert wheelsmith.retag(wheel, abi_tag="abi3", no_verify=True).tags == ("cp311-abi3-linux_x86_64",)


def test_retag_holds_a_module_to_the_stable_abi():
    def built(symbol):
        return linked(source=calling("ext", symbol), tag="cp311-cp311-linux_x86_64")

    assert_refused(PlatformTagError, "PyUnicode_New", wheelsmith.retag, built("PyUnicode_New"), abi_tag="abi3")
    assert checked_retag(built("PyLong_FromLong"), abi_tag="abi3").tags == ("cp311-abi3-linux_x86_64",)


def test_a_stable_module_keeps_its_floor_under_another_abi_tag():
    wheel = linked(source=calling("ext", "PyErr_GetRaisedException"), tag="cp312-abi3-linux_x86_64")
    assert_refused(PlatformTagError, "from 3.12 on", wheelsmith.retag, wheel, python_tag="cp311", abi_tag="cp311")

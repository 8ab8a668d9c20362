"""`edit`."""

import pytest

import wheelsmith
from fixtures.native import calling, library
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_edit, dynamic, finding_codes, linked, write
from wheelsmith import FileError, InvalidWheelError, OptionError


def test_a_hotfix_adds_one_library(built, dep):
    options = {"set_rpath": "*.so*=$ORIGIN/lib", "replace_needed": "libdep.so.1=libfixed.so", "build": 1}
    result = checked_edit(built, add={dep: "demo/lib/libfixed.so"}, **options)
    assert dynamic(result, "demo/lib/libfixed.so")["rpath"] == "$ORIGIN/lib"
    assert result.path.name == "demo-1.0-1-py3-none-linux_x86_64.whl"
    assert remove_build_and_install(result).call() == 42


def test_replacing_a_need_also_renames_its_symbol_versions(dep):
    script = write("map", "V1 { global: dep; };")
    versioned = f"-Wl,--version-script={script}"
    older = library(dep, "int dep(void) { return 1; }", versioned)
    wheel = linked(older, source=calling("ext", "dep"), rpath="$ORIGIN")
    newer = library("host/libnew.so", "int dep(void) { return 2; }", versioned)
    result = checked_edit(wheel, add=f"{newer}=demo", replace_needed="libdep.so.1=libnew.so")
    assert remove_build_and_install(result).call() == 3


def test_adding_and_removing_files_and_folders(pure):
    write("extra/a.py", "a")
    write("extra/sub/b.py", "b")
    write("new.py", "new")
    added = [
        "extra=demo/extra",
        "new.py=demo/",
        "new.py=demo/__init__.py",
        "new.py=demo-2.data/scripts/tool",
        "new.py=demo-2.dist-info/NOTE",
    ]
    first = checked_edit(pure, add=added, version="2")
    members = members_of(first.path)
    assert [name for name, data in members.items() if data == b"new"] == [
        "demo/__init__.py", "demo/new.py", "demo-2.data/scripts/tool", "demo-2.dist-info/NOTE",
    ]  # fmt: skip
    left = members_of(checked_edit(first.path, remove=["demo/extra/sub", "new.py"], wheel_dir="less").path)
    assert members.keys() - left.keys() == {"demo/extra/sub/b.py", "demo/new.py"}


def test_removing_an_rpath_and_an_executable_stack():
    wheel = linked("-Wl,-z,execstack", runpath="/build")
    result = checked_edit(wheel, set_rpath="ext.so=", clear_execstack="*")
    assert finding_codes(wheel) == ["executable-stack", "unsafe-rpath"]
    assert finding_codes(result.path) == []
    assert remove_build_and_install(result).call() == 1


@pytest.mark.parametrize(
    ("error", "options", "text"),
    [
        (OptionError, {"remove": "*.txt"}, "matches nothing"),
        (OptionError, {"set_rpath": "demo/__init__.py=$ORIGIN"}, "matches nothing"),
        (OptionError, {"replace_needed": "libdep.so=x"}, "matches nothing"),
        (OptionError, {"clear_execstack": "x"}, "matches nothing"),
        (OptionError, {"remove": "*/METADATA"}, "cannot be removed"),
        (OptionError, {"add": "file=demo-1.0.dist-info/RECORD"}, "cannot be replaced"),
        (OptionError, {"add": "file=other-1.dist-info/x"}, "second"),
        (OptionError, {"add": "file=demo-1.0.data/odd/x"}, "must be in one of"),
        (OptionError, {"add": ["file=a", "file=./a"]}, "two files"),
        (OptionError, {"add": "file"}, "SRC=DEST"),
        (OptionError, {"add": "file=../x"}, "inside the wheel"),
        (OptionError, {"add": "file=/x"}, "inside the wheel"),
        (OptionError, {"add": "file=a/../../x"}, "inside the wheel"),
        (OptionError, {"add": "file=C:x"}, "inside the wheel"),
        (OptionError, {"add": "file=..\\x"}, "inside the wheel"),
        (InvalidWheelError, {"add": "file=demo/ext.so/x"}, "both a file and a folder"),
        (FileError, {"add": "absent=x"}, "No such file"),
    ],
)
def test_bad_edits_are_refused(built, error, options, text):
    write("file", "x")
    assert_refused(error, text, wheelsmith.edit, built, **options)


@pytest.mark.parametrize("member", ["ns/deep/er/a.py", "demo-1.0.data/purelib/ns/deep/a.py"])
def test_a_folder_with_only_subfolders_is_a_folder(member):
    write("new.py", "new")
    result = checked_edit(make_wheel("dist", {member: "", "ns.py": ""}), add="new.py=ns")
    assert members_of(result.path)["ns/new.py"] == b"new"

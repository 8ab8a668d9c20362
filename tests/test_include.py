"""What `--include` adds can really be reached, and what belongs to the machine stays there."""

import re
import sys
import zipfile
from pathlib import Path

import pytest

import wheelsmith
from fixtures import native
from fixtures.graphs import Workshop
from fixtures.native import calling, library, opening, returning
from fixtures.wheels import make_wheel, members_of
from tests.installs import remove_build_and_install
from tests.support import PURE_TAG, assert_refused, checked_bundle, copied_names, dynamic, linked, need, run, write
from wheelsmith import OptionError

BY_NAME = "import ctypes\nvalue = ctypes.CDLL('libdep.so.1').dep()\n"


def imported_value(result, module="demo"):
    return int(run(remove_build_and_install(result).python, "-c", f"import {module}; print({module}.value)"))


@pytest.mark.parametrize(
    "source",
    [
        BY_NAME,
        "from ctypes import cdll\nvalue = cdll.LoadLibrary('libdep.so').dep()",
        "from ctypes import CDLL\nfrom ctypes.util import find_library\nvalue = CDLL(find_library('dep')).dep()",
        "import ctypes\nvalue = ctypes.CDLL('.'.join(['lib' + 'ped'[::-1], 'so', '1'])).dep()",
    ],
)
def test_ctypes_reaches_an_included_library(dep, source):
    result = checked_bundle(make_wheel("dist", {"demo/__init__.py": source}, tag=PURE_TAG), include=dep)
    assert any(note.startswith("Added a preload block to `demo/__init__.py`") for note in result.notes)
    assert imported_value(result) == 41


@pytest.mark.parametrize(
    ("files", "module", "changed"),
    [
        ({"demo.py": BY_NAME}, "demo", "demo.py"),
        ({"demo/__init__.py": "", "demo/sub/ffi.py": BY_NAME}, "demo.sub.ffi", "demo/__init__.py"),
        ({"space/demo/__init__.py": BY_NAME}, "space.demo", "space/demo/__init__.py"),
        ({"demo-1.0.data/purelib/demo/__init__.py": BY_NAME}, "demo", "demo-1.0.data/purelib/demo/__init__.py"),
    ],
)
def test_the_block_goes_into_the_first_module_that_is_run(dep, files, module, changed):
    result = checked_bundle(make_wheel("dist", files, tag=PURE_TAG), include=dep)
    assert [change.member for change in result.changes if change.what == "preload"] == [changed]
    assert imported_value(result, module) == 41


@pytest.mark.parametrize(
    "preamble",
    [
        b'"""Doc."""\nfrom __future__ import (\n    annotations,\n)\n',
        b"# coding: latin-1\r\n# \xe9\r\n'Doc.'\r\n",
        b'\xef\xbb\xbf("Do"\n"c.")\n',
        b'"Doc."; from __future__ import annotations\n',
        b'"Doc."',
    ],
)
def test_what_must_come_first_in_a_module_stays_first(dep, preamble):
    files = {"demo/__init__.py": preamble, "demo/ffi.py": BY_NAME}
    python = remove_build_and_install(checked_bundle(make_wheel("dist", files, tag=PURE_TAG), include=dep)).python
    assert run(python, "-c", "import demo.ffi; print(demo.__doc__, demo.ffi.value)") == "Doc. 41\n"


def test_a_librarys_name_stays_text_in_the_block():
    name = "lib'+exit(1)+'\u00e9.so"
    odd = library(f"host/{name}", returning("dep", 41), soname=False)
    wheel = make_wheel("dist", {"demo.py": f"import ctypes\nvalue = ctypes.CDLL({name!a}).dep()"}, tag=PURE_TAG)
    assert imported_value(checked_bundle(wheel, include=odd)) == 41


def test_a_second_run_adds_no_second_block(dep):
    first = checked_bundle(make_wheel("dist", {"demo/__init__.py": BY_NAME}, tag=PURE_TAG), include=dep)
    assert checked_bundle(first.path, include=dep.name, wheel_dir="again").path.read_bytes() == first.path.read_bytes()


def test_no_block_is_added_where_a_search_path_does_the_job(dep):
    files = {"demo/__init__.py": "import ctypes\nctypes.CDLL(__path__[0] + '/ext.so')"}
    result = checked_bundle(linked(source=opening("ext", dep.name, "dep"), files=files), include=dep)
    assert members_of(result.path)["demo/__init__.py"] == files["demo/__init__.py"].encode()


def test_dlopen_reaches_an_included_library_on_musl():
    need("musl-gcc")
    plugin = library("host/libplug.so", returning("plug", 7), compiler="musl-gcc")
    result = checked_bundle(linked(source=opening("module", plugin.name, "plug"), compiler="musl-gcc"), include=plugin)
    zipfile.ZipFile(result.path).extractall("site")
    assert Workshop("workshop", "musl-gcc").load("site/demo/ext.so").value == 7


def test_the_preload_for_cffi_makes_musl_know_the_name():
    need("musl-gcc")
    dep = library("host/libdep.so.1", returning("dep", 41), compiler="musl-gcc")
    wheel = make_wheel("dist", {"demo.py": "ffi.dlopen('libdep.so.1')"}, tag="py3-none-musllinux_1_2_x86_64")
    zipfile.ZipFile(checked_bundle(wheel, include=dep).path).extractall("site")
    (preloaded,) = re.findall(r"\['(demo\.libs/[^']+)'\]", Path("site/demo.py").read_text())
    # This program does what the block and the module would do in a Python for musl.
    source = (
        opening("get", dep.name, "dep") + f'int main() {{ dlopen("site/{preloaded}", RTLD_NOW); return get() != 41; }}'
    )
    assert run(native.compile_c("app", source, compiler="musl-gcc").resolve()) == ""


def test_an_included_libstdcxx_is_renamed_and_so_survives_the_systems():
    script = write("versions", "GLIBCXX_3.4.33 { global: dep; };")
    newer = library("host/libstdc++.so.6", returning("dep", 41), f"-Wl,--version-script={script}")
    wheel = linked(newer, source=calling("ext", "dep"), rpath=newer.parent.resolve())
    plain = checked_bundle(wheel)
    assert "Tagged manylinux_2_39_x86_64: `demo/ext.so` needs `dep@GLIBCXX_3.4.33` from `libstdc++.so.6`" in plain.notes
    assert "--include libstdc++.so.6" in plain.hints[0]

    result = checked_bundle(wheel, include="libstdc++.so.6")
    assert [name for name in members_of(result.path) if "stdc" in name] == [result.copied[0].member]
    assert re.fullmatch(r"libstdc\+\+-\w{8}\.so\.6", *copied_names(result))
    site = remove_build_and_install(result).site
    code = f"from ctypes import CDLL; CDLL('libstdc++.so.6'); print(CDLL('{site}/demo/ext.so').ext())"
    assert run(sys.executable, "-c", code) == "42\n"


@pytest.mark.parametrize("name", ["libEGL.so.1", "libibverbs.so.1"])
def test_a_library_that_loads_the_machines_drivers_is_left_to_it(name):
    wheel = linked(library(f"host/{name}"))
    result = checked_bundle(wheel, sources="host")
    assert result.copied == ()
    assert dynamic(result)["needed"] == [name]
    assert wheelsmith.LeftOut(name, "user", "it loads the machine's own drivers or plugins") in result.left_out
    assert copied_names(checked_bundle(wheel, sources="host", include=name)) == [name]


@pytest.mark.parametrize("name", ["libdep.so.1", "libdep.so", "dep"])
def test_cffi_reaches_an_included_library(dep, name):
    source = f"import cffi\nffi = cffi.FFI()\nffi.cdef('int dep(void);')\nvalue = ffi.dlopen({name!r}).dep()"
    site = remove_build_and_install(
        checked_bundle(make_wheel("dist", {"demo.py": source}, tag=PURE_TAG), include=dep)
    ).site
    assert run(sys.executable, "-c", "import demo; print(demo.value)", cwd=site) == "41\n"


def test_ctypes_loads_a_library_only_when_the_package_asks_for_it():
    constructor = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) "
    configured = library(
        "host/libdep.so.1", f'{constructor}{{ if (!getenv("READY")) abort(); }}\n' + returning("dep", 41)
    )
    unwanted = library("host/libother.so", constructor + "{ abort(); }")
    source = "import os\nos.environ['READY'] = '1'\nfallback = 'libother.so'\n" + BY_NAME
    result = checked_bundle(make_wheel("dist", {"demo.py": source}, tag=PURE_TAG), include=[configured, unwanted])
    assert imported_value(result) == 41


def test_the_block_keeps_out_of_a_namespace_that_other_wheels_share(dep):
    files = {
        "space/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)",
        "space/demo.py": BY_NAME,
    }
    result = checked_bundle(make_wheel("dist", files, tag=PURE_TAG), include=dep)
    assert [change.member for change in result.changes if change.what == "preload"] == ["space/demo.py"]


def test_ctypes_reaches_an_included_library_of_a_provider(dep):
    core = make_wheel("wheels", {"core/lib/libdep.so.1": dep}, name="core")
    result = checked_bundle(make_wheel("dist", {"demo.py": BY_NAME}), include=dep.name, provided_by=core)
    assert run(remove_build_and_install(result, core).python, "-c", "import demo; print(demo.value)") == "41\n"


def test_a_linked_library_that_is_included_by_another_name_answers_to_its_soname(dep):
    dep.with_name("libdep.so").symlink_to(dep.name)
    wheel = linked(dep, files={"demo/__init__.py": BY_NAME})
    assert imported_value(checked_bundle(wheel, include="libdep.so", sources="host")) == 41


def test_including_a_file_that_an_earlier_run_copied_stores_no_second_one(dep):
    first = checked_bundle(linked(dep, files={"demo/__init__.py": BY_NAME}), sources="host")
    second = checked_bundle(first.path, include=dep, build=1)
    assert second.copied == ()
    assert imported_value(second) == 41


def test_an_included_system_library_that_python_opens_does_not_take_the_systems_name():
    own = library("host/libz.so.1", returning("dep", 41))
    source = "import ctypes\nvalue = ctypes.CDLL('libz.so.1').dep()\nimport zlib"
    assert imported_value(checked_bundle(make_wheel("dist", {"demo.py": source}, tag=PURE_TAG), include=own)) == 41


def test_on_musl_plugins_that_would_override_each_other_are_refused():
    need("musl-gcc")
    plugins = [
        library(f"host/lib{n}.so", returning("name", n) + calling("plug", "name"), compiler="musl-gcc") for n in (1, 2)
    ]
    wheel = linked(source=opening("ext", "lib2.so", "plug"), compiler="musl-gcc")
    assert_refused(
        OptionError, "would then use the `name` of `host/lib1.so`", wheelsmith.bundle, wheel, include=plugins
    )


def test_a_second_libstdcxx_does_not_break_the_streams_of_the_first():
    source = """#include <sstream>
        extern "C" int ext() { std::stringstream text; text << 12.5 << " " << 7; return text.str().size(); }"""
    other = library("other.so", source, compiler="g++").resolve()
    result = checked_bundle(linked(source=source, compiler="g++"), include="libstdc++.so.6")
    site = remove_build_and_install(result).site
    assert "UNIQUE" not in run("readelf", "--dyn-syms", site / result.copied[0].member)
    code = f"from ctypes import CDLL; a = CDLL('{other}'); b = CDLL('{site}/demo/ext.so'); print(b.ext(), a.ext())"
    assert run(sys.executable, "-c", code) == "6 6\n"

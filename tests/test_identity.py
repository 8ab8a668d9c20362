"""Names, versions, tags and metadata: everything that names the wheel follows, and nothing else changes."""

import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wheel.wheelfile import WheelFile

import wheelsmith
from fixtures.wheels import make_wheel, members_of, record_hash, rewrite
from tests.installs import remove_build_and_install
from tests.support import (
    PURE_TAG,
    assert_refused,
    checked_retag,
    cli,
    finding_codes,
    metadata,
    requirements,
    run,
    write,
)
from wheelsmith import InvalidWheelError, OptionError, UsageError

NIGHTLY_VERSION = "2.9.0.dev20250901+rocm7.0"
NIGHTLY = Path(f"wheels/torch-{NIGHTLY_VERSION}-{PURE_TAG}.whl")
AWKWARD = (
    "Metadata-Version: 2.1\nName: demo\nversion:   1.0\nAuthor: Zoë\nLicense: First\n        \n        Version: 1.0\n"
    "Requires-Dist: a\nClassifier: A :: B\nClassifier: C :: D\n\nFrom here on\nVersion: 1.0\nRequires-Dist: body\n"
)


@pytest.fixture
def nightly():
    """Makes the wheel `NIGHTLY`."""
    make_wheel("wheels", name="torch", version=NIGHTLY_VERSION, tag=PURE_TAG)


@pytest.mark.parametrize(
    ("old", "options", "new"),
    [
        ("1.0", {"version": "V2.0-RC1"}, "2.0rc1"),
        ("1.0+cpu", {"local": "CU128-a_01"}, "1.0+cu128.a.1"),
        ("1.0rc1+cu130", {"strip_local": True}, "1.0rc1"),
        ("1.0+cpu", {"version": "2", "local": "+x"}, "2+x"),
        ("0.7.8.1.post1+a", {"nightly_of": NIGHTLY}, "0.7.8.dev20250901+rocm7.0"),
        ("0.7", {"nightly_of": NIGHTLY, "version": "1.0.0", "strip_local": True}, "1.0.0.dev20250901"),
    ],
)
@pytest.mark.usefixtures("nightly")
def test_everything_follows_the_version(old, options, new):
    wheel = make_wheel("dist", {f"demo-{old}.data/scripts/tool": "#!python\n"}, version=old, tag=PURE_TAG)
    result = checked_retag(wheel, **options)
    assert result.path.name == f"demo-{new}-py3-none-any.whl"
    top_folders = {name.partition("/")[0] for name in members_of(result.path)}
    assert top_folders == {f"demo-{new}.data", f"demo-{new}.dist-info"}
    assert (remove_build_and_install(result).root / "bin/tool").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_metadata_changes_only_in_the_lines_asked_for(newline):
    wheel = make_wheel("dist", metadata=AWKWARD.replace("\n", newline), tag=PURE_TAG)
    fields = {"set_field": ["Requires-Python=>=3.11", "author=Åsa", "Classifier=E"], "drop_field": "Classifier=A ::*"}
    expected = (
        AWKWARD.replace("version:   1.0", "version:   2")
        .replace("Zoë", "Åsa")
        .replace("Dist: a\nClassifier: A :: B\n", "Dist: a\nRequires-Dist: b>=1\n")
        .replace("D\n\n", "D\nClassifier: E\nRequires-Python: >=3.11\n\n")
    )
    result = checked_retag(wheel, version="2", requires="b>=1", **fields)
    assert metadata(result) == expected.replace("\n", newline).encode()


def test_metadata_with_no_body_and_no_final_newline():
    text = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0"
    added = checked_retag(make_wheel("dist", metadata=text, tag=PURE_TAG), requires="a")
    assert metadata(added) == f"{text}\nRequires-Dist: a".encode()
    assert metadata(checked_retag(added.path, drop_requires="a", wheel_dir="back")) == text.encode()


@pytest.mark.parametrize("separator", ["\n", "\r", "\x0c", "\x85", "\u2028"])
def test_a_line_break_cannot_add_a_header(pure, separator):
    valid = {"set_field": "Summary=a", "requires": "a @ file:///a", "name": "a", "local": "a", "build": "1"}
    for option, value in valid.items():
        options = {option: f"{value}{separator}Requires-Dist: evil"}
        assert_refused(OptionError, "line break|not a valid", wheelsmith.retag, pure, **options)


@pytest.mark.parametrize(
    ("had", "options", "has"),
    [
        (["Foo_Bar>=1", "x"], {"requires": "foo.bar<3"}, ["foo.bar<3", "x"]),
        (['a; os_name == "nt"', 'a; os_name == "posix"'], {"requires": "a>1"}, ["a>1"]),
        (
            ['a; os_name == "nt"', 'a; os_name == "posix"'],
            {"requires": "a>1; os_name=='nt'"},
            ["a>1; os_name=='nt'", 'a; os_name == "posix"'],
        ),
        (['a; extra == "x"'], {"requires": "a>1"}, ['a; extra == "x"', "a>1"]),
        (
            ["a"],
            {"requires": ["a>1; os_name=='nt'", "a>2; os_name!='nt'"]},
            ["a>1; os_name=='nt'", "a>2; os_name!='nt'"],
        ),
        (["nvidia_cublas", "NVIDIA-nccl>1", "numpy"], {"drop_requires": "nvidia-*"}, ["numpy"]),
        (
            ['Torch[opt] (>=2) ; python_version > "3"', "torchvision"],
            {"pin": NIGHTLY},
            ['Torch[opt]==PIN; python_version > "3"', "torchvision"],
        ),
        (
            ["torch @ https://example.org/a;b.whl ; os_name == 'posix'"],
            {"pin": NIGHTLY},
            ["torch==PIN; os_name == 'posix'"],
        ),
        ([], {"pin": NIGHTLY}, ["torch==PIN"]),
    ],
)
@pytest.mark.usefixtures("nightly")
def test_requirements(had, options, has):
    result = checked_retag(make_wheel("dist", requires=had, tag=PURE_TAG), **options)
    assert requirements(result) == [line.replace("PIN", NIGHTLY_VERSION) for line in has]


def test_a_new_extra_is_declared(pure):
    assert b"Provides-Extra: gpu\n" in metadata(checked_retag(pure, requires='cupy; extra == "gpu"'))


def test_pins_within_a_set_follow():
    requires = [
        "demo_core (==1.0rc1)",
        'demo[all]==1.0rc1; extra == "dev"',
        "other==1.0rc1",
        "demo-core>=1.0rc1",
        "demo-core==1.*",
    ]
    wheels = [
        make_wheel("dist", name=name, version="1.0rc1", requires=requires, tag=PURE_TAG)
        for name in ("demo", "demo-core")
    ]
    for result in checked_retag(wheels, version="1.0"):
        assert requirements(result) == ["demo_core (==1.0)", 'demo[all]==1.0; extra == "dev"', *requires[2:]]


def test_a_new_name_reaches_the_wheels_requirements_on_itself():
    wheel = make_wheel("dist", {"demo-1.0.data/data/x": ""}, requires=['demo[a]; extra == "all"'], tag=PURE_TAG)
    result = checked_retag(wheel, name="Demo.Nightly")
    assert result.path.name == "demo_nightly-1.0-py3-none-any.whl"
    assert requirements(result) == ['Demo.Nightly[a]; extra == "all"']
    assert "demo_nightly-1.0.data/data/x" in members_of(result.path)


VERSION_FILES = {
    "demo/version.py": (
        '__version__ = \'OLD\'  # version 1.0\ngit_version = "vOLD"\nSCALE = 1.0\nSCHEMA = "1.0"\n'
        "versions = ['11.0', '1.0.1', '1.05', '0.1.0', 1.0]\nconversion = '1.0'\nVERSION = (\n    'OLD'\n)\n"
        '"""\nIt is "version" OLD.\nSince 1.0.\n"""\nweights = [\n    1.0\n]\n'
    ),
    "demo/VERSION": "\ufeffOLD\r\n",
    "demo/a.h": "#define DEMO_VERSION OLD\n#define SCALE 1.0\n",
    "demo/a.json": '{\n"version": "OLD",\n"format_version": 1.0\n}',
    "demo/a.xml": '<?xml version="1.0"?>\n<version>OLD</version>',
    "demo.egg-info/PKG-INFO": "Metadata-Version: 1.0\nVersion: OLD\n",
}


@pytest.mark.parametrize("name", VERSION_FILES)
def test_only_the_version_changes_in_a_version_file(name):
    wheel = make_wheel("dist", {name: VERSION_FILES[name].replace("OLD", "1.0")}, tag=PURE_TAG)
    result = checked_retag(wheel, version="2.5rc1", version_file=name)
    assert members_of(result.path)[name].decode() == VERSION_FILES[name].replace("OLD", "2.5rc1")


def test_the_summary_shows_each_changed_line():
    wheel = make_wheel("dist", {"demo/version.py": "version = '1.0'\nx = 1\nVERSION = 'v1.0'\n"}, tag=PURE_TAG)
    summary = cli("retag", wheel, "--version", "2", "--version-file", "*.py").stderr
    assert "version = '1.0' -> version = '2'\n" in summary
    assert "VERSION = 'v1.0' -> VERSION = 'v2'\n" in summary


def test_a_version_file_that_was_not_named_is_hinted_at():
    wheel = make_wheel(
        "dist", {"demo/version.py": "version = '1.0'", "demo/__init__.py": "SCHEMA = '1.0'"}, tag=PURE_TAG
    )
    (hint,) = checked_retag(wheel, version="2.5").hints
    assert "--version-file demo/version.py" in hint
    assert checked_retag(wheel, version="2.5", version_file="demo/*.py").hints == ()
    assert_refused(
        OptionError, "does not have the text 1.0", wheelsmith.retag, wheel, version="2", version_file="__init__.py"
    )


def test_other_tools_sboms_follow_byte_for_byte():
    def sbom(version, quoted):
        purl = f"pkg:pypi/demo@{quoted}?file_name=demo-{quoted}-py3-none-any.whl"
        crate = {"name": "demo", "version": "1.0", "purl": "pkg:cargo/demo@1.0", "note": 'é "1.0"'}
        own = {"name": "demo", "version": version, "purl": purl}
        return json.dumps(
            {"metadata": {"component": own}, "components": [crate], "dependencies": [{"ref": purl}]}, indent=3
        ).encode()

    files = {"demo-1.0.dist-info/sboms/a.json": sbom("1.0", "1.0"), "demo-1.0.dist-info/sboms/b.txt": "demo 1.0"}
    members = members_of(checked_retag(make_wheel("dist", files, tag=PURE_TAG), local="x").path)
    assert members["demo-1.0+x.dist-info/sboms/a.json"] == sbom("1.0+x", "1.0%2Bx")
    assert members["demo-1.0+x.dist-info/sboms/b.txt"] == b"demo 1.0"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"python_tag": "+py2"}, "7-py2.py3-none-macosx_11_0_arm64.win_amd64"),
        ({"python_tag": "cp39", "abi_tag": "abi3", "build": "2x"}, "2x-cp39-abi3-macosx_11_0_arm64.win_amd64"),
        ({"platform_tag": "-win_amd64", "build": "-"}, "py3-none-macosx_11_0_arm64"),
        ({"platform_tag": "auto", "build": ""}, "py3-none-macosx_11_0_arm64.win_amd64"),
    ],
)
def test_tags_on_wheels_for_other_systems(options, expected):
    wheel = make_wheel("dist", {"demo/a.py": ""}, tag="py3-none-win_amd64.macosx_11_0_arm64")
    numbered = checked_retag(wheel, build=7, wheel_dir="built")
    result = checked_retag(numbered.path, **options)
    assert result.path.name == f"demo-1.0-{expected}.whl"


@pytest.mark.parametrize(
    "filename",
    ["demo.whl", "Demo.Pkg-1.0%2Bcpu-py3.py2-none-any.whl", "DEMO_PKG-1.0+cpu-py2.py3-none-any.WHL", "download (1)"],
)
def test_any_file_name_works_and_the_output_is_normal(filename):
    wheel = make_wheel("dist", name="Demo.Pkg", version="1.0+cpu", tag="py2.py3-none-any", filename=filename)
    result = checked_retag(wheel)
    assert result.path.name == "demo_pkg-1.0+cpu-py2.py3-none-any.whl"
    assert "demo_pkg-1.0+cpu.dist-info/METADATA" in members_of(result.path)


def test_two_versions_are_an_error_until_one_is_given():
    wheel = make_wheel("dist", filename="demo-2.0-py3-none-any.whl", tag=PURE_TAG)
    assert_refused(InvalidWheelError, "says 2.0, but METADATA says 1.0", wheelsmith.retag, wheel)
    assert finding_codes(wheel) == ["identity"]
    assert checked_retag(wheel, version="2.0").version == "2.0"


def test_folders_with_an_old_version_are_renamed():
    wheel = make_wheel("dist", {"demo-0.9.data/scripts/x": ""}, dist_info="demo-0.9.dist-info", tag=PURE_TAG)
    assert finding_codes(wheel) == ["identity", "identity"]
    assert "demo-1.0.data/scripts/x" in members_of(checked_retag(wheel).path)


@pytest.mark.parametrize(
    "tags", ["Tag: py3-any\n", "Tag: py2-none-any\n", "Root-Is-Purelib: true\n\nTag: py2-none-any\n"]
)
def test_the_file_name_wins_over_wheel(tags):
    head = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
    result = checked_retag(make_wheel("dist", wheel=head + tags, tag=PURE_TAG))
    assert members_of(result.path)["demo-1.0.dist-info/WHEEL"] == f"{head}Tag: py3-none-any\n".encode()
    assert "the file name wins" in result.warnings[0]


@pytest.mark.parametrize(
    ("stale_rows", "text", "left_by_no_verify"),
    [
        ([["demo/a,b.py", record_hash(b"old"), 1]], "wrong hash", ["record"]),
        ([["demo/a,b.py", record_hash(b"x"), 999]], "wrong size", []),
        ([["demo/a,b.py", "sha256=" + "ab" * 32, 1]], "wrong hash", []),
        ([], "does not list", []),
        ([["demo/a,b.py", record_hash(b"x"), 1], ["demo/a,b.py.gone", record_hash(b""), 0]], "does not hold", []),
    ],
    ids=["old hash", "wrong size", "hash in hex", "missing row", "extra row"],
)
def test_a_stale_record_is_mended_with_a_warning(stale_rows, text, left_by_no_verify):
    """`stale_rows` take the place of the module's row, which is the first."""
    wheel = make_wheel("dist", {"demo/a,b.py": "x"}, record=lambda rows: [*stale_rows, *rows[1:]], tag=PURE_TAG)
    (warning,) = checked_retag(wheel).warnings
    assert text in warning
    assert "demo/a,b.py" in warning
    assert finding_codes(wheel) == ["record"]
    trusted = wheelsmith.retag(wheel, no_verify=True)
    assert finding_codes(trusted.path) == left_by_no_verify


def test_a_missing_record_is_made(pure):
    rewrite(pure, lambda entry, data: [] if entry.filename.endswith("RECORD") else [(entry, data)])
    assert finding_codes(pure) == ["record"]
    assert checked_retag(pure).warnings == ("RECORD is missing: mended",)


def test_records_oddities():
    vendored = {"demo/_vendor/x-1.0.dist-info/RECORD": "old", "demo/_vendor/x-1.0.dist-info/METADATA": "Version: 1.0"}
    files = {"demo/é.py": "x", **vendored, "demo-1.0.dist-info/RECORD.jws": "{}"}
    wheel = make_wheel(
        "dist",
        files,
        record=lambda rows: [["demo/", "", ""], ["demo/é.py", record_hash(b"x", "sha512"), 1], *rows[1:]],
        tag=PURE_TAG,
    )
    result = checked_retag(wheel, version="2")
    members = members_of(result.path)
    assert finding_codes(wheel) == []
    assert len(result.warnings) == 1
    assert "demo-2.dist-info/RECORD.jws" not in members
    for name, text in vendored.items():
        assert members[name] == text.encode()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"version": "one"}, "not a valid version"),
        ({"local": "a+b"}, "not a valid local label"),
        ({"name": "-x"}, "not a valid project name"),
        ({"requires": "a >>= 1"}, "not a valid requirement"),
        ({"drop_requires": "nothing"}, "matches nothing"),
        ({"drop_field": "Classifier=x"}, "matches nothing"),
        ({"version_file": "nothing.py"}, "matches nothing"),
        ({"set_field": "Version=2"}, "option of its own"),
        ({"set_field": "Summary"}, "NAME=VALUE"),
        ({"set_field": "Requires-Python=3"}, "not a valid `Requires-Python`"),
        ({"python_tag": "-py3"}, "no tag"),
        ({"python_tag": "3.11"}, "not a valid tag"),
        ({"platform_tag": "manylinux_2_28"}, "not a Linux platform tag"),
        ({"platform_tag": "+manylinx_2_28_x86_64"}, "not a Linux platform tag"),
        ({"set_field": "Requires-Pyton=>=3"}, "not a METADATA field"),
        ({"abi_tag": "a/b"}, "not a valid tag"),
        ({"build": "x1"}, "not a valid build tag"),
        ({"nightly_of": "dist/demo-1.0-py3-none-any.whl"}, "needs a dev release"),
    ],
)
def test_bad_values_are_refused(pure, options, text):
    assert_refused(OptionError, text, wheelsmith.retag, pure, **options)


def test_a_set_is_refused_whole(pure):
    variants = [make_wheel("dist", version=f"1.0+{label}", tag=PURE_TAG) for label in ("cpu", "cu130")]
    assert_refused(OptionError, "would both be written as", wheelsmith.retag, variants, strip_local=True)
    assert_refused(InvalidWheelError, "not a zip", wheelsmith.retag, [pure, write("bad.whl", "text")])


def test_options_that_contradict_each_other_are_refused(pure):
    assert_refused(UsageError, "contradict", wheelsmith.retag, pure, local="a", strip_local=True)


def test_a_pattern_may_match_in_any_wheel_of_a_set(pure):
    other = make_wheel("dist", name="other", requires=["a"], tag=PURE_TAG)
    assert [requirements(result) for result in checked_retag([pure, other], drop_requires="a")] == [[], []]


NAMES = st.text("abé ,\"'+=.", min_size=1, max_size=6).map(lambda name: f"demo/f{name}x")
VERSIONS = st.from_regex(r"\A[1-9](\.[0-9]){0,2}(rc1|\.post2|\.dev3)?(\+cu1[0-9]{2})?\Z")


@given(
    files=st.dictionaries(
        NAMES, st.tuples(st.binary(max_size=300), st.sampled_from([0o644, 0o755, 0o744])), max_size=5
    ),
    old=VERSIONS,
    new=VERSIONS,
    name=st.sampled_from(["demo", "Other.Name"]),
    python=st.sampled_from(["py3", "py2.py3", "cp312"]),
    platform=st.sampled_from(["any", "win_amd64", "manylinux1_x86_64.linux_i686"]),
    build=st.sampled_from(["", "1", "2b"]),
)
def test_any_retag_leaves_the_rest_alone_and_can_be_undone(files, old, new, name, python, platform, build):
    folder = Path(tempfile.mkdtemp(dir="."))
    paths = {}
    for member, (data, mode) in files.items():
        paths[member] = write(folder / member, data)
        paths[member].chmod(mode)
    wheel = make_wheel(
        folder,
        paths | {f"demo-{old}.data/data/x": "x"},
        version=old,
        requires=[f'demo=={old}; extra == "a"'],
        tag=PURE_TAG,
    )
    there = checked_retag(
        wheel, version=new, name=name, python_tag=python, platform_tag=platform, build=build, wheel_dir=folder / "there"
    )
    with WheelFile(there.path) as unpacker, zipfile.ZipFile(there.path) as archive:
        unpacker.extractall(folder / "unpacked")
        for member, (data, mode) in files.items():
            assert archive.read(member) == data
            unix_mode = archive.getinfo(member).external_attr >> 16
            assert unix_mode & 0o777 == mode
    back = checked_retag(
        there.path, version=old, name="demo", python_tag="py3", platform_tag="any", build="", wheel_dir=folder / "back"
    )
    assert back.path.name == wheel.name
    assert members_of(back.path) == members_of(wheel)


def test_wheel_unpack_accepts_a_retagged_wheel(pure):
    assert "OK" in run("wheel", "unpack", checked_retag(pure, version="2+x", build=1).path)


def test_setuptools_scms_tuple_follows():
    files = {"demo/_version.py": "version = '1.0'\n__version_tuple__ = version_tuple = (1, 0)\n"}
    wheel = make_wheel("dist", files, tag=PURE_TAG)
    result = checked_retag(wheel, version="2.1rc1.dev3+cu130", version_file="_version.py")
    text = members_of(result.path)["demo/_version.py"]
    assert text.endswith(b"version_tuple = (2, 1, 'rc1', 'dev3', 'cu130')\n")

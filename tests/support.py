"""What most tests share: running programs, making a wheel, checked writers, and independent readers of the output."""

import csv
import io
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import wheelsmith
from fixtures import native
from fixtures.wheels import make_wheel, members_of, record_hash

ROOT = Path(__file__).parent.parent
PURE_TAG = "py3-none-any"
# What `bundle` appends to each requirement that it adds.
LINUX_MARKER = '; platform_system == "Linux"'
# The writers' options that `check` needs too, to judge an output by the same rules.
_CHECK_OPTIONS = ("cuda", "rocm", "xpu", "stack", "mode", "exclude", "disable_isa_ext_check")


def need(*tools):
    """Skip the test unless all these programs are installed."""
    missing = [tool for tool in tools if not shutil.which(tool)]
    if missing:
        pytest.skip(f"not installed: {', '.join(missing)}")


def run(*command, **options):
    """Run a program, assert that it succeeds, and return its standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments, **options):
    """Run wheelsmith's command line, and return the finished process whatever its exit code."""
    command = [sys.executable, "-m", "wheelsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def write(path, content):
    """Write text or bytes to a file, making its folders, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def linked(
    *flags,
    source=None,
    rpath=None,
    runpath=None,
    compiler="gcc",
    member="demo/ext.so",
    files=(),
    name="demo",
    version="1.0",
    tag="py3-none-linux_x86_64",
    requires=(),
    method=zipfile.ZIP_DEFLATED,
):
    """Link `build/ext.so`, pack it as `member` beside `files` into a wheel in `dist`, and return the wheel's path.

    `flags` are the compiler's, and may name libraries to link against. With no `source`, `ext()` returns 1.
    """
    source = source or native.returning("ext", 1)
    extension = native.library("build/ext.so", source, *flags, rpath=rpath, runpath=runpath, compiler=compiler)
    members = {member: extension, **dict(files)}
    return make_wheel("dist", members, name=name, version=version, tag=tag, requires=requires, method=method)


def checked_bundle(wheels, *, expected_errors=(), **options):
    """`wheelsmith.bundle`, then assert that each output has a true RECORD and exactly the expected errors."""
    outcome = wheelsmith.bundle(wheels, **options)
    _assert_outputs_are_valid(outcome, options, expected_errors)
    return outcome


def checked_retag(wheels, *, expected_errors=(), **options):
    """`wheelsmith.retag`, then assert that each output has a true RECORD and exactly the expected errors."""
    outcome = wheelsmith.retag(wheels, **options)
    _assert_outputs_are_valid(outcome, options, expected_errors)
    return outcome


def checked_edit(wheels, *, expected_errors=(), **options):
    """`wheelsmith.edit`, then assert that each output has a true RECORD and exactly the expected errors."""
    outcome = wheelsmith.edit(wheels, **options)
    _assert_outputs_are_valid(outcome, options, expected_errors)
    return outcome


def checked_shrink(wheels, *, expected_errors=(), **options):
    """`wheelsmith.shrink`, then assert that each output has a true RECORD and exactly the expected errors."""
    outcome = wheelsmith.shrink(wheels, **options)
    _assert_outputs_are_valid(outcome, options, expected_errors)
    return outcome


def _assert_outputs_are_valid(outcome, writer_options, expected_errors):
    """`outcome` is one result or a tuple of them. `expected_errors` are codes of `wheelsmith.check`."""
    options = {name: writer_options[name] for name in _CHECK_OPTIONS if name in writer_options}
    options["provided_by"] = writer_options.get("provided_by")
    results = outcome if isinstance(outcome, tuple) else [outcome]
    for path in {path for result in results for path in (result.path, *result.extra_wheels)}:
        _assert_record_is_right(path)
        findings = wheelsmith.check(path, **options).findings
        errors = [finding for finding in findings if finding.level == "error"]
        assert {error.code for error in errors} == set(expected_errors), errors


def _assert_record_is_right(path):
    """Compare RECORD with hashes and sizes worked out here, so that `check` is not the only judge."""
    members = members_of(path)
    record = next(name for name in members if name.count("/") == 1 and name.endswith(".dist-info/RECORD"))
    rows = csv.reader(io.StringIO(members.pop(record).decode()))
    expected = [[name, record_hash(data), str(len(data))] for name, data in members.items()]
    expected.append([record, "", ""])
    assert sorted(rows) == sorted(expected)


def assert_refused(error, pattern, writer, wheels, *, wheel_dir=None, **options):
    """Assert that `writer` raises this error, writes nothing and leaves its inputs alone. Return the error.

    With no `wheel_dir`, the writer is given a new, empty folder.
    """
    paths = wheels if isinstance(wheels, list) else [wheels]
    inputs = {Path(path): Path(path).read_bytes() for path in paths}
    folder = Path(wheel_dir or tempfile.mkdtemp(dir="."))
    before = set(folder.glob("*"))
    with pytest.raises(error, match=pattern) as caught:
        writer(wheels, wheel_dir=folder, **options)
    assert set(folder.glob("*")) == before
    for path, data in inputs.items():
        assert path.read_bytes() == data, f"{path} has changed"
    return caught.value


def finding_codes(wheel, **options):
    """The code of each error and warning that `wheelsmith.check` finds, in its order."""
    return [finding.code for finding in wheelsmith.check(wheel, **options).findings]


def path_of(wheel):
    """The path of a wheel that is given as a path or as a writer's result."""
    return getattr(wheel, "path", wheel)


def dynamic(wheel_or_file, member="demo/ext.so"):
    """The names in the dynamic section of a wheel's member or of a loose file, as pyelftools reads them.

    "needed" leaves out `libc.so.6`, which the compiler adds to nearly every file.
    """
    path = path_of(wheel_or_file)
    data = members_of(path)[member] if zipfile.is_zipfile(path) else Path(path).read_bytes()
    segment = next(ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC"))
    names = {"needed": [], "soname": None, "rpath": None, "runpath": None}
    for tag in segment.iter_tags():
        key = str(tag.entry.d_tag).removeprefix("DT_").lower()
        if key in ("soname", "rpath", "runpath"):
            names[key] = getattr(tag, key)
        elif key == "needed" and tag.needed != "libc.so.6":
            names["needed"].append(tag.needed)
    return names


def metadata(result):
    """The bytes of the written wheel's own METADATA."""
    members = members_of(result.path)
    name = next(name for name in members if name.count("/") == 1 and name.endswith("/METADATA"))
    return members[name]


def requirements(result):
    """The written wheel's `Requires-Dist` values, in their order."""
    lines = metadata(result).decode().splitlines()
    return [line.removeprefix("Requires-Dist: ") for line in lines if line.startswith("Requires-Dist: ")]


def copied_names(result):
    """The sorted names, without folders, of the files that `bundle` copied in."""
    return sorted(file.member.rpartition("/")[2] for file in result.copied)


def platforms(result):
    """The written wheel's platform tags, sorted."""
    return sorted({tag.rpartition("-")[2] for tag in result.tags})

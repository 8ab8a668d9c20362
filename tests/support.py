"""What tests share: writers whose every output is validated, real installs, and independent readers."""

import csv
import io
import os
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
from wheelsmith.binary.elf.facts import read_facts
from wheelsmith.binary.model import Edit
from wheelsmith.binary.rewriting import edited, stripped
from wheelsmith.blob import Memory

ROOT = Path(__file__).parent.parent
_SUPPLY_OPTIONS = ("cuda", "rocm", "xpu", "stack", "mode", "exclude", "disable_isa_ext_check")
_CALL = """
import ctypes, sys, sysconfig
print(getattr(ctypes.CDLL(sysconfig.get_path("platlib") + "/" + sys.argv[1]), sys.argv[2])())
print(*{line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}, sep="\\n")
"""


def need(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "wheelsmith", *map(str, arguments)], capture_output=True, text=True, **options
    )


def assert_record_is_right(path):
    members = members_of(path)
    record = next(name for name in members if name.count("/") == 1 and name.endswith(".dist-info/RECORD"))
    rows = sorted(csv.reader(io.StringIO(members.pop(record).decode())))
    assert rows == sorted(
        [[record, "", ""], *([name, record_hash(data), str(len(data))] for name, data in members.items())]
    )


def _validated(writer):
    def write(wheels, *, defects=(), **options):
        """`defects` are the codes of the errors that the test has asked for."""
        outcome = writer(wheels, **options)
        supply = {name: options[name] for name in _SUPPLY_OPTIONS if name in options}
        supply["provided_by"] = options.get("provided_by")
        for result in outcome if isinstance(outcome, tuple) else [outcome]:
            assert_record_is_right(result.path)
            errors = [one for one in wheelsmith.check(result.path, **supply).findings if one.level == "error"]
            assert {one.code for one in errors} == set(defects), errors
        return outcome

    return write


bundle, retag, edit = map(_validated, (wheelsmith.bundle, wheelsmith.retag, wheelsmith.edit))


def refused(error, text, writer, wheels, **options):
    """The call must fail with this error, write nothing and leave its inputs alone. Returns the error."""
    inputs = {Path(path): Path(path).read_bytes() for path in (wheels if isinstance(wheels, list) else [wheels])}
    folder = Path(options.pop("wheel_dir", None) or tempfile.mkdtemp(dir="."))
    before = set(folder.glob("*"))
    with pytest.raises(error, match=text) as caught:
        writer(wheels, wheel_dir=folder, **options)
    assert set(folder.glob("*")) == before
    assert all(path.read_bytes() == data for path, data in inputs.items())
    return caught.value


def codes(wheel, **options):
    return [finding.code for finding in wheelsmith.check(wheel, **options).findings]


def linked(*flags, source=None, files=(), member="demo/ext.so", **options):
    """A wheel with one extension. Options go to the linker or to `make_wheel`, whichever takes them."""
    link = {name: options.pop(name) for name in ("rpath", "runpath", "compiler") if name in options}
    extension = native.library("build/ext.so", source or native.returning("ext", 1), *flags, **link)
    return make_wheel("dist", {member: extension, **dict(files)}, **options)


class Environment:
    """A new environment with these wheels installed by uv, and the build's libraries out of reach."""

    def __init__(self, *wheels, options=("--no-deps", "--no-index")):
        for folder in ("host", "build"):
            shutil.rmtree(folder, ignore_errors=True)
        self.root = Path(tempfile.mkdtemp(dir=".", prefix="env")).resolve()
        self.python = self.root / "bin/python"
        run("uv", "venv", "--quiet", "--python", sys.executable, self.root)
        paths = [getattr(wheel, "path", wheel) for wheel in wheels]
        run("uv", "pip", "install", "--quiet", "--no-cache", "--python", self.python, *options, *paths)
        self.site = next(self.root.glob("lib/python*/site-packages"))
        self.loaded = []

    def call(self, function="ext", member="demo/ext.so", **variables):
        """Load a library in a fresh process and call it. `loaded` then has the environment's mapped files."""
        value, *maps = run(self.python, "-c", _CALL, member, function, env=variables).splitlines()
        self.loaded = sorted(os.path.relpath(path, self.site) for path in maps if path.startswith(str(self.root)))
        return int(value)


def dynamic(wheel, member="demo/ext.so"):
    """The names in a file's dynamic section, as pyelftools' own parser reads them."""
    path = getattr(wheel, "path", wheel)
    data = members_of(path)[member] if zipfile.is_zipfile(path) else Path(path).read_bytes()
    names = {"needed": [], "soname": None, "rpath": None, "runpath": None}
    for tag in next(ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC")).iter_tags():
        key = str(tag.entry.d_tag).removeprefix("DT_").lower()
        if key == "needed":
            names[key] += [tag.needed] * (tag.needed != "libc.so.6")
        elif key in names:
            names[key] = getattr(tag, key)
    return names


def metadata(result):
    return next(
        data for name, data in members_of(result.path).items() if name.count("/") == 1 and name.endswith("/METADATA")
    )


def requirements(result):
    lines = metadata(result).decode().splitlines()
    return [line.removeprefix("Requires-Dist: ") for line in lines if line.startswith("Requires-Dist: ")]


def copied(result):
    return sorted(file.member.rpartition("/")[2] for file in result.copied)


def platforms(result):
    return sorted({tag.rpartition("-")[2] for tag in result.tags})


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def damage(wheel, member):
    """Flip bits in the middle of a member's compressed data."""
    with zipfile.ZipFile(wheel) as archive:
        entry = archive.getinfo(member)
    data = bytearray(wheel.read_bytes())
    data[entry.header_offset + 30 + len(member) + entry.compress_size // 2] ^= 0x55
    wheel.write_bytes(data)
    return wheel


def elf_facts(path):
    return read_facts(Memory(Path(path).read_bytes()))


def change_elf(path, renamed=(), clear_execstack=False, more_needed=(), **links):
    """Edit a loose file in place. Keywords are fields of `Linkage`."""
    old, renamed = elf_facts(path).linkage, dict(renamed)
    needed = (*(renamed.get(name, name) for name in old.needed), *more_needed)
    edit = Edit(old._replace(needed=needed)._replace(**links), renamed, clear_execstack)
    Path(path).write_bytes(edited(str(path), Memory(Path(path).read_bytes()), edit).read_all())


def strip_elf(path):
    Path(path).write_bytes(stripped(str(path), Memory(Path(path).read_bytes())).read_all())

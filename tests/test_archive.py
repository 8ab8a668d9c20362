"""Zip framing: whatever comes in, what goes out is accepted by strict readers, and is the same every time."""

import errno
import functools
import http.server
import io
import os
import random
import stat
import struct
import sys
import threading
import zipfile
from pathlib import Path

import pytest

import wheelsmith
from fixtures import native
from fixtures.damage import damage_in_place
from fixtures.wheels import make_wheel, members_of, rewrite
from tests.installs import remove_build_and_install
from tests.support import (
    PURE_TAG,
    assert_refused,
    checked_bundle,
    checked_edit,
    checked_retag,
    cli,
    finding_codes,
    linked,
    need,
    run,
    write,
)
from wheelsmith import InvalidWheelError
from wheelsmith.zip import copier, packer, writer

NOISE = random.Random(0).randbytes(3000)
# Numbers from the zip specification.
MADE_ON_DOS = 0
MADE_ON_UNIX = 3
DOS_ARCHIVE_BIT = 0x20
ZIP64_EXTRA = 1
UNICODE_PATH_EXTRA = 0x7075
ZIP64_END_SIGNATURE = b"PK\6\6"


class Pipe(io.RawIOBase):
    """An output that cannot seek, which makes zipfile write data descriptors."""

    def __init__(self):
        self.data = b""

    def writable(self):
        return True

    def write(self, data):
        self.data += data
        return len(data)


def with_descriptors(path):
    pipe = Pipe()
    rewrite(path, lambda entry, data: [(entry, data)], output=pipe)
    path.write_bytes(pipe.data)


def setting(**attributes):
    """A function that sets these `ZipInfo` attributes on every member of a wheel."""

    def change(entry, data):
        for name, value in attributes.items():
            setattr(entry, name, value)
        return [(entry, data)]

    return lambda path: rewrite(path, change)


def with_orphan(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("gone.py", "x")
        archive.filelist.pop()


def with_modules_twice(path, appended=b""):
    def change(entry, data):
        if entry.filename.endswith(".py"):
            return [(entry, data), (entry.filename, data + appended)]
        return [(entry, data)]

    with pytest.warns(UserWarning, match="Duplicate"):
        rewrite(path, change)


def with_wrong_local_name(path):
    path.write_bytes(path.read_bytes().replace(b"demo/__init__.py", b"demo/__inix__.py", 1))


# Each key is part of the finding's message.
FAULTS = {
    "data descriptor": with_descriptors,
    "a member has a comment": setting(comment=b"note"),
    "neither stored nor deflated": setting(compress_type=zipfile.ZIP_BZIP2),
    "neither stored": setting(compress_type=zipfile.ZIP_LZMA),
    "Zip64 field of the wrong length": setting(extra=struct.pack("<HHQ", ZIP64_EXTRA, 8, 0)),
    "malformed extra": setting(extra=struct.pack("<HH", UNICODE_PATH_EXTRA, 0) * 2),
    "after the end record": lambda path: path.write_bytes(path.read_bytes() + b"junk"),
    "before a member": lambda path: path.write_bytes(b"junk" + path.read_bytes()),
    "before the zip directory": with_orphan,
    "used twice": with_modules_twice,
    "disagree on a name": with_wrong_local_name,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_framing_is_reported_and_not_passed_on(pure, fault):
    before = members_of(pure)
    FAULTS[fault](pure)
    messages = [finding.message for finding in wheelsmith.check(pure).findings if finding.code == "zip-framing"]
    assert any(fault in message for message in messages)
    for no_verify in (False, True):
        assert members_of(checked_retag(pure, no_verify=no_verify).path) == before


def test_two_different_members_of_one_name_are_refused(pure):
    with_modules_twice(pure, appended=b"# other")
    assert_refused(InvalidWheelError, "two different members", wheelsmith.retag, pure)


def test_deflated_directory_entries_are_dropped(pure):
    with zipfile.ZipFile(pure, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("demo/empty/", b"")
    assert "demo/empty/" not in members_of(checked_retag(pure).path)


def test_a_symbolic_link_is_refused_until_it_is_removed():
    def make_link(entry, data):
        if entry.filename == "demo/link.so":
            entry.external_attr = (stat.S_IFLNK | 0o777) << 16
        return [(entry, data)]

    wheel = make_wheel("dist", {"demo/link.so": "real.so"})
    rewrite(wheel, make_link)
    assert "layout" in finding_codes(wheel)
    assert_refused(InvalidWheelError, "symbolic link", wheelsmith.retag, wheel)
    assert "demo/link.so" not in members_of(checked_edit(wheel, remove="link.so").path)


def test_an_executable_member_stays_a_regular_executable_unix_file(built):
    with zipfile.ZipFile(checked_bundle(built).path) as archive:
        entry = archive.getinfo("demo/ext.so")
    assert entry.create_system == MADE_ON_UNIX
    assert entry.external_attr >> 16 == stat.S_IFREG | 0o755


def test_dos_attributes_become_those_of_regular_unix_files(built):
    to_dos = setting(create_system=MADE_ON_DOS, external_attr=DOS_ARCHIVE_BIT)
    to_dos(built)
    result = checked_retag(built, expected_errors=["missing-library"])
    with zipfile.ZipFile(result.path) as archive:
        entries = archive.infolist()
    assert {entry.create_system for entry in entries} == {MADE_ON_UNIX}
    assert {entry.external_attr >> 16 for entry in entries} == {stat.S_IFREG | 0o644}


@pytest.fixture
def server():
    """Serves the current folder on loopback, without ranges, so that uv must stream."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=Path.cwd())) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def assert_accepted(path, server, expected):
    """unzip, wheel, pip and uv all take the wheel, and the installers leave the `expected` files."""
    need("unzip")
    run("unzip", "-tq", path)
    run("wheel", "unpack", path, "--dest", "unpacked")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target", "by-pip", path)
    from_file = remove_build_and_install(path)
    streamed = remove_build_and_install(f"{server}/{path}")
    for site in (Path("by-pip"), from_file.site, streamed.site):
        assert {name: (site / name).read_bytes() for name in expected} == expected


def test_zip64_is_accepted_by_installers(monkeypatch, server):
    files = {"demo/big": NOISE, "demo/small": b"x", "demo/zeros": bytes(9000)}
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 512)
    wheel = make_wheel("dist", files, tag=PURE_TAG)
    monkeypatch.setattr(writer, "ZIP64_BYTES", 1000)
    monkeypatch.setattr(writer, "ZIP64_MEMBERS", 3)
    result = checked_edit(wheel, add={write("new", NOISE * 2): "demo/new"})
    assert ZIP64_END_SIGNATURE in result.path.read_bytes()
    assert_accepted(result.path, server, files | {"demo/new": NOISE * 2})
    assert checked_retag(result.path, wheel_dir="again").path.read_bytes() == result.path.read_bytes()


def test_more_members_than_sixteen_bits_can_count():
    need("unzip")
    wheel = make_wheel("dist", {f"demo/{n}": b"" for n in range(66_000)}, tag=PURE_TAG, method=zipfile.ZIP_STORED)
    result = wheelsmith.retag(wheel, version="2")
    assert "66003 files" in run("unzip", "-l", result.path).splitlines()[-1]
    assert wheelsmith.check(result.path).ok


def test_equal_inputs_give_equal_bytes(built, tmp_path):
    write("big", random.Random(1).randbytes(1_500_000) + b"text " * 600_000)
    outputs = set()
    for jobs in (1, 2, 7):
        environment = os.environ | {"PYTHONHASHSEED": str(jobs), "TZ": f"UTC+{jobs}"}
        edited = cli("edit", built, "--add", "big=demo/big", "-j", jobs, "-w", f"a{jobs}", env=environment)
        added = edited.stdout.strip()
        (tmp_path / f"host{jobs}").mkdir()
        write(f"host{jobs}/libdep.so.1", Path("host/libdep.so.1").read_bytes())
        done = cli("bundle", added, "--from", f"host{jobs}", "-j", jobs, "-w", f"b{jobs}", env=environment)
        outputs.add(Path(done.stdout.strip()).read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("epoch", "expected"),
    [("0", (1980, 1, 1, 0, 0, 0)), ("1700000001", (2023, 11, 14, 22, 13, 20)), ("9" * 12, (2107, 12, 31, 23, 59, 58))],
)
def test_source_date_epoch(built, monkeypatch, epoch, expected):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    with zipfile.ZipFile(checked_bundle(built).path) as archive:
        assert {entry.date_time for entry in archive.infolist()} == {expected}


def test_the_level_applies_to_new_data_only(pure):
    write("text", "word " * 50_000)
    with zipfile.ZipFile(checked_edit(pure, add="text=demo/text", zip_compression_level=0).path) as archive:
        assert archive.getinfo("demo/text").compress_type == zipfile.ZIP_STORED
        assert archive.getinfo("demo/__init__.py").compress_type == zipfile.ZIP_DEFLATED


@pytest.mark.parametrize("size", [3000, 900_000])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_damaged_member_is_an_error(size, method):
    wheel = make_wheel("dist", {"demo/data": random.Random(2).randbytes(size)}, method=method)
    damage_in_place(wheel, "demo/data")
    assert_refused(InvalidWheelError, "`demo/data` .* is damaged", wheelsmith.retag, wheel)
    assert "damaged-member" in finding_codes(wheel)


def test_an_edit_never_gives_damage_a_new_crc(dep):
    padding = "char pad[] = {" + ",".join(map(str, random.Random(3).randbytes(400_000))) + "};"
    wheel = damage_in_place(linked(dep, source=padding, method=zipfile.ZIP_STORED), "demo/ext.so")
    assert_refused(InvalidWheelError, "CRC", wheelsmith.edit, wheel, set_rpath="*.so=$ORIGIN", no_verify=True)


def test_wheels_of_a_set_share_compressed_copies(dep, monkeypatch):
    big = native.library("host/libbig.so", "char big[3000000] = {1};")
    wheels = [linked(big, tag=f"cp31{n}-none-linux_x86_64") for n in range(3)]
    alone = checked_bundle(wheels[2], sources="host", wheel_dir="alone")
    sizes = []
    compress = packer.compress_chunk

    def compress_and_count(data, *rest):
        sizes.append(len(data))
        return compress(data, *rest)

    monkeypatch.setattr(packer, "compress_chunk", compress_and_count)
    together = checked_bundle(wheels, sources="host")
    assert together[2].path.read_bytes() == alone.path.read_bytes()
    assert 3_000_000 < sum(sizes) < 3_500_000


@pytest.mark.parametrize("jobs", [1, 3])
def test_copies_on_other_threads_give_the_same_bytes(monkeypatch, jobs):
    """Of kept members, of the ranges of an edited library from a wheel, and of what the set's first wheel has."""
    noise = ",".join(map(str, random.Random(0).randbytes(400_000)))
    big = native.library("host/libbig.so", f"char big[] = {{{noise}}};", runpath="/build")
    source = make_wheel("source", {"lib/libbig.so": big}, name="source")
    wheels = [linked(big, tag=f"cp31{n}-none-linux_x86_64") for n in range(4)]
    expected = wheelsmith.bundle(wheels, sources=source, wheel_dir="expected")
    monkeypatch.setattr(packer, "_LONG_COPY", 100)
    for one, other in zip(checked_bundle(wheels, sources=source, jobs=jobs), expected, strict=True):
        assert one.path.read_bytes() == other.path.read_bytes()


def test_a_copy_that_fails_on_another_thread_fails_the_run(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(packer, "_LONG_COPY", 1)
    monkeypatch.setattr(copier, "read_exactly", full)
    wheels = [make_wheel("dist", {"data": "x"}, name=name) for name in "abc"]
    assert_refused(wheelsmith.FileError, "Cannot write `.*a-1.0.*No space", wheelsmith.retag, wheels, jobs=2)


def test_record_quotes_the_names_that_need_it():
    files = dict.fromkeys(["demo/a,b", 'demo/"c"', '"d', " e ", "demo/é"], "x")
    assert files.keys() < members_of(checked_retag(make_wheel("dist", files, tag=PURE_TAG)).path).keys()

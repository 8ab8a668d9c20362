"""Signals, full disks, changing inputs and hostile archives: inputs stay whole, and no partial wheel appears."""

import errno
import os
import random
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import wheelsmith
from fixtures import elf64
from fixtures.native import library
from fixtures.wheels import make_wheel, members_of, rewrite
from tests.support import PURE_TAG, assert_refused, cli, write
from wheelsmith import FileError, InvalidWheelError, LimitError, limits

# Stops in the middle of the write, says so, and waits for a signal.
PAUSING = """
import time
from wheelsmith.zip.packer import Packer
from wheelsmith.__main__ import main

def pause(self):
    print("writing", flush=True)
    time.sleep(60)

Packer.finish = pause
main()
"""
MIB = 1 << 20
GIB = 1 << 30
# Offsets and `struct` formats of the fields of a record in a zip's central directory.
DIRECTORY_FIELDS = {"flags": (8, "<H"), "method": (10, "<H"), "compressed size": (20, "<I"), "size": (24, "<I")}
ENCRYPTED_FLAG = 1
ZIP64_EXTRA = 1
SEE_ZIP64_EXTRA = 0xFFFFFFFF


@pytest.fixture
def large():
    return make_wheel("dist", {"demo/data": random.Random(0).randbytes(3_000_000)}, tag=PURE_TAG)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_the_write(large, number):
    before = large.read_bytes()
    command = [sys.executable, "-c", PAUSING, "retag", large, "--remove-input"]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal
    ) as process:
        assert process.stdout.readline() == b"writing\n"
        process.send_signal(number)
        stdout, stderr = process.communicate()
    assert stdout == b""
    assert stderr == b""
    left_behind = [path.suffix for path in Path("wheelhouse").iterdir()]
    if number == signal.SIGKILL:
        assert process.returncode == -number
        assert left_behind == [".part"]
    else:
        assert process.returncode == 128 + number
        assert left_behind == []
    assert large.read_bytes() == before


def test_an_interrupt_stops_the_workers_at_their_next_chunk(large):
    os.truncate(write("huge", ""), 4 * GIB)
    seen = []

    def interrupt(progress):
        seen.append(progress.done)
        if progress.label.startswith("Writing") and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wheelsmith.edit(large, add="huge=demo/huge", progress=interrupt)
    assert max(seen) < 256 * MIB
    assert list(Path().glob("wheelhouse/*")) == []


def test_a_full_disk(large, pure):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    other = make_wheel("dist", name="aaa", tag=PURE_TAG)
    big = make_wheel("dist", {"big/data": random.Random(0).randbytes(3_000_000)}, name="big", tag=PURE_TAG)
    done = cli("retag", other, big, "--remove-input", preexec_fn=limit_files)
    assert done.returncode == 1
    assert "error: Cannot write" in done.stderr
    assert "File too large" in done.stderr
    assert list(Path("wheelhouse").iterdir()) == []
    assert other.exists()
    assert big.exists()


def test_a_folder_that_cannot_be_written(pure):
    # Root may write in a read-only folder, but not in /proc.
    for folder in ("/proc/self/out", write("file", "")):
        assert_refused(FileError, "cannot write in", wheelsmith.retag, pure, wheel_dir=folder)


def test_a_failed_rename_puts_back_what_was_there(monkeypatch):
    wheels = [make_wheel("dist", name=name, tag=PURE_TAG) for name in "abc"]
    earlier = write(f"wheelhouse/{wheels[0].name}", "earlier")
    replace = Path.replace

    def failing(self, target):
        if Path(target).name == wheels[2].name:
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(FileError):
        wheelsmith.retag(wheels, remove_input=True)
    assert list(Path("wheelhouse").iterdir()) == [earlier]
    assert earlier.read_text() == "earlier"
    assert all(wheel.exists() for wheel in wheels)


@pytest.mark.parametrize("stage", ["Reading", "Writing"])
@pytest.mark.parametrize("how", ["overwritten", "truncated", "replaced"])
def test_an_input_that_changes_mid_run(large, stage, how):
    has_changed = False

    def change(progress):
        nonlocal has_changed
        # The writer may take the label over before a byte is read.
        if progress.label.startswith(stage) and (progress.done or stage == "Reading") and not has_changed:
            has_changed = True
            if how == "replaced":
                write("other", large.read_bytes()).replace(large)
            with large.open("r+b") as file:
                file.seek(2_900_000)
                if how == "truncated":
                    file.truncate()
                else:
                    file.write(b"changed")

    with pytest.raises(FileError, match="changed while it was being read"):
        wheelsmith.retag(large, progress=change)
    assert not list(Path().glob("wheelhouse/*"))


def test_two_runs_into_one_folder(large):
    command = [sys.executable, "-m", "wheelsmith", "retag", "-q", large, "--requires"]
    processes = [subprocess.Popen([*command, name], stdout=subprocess.DEVNULL) for name in "abcd"]
    assert [process.wait() for process in processes] == [0] * 4
    (output,) = Path("wheelhouse").iterdir()
    assert wheelsmith.check(output).ok


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "a\\..\\..\\x", "C:/x", "./../x"])
def test_names_that_escape_are_refused(name):
    assert_refused(InvalidWheelError, "leads outside", wheelsmith.retag, make_wheel("dist", {name: "x"}))


def patch_directory(wheel, field, value):
    """Overwrite one of `DIRECTORY_FIELDS` in the first record of the wheel's central directory."""
    offset, layout = DIRECTORY_FIELDS[field]
    data = bytearray(wheel.read_bytes())
    first_record = data.index(b"PK\1\2")
    struct.pack_into(layout, data, first_record + offset, value)
    wheel.write_bytes(data)


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("size", 10, "declares"),
        ("size", 900_000, "declares"),
        ("compressed size", 10**6, "overlaps"),
        ("flags", ENCRYPTED_FLAG, "encrypted"),
        ("method", 93, "method 93"),
    ],
)
def test_a_directory_that_lies(field, value, text):
    wheel = make_wheel("dist", {"demo/x": bytes(20_000_000)})
    patch_directory(wheel, field, value)
    assert_refused(InvalidWheelError, text, wheelsmith.retag, wheel)


def declaring(size):
    """A wheel whose first member claims to have this size."""
    wheel = make_wheel("dist", {"demo/x": "x"})

    def widened(entry, data):
        entry.extra = struct.pack("<HHQ", ZIP64_EXTRA, 8, size)
        return [(entry, data)]

    rewrite(wheel, widened)
    patch_directory(wheel, "size", SEE_ZIP64_EXTRA)
    return wheel


def many_members():
    """An archive of nothing but end records, which claim a billion members."""
    record_size = 44
    zip_version = 45
    count = 10**9
    end64 = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", record_size, zip_version, zip_version, 0, 0, count, count, 0, 0)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1)
    end = b"PK\5\6" + bytes(18)
    return write("many.whl", end64 + locator + end)


def huge_dynamic_section():
    data = bytearray(library("a.so").read_bytes())
    (header,) = elf64.program_headers(data, elf64.PT_DYNAMIC)
    elf64.P_FILESZ.write(data, 1 << 40, start=header)
    return make_wheel("dist", {"demo/a.so": bytes(data)})


@pytest.mark.parametrize(
    "make",
    [
        lambda: declaring(1 << 50),
        many_members,
        lambda: make_wheel("dist", metadata="Name: demo\nVersion: 1.0\n\n" + " " * limits.TEXT_BYTES),
        lambda: make_wheel("dist", metadata="Name: demo\nVersion: 1.0\n" + "A: b\n" * 5_000_000),
        huge_dynamic_section,
    ],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(make):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    wheel = make()
    for command in ("bundle", "inspect", "check"):
        done = cli(command, wheel, "-j", "2", preexec_fn=capped)
        assert done.returncode == 1, done.stderr
        assert "over the limit of" in done.stdout + done.stderr, done.stderr
    assert_refused(LimitError, "limit", wheelsmith.bundle, wheel)


def test_wheels_of_formats_that_do_not_exist_yet_are_refused():
    second_version = make_wheel("dist", wheel="Wheel-Version: 2.0\n")
    assert_refused(InvalidWheelError, "Wheel-Version 2", wheelsmith.retag, second_version)
    variant = make_wheel("dist", {"demo-1.0.dist-info/variant.json": "{}"})
    assert_refused(InvalidWheelError, "variant", wheelsmith.retag, variant)


def test_a_long_folded_header_is_one_field():
    folded = "Metadata-Version: 2.1\nName: demo\nLicense: a" + "\n b" * 1_000_000 + "\nVersion: 1.0\n"
    result = wheelsmith.retag(make_wheel("dist", metadata=folded), version="2")
    assert members_of(result.path)["demo-2.dist-info/METADATA"].decode() == folded.replace("1.0", "2")


def test_a_clash_is_found_however_deep_the_names_are():
    deep = "a/" * 30_000
    assert wheelsmith.check(make_wheel("dist", {f"{deep}x": "", f"{deep}x.y": "", f"{deep}y/z": ""})).ok
    clashing = make_wheel("dist", {f"{deep}x": "", f"{deep}x.y": "", f"{deep}x/z": ""})
    assert [finding.code for finding in wheelsmith.check(clashing).findings] == ["layout"]

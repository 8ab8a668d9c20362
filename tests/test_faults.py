"""Signals, full disks, changing inputs and hostile archives: inputs stay whole, and no partial wheel appears."""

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
from fixtures.native import library
from fixtures.wheels import make_wheel, members_of, rewrite
from tests.support import PURE_TAG, assert_refused, cli, write
from wheelsmith import FileError, InvalidWheelError, LimitError, limits

# Stops in the middle of the write, says so, and waits for a signal.
PAUSING = """
import time
from wheelsmith.archive.packer import Packer
from wheelsmith.cli.main import main
Packer.finish = lambda self: print("writing", flush=True) or time.sleep(60)
main()
"""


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
        assert process.communicate() == (b"", b"")
    killed = number == signal.SIGKILL
    assert process.returncode == (-number if killed else 128 + number)
    assert [path.suffix for path in Path("wheelhouse").iterdir()] == [".part"] * killed
    assert large.read_bytes() == before


def test_an_interrupt_stops_the_workers_at_their_next_chunk(large):
    os.truncate(write("huge", ""), 4 << 30)
    seen = []

    def interrupt(progress):
        seen.append(progress.done)
        if progress.label.startswith("Writing") and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wheelsmith.edit(large, add="huge=demo/huge", progress=interrupt)
    assert max(seen) < 1 << 28
    assert list(Path("wheelhouse").iterdir()) == []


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
            raise PermissionError(13, "Permission denied")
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
    done = []

    def change(progress):
        if progress.label.startswith(stage) and progress.done and not done:
            done.append(True)
            if how == "replaced":
                write("other", large.read_bytes()).replace(large)
            with large.open("r+b") as file:
                file.seek(2_900_000)
                file.truncate() if how == "truncated" else file.write(b"changed")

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


def patch_directory(wheel, offset, layout, *values):
    """Change the first record of the central directory."""
    data = bytearray(wheel.read_bytes())
    struct.pack_into(layout, data, data.index(b"PK\1\2") + offset, *values)
    wheel.write_bytes(data)
    return wheel


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ((24, "<I", 10), "declares"),
        ((24, "<I", 900_000), "declares"),
        ((20, "<I", 10**6), "overlaps"),
        ((8, "<H", 1), "encrypted"),
        ((10, "<H", 93), "method 93"),
    ],
)
def test_a_directory_that_lies(change, text):
    wheel = patch_directory(make_wheel("dist", {"demo/x": bytes(20_000_000)}), *change)
    assert_refused(InvalidWheelError, text, wheelsmith.retag, wheel)


def declaring(size):
    wheel = make_wheel("dist", {"demo/x": "x"})

    def widened(entry, data):
        entry.extra = struct.pack("<HHQ", 1, 8, size)
        return [(entry, data)]

    return patch_directory(rewrite(wheel, widened), 24, "<I", 0xFFFFFFFF)


def many_members():
    end64 = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, 10**9, 10**9, 0, 0)
    return write("many.whl", end64 + struct.pack("<4sIQI", b"PK\6\7", 0, 0, 1) + b"PK\5\6" + bytes(18))


def huge_dynamic_section():
    data = bytearray(library("a.so").read_bytes())
    header = next(at for at in range(64, 1000, 56) if data[at : at + 4] == b"\2\0\0\0")
    struct.pack_into("<Q", data, header + 32, 1 << 40)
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
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    wheel = make()
    for command in ("bundle", "inspect", "check"):
        done = cli(command, wheel, "-j", "2", preexec_fn=capped)
        assert done.returncode == 1, done.stderr
        assert "over the limit of" in done.stdout + done.stderr, done.stderr
    assert_refused(LimitError, "limit", wheelsmith.bundle, wheel)


def test_wheels_of_formats_that_do_not_exist_yet_are_refused():
    assert_refused(
        InvalidWheelError, "Wheel-Version 2", wheelsmith.retag, make_wheel("dist", wheel="Wheel-Version: 2.0\n")
    )
    assert_refused(
        InvalidWheelError, "variant", wheelsmith.retag, make_wheel("dist", {"demo-1.0.dist-info/variant.json": "{}"})
    )


def test_a_long_folded_header_is_one_field():
    folded = "Metadata-Version: 2.1\nName: demo\nLicense: a" + "\n b" * 1_000_000 + "\nVersion: 1.0\n"
    result = wheelsmith.retag(make_wheel("dist", metadata=folded), version="2")
    assert members_of(result.path)["demo-2.dist-info/METADATA"].decode() == folded.replace("1.0", "2")


def test_a_clash_is_found_however_deep_the_names_are():
    deep = "a/" * 30_000
    assert wheelsmith.check(make_wheel("dist", {f"{deep}x": "", f"{deep}x.y": "", f"{deep}y/z": ""})).ok
    clashing = make_wheel("dist", {f"{deep}x": "", f"{deep}x.y": "", f"{deep}x/z": ""})
    assert [finding.code for finding in wheelsmith.check(clashing).findings] == ["layout"]

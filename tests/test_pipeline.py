"""Steps compose: each sees the bytes that the one before has left, and their edits are written as one."""

import dataclasses
import functools
import random
import threading
import weakref
import zipfile
from pathlib import Path

import pytest

from fixtures.native import calling, library, returning
from fixtures.wheels import make_wheel, members_of, record_hash
from tests.installs import remove_build_and_install
from tests.support import assert_refused, checked_edit, checked_retag, copied_names, dynamic, linked, run, write
from wheelsmith import InvalidWheelError, edit, pipeline
from wheelsmith.options.commands import BundleOptions, EditOptions
from wheelsmith.run import Run
from wheelsmith.steps import kept
from wheelsmith.zip import packer


@dataclasses.dataclass(frozen=True, init=False)
class EditAndBundle(EditOptions, BundleOptions):
    """Options for which the steps of both commands run."""


def one_pass(wheel, **options):
    with Run(command="edit and bundle") as this_run:
        (result,) = pipeline.write_wheels([wheel], EditAndBundle(**options), this_run)
    return result


def test_a_replaced_library_is_the_one_that_is_bundled(built, tmp_path):
    other = library(tmp_path / "host/libother.so", returning("other", 6))
    replacement = library("build/new/ext.so", calling("ext", "other"), other, runpath=other.parent)
    result = one_pass(built, add=(f"{replacement}=demo/ext.so",))
    (copy,) = copied_names(result)
    assert copy.startswith("libother-")
    assert remove_build_and_install(result).call() == 7


def test_bundle_follows_a_need_that_an_earlier_step_has_renamed(built):
    library("host/libnew.so", returning("dep", 9))
    result = one_pass(built, replace_needed=("libdep.so.1=libnew.so",))
    assert remove_build_and_install(result).call() == 10


@pytest.fixture
def large_module(dep):
    """A wheel whose extension has 20 MB of data that deflates in many blocks."""
    rng = random.Random(0)
    write("data.bin", b"".join(rng.randbytes(8) * rng.randrange(1, 4) for _ in range(1_250_000)))
    run("ld", "--relocatable", "--format=binary", "-z", "noexecstack", "-o", "data.o", "data.bin")
    return linked(dep, "data.o", source=calling("ext", "dep"))


def test_two_stacked_edits_recompress_no_more_than_twice_what_one_does(large_module, monkeypatch):
    sizes = []
    compress = packer.compress_chunk

    def counting(data, *arguments):
        sizes.append(len(data))
        return compress(data, *arguments)

    monkeypatch.setattr(packer, "compress_chunk", counting)
    one_pass(large_module, sources=(Path("host"),))
    one_edit = sum(sizes)
    sizes.clear()
    result = one_pass(large_module, sources=(Path("host"),), set_rpath=("ext.so=$ORIGIN/lib",), strip=True)
    with zipfile.ZipFile(large_module) as archive:
        assert one_edit < archive.getinfo("demo/ext.so").file_size / 5
    assert sum(sizes) <= 2 * one_edit
    assert dynamic(result)["rpath"] == "$ORIGIN/../demo.libs:$ORIGIN/lib"
    assert remove_build_and_install(result).call() == 42


@pytest.mark.parametrize("jobs", [1, 4])
def test_what_was_written_on_the_word_of_a_stale_record_is_written_again(jobs):
    def stale(rows):
        return [[rows[0][0], record_hash(b"two"), 3], *rows[1:]]

    files = {"demo/a": "one", "demo/b": "other"}
    wheels = [make_wheel("dist", files, name="right"), make_wheel("dist", files, record=stale)]
    right, mended = checked_retag(wheels, jobs=jobs)
    assert (len(right.warnings), len(mended.warnings)) == (0, 1)
    assert mended.path.read_bytes() == checked_retag(make_wheel("dist", files), wheel_dir="clean").path.read_bytes()


def test_an_edit_that_was_expected_gives_the_same_bytes(large_module, monkeypatch):
    """The module is then written while it is hashed, and its long ranges on another thread."""
    with monkeypatch.context() as patch:
        patch.setattr(packer, "_LONG_COPY", 100_000)
        expected = [edit(large_module, set_rpath="*.so=$ORIGIN/a", jobs=jobs, wheel_dir=str(jobs)) for jobs in (1, 4)]
    monkeypatch.setattr(kept, "_LARGE", 1 << 40)
    unexpected = edit(large_module, set_rpath="*.so=$ORIGIN/a")
    assert dynamic(unexpected)["rpath"] == "$ORIGIN/a"
    assert [result.path.read_bytes() == unexpected.path.read_bytes() for result in expected] == [True, True]


@pytest.fixture
def expecting_edits(monkeypatch):
    monkeypatch.setattr(kept, "_LARGE", 0)


@pytest.mark.usefixtures("expecting_edits")
@pytest.mark.parametrize("claim", [record_hash(b"other"), "", None])
def test_a_library_that_was_expected_to_change_and_does_not_is_verified(claim):
    def stale(rows):
        return [[rows[0][0], rows[0][1] if claim is None else claim, rows[0][2]], *rows[1:]]

    wheel = make_wheel("dist", {"demo/ext.so": library("ext.so", rpath="$ORIGIN")}, record=stale)
    result = checked_edit(wheel, set_rpath="*.so=$ORIGIN")
    assert result.changes == ()
    assert result.warnings == (() if claim is None else ("RECORD has a wrong hash for `demo/ext.so`: mended",))
    assert list(members_of(result.path)) == list(members_of(wheel))


@pytest.mark.usefixtures("expecting_edits")
def test_a_library_that_is_not_hashed_still_has_its_crc_checked():
    wheel = make_wheel("dist", {"demo/ext.so": library("ext.so")})
    with zipfile.ZipFile(wheel) as archive:
        crc = archive.getinfo("demo/ext.so").CRC.to_bytes(4, "little")
    wheel.write_bytes(wheel.read_bytes().replace(crc, bytes(4)))
    assert_refused(InvalidWheelError, "CRC", edit, wheel, set_rpath="*.so=$ORIGIN", dry_run=True)


def test_a_task_that_its_caller_does_is_done_once_and_not_kept_in_the_queue():
    busy, calls = threading.Event(), []
    with Run(2) as this_run:
        for _ in range(2):
            this_run.submit(busy.wait)
        task = functools.partial(calls.append, "done")
        held, result = weakref.ref(task), this_run.start(task)
        del task
        outcome = result(), result(), held()
        busy.set()
    assert (outcome, calls) == ((None, None, None), ["done"])

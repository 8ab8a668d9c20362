"""Runs a command for its time and peak memory, and checks the wheels that it wrote."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

from fixtures import vendor

WORK = vendor.CACHE / "work"
OUT = WORK / "out"
# A child's peak memory starts at its parent's, so a small process does the measuring.
# Every 20 ms it reads the child's CPU clock, to find the longest stretch in which hardly more than one core was busy.
_LAUNCHER = """
import contextlib, os, sys, threading, time
start, longest = time.perf_counter(), 0
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
def watch():
    global longest
    since, then, used = start, start, 0
    with contextlib.suppress(OSError):
        while True:
            time.sleep(0.02)
            now, cpu = time.perf_counter(), time.clock_gettime(~child << 3 | 2)
            if cpu - used > 1.25 * (now - then):
                since = now
            longest, then, used = max(longest, now - since), now, cpu
threading.Thread(target=watch, daemon=True).start()
_, status, usage = os.wait4(child, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime + usage.ru_stime, longest)
"""
_VERIFY = """
import re
import sys
import zipfile
from wheel.wheelfile import WheelFile
with WheelFile(sys.argv[1]) as wheel:
    for entry in wheel.infolist():
        with wheel.open(entry) as member:
            while member.read(1 << 20):
                pass
"""
_API = """
import json, shutil, sys, time, wheelsmith
command, wheels, options = json.loads(sys.argv[1])
for _ in range(2):
    shutil.rmtree("out", ignore_errors=True)
    start = time.perf_counter()
    getattr(wheelsmith, command)(*wheels if command == "diff" else [wheels], **options)
print(time.perf_counter() - start)
"""
_PEER_API = """
import runpy, sys, time
sys.argv = sys.argv[1:]
for _ in range(2):
    start = time.perf_counter()
    try:
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        assert not end.code
print(time.perf_counter() - start)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output_size: int
    core_seconds: float
    serial_seconds: float


class Ours(NamedTuple):
    """One call, which can be made through the command line or the Python function."""

    command: str
    wheels: list
    options: dict

    def line(self, *more):
        words = ["wheelsmith", self.command, *self.wheels, "-q", *more]
        for name, value in self.options.items():
            flag = "--from" if name == "sources" else "--" + name.replace("_", "-")
            for one in value if isinstance(value, list) else [value]:
                words += [flag] if one is True else [flag, one]
        return words


def environment(**variables):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables


def fresh_folder():
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    os.sync()


def _size_without_paperwork(path):
    """The peers copy no licences and write another SBOM, and the sizes are to be those of the same members."""
    with zipfile.ZipFile(path) as wheel:
        paperwork = [e for e in wheel.infolist() if re.search(r"dist-info/(sboms|licenses/bundled)/", e.filename)]
    return path.stat().st_size - sum(entry.compress_size for entry in paperwork)


def run_once(command, **variables):
    """`command` is a list of words or a shell script. It writes its wheels to `out`."""
    shutil.rmtree(OUT, ignore_errors=True)
    words = ["bash", "-ec", command] if isinstance(command, str) else list(map(str, command))
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *words]
    done = subprocess.run(launch, cwd=WORK, capture_output=True, text=True, env=environment(**variables))
    status, seconds, kibibytes, core_seconds, serial_seconds = map(float, done.stdout.split()[-5:])
    if status:
        raise RuntimeError(f"{words} failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
    return Run(
        seconds,
        kibibytes * 1024 / 1e6,
        sum(map(_size_without_paperwork, OUT.glob("*.whl"))),
        core_seconds,
        serial_seconds,
    )


def median_of(command, repeats, **variables):
    fresh_folder()
    runs = sorted(run_once(command, **variables) for _ in range(repeats))
    return runs[len(runs) // 2]._replace(megabytes=max(run.megabytes for run in runs))


def _seconds_printed_by(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=WORK, capture_output=True, text=True, check=True, env=environment(**variables))
    return float(done.stdout.split()[-1])


def through_api(call):
    """The second call of a process, so that imports are left out."""
    return _seconds_printed_by(_API, json.dumps(call, default=str))


def peer_in_process(words, **variables):
    return _seconds_printed_by(_PEER_API, *words, **variables)


def output_hashes():
    hashes = {}
    for path in OUT.glob("*.whl"):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").digest()
    return hashes


def validate(call, same_for_one_thread=True):
    """`wheel` verifies RECORD, `check` passes, and one thread writes the same bytes."""
    for path in OUT.glob("*.whl"):
        subprocess.run([sys.executable, "-c", _VERIFY, path], check=True)
        supply = {name: value for name, value in call.options.items() if name == "exclude"}
        if call.command == "bundle":
            subprocess.run(
                list(map(str, Ours("check", [path], supply).line())),
                check=True,
                env=environment(),
                stdout=subprocess.DEVNULL,
            )
    if same_for_one_thread and (hashes := output_hashes()):
        run_once(call.line("-j", "1"))
        if output_hashes() != hashes:
            raise RuntimeError(f"{call} writes other bytes with -j 1")

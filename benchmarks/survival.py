"""Do published binaries still load once wheelsmith, and then a packager's strip, has been at them?

Run with `python3 dev.py survival FOLDER...`, on folders of Linux wheels for this machine that you trust: their
libraries are loaded, which runs their code. The judge is this machine's loader.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import wheelsmith

STRIPS = ("strip", "llvm-strip", "eu-strip")
_LONGER_PATH = "$ORIGIN/a/folder/that/is/not/there"
# Each file gets a process of its own, which is forked so that a wheel with hundreds of them takes seconds.
_LOAD = """
import ctypes, os, signal, sys
for path in sys.stdin.read().splitlines():
    if not (child := os.fork()):
        signal.alarm(60)
        os.close(1)
        try:
            ctypes.CDLL(os.path.join(sys.argv[1], path))
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] == 0:
        print(path, flush=True)
"""


def loading(folder, members):
    """Those of the members that load."""
    command = [sys.executable, "-I", "-c", _LOAD, folder]
    done = subprocess.run(command, input="\n".join(members), capture_output=True, text=True, env={}, cwd=folder)
    return set(done.stdout.splitlines())


def loading_from(wheel, members, work, tool=None):
    """Unpack the wheel's binaries, run a strip program on each, and load the members."""
    folder = Path(tempfile.mkdtemp(dir=work))
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name in members or ".so" in name.rpartition("/")[2]]
        archive.extractall(folder, names)
    for name in members if tool else ():
        subprocess.run([tool, folder / name], capture_output=True)
    loaded = loading(folder, sorted(members))
    shutil.rmtree(folder)
    return loaded


def longer_paths(binaries):
    """`--set-rpath` values that keep each file's search path and add to it."""
    paths = {}
    for binary in binaries:
        old = binary.runpath if binary.runpath is not None else binary.rpath or ()
        paths[binary.member] = ":".join([*old, _LONGER_PATH])
    return paths


def trials(wheel, tools, work):
    """For each trial: its name, the members that load without wheelsmith, and those that load with it."""
    inspection = wheelsmith.inspect(wheel, jobs=1)
    binaries = [one for one in inspection.binaries if ".so" in one.member.rpartition("/")[2]]
    members = {binary.member for binary in binaries}
    if not members:
        return
    edited = wheelsmith.edit(wheel, set_rpath=longer_paths(binaries), wheel_dir=work / "edited", jobs=1).path
    as_published = loading_from(wheel, members, work)
    yield "an edit", as_published, loading_from(edited, members, work)
    for tool in tools:
        yield f"an edit and {tool}", loading_from(wheel, members, work, tool), loading_from(edited, members, work, tool)
    # What the wheel leaves to others stays left to them, and its tags are not on trial.
    options = {"exclude": "*", "no_update_tags": True, "strip": True, "wheel_dir": work / "stripped", "jobs": 1}
    yield "`bundle --strip`", as_published, loading_from(wheelsmith.bundle(wheel, **options).path, members, work)


def survey(tools, wheel):
    """Counts by trial, and a line for each failure."""
    counts, failures = Counter(), []
    with tempfile.TemporaryDirectory() as work:
        try:
            for trial, without, with_ours in trials(wheel, tools, Path(work)):
                counts[trial, "wheels"] += bool(without)
                counts[trial, "before"] += len(without)
                counts[trial, "lost"] += len(without - with_ours)
                counts[trial, "gained"] += len(with_ours - without)
                failures += [f"{wheel.name}: {member} is lost to {trial}" for member in sorted(without - with_ours)]
        except wheelsmith.WheelsmithError as error:
            print(f"refused: {error}", flush=True)
    return counts, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="wheels, or folders of them")
    parser.add_argument("--tool", action="append", help=f"a strip program; default: {', '.join(STRIPS)}")
    parser.add_argument("--max-megabytes", type=int, default=100, help="skip larger wheels")
    arguments = parser.parse_args()
    found = [wheel for path in arguments.paths for wheel in (path.glob("*linux*.whl") if path.is_dir() else [path])]
    wheels = sorted(wheel for wheel in found if wheel.stat().st_size <= arguments.max_megabytes * 10**6)
    totals, failed = Counter(), False
    with ProcessPoolExecutor() as pool:
        for counts, failures in pool.map(partial(survey, arguments.tool or STRIPS), wheels):
            totals.update(counts)
            failed |= bool(failures)
            for failure in failures:
                print(failure, flush=True)
    print("\n| after | wheels | files that load without wheelsmith | lost with it | gained |\n|---|---|---|---|---|")
    for trial in dict.fromkeys(trial for trial, _ in totals):
        figures = (f"{totals[trial, column]:,}" for column in ("wheels", "before", "lost", "gained"))
        print(f"| {trial} | {' | '.join(figures)} |")
    sys.exit(failed or not totals)


if __name__ == "__main__":
    main()

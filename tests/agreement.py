"""Compares `bundle` and `check` with the real loader on random graphs: `python3 dev.py agreement COUNT [COMPILER]`."""

import itertools
import os
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from unittest import mock

import wheelsmith
from fixtures.graphs import RandomGraph, Workshop
from fixtures.wheels import make_wheel

_FAILURES_TO_LOAD = {"missing-library", "missing-symbol", "unreachable-library"}


def compare(seed, folder, workshop):
    """Assert that wheelsmith agrees with the loader on one graph, and say how the graph has fared."""
    graph = RandomGraph(seed, folder, workshop)
    before = _load_entry_points(graph, workshop, graph.variable)
    # A file that nothing loads, and that fails by itself, would rightly have the whole wheel refused.
    while broken := [path for path, loaded in before.items() if loaded is None and path not in graph.modules]:
        broken[0].unlink()
        before = _load_entry_points(graph, workshop, graph.variable)
    members = {str(path.relative_to(graph.site)): path for path in graph.own_files()}
    wheel = make_wheel(folder / "dist", members)
    try:
        with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(graph.variable)):
            outcome = wheelsmith.bundle(wheel, wheel_dir=folder / "out")
    except wheelsmith.MissingLibraryError as error:
        outcome = error
    shutil.rmtree(graph.host, ignore_errors=True)
    _assert_same_verdict(wheel, graph, workshop)

    has_loaded = all(before.values())
    if isinstance(outcome, Exception):
        assert not has_loaded or _is_ambiguous(before.values(), graph.site), outcome
        return "refused as ambiguous" if has_loaded else "refused"
    with zipfile.ZipFile(outcome.path) as archive:
        archive.extractall(folder / "after")
    for module in graph.modules:
        after = workshop.load(folder / "after" / module.relative_to(graph.site))
        assert after, f"{module.name} does not load"
        assert not has_loaded or after.value == before[module].value, f"{module.name} gives another value"
    assert [one for one in wheelsmith.check(outcome.path).findings if one.code in _FAILURES_TO_LOAD] == []
    return "the same value" if has_loaded else "mended"


def _load_entry_points(graph, workshop, variable=None):
    """Load each module, and then each of the wheel's files that no module has loaded."""
    loaded = {module: workshop.load(module, variable) for module in graph.modules}
    held = {file for process in loaded.values() if process for file in process.files}
    return loaded | {path: workshop.load(path, variable) for path in graph.own_files() if path not in {*held, *loaded}}


def _assert_same_verdict(wheel, graph, workshop):
    """`check` judges the input on a clean machine, which this one is once the graph's host is gone."""
    loaded, report = _load_entry_points(graph, workshop), wheelsmith.check(wheel)
    failures = [finding for finding in report.findings if finding.code in _FAILURES_TO_LOAD]
    if all(loaded.values()):
        assert failures == []
    elif not all(loaded[module] for module in graph.modules):
        # Of two modules, one may work once the other is imported. That is a warning.
        assert failures if len(graph.modules) > 1 else not report.ok, report


def _is_ambiguous(processes, site):
    """Whether two processes share a file of the wheel, and have different files of one name."""
    for one, other in itertools.combinations([process.files for process in processes], 2):
        shares_a_file = any(file.is_relative_to(site) for file in one & other)
        if shares_a_file and {file.name for file in one - other} & {file.name for file in other - one}:
            return True
    return False


@cache
def _workshop(scratch, compiler):
    return Workshop(Path(scratch, f"workshop-{os.getpid()}"), compiler)


def _outcome(seed, scratch, compiler):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            return compare(seed, Path(folder), _workshop(scratch, compiler))
        except Exception as error:
            print(f"seed {seed}: {error!r}", flush=True)
            return "disagreement"


def main():
    count, compiler = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "gcc"
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        outcomes = Counter(pool.map(_outcome, range(count), [scratch] * count, [compiler] * count))
    print(dict(outcomes.most_common()))
    sys.exit("disagreement" in outcomes)


if __name__ == "__main__":
    main()

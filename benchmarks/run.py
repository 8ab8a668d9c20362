"""Fetches the inputs, times each job beside its peer, checks each output, and prints the tables."""

import argparse
import shutil

from benchmarks import measure, shrinking, wide
from benchmarks.workloads import HEADLINE

# A peer that is quicker than this is run as often as we are.
_QUICK_SECONDS = 2


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def headline(groups, with_peers):
    print_header(
        "job",
        "command",
        "API",
        "core-seconds",
        "longest serial stretch",
        "memory",
        "peer",
        "its time",
        "ratio",
        "size against peer's",
    )
    peers = {}
    for title, ours, peer_name, script in (workload for group in groups for workload in HEADLINE[group]()):
        if with_peers and script not in peers:
            peers[script] = measure.median_of(script, 1)
            if peers[script].seconds < _QUICK_SECONDS:
                peers[script] = measure.median_of(script, 5)
        run = measure.median_of(ours.line(), 5)
        measure.validate(ours)
        times = run.seconds, measure.through_api(ours), run.core_seconds, run.serial_seconds
        cells = [title, *(f"{seconds:.2f} s" for seconds in times), f"{run.megabytes:.0f} MB"]
        if peer := peers.get(script):
            size = f"{run.output_size / peer.output_size - 1:+.2%}" if run.output_size else ""
            cells += [peer_name, f"{peer.seconds:.2f} s", f"{peer.seconds / run.seconds:.1f}x", size]
        print_row(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*HEADLINE, *wide.INPUTS, "wide", "start-up", "gate", "shrink"]
    parser.add_argument("what", nargs="*", help=f"some of {choices}; default: the headline jobs")
    parser.add_argument("--no-peers", dest="with_peers", action="store_false")
    arguments = parser.parse_args()
    wanted = arguments.what or list(HEADLINE)
    if unknown := set(wanted) - set(choices):
        parser.error(f"unknown: {unknown}")
    try:
        if groups := [name for name in HEADLINE if name in wanted]:
            headline(groups, arguments.with_peers)
        if names := [name for name in wide.INPUTS if name in wanted or "wide" in wanted]:
            print_header(*wide.COLUMNS)
            for row in wide.rows(names, arguments.with_peers):
                print_row(row)
        if "shrink" in wanted:
            print_header(*shrinking.COLUMNS)
            for row in shrinking.rows():
                print_row(row)
        for name, heading, timings in (("start-up", "on the 20 KB wheel", wide.start_up), ("gate", "job", wide.gate)):
            if name in wanted:
                print_header(heading, "seconds")
                for title, seconds in timings():
                    print_row([title, f"{seconds:.3f}"])
    finally:
        shutil.rmtree(measure.WORK, ignore_errors=True)


if __name__ == "__main__":
    main()

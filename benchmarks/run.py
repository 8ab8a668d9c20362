"""Fetches the inputs, times each job beside its peer, checks each output, and prints the tables."""

import argparse
import math
import shutil

from benchmarks import measure, shrinking, wide
from benchmarks.workloads import HEADLINE

_BAR_WIDTH = 40


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def headline(groups, with_peers):
    print_header("job", "command", "API", "memory", "peer", "its time", "ratio", "goal", "size against peer's")
    peers, ratios = {}, {}
    for title, goal, ours, peer_name, script in (workload for group in groups for workload in HEADLINE[group]()):
        if with_peers and script not in peers:
            peers[script] = measure.median_of(script, 1)
        run = measure.median_of(ours.line(), 5)
        measure.validate(ours)
        cells = [title, f"{run.seconds:.2f} s", f"{measure.through_api(ours):.2f} s", f"{run.megabytes:.0f} MB"]
        if peer := peers.get(script):
            ratios[title] = ratio = peer.seconds / run.seconds
            size = f"{run.output_size / peer.output_size - 1:+.2%}" if run.output_size else ""
            cells += [
                peer_name,
                f"{peer.seconds:.1f} s",
                f"{ratio:.1f}x",
                f"{goal}x{' (missed)' * (ratio < goal)}",
                size,
            ]
        print_row(cells)
    print()
    for title, ratio in ratios.items():
        bar = "█" * math.ceil(_BAR_WIDTH * ratio / max(ratios.values()))
        print(f"{title.replace('`', ''):42}{bar} {ratio:.1f}x")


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
            print_header("input", *wide.COLUMNS, "most MB")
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

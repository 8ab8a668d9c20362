"""Every command on inputs of every shape, to find what is slow or grows faster than its input."""

import shlex

from benchmarks import inputs, measure
from benchmarks.inputs import only_wheel
from benchmarks.measure import Ours
from benchmarks.workloads import editwheel
from fixtures import vendor

# The input, and whether the peers finish on it in reasonable time.
INPUTS = {
    "20 KB": (lambda: only_wheel(inputs.tiny()), True),
    "scipy": (lambda: vendor.wheel_of("scipy==1.17.1"), True),
    "opencv": (lambda: vendor.wheel_of("opencv-python-headless==5.1.0.95"), True),
    "tensorflow-cpu": (lambda: vendor.wheel_of("tensorflow-cpu==2.22.1"), True),
    "100,000 members": (lambda: only_wheel(inputs.many_members(100_000)), True),
    "500 libraries": (lambda: only_wheel(inputs.many_libraries(500)), True),
    "1,000,000 members": (lambda: only_wheel(inputs.many_members(1_000_000)), False),
    "5,000 libraries": (lambda: only_wheel(inputs.many_libraries(5000)), False),
    "10 times torch": (lambda: only_wheel(inputs.ten_torches()), False),
}
COLUMNS = ("input", "job", "command", "API", "memory", "peer", "its time")


def _calls(wheel):
    out, beside = {"wheel_dir": "out"}, {"sources": wheel.parent} if any(wheel.parent.glob("*.so*")) else {}
    # With its libraries excluded, `check` and `bundle` pass on a wheel that has not got them.
    elsewhere = {"exclude": ["libcu*", "libnv*", "libnccl*"]} if "torch" in wheel.name else {}
    quoted = shlex.quote(str(wheel))
    yield Ours("retag", [wheel], out | {"version": "9"}), f"editwheel validate {quoted}; {editwheel(wheel)}"
    yield Ours("edit", [wheel], out | {"set_rpath": "*=$ORIGIN/another/place"}), None
    yield Ours("bundle", [wheel], out | beside | elsewhere), f"auditwheel repair -w out {quoted}"
    yield Ours("bundle", [wheel], out | beside | {"mode": "link"}), None
    yield Ours("inspect", [wheel], {}), f"auditwheel show {quoted}"
    yield Ours("check", [wheel], {"ignore": "missing-library"}), f"editwheel validate {quoted}"
    yield Ours("shrink", [wheel], out | {"strip": True}), None
    yield Ours("diff", [wheel, wheel], {}), None


def _peer_seconds(script, wheel):
    try:
        return f"{measure.median_of(script, 1, LD_LIBRARY_PATH=str(wheel.parent)).seconds:.2f} s"
    except RuntimeError:
        return "fails"


def _title(call):
    return f"`{call.command}{' --mode link' * ('mode' in call.options)}{' --strip' * ('strip' in call.options)}`"


def rows(names, with_peers):
    for name in names:
        make, peers_finish = INPUTS[name]
        wheel = make()
        for call, peer in _calls(wheel):
            run = measure.median_of(call.line(), 3 if peers_finish else 1)
            measure.validate(call, same_for_one_thread=False)
            cells = [
                name,
                _title(call),
                f"{run.seconds:.2f} s",
                f"{measure.through_api(call):.2f} s",
                f"{run.megabytes:.0f} MB",
            ]
            has_peer = peer and peers_finish and with_peers
            yield [*cells, *([peer.split()[0], _peer_seconds(peer, wheel)] if has_peer else ["", ""])]


def start_up():
    """click's floor, and the peers called within a process, on the 20 KB wheel."""
    wheel = only_wheel(inputs.tiny())
    empty = "import click; click.command()(click.argument('wheel')(lambda wheel: None))()"
    yield "an empty click program", measure.median_of(["python", "-c", empty, "x"], 9).seconds
    for call, _ in _calls(wheel):
        yield (
            _title(call),
            measure.median_of(call.line(), 9).seconds,
        )
    (measure.WORK / wheel.name).symlink_to(wheel)
    for words in (["auditwheel", "repair"], ["auditwheel", "show"]):
        seconds = measure.peer_in_process([*words, wheel.name], LD_LIBRARY_PATH=str(wheel.parent))
        yield f"`{' '.join(words[:2])}`, second call in a process", seconds


def gate():
    """`check --pypi` beside twine, and `smoke`, on published wheels."""
    tiny, numpy = vendor.wheel_of("markupsafe==3.0.3"), vendor.wheel_of("numpy==2.4.6")
    yield (
        "`wheelsmith check --pypi`, MarkupSafe",
        measure.median_of(["wheelsmith", "check", "--pypi", tiny], 21).seconds,
    )
    yield "`twine check`, MarkupSafe", measure.median_of(["twine", "check", tiny], 21).seconds
    yield "`wheelsmith smoke`, NumPy", measure.median_of(["wheelsmith", "smoke", numpy], 5).seconds

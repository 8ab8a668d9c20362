"""`diff`: everything that differs between two wheels."""

from collections.abc import Iterator
from pathlib import Path

from wheelsmith.binary.reading import gpu_code_of
from wheelsmith.errors import failing_as
from wheelsmith.options.commands import CommonOptions
from wheelsmith.reports.gpu import summed
from wheelsmith.results import Change, Difference, MemberDiff
from wheelsmith.run import Run
from wheelsmith.wheel.changes import header_changes, linkage_changes, tag_changes
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scan import Scan, scan_wheel


def diff_wheels(paths: list[Path], _options: CommonOptions, run: Run) -> list[Difference]:
    old, new = (_scan(path, run) for path in paths)
    before, after = _by_stable_name(old.wheel), _by_stable_name(new.wheel)
    members: list[MemberDiff] = []
    changes = _identity_changes(old.wheel, new.wheel)
    changed: list[tuple[str, str]] = []
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            members.append(MemberDiff(before[key], "removed", old.digests[before[key]].size, None))
        elif key not in before:
            members.append(MemberDiff(after[key], "added", None, new.digests[after[key]].size))
        else:
            was, now = before[key], after[key]
            old_bits, new_bits = old.wheel.entries[was].mode & 0o111, new.wheel.entries[now].mode & 0o111
            if old_bits != new_bits:
                changes.append(Change(now, "execute bits", f"{old_bits:03o}", f"{new_bits:03o}"))
            if old_bits != new_bits or old.digests[was] != new.digests[now]:
                members.append(MemberDiff(now, "changed", old.digests[was].size, new.digests[now].size))
                changed.append((was, now))
    binaries = [(was, now) for was, now in changed if was in old.binaries and now in new.binaries]
    for found in run.map(lambda names: list(_binary_changes(old, new, *names, run)), binaries):
        changes += found
    unchanged = len(before.keys() & after.keys()) - len(changed)
    sizes = old.wheel.file.size, new.wheel.file.size
    return [Difference(paths[0], paths[1], *sizes, not (members or changes), unchanged, tuple(members), tuple(changes))]


def _scan(path: Path, run: Run) -> Scan:
    with failing_as(f"Cannot read `{path.name}`"):
        scan = scan_wheel(open_wheel(path), run, verify=True, facts=True)
        scan.ensure_undamaged()
    return scan


def _by_stable_name(wheel: Wheel) -> dict[str, str]:
    """The members under names that a new version does not change. RECORD only repeats what the others show."""
    stable = {wheel.dist_info: "*.dist-info", **dict.fromkeys(wheel.data_dirs, "*.data")}
    names = {}
    for name in wheel.entries:
        top, separator, rest = name.partition("/")
        names[stable[top] + separator + rest if top in stable else name] = name
    names.pop("*.dist-info/RECORD", None)
    return names


def _identity_changes(old: Wheel, new: Wheel) -> list[Change]:
    changes = header_changes("METADATA", old.metadata, new.metadata)
    if old.metadata.body != new.metadata.body:
        sizes = (f"{len(wheel.metadata.body):,} bytes" for wheel in (old, new))
        changes.append(Change("METADATA", "description", *sizes))
    in_file_name = tag_changes(old.name, new.name)
    told = {change.what for change in in_file_name}
    in_wheel_file = [one for one in header_changes("WHEEL", old.wheel_file, new.wheel_file) if one.what not in told]
    return changes + in_file_name + in_wheel_file


def _binary_changes(old: Scan, new: Scan, was: str, now: str, run: Run) -> Iterator[Change]:
    before, after = old.binaries[was], new.binaries[now]
    yield from linkage_changes(now, before.linkage, after.linkage)
    if before.executable_stack != after.executable_stack:
        states = ("executable" if facts.executable_stack else "not executable" for facts in (before, after))
        yield Change(now, "stack", *states)
    for what, had_value, has_value in (
        ("architecture", before.architecture, after.architecture),
        ("signature", before.signature, after.signature),
        ("lowest macOS", *(".".join(map(str, facts.lowest_macos)) for facts in (before, after))),
    ):
        if had_value != has_value:
            yield Change(now, what, had_value, has_value)
    had, has = _gpu_targets(old, was, run), _gpu_targets(new, now, run)
    if had != has:
        yield Change(now, "GPU targets", had, has)


def _gpu_targets(scan: Scan, name: str, run: Run) -> str | None:
    targets = summed([gpu_code_of(name, scan.wheel.entries[name], run)])
    return ", ".join(target.name for target in targets) or None

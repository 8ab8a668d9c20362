"""`diff`: everything that differs between two wheels."""

from collections.abc import Iterator
from pathlib import Path

from wheelsmith.errors import failing_as
from wheelsmith.reports.gpu import summed
from wheelsmith.results import Change, Difference, MemberDiff
from wheelsmith.run import Run
from wheelsmith.wheel.changes import header_changes, link_changes
from wheelsmith.wheel.reader import open_wheel
from wheelsmith.wheel.scan import Contents, read_gpu_code, scan


def diff_wheels(old_path: Path, new_path: Path, run: Run) -> Difference:
    old, new = (_read(path, run) for path in (old_path, new_path))
    before, after = _by_stable_name(old), _by_stable_name(new)
    members: list[MemberDiff] = []
    changes = list(_identity_changes(old, new))
    rebuilt: list[tuple[str, str]] = []
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            members.append(MemberDiff(before[key], "removed", old.digests[before[key]].size, None))
        elif key not in before:
            members.append(MemberDiff(after[key], "added", None, new.digests[after[key]].size))
        else:
            was, now = before[key], after[key]
            modes = [f"{contents.wheel.entries[name].mode & 0o111:03o}" for contents, name in ((old, was), (new, now))]
            changes += [Change(now, "execute bits", *modes)] if modes[0] != modes[1] else []
            if old.digests[was] != new.digests[now] or modes[0] != modes[1]:
                members.append(MemberDiff(now, "changed", old.digests[was].size, new.digests[now].size))
                rebuilt += [(was, now)] if was in old.binaries and now in new.binaries else []
    changes += _binary_changes(old, new, rebuilt, run)
    unchanged = len(before.keys() & after.keys()) - sum(member.status == "changed" for member in members)
    sizes = old.wheel.file.size, new.wheel.file.size
    return Difference(old_path, new_path, *sizes, not (members or changes), unchanged, tuple(members), tuple(changes))


def _read(path: Path, run: Run) -> Contents:
    with failing_as(f"Cannot read `{path.name}`"):
        contents = scan(open_wheel(path), run, verify=True, elf=True)
        contents.ensure_undamaged()
    return contents


def _by_stable_name(contents: Contents) -> dict[str, str]:
    """Members under names that a new version does not change. RECORD only repeats what the others show."""
    wheel = contents.wheel
    stable = {wheel.dist_info: "*.dist-info", **dict.fromkeys(wheel.data_dirs, "*.data")}
    names = {stable.get(top := name.partition("/")[0], top) + name[len(top) :]: name for name in wheel.entries}
    names.pop("*.dist-info/RECORD", None)
    return names


def _identity_changes(old: Contents, new: Contents) -> Iterator[Change]:
    a, b = old.wheel, new.wheel
    yield from header_changes("METADATA", a.metadata, b.metadata)
    if a.metadata.body != b.metadata.body:
        yield Change("METADATA", "description", f"{len(a.metadata.body):,} bytes", f"{len(b.metadata.body):,} bytes")
    in_name = (("Tag", str(a.name.tags), str(b.name.tags)), ("Build", a.name.build, b.name.build))
    renamed = [Change("WHEEL", what, was, now) for what, was, now in in_name if was != now]
    yield from renamed
    told = {change.what for change in renamed}
    yield from (change for change in header_changes("WHEEL", a.wheel_file, b.wheel_file) if change.what not in told)


def _binary_changes(old: Contents, new: Contents, pairs: list[tuple[str, str]], run: Run) -> Iterator[Change]:
    def targets(contents: Contents, name: str) -> str | None:
        found = summed([read_gpu_code(name, contents.wheel.entries[name], run)])
        return ", ".join(target.name for target in found) or None

    gpu = run.map(lambda pair: (targets(old, pair[0]), targets(new, pair[1])), pairs)
    for (was, now), (had, has) in zip(pairs, gpu, strict=True):
        a, b = old.binaries[was], new.binaries[now]
        yield from link_changes(now, a.linkage, b.linkage)
        if a.executable_stack != b.executable_stack:
            yield Change(now, "stack", *("executable" if one.executable_stack else "not executable" for one in (a, b)))
        if had != has:
            yield Change(now, "GPU targets", had, has)

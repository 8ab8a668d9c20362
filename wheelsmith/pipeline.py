"""What all writers do around their job: open, plan everything, then write the whole set or nothing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from wheelsmith.errors import OptionError, UsageError, failing_as
from wheelsmith.options.commands import WriteOptions
from wheelsmith.options.globs import GlobUse
from wheelsmith.results import Change, WriteResult
from wheelsmith.run import Run
from wheelsmith.steps.metadata import Identity
from wheelsmith.steps.sbom import with_true_sbom
from wheelsmith.steps.valid_metadata import with_valid_metadata
from wheelsmith.wheel.changes import header_changes
from wheelsmith.wheel.draft import Member, Plan, final_path, sealed, unchanged
from wheelsmith.wheel.reader import Wheel, open_wheel
from wheelsmith.wheel.scan import Contents, scan
from wheelsmith.wheel.staging import Staging, same_file
from wheelsmith.wheel.writer import WheelWriter
from wheelsmith.zip.records import dos_time


class Job:
    verb: ClassVar[str]
    reads_elf = False

    def __init__(self, options: WriteOptions, run: Run) -> None:
        self.shared_options, self.run = options, run
        self.use = GlobUse()

    def apply(self, plan: Plan, contents: Contents) -> Plan:
        raise NotImplementedError

    def closing_warnings(self) -> list[str]:
        """What can only be said once the whole set is planned."""
        return []


def write_wheels(paths: Sequence[Path], job: Job) -> list[WriteResult]:
    options = job.shared_options
    if options.zip_compression_level not in (None, *range(10)):
        raise UsageError("`--zip-compression-level` must be from 0 to 9")
    writer = WheelWriter(options.zip_compression_level, _fixed_time(), job.run)
    plans = _planned(paths, job)
    outputs = [(options.wheel_dir or Path("wheelhouse")) / plan.name.filename for plan, _ in plans]
    _ensure_distinct(paths, outputs, options.remove_input)
    side_files = [path.with_name(path.name + ".metadata") if options.metadata_file else None for path in outputs]
    sizes: list[int | None] = [None] * len(plans)
    if not options.dry_run:
        with Staging() as staging:
            for index, ((plan, members), output) in enumerate(zip(plans, outputs, strict=True)):
                with failing_as(f"Cannot write `{output}`"):
                    temporary = staging.reserve(output)
                    writer.write(members, plan.name.dist_info, temporary, f"Writing {output.name}")
                    sizes[index] = temporary.stat().st_size
                    if side_file := side_files[index]:
                        staging.reserve(side_file).write_bytes(plan.metadata.to_bytes())
            staging.commit(paths if options.remove_input else ())
    return [
        _result(plan, output, size, side_file, options.dry_run)
        for (plan, _), output, size, side_file in zip(plans, outputs, sizes, side_files, strict=True)
    ]


def _planned(paths: Sequence[Path], job: Job) -> list[tuple[Plan, dict[str, Member]]]:
    wheels: list[Wheel] = []
    for path in paths:
        with failing_as(f"Cannot {job.verb} `{path.name}`"):
            wheels.append(open_wheel(path))
    identity = Identity(job.shared_options, wheels, job.use)
    plans = []
    for wheel in wheels:
        with failing_as(f"Cannot {job.verb} `{wheel.file.path.name}`"):
            wheel.ensure_agreed(*identity.renamer.settled)
            contents = scan(wheel, job.run, verify=not job.shared_options.no_verify, elf=job.reads_elf)
            plan = with_true_sbom(job.apply(identity.apply(unchanged(contents)), contents), job.run)
            plan = with_valid_metadata(plan, bool(job.shared_options.set_field or job.shared_options.drop_field))
            plans.append((plan, sealed(plan)))
    job.use.ensure_all_used()
    return [(plan.warning(*job.closing_warnings()), members) for plan, members in plans]


def _fixed_time() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        return dos_time(int(text)) if text else None
    except ValueError:
        raise OptionError(f"SOURCE_DATE_EPOCH must be a whole number of seconds, not {text!r}") from None


def _ensure_distinct(inputs: Sequence[Path], outputs: list[Path], remove_input: bool) -> None:
    makers: dict[Path, Path] = {}
    for source, output in zip(inputs, outputs, strict=True):
        if output in makers:
            raise OptionError(f"`{makers[output]}` and `{source}` would both be written as `{output.name}`")
        makers[output] = source
        if not remove_input and any(same_file(output, path) for path in inputs):
            raise OptionError(
                f"the output would replace the input `{output}`",
                hint="Choose another folder with `--wheel-dir`, or allow it with `--remove-input`",
            )


def _result(plan: Plan, path: Path, size: int | None, side_file: Path | None, dry_run: bool) -> WriteResult:
    source = plan.source
    changes = header_changes("METADATA", source.metadata, plan.metadata)
    for what, old, new in (
        ("Tag", str(source.name.tags), str(plan.name.tags)),
        ("Build", source.name.build, plan.name.build),
    ):
        changes += [Change("WHEEL", what, old, new)] if old != new else []
    changes += [Change(final_path(plan, c.member), c.what, c.old, c.new) for c in plan.changes]
    return WriteResult(
        path=path,
        source=source.file.path,
        name=plan.name.project,
        version=str(plan.name.version),
        tags=tuple(plan.name.tags.expanded()),
        size=size,
        dry_run=dry_run,
        metadata_file=side_file,
        copied=plan.copied,
        left_out=plan.left_out,
        changes=tuple(changes),
        warnings=plan.warnings,
        hints=plan.hints,
    )

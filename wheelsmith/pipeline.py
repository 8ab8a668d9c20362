"""What the writers do: open the inputs, take their drafts through the steps, and write all or none."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from wheelsmith.errors import OptionError, UsageError
from wheelsmith.options.commands import (
    BundleOptions,
    EditOptions,
    RetagOptions,
    ShrinkOptions,
    SizeOptions,
    WriteOptions,
)
from wheelsmith.outputs import metadata_path, output_path, size_limit, write_all
from wheelsmith.results import CopiedFile, WriteResult
from wheelsmith.run import Run
from wheelsmith.steps import (
    bundle,
    files,
    identity,
    kept,
    metadata,
    relink,
    requirements,
    retag,
    sbom,
    shrink,
    version_files,
)
from wheelsmith.wheel.changes import header_changes, tag_changes
from wheelsmith.wheel.draft import Copy, Draft, Drafts, draft_of, failing_on, for_each
from wheelsmith.wheel.reader import open_wheel, title_of_set
from wheelsmith.wheel.scan import Scan, Scanning, remember_facts
from wheelsmith.wheel.sealing import sealed
from wheelsmith.wheel.writer import WheelWriter
from wheelsmith.zip.records import dos_time


class Step(NamedTuple):
    """A function from drafts to drafts. It runs for each command whose options are of `options_class`."""

    options_class: type[WriteOptions]
    apply: Callable[[Drafts, Any, Run], Drafts]


STEPS = (
    Step(WriteOptions, identity.rename),
    Step(WriteOptions, requirements.edit_requirements),
    Step(WriteOptions, metadata.edit_fields),
    Step(WriteOptions, version_files.rewrite_version_files),
    Step(EditOptions, files.remove_files),
    Step(EditOptions, files.add_files),
    Step(EditOptions, relink.relink),
    Step(RetagOptions, retag.retag),
    Step(BundleOptions, shrink.strip_before_bundling),
    Step(BundleOptions, bundle.bundle),
    Step(SizeOptions, shrink.shrink_binaries),
    Step(WriteOptions, retag.verify_python_tags),
    # These two make hashes, so every step that changes a member's bytes comes before them.
    Step(WriteOptions, kept.verify_kept),
    Step(WriteOptions, sbom.update_sbom),
    Step(WriteOptions, metadata.keep_metadata_valid),
    Step(SizeOptions, shrink.repack),
    Step(SizeOptions, shrink.split),
)


def write_wheels(paths: Sequence[Path], options: WriteOptions, run: Run) -> list[WriteResult]:
    """Run the pipeline. No output appears until every wheel of the set is verified and has passed every step."""
    if options.zip_compression_level not in (None, *range(10)):
        raise UsageError("`--zip-compression-level` must be from 0 to 9", flags=["--zip-compression-level"])
    size_limit(options)  # so that a bad one is refused before the work
    fixed_time = _fixed_time()
    passes = _start_passes(paths, options, run)
    scans = cache(lambda: _each(passes, Scanning.result, run))

    def written(scans: list[Scan], is_right: Callable[[], bool] | None = None) -> list[WriteResult] | None:
        drafts = _final_drafts(scans, options, run)
        writer = WheelWriter(options.zip_compression_level, fixed_time, run)
        if not write_all(drafts, paths, options, writer, run, is_right):
            return None
        return [_result(draft, drafts, options) for draft in drafts if draft.as_opened]

    # RECORD is nearly always right. So where no step needs the pass, write on its word while it is being verified.
    if not (options.no_verify or options.reads_binaries or options.dry_run):
        claims = _each(passes, Scanning.claimed, run)
        if all(len(scan.digests) == len(scan.wheel.entries) - 1 for scan in claims) and (
            results := written(claims, lambda: not any(scan.damaged or scan.record_faults for scan in scans()))
        ):
            return results
    return written(scans()) or []


def _start_passes(paths: Sequence[Path], options: WriteOptions, run: Run) -> list[Scanning]:
    """Open the wheels. The threads read each while the next is opened."""
    verify, facts, gpu_code = not options.no_verify, options.reads_binaries, isinstance(options, ShrinkOptions)
    passes = []
    for path in paths:
        with failing_on(path, run):
            wheel = open_wheel(path)
            wheel.ensure_agreed(new_name=options.name is not None, new_version=options.version is not None)
            if verify or facts:
                run.extend(f"Reading {title_of_set(paths)}", wheel.unpacked_size)
            spare = kept.likely_edited(wheel, options) if verify else ()
            passes.append(Scanning(wheel, run, verify=verify, facts=facts, gpu_code=gpu_code, spare=spare))
    return passes


def _each(passes: Sequence[Scanning], scan_of: Callable[[Scanning], Scan], run: Run) -> list[Scan]:
    scans = []
    for scanning in passes:
        with failing_on(scanning.wheel.file.path, run):
            scans.append(scan_of(scanning))
    return scans


def _final_drafts(scans: Sequence[Scan], options: WriteOptions, run: Run) -> Drafts:
    drafts: Drafts = ()
    for scan in scans:
        with failing_on(scan.wheel.file.path, run):
            if options.reads_binaries:
                remember_facts(scan, run)
            drafts += (draft_of(scan),)
    for step in STEPS:
        if isinstance(options, step.options_class):
            drafts = step.apply(drafts, options, run)
    drafts = for_each(drafts, run, sealed)
    run.globs.ensure_all_used()
    return drafts


def _fixed_time() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        return dos_time(int(text)) if text else None
    except ValueError:
        raise OptionError(f"SOURCE_DATE_EPOCH must be a whole number of seconds, not {text!r}") from None


def _result(draft: Draft, drafts: Drafts, options: WriteOptions) -> WriteResult:
    path, original = output_path(draft.name, options), draft.original
    holders = [draft, *(other for other in drafts if other.name in draft.parts)]
    changes = header_changes("METADATA", original.metadata, draft.metadata) + tag_changes(original.name, draft.name)
    return WriteResult(
        path=path,
        source=draft.source,
        name=draft.name.project,
        version=str(draft.name.version),
        tags=tuple(draft.name.tags.expanded()),
        size=None if options.dry_run else path.stat().st_size,
        dry_run=options.dry_run,
        metadata_file=metadata_path(path) if options.metadata_file else None,
        copied=tuple(_copied_file(copy, holders) for copy in draft.copies),
        left_out=draft.left_out,
        changes=(*changes, *draft.changes),
        warnings=draft.warnings,
        hints=draft.hints,
        notes=draft.notes,
        extra_wheels=tuple(output_path(name, options) for name in draft.parts),
        debug_files=tuple(sorted(draft.debug_files)),
        savings=draft.savings,
        possible_savings=draft.possible_savings,
    )


def _copied_file(copy: Copy, holders: list[Draft]) -> CopiedFile:
    digest = next(draft.members[copy.member].digest for draft in holders if copy.member in draft.members)
    assert digest
    modified = digest.hex != copy.provenance.original_sha256
    return CopiedFile(copy.member, copy.source, copy.reason, digest.size, digest.hex, modified, copy.shadowed)

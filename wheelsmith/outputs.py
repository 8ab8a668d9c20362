"""Writes the sealed drafts of a set and the files beside them, all or none."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from wheelsmith.blob import Blob
from wheelsmith.errors import OptionError, WheelsmithError, failing_as
from wheelsmith.options.commands import SizeOptions, WriteOptions
from wheelsmith.options.sizes import parse_size
from wheelsmith.platforms.markers import machines_of
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts
from wheelsmith.wheel.name import WheelName, canonical, parse_filename
from wheelsmith.wheel.parts import content_of
from wheelsmith.wheel.reader import open_wheel, title_of_set
from wheelsmith.wheel.staging import Staging, file_id
from wheelsmith.wheel.writer import WheelWriter, bytes_to_write

_MOST_SIDE_BY_SIDE = 8


def output_path(name: WheelName, options: WriteOptions) -> Path:
    return (options.wheel_dir or Path("wheelhouse")) / name.filename


def metadata_path(wheel: Path) -> Path:
    return wheel.with_name(f"{wheel.name}.metadata")


def size_limit(options: WriteOptions) -> int | None:
    return parse_size(options.max_size) if isinstance(options, SizeOptions) and options.max_size is not None else None


def write_all(
    drafts: Drafts,
    inputs: Sequence[Path],
    options: WriteOptions,
    writer: WheelWriter,
    run: Run,
    is_right: Callable[[], bool] | None = None,
) -> bool:
    """Return whether the outputs are kept: `is_right` waits for a verification that is still under way.

    A dry run writes only to learn whether the wheels fit, and then into a scratch folder.
    """
    _ensure_distinct(drafts, inputs, options)
    if options.dry_run and size_limit(options) is None:
        return True
    label = f"Writing {title_of_set([output_path(draft.name, options) for draft in drafts])}"
    (run.extend if is_right else run.begin)(label, sum(map(bytes_to_write, drafts)))
    with closing(Staging()) as staging:
        _write_side_by_side(drafts, options, writer, staging, run)
        if is_right and not is_right():
            return False
        if not options.dry_run:
            _stage_other_files(drafts, options, staging, run)
            staging.commit(inputs if options.remove_input else ())
    return True


def _write_side_by_side(drafts: Drafts, options: WriteOptions, writer: WheelWriter, staging: Staging, run: Run) -> None:
    """Start each wheel while the long copies into the last few go on."""

    @contextmanager
    def writing(draft: Draft) -> Iterator[None]:
        output = output_path(draft.name, options)
        with failing_as(f"Cannot write `{output}`"):
            written = staging.reserve(run.scratch() / output.name if options.dry_run else output)
            with writer.writing(draft, written):
                _ensure_it_fits(draft, written.stat().st_size, options, run)
                yield
            if draft.as_opened is None:
                _ensure_not_in_use(output, written, drafts)

    with ExitStack() as all_wheels:
        under_way: deque[ExitStack] = deque()
        for draft in drafts:
            under_way.append(all_wheels.enter_context(ExitStack()))
            under_way[-1].enter_context(writing(draft))
            if len(under_way) >= min(run.jobs, _MOST_SIDE_BY_SIDE):
                under_way.popleft().close()


def _ensure_it_fits(draft: Draft, size: int, options: WriteOptions, run: Run) -> None:
    if (limit := size_limit(options)) is not None and size > limit:
        from wheelsmith.steps.shrink.too_large import too_large  # only this failure needs it

        assert isinstance(options, SizeOptions)
        raise too_large(draft, size, limit, options, run)


def _ensure_distinct(drafts: Drafts, inputs: Sequence[Path], options: WriteOptions) -> None:
    sources: dict[Path, Path] = {}
    input_ids = set(map(file_id, inputs)) - {None}
    for draft in drafts:
        output = output_path(draft.name, options)
        if output in sources:
            raise OptionError(f"`{sources[output]}` and `{draft.source}` would both be written as `{output.name}`")
        sources[output] = draft.source
        if not options.remove_input and file_id(output) in input_ids:
            hint = "Choose another folder with `--wheel-dir`, or allow it with `--remove-input`"
            raise OptionError(f"the output would replace the input `{output}`", hint=hint)


def _ensure_not_in_use(part: Path, written: Path, drafts: Drafts) -> None:
    """An earlier call may have left a part of this project, with other files, and wheels that need it."""
    releases = {(canonical(draft.name.project), draft.name.version) for draft in drafts if draft.parts}
    ours, new = {draft.name.filename for draft in drafts}, parse_filename(part.name)
    assert new
    names = {path: parse_filename(path.name) for path in sorted(part.parent.glob("*.whl"))}
    earlier = {
        path: (canonical(name.project), name.version)
        for path, name in names.items()
        if name and machines_of(name.tags) & machines_of(new.tags)
    }
    has_user = any(release in releases and path.name not in ours for path, release in earlier.items())
    for path in (path for path, release in earlier.items() if release == (canonical(new.project), new.version)):
        if (has_user or path != part) and _content(path) != _content(written):
            raise OptionError(
                f"`{path}` is a part from an earlier call, and has other libraries",
                hint="Split all the wheels of a release in one call, into an empty folder",
            )


def _content(wheel: Path) -> dict[str, int]:
    with suppress(WheelsmithError):
        return content_of(open_wheel(wheel))
    return {}


def _stage_other_files(drafts: Drafts, options: WriteOptions, staging: Staging, run: Run) -> None:
    for draft in drafts if options.metadata_file else ():
        path = metadata_path(output_path(draft.name, options))
        with failing_as(f"Cannot write `{path}`"):
            staging.reserve(path).write_bytes(draft.metadata.to_bytes())
    # Of two files for one build, the larger has more: the other is from a binary that was partly stripped before.
    by_size = sorted((one for draft in drafts for one in draft.debug_files.items()), key=lambda one: one[1].size)
    files = {path: blob for path, blob in by_size if not (path.is_file() and path.stat().st_size > blob.size)}
    reserved = {path: staging.reserve(path, "--debug-dir") for path in files}
    if files:
        run.begin("Writing debug files", sum(blob.size for blob in files.values()))
        run.map(lambda path: _copy(files[path], reserved[path], run), files)


def _copy(blob: Blob, path: Path, run: Run) -> None:
    with blob.open() as reader, path.open("wb") as file:
        for chunk in reader.chunks():
            run.advance(file.write(chunk))

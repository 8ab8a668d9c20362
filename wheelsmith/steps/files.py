"""Removes and adds members."""

from collections.abc import Iterator

from wheelsmith.binary.reading import facts_of
from wheelsmith.blob import DiskFile
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import EditOptions
from wheelsmith.options.kinds import as_path
from wheelsmith.results import WHOLE_FILE, Change
from wheelsmith.run import Run
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Drafts, Member, for_each
from wheelsmith.wheel.paths import destination, has_members_in
from wheelsmith.wheel.scheme import SCHEMES, scheme_of


def remove_files(drafts: Drafts, options: EditOptions, run: Run) -> Drafts:
    """The step for `--remove`."""

    def removed(draft: Draft) -> Draft:
        names = run.globs.select("--remove", options.remove, draft.members)
        if needed := _generated(draft).intersection(names):
            raise OptionError(f"`{min(needed)}` cannot be removed: every wheel needs it")
        return draft.without(*names).with_changes(Change(name, WHOLE_FILE, name, None) for name in names)

    return for_each(drafts, run, removed)


def add_files(drafts: Drafts, options: EditOptions, run: Run) -> Drafts:
    """The step for `--add`."""
    additions = [addition for text in options.add for addition in _parse_addition(text)]
    return for_each(drafts, run, lambda draft: _with_files(draft, additions, run)) if additions else drafts


def _with_files(draft: Draft, additions: list[tuple[DiskFile, str]], run: Run) -> Draft:
    added: dict[str, Member] = {}
    changes = []
    names = sorted(draft.members)
    for file, wanted in additions:
        path = _as_spelled_in(draft, wanted)
        if any(has_members_in(folder, names) for folder in draft.equivalent_paths(path)):
            path = f"{path}/{file.path.name}"
        if path in _generated(draft):
            raise OptionError(f"`{path}` cannot be replaced", hint="Use `--set-field` and the other options")
        name = draft.member_at(path) or path
        if name in added:
            raise OptionError(f"`--add` gives two files for `{name}`", flags=["--add"])
        if facts := facts_of(name, file, run):
            from wheelsmith.binary.rewriting import ensure_loadable  # 8 ms that other edits need not pay

            ensure_loadable(str(file.path), facts)
        added[name] = Member(file, EXECUTABLE if file.mode & EXECUTABLE else 0)
        changes.append(Change(name, WHOLE_FILE, name if name in draft.members else None, str(file.path)))
    return draft.with_members(added).with_changes(changes)


def _generated(draft: Draft) -> set[str]:
    """The members that the writer makes."""
    return {f"{draft.dist_info}/{name}" for name in ("METADATA", "WHEEL", "RECORD")}


def _parse_addition(text: str) -> Iterator[tuple[DiskFile, str]]:
    """Each file that one `--add` names, with its path in the wheel."""
    source_text, separator, wanted = text.rpartition("=")
    if not (separator and source_text and wanted):
        raise OptionError(f"`--add {text}` is not of the form SRC=DEST", flags=["--add"])
    source = as_path(source_text)
    if not source.is_dir():
        yield DiskFile(source), destination("--add", wanted + source.name if wanted.endswith("/") else wanted)
        return
    # A link to a folder is kept, so that DiskFile refuses it rather than its files going missing.
    files = sorted(path for path in source.rglob("*") if path.is_symlink() or not path.is_dir())
    if not files:
        raise OptionError(f"`--add {text}` matches nothing: the folder has no files", flags=["--add"])
    for file in files:
        yield DiskFile(file), destination("--add", f"{wanted}/{file.relative_to(source).as_posix()}")


def _as_spelled_in(draft: Draft, path: str) -> str:
    """Spell a destination as the draft does. The user may write the old or the new name of `.dist-info` and `.data`."""
    top, separator, rest = path.partition("/")
    if top == draft.name.dist_info:
        top = draft.dist_info
    elif top.endswith(".dist-info") and top != draft.dist_info:
        raise OptionError(f"`{path}` would give the wheel a second `.dist-info` folder")
    elif top.endswith(".data"):
        if top not in (draft.name.data_dir, draft.original.name.data_dir, *draft.data_dirs):
            raise OptionError(f"`{top}` is not this wheel's data folder, `{draft.name.data_dir}`")
        if scheme_of(path) not in SCHEMES:
            raise OptionError(f"`{path}` must be in one of these folders of `{top}`: {', '.join(SCHEMES)}")
        top = draft.data_dirs[0] if draft.data_dirs else draft.name.data_dir
    return top + separator + rest

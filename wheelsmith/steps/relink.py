"""Changes binaries as the user spells it out: their search path, the names that they need, and their stack."""

from wheelsmith.binary.formats import FORMATS
from wheelsmith.binary.model import Edit, Facts
from wheelsmith.binary.names import folded
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import EditOptions
from wheelsmith.options.globs import matching_members, split_pair
from wheelsmith.platforms.markers import system_of
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.wheel.changes import linkage_changes
from wheelsmith.wheel.draft import Draft, Drafts, for_each


def relink(drafts: Drafts, options: EditOptions, run: Run) -> Drafts:
    """The step for `--set-rpath`, `--replace-needed` and `--clear-execstack`."""
    rpaths = [split_pair("--set-rpath", text, "GLOB=PATHS") for text in options.set_rpath]
    pairs = (split_pair("--replace-needed", text, "OLD=NEW") for text in options.replace_needed)
    renames = {folded(old): new for old, new in pairs}
    if not all(renames.values()):
        raise OptionError("`--replace-needed` needs a new name after `=`", flags=["--replace-needed"])

    def relinked(draft: Draft) -> Draft:
        system = system_of(draft.name.tags.platform) or "linux"
        binaries = {
            name: one for name, one in draft.binaries(run).items() if one.system == system and not one.is_static
        }
        if (rpaths and system == "windows") or (options.clear_execstack and system != "linux"):
            raise OptionError(f"{FORMATS[system]} files have no such setting")

        def select(flag: str, glob: str) -> list[str]:
            found = matching_members(glob, binaries)
            others = [] if found else matching_members(glob, draft.members)
            hint = (
                f"`{others[0]}` is no dynamically linked {FORMATS[system]} file for a known processor"
                if others
                else None
            )
            run.globs.note(flag, glob, bool(found), binaries, hint)
            return found

        paths = {name: path for glob, path in rpaths for name in select("--set-rpath", glob)}
        cleared = {name for glob in options.clear_execstack for name in select("--clear-execstack", glob)}
        needed = {library for facts in binaries.values() for library in facts.linkage.needed}
        for old in renames:
            run.globs.note("--replace-needed", old, old in needed, needed)
        edits = {name: _edit(facts, paths.get(name), renames, name in cleared) for name, facts in binaries.items()}
        return _with_edits(draft.with_warnings(_doubtful_entries(paths)), binaries, edits, run)

    return for_each(drafts, run, relinked) if rpaths or renames or options.clear_execstack else drafts


def _edit(facts: Facts, path: str | None, renames: dict[str, str], clear_execstack: bool) -> Edit:
    linkage = facts.linkage._replace(needed=tuple(renames.get(name, name) for name in facts.linkage.needed))
    if path is not None:
        linkage = linkage._replace(rpath=tuple(path.split(":")) if path else None, runpath=None)
    return Edit(linkage, renames, clear_execstack and facts.executable_stack)


def _doubtful_entries(paths: dict[str, str]) -> list[str]:
    entries = sorted({entry for path in paths.values() if path for entry in path.split(":")})
    return [
        f"the search path entry {entry!r} does not start at `$ORIGIN`; did the shell expand it?"
        for entry in entries
        if not entry.startswith(("$ORIGIN", "${ORIGIN}", "@loader_path", "@executable_path"))
    ]


def _with_edits(draft: Draft, binaries: dict[str, Facts], edits: dict[str, Edit], run: Run) -> Draft:
    from wheelsmith.binary.rewriting import edited  # 8 ms that other edits need not pay

    names = [name for name, edit in edits.items() if edit.changes(binaries[name])]
    sizes = {name: draft.members[name].blob.size for name in names}
    blobs = run.map_by_size(lambda name: edited(name, draft.members[name].blob, edits[name]), sizes)
    changes = []
    for name in names:
        changes += linkage_changes(name, binaries[name].linkage, edits[name].linkage)
        if edits[name].clear_execstack:
            changes.append(Change(name, "stack", "executable", "not executable"))
    return draft.with_blobs(blobs).with_changes(changes)

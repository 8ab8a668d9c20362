"""`edit`: adds, removes and patches members."""

from collections.abc import Iterator
from pathlib import Path

from wheelsmith.binary.model import Edit, Facts
from wheelsmith.binary.rewriting import edited, ensure_loadable
from wheelsmith.blob import DiskFile
from wheelsmith.errors import OptionError
from wheelsmith.options.commands import EditOptions
from wheelsmith.options.globs import matching_members, split_pair
from wheelsmith.options.kinds import as_path
from wheelsmith.pipeline import Job
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.wheel.changes import link_changes
from wheelsmith.wheel.draft import Member, Plan, destination, has_members_in, member_at, same_places
from wheelsmith.wheel.scan import Contents, facts_of
from wheelsmith.wheel.scheme import SCHEMES, scheme_of

_GENERATED = ("METADATA", "WHEEL", "RECORD")


class EditJob(Job):
    verb = "edit"

    def __init__(self, options: EditOptions, run: Run) -> None:
        super().__init__(options, run)
        self._options = options
        self._additions = [pair for text in options.add for pair in _files_to_add(text)]
        self._rpaths = [split_pair("--set-rpath", text, "GLOB=PATHS") for text in options.set_rpath]
        self._renames = dict(split_pair("--replace-needed", text, "OLD=NEW") for text in options.replace_needed)
        if not all(self._renames.values()):
            raise OptionError("`--replace-needed` needs a new name after `=`")
        self.reads_elf = bool(self._rpaths or self._renames or options.clear_execstack)

    def apply(self, plan: Plan, contents: Contents) -> Plan:
        generated = {f"{plan.source.dist_info}/{name}" for name in _GENERATED}
        plan = self._with_additions(self._with_removals(plan, generated), generated)
        if not self.reads_elf:
            return plan
        binaries = {}
        for name, member in plan.members.items():
            facts = contents.binaries.get(name)
            if isinstance(member.blob, DiskFile):
                with member.blob.open() as reader:
                    facts = facts_of(name, reader)
            if facts and not facts.is_static:
                binaries[name] = facts
        return self._with_elf_edits(plan, binaries)

    def _with_removals(self, plan: Plan, generated: set[str]) -> Plan:
        names = [
            name for pattern in self._options.remove for name in self.use.members("--remove", pattern, plan.members)
        ]
        if needed := generated.intersection(names):
            raise OptionError(f"`{min(needed)}` cannot be removed: every wheel needs it")
        return plan.without(*names).noting(*(Change(name, "file", name, None) for name in dict.fromkeys(names)))

    def _with_additions(self, plan: Plan, generated: set[str]) -> Plan:
        added: dict[str, Member] = {}
        changes = []
        names = sorted(plan.members) if self._additions else []
        for file, wanted in self._additions:
            path = _source_spelling(plan, wanted)
            if any(has_members_in(place, names) for place in same_places(plan, path)):
                path = f"{path}/{file.path.name}"
            if path in generated:
                raise OptionError(f"`{path}` cannot be replaced", hint="Use `--set-field` and the other options")
            name = member_at(plan, path) or path
            if name in added:
                raise OptionError(f"`--add` gives two files for `{name}`")
            with file.open() as reader:
                if facts := facts_of(name, reader):
                    ensure_loadable(str(file.path), facts)
            added[name] = Member(file, 0o111 if file.mode & 0o111 else 0)
            changes.append(Change(name, "file", name if name in plan.members else None, str(file.path)))
        return plan.with_members(added).noting(*changes)

    def _linked(self, flag: str, glob: str, plan: Plan, binaries: dict[str, Facts]) -> list[str]:
        """The binaries that a glob matches. If it matches only other members, the hint says why they do not count."""
        found = matching_members(glob, binaries)
        if not found and (others := matching_members(glob, plan.members)):
            self.use.explain(flag, glob, f"`{others[0]}` is no dynamically linked ELF file for a known processor")
        self.use.note(flag, glob, bool(found), binaries)
        return found

    def _with_elf_edits(self, plan: Plan, binaries: dict[str, Facts]) -> Plan:
        paths = {
            name: path for glob, path in self._rpaths for name in self._linked("--set-rpath", glob, plan, binaries)
        }
        globs = self._options.clear_execstack
        cleared = {name for glob in globs for name in self._linked("--clear-execstack", glob, plan, binaries)}
        needed = {library for facts in binaries.values() for library in facts.linkage.needed}
        for old in self._renames:
            self.use.note("--replace-needed", old, old in needed, needed)
        for entry in sorted({entry for path in paths.values() if path for entry in path.split(":")}):
            if not entry.startswith(("$ORIGIN", "${ORIGIN}")):
                plan = plan.warning(
                    f"the search path entry {entry!r} does not start at `$ORIGIN`; did the shell expand it?"
                )
        edits = {}
        for name, facts in binaries.items():
            links = facts.linkage._replace(needed=tuple(self._renames.get(one, one) for one in facts.linkage.needed))
            if name in paths:
                links = links._replace(rpath=tuple(paths[name].split(":")) if paths[name] else None, runpath=None)
            clear = name in cleared and facts.executable_stack
            if links != facts.linkage or clear:
                edits[name] = Edit(links, self._renames, clear)
                plan = plan.noting(*link_changes(name, facts.linkage, links))
                plan = plan.noting(Change(name, "stack", "executable", "not executable")) if clear else plan
        members = plan.members
        blobs = self.run.map(lambda name: edited(name, members[name].blob, edits[name]), edits)
        return plan.with_members({name: members[name].holding(blob) for name, blob in zip(edits, blobs, strict=True)})


def _files_to_add(text: str) -> Iterator[tuple[DiskFile, str]]:
    source_text, separator, wanted = text.rpartition("=")
    if not (separator and source_text and wanted):
        raise OptionError(f"`--add {text}` is not of the form SRC=DEST")
    source = as_path(source_text)
    if not source.is_dir():
        yield DiskFile(source), destination("--add", wanted + source.name if wanted.endswith("/") else wanted)
        return
    files = _files_under(source)
    if not files:
        raise OptionError(f"`--add {text}` matches nothing: the folder has no files")
    for file in files:
        yield DiskFile(file), destination("--add", f"{wanted}/{file.relative_to(source).as_posix()}")


def _files_under(folder: Path) -> list[Path]:
    """A link to a folder is kept, so that DiskFile refuses it rather than its files going missing."""
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def _source_spelling(plan: Plan, path: str) -> str:
    """A destination may use the old or the new name of `.dist-info` and `.data`."""
    top, separator, rest = path.partition("/")
    if top == plan.name.dist_info:
        top = plan.source.dist_info
    elif top.endswith(".dist-info") and top != plan.source.dist_info:
        raise OptionError(f"`{path}` would give the wheel a second `.dist-info` folder")
    elif top.endswith(".data"):
        if top not in (plan.name.data_dir, plan.source.name.data_dir, *plan.source.data_dirs):
            raise OptionError(f"`{top}` is not this wheel's data folder, `{plan.name.data_dir}`")
        if scheme_of(path) not in SCHEMES:
            raise OptionError(f"`{path}` must be in one of these folders of `{top}`: {', '.join(SCHEMES)}")
        top = next(iter(plan.source.data_dirs), plan.name.data_dir)
    return top + separator + rest

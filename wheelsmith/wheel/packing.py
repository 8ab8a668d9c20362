"""Compresses members ahead of the writer, for the steps that must know their size or choose the smaller form."""

from collections.abc import Collection, Mapping

from wheelsmith.binary.reading import known_facts
from wheelsmith.blob import Blob, DiskFile
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Member
from wheelsmith.wheel.writer import ensure_sources_unchanged
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.packer import Packer
from wheelsmith.zip.reader import central_records, locate_directory
from wheelsmith.zip.records import dos_time
from wheelsmith.zip.splice import Fresh, Recipe, recipe_of


def packed(draft: Draft, names: Collection[str], level: int | None, run: Run, *, afresh: bool) -> dict[str, Member]:
    """These members as entries of a scratch archive. Unless `afresh`, each keeps the compressed bytes that it can.

    Content that the wheels of a set share is compressed once.
    """
    known: dict[object, Entry] = run.once((packed, level, afresh), dict)

    def recipe_for(name: str) -> Recipe:
        blob, _, _, digest = draft.members[name]
        if afresh or (digest and isinstance(blob, DiskFile)):
            return Recipe(digest or recipe_of(blob, run).digest, (Fresh(0, blob.size),))
        return recipe_of(blob, run)

    run.begin("Compressing", sum(draft.members[name].blob.size for name in names))
    recipes = run.map_to_dict(recipe_for, names)
    new = {
        recipe.digest: (draft.members[name].blob, recipe)
        for name, recipe in recipes.items()
        if recipe.digest not in known
    }
    known.update(zip(new, _written(list(new.values()), level, run), strict=True))
    return {
        name: draft.members[name]._replace(blob=known[one.digest], digest=one.digest) for name, one in recipes.items()
    }


def with_same_content(draft: Draft, members: Mapping[str, Member], run: Run) -> Draft:
    """Replace members by their packed forms, which have the same facts."""
    known = known_facts(run)
    old = {name: draft.members[name].blob for name in members}
    known.update([(members[name].blob, known[blob]) for name, blob in old.items() if blob in known])
    return draft.with_members(members)


def _written(contents: list[tuple[Blob, Recipe]], level: int | None, run: Run) -> list[Entry]:
    if not contents:
        return []
    path = run.scratch() / "packed.zip"
    path.touch()
    with Packer(path, level, {}, run) as packer:
        for index, (blob, recipe) in enumerate(contents):
            packer.compress(str(index), 0, dos_time(0), blob, recipe)
        packer.finish()
    ensure_sources_unchanged(blob for blob, _ in contents)
    file = DiskFile(path)
    with file.open() as reader:
        return [entry for entry, _, _ in central_records(file, reader, locate_directory(reader))]

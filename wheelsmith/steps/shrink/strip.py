"""Drops the debug sections and the symbol table of a wheel's binaries, and keeps them in debug files if asked."""

from pathlib import Path

from wheelsmith.binary.contents import build_id_of
from wheelsmith.binary.names import file_name_of
from wheelsmith.binary.reading import known_facts
from wheelsmith.binary.rewriting import debug_file_of, stripped, with_debug_link
from wheelsmith.blob import Blob
from wheelsmith.options.commands import SizeOptions
from wheelsmith.platforms.systems import as_loaded_on, choose_platform
from wheelsmith.results import Change
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import chosen_stacks
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.zip.digest import digest_of
from wheelsmith.zip.estimate import packed_size


def strip_all(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    """Static programs, files for other platforms and vendors' unmodifiable ones stay whole."""
    stacks = chosen_stacks(options)

    def with_binaries_stripped(draft: Draft) -> Draft:
        binaries = draft.binaries(run)
        platform = choose_platform(binaries, draft.name.tags.platform)
        if platform and platform.system != "linux":
            return draft.with_warnings(["it is not stripped: only ELF files can be"])
        native = {name: facts for name, facts in binaries.items() if platform and as_loaded_on(platform, name, facts)}
        old = {name: draft.members[name].blob for name in stacks.changeable(native)}
        results = run.map_to_dict(lambda name: _stripped(name, old[name], options.debug_dir, run), old)
        new = {name: blob for name, (blob, _) in results.items() if blob is not old[name]}
        # Facts come from the loaded bytes, which are as they were.
        known_facts(run).update((blob, binaries[name]) for name, blob in new.items())
        packed = sum(packed_size(old[name]) - packed_size(blob) for name, blob in new.items())
        installed = sum(old[name].size - blob.size for name, blob in new.items())
        debug_files = {path: blob for _, files in results.values() for path, blob in files.items()}
        draft = draft.with_blobs(new).with_saving("debug information", packed, installed)
        draft = draft.with_changes(Change(name, "debug information", "as built", "stripped") for name in sorted(new))
        return draft._replace(debug_files=debug_files)

    return for_each(drafts, run, with_binaries_stripped)


def _stripped(name: str, blob: Blob, folder: Path | None, run: Run) -> tuple[Blob, dict[Path, Blob]]:
    """The stripped binary, and its debug file by the path at which a debugger looks for it."""
    new = stripped(name, blob)
    if folder is None or new is blob:
        return new, {}
    debug_file = debug_file_of(name, blob)
    if (build_id := build_id_of(name, blob)) and len(build_id) > 1:
        return new, {folder / ".build-id" / build_id[:1].hex() / f"{build_id[1:].hex()}.debug": debug_file}
    with debug_file.open() as reader:
        crc = digest_of(reader.chunks(), debug_file.size, run).crc
    # The checksum keeps the files of several builds apart.
    file_name = f"{file_name_of(name)}.{crc:08x}.debug"
    return with_debug_link(name, new, file_name, crc), {folder / file_name: debug_file}

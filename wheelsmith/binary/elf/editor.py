"""Changes names and search paths in an ELF file, by a few overwrites and insertions."""

import struct

from wheelsmith.binary.elf import records as elf
from wheelsmith.binary.elf.facts import dynamic_names, has_executable_stack, is_static, read_linkage
from wheelsmith.binary.elf.image import Image, encode
from wheelsmith.binary.elf.layout import Layout
from wheelsmith.binary.elf.records import Dynamic
from wheelsmith.binary.elf.symbols import unique_bindings
from wheelsmith.binary.model import Edit, Linkage
from wheelsmith.blob import Reader, Rope
from wheelsmith.errors import ElfError


class _Strings:
    """The string table as it grows. Linkers let strings share their ends, so it is only ever appended to."""

    def __init__(self, image: Image, known: dict[int, str]) -> None:
        self._size = len(image.string_table)
        self._known = {index: encode(text) for index, text in known.items()}
        self._indexes = {text: index for index, text in self._known.items()}
        self.added = bytearray()

    def index(self, text: str) -> int:
        wanted = encode(text)
        if wanted not in self._indexes:
            as_suffix = (at + len(known) - len(wanted) for at, known in self._known.items() if known.endswith(wanted))
            self._indexes[wanted] = next(as_suffix, None) or self._append(wanted)
        return self._indexes[wanted]

    def _append(self, wanted: bytes) -> int:
        self.added += wanted + b"\0"
        return self._size + len(self.added) - len(wanted) - 1


def plan_edit(reader: Reader, edit: Edit) -> Rope:
    """Describe the file with the edit made."""
    image = Image(reader)
    if is_static(image) or not image.string_table:
        raise ElfError("it is not dynamically linked")
    layout = Layout(image)
    need_files = image.strings(need.file for _, need, _ in image.version_needs)
    strings = _Strings(image, dynamic_names(image) | need_files)
    old = read_linkage(image)
    for offset, need, _ in image.version_needs:
        library = need_files[need.file]
        if library in edit.renamed:
            renamed = need._replace(file=strings.index(edit.renamed[library]))
            layout.overwrite(offset, image.formats.verneed.pack(renamed))
        elif library in old.needed and library not in edit.linkage.needed:
            raise ElfError(f"it needs symbol versions of `{library}`, which therefore cannot be dropped")
    if edit.linkage != old:
        layout.dynamic = _dynamic_entries(image, edit.linkage, strings)
    if edit.clear_execstack and has_executable_stack(image):
        layout.clear_execstack()
    for offset, binding in unique_bindings(image) if edit.unshare else ():
        layout.overwrite(offset, binding)
    try:
        return layout.finish(bytes(strings.added))
    except struct.error as error:
        raise ElfError("its address space has no room for another segment") from error


def verify_edit(reader: Reader, edit: Edit) -> None:
    """Read the edited file back, and compare it with what was asked."""
    image = Image(reader)
    need_files = image.strings(need.file for _, need, _ in image.version_needs).values()
    stale = set(need_files) & set(edit.renamed) - set(edit.renamed.values())
    is_undone = (edit.clear_execstack and has_executable_stack(image)) or (edit.unshare and any(unique_bindings(image)))
    if read_linkage(image) != edit.linkage or stale or is_undone:
        raise ElfError("after editing, it does not read back as planned")


def _dynamic_entries(image: Image, linkage: Linkage, strings: _Strings) -> list[Dynamic]:
    names = [(elf.DT_NEEDED, name) for name in linkage.needed]
    if linkage.soname is not None:
        names.append((elf.DT_SONAME, linkage.soname))
    for tag, path in ((elf.DT_RPATH, linkage.rpath), (elf.DT_RUNPATH, linkage.runpath)):
        if path is not None:
            names.append((tag, ":".join(path)))
    kept = [entry for entry in image.dynamic if entry.tag not in elf.NAME_TAGS]
    return [Dynamic(tag, strings.index(text)) for tag, text in names] + kept

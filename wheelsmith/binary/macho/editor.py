"""Changes the load commands of a Mach-O file, which can only grow into the padding after them, and signs it again."""

from collections.abc import Iterable, Sequence
from struct import pack

from wheelsmith.binary.macho import image as macho
from wheelsmith.binary.macho import signature
from wheelsmith.binary.macho.facts import facts_of_slice
from wheelsmith.binary.macho.image import HEADER, Command, Slice, renamed_command, rpath_command, slices_of
from wheelsmith.binary.model import Edit, Facts, Linkage
from wheelsmith.binary.names import file_name_of
from wheelsmith.binary.tables import encode
from wheelsmith.blob import Reader, Rope, RopeReader
from wheelsmith.errors import BinaryError

_RELINK = "Link it with `-Wl,-headerpad_max_install_names`"
_LARGEST_PAGE, _LARGEST_ALIGNMENT_POWER = 0x4000, 20
# What comes before the name in a library's command, and in an LC_RPATH.
_LIBRARY_SIZE, _RPATH_SIZE = 24, 12


def plan_edit(reader: Reader, edit: Edit | None, name: str) -> Rope:
    """With no edit, only signatures that are stale or lacking are made. `name` goes into a new one."""
    new = {}
    for image in slices_of(reader):
        commands = _edited_commands(image, edit) if edit else image.commands
        if commands != image.commands or any(signature.faults_of(image)):
            new[image.span.start] = _signed(image, commands, file_name_of(name))
    entries = macho.fat_entries(reader)
    if not (new and entries):
        return new.get(0, Rope([range(reader.size)]))
    return _fat_file(reader, entries, new)


def verify_edit(result: Reader, edit: Edit) -> None:
    for image in slices_of(result):
        if faults := facts_of_slice(image).faults:
            raise BinaryError(f"it would not load, as it {faults[0].value}")
        if facts_of_slice(image).linkage.search_path != tuple(dict.fromkeys(edit.linkage.search_path)):
            raise BinaryError("it does not read back with the new names")


def has_room(facts: Facts, edit: Edit) -> bool:
    """Whether the edit would fit the header of each slice."""
    for one in facts.by_processor().values():
        new = edit.linkage._replace(needed=tuple(edit.renamed.get(name, name) for name in one.linkage.needed))
        if _size_of(new) - _size_of(one.linkage) > one.header_room:
            return False
    return True


def _size_of(linkage: Linkage) -> int:
    sizes = [_LIBRARY_SIZE + len(encode(name)) + 1 for name in (*linkage.needed, linkage.soname or "")]
    sizes += [_RPATH_SIZE + len(encode(path)) + 1 for path in linkage.search_path]
    return sum(size + -size % 8 for size in sizes)


def _edited_commands(image: Slice, edit: Edit) -> list[Command]:
    commands = []
    for command in image.commands:
        name = edit.renamed.get(command.name) if command.kind in macho.NEEDS else None
        name = edit.linkage.soname if command.kind == macho.ID_DYLIB else name
        commands.append(renamed_command(command, name) if name and name != command.name else command)
    paths = list(dict.fromkeys(edit.linkage.search_path))
    if paths == [command.name for command in image.commands_of(macho.RPATH)]:
        return commands
    others = [command for command in commands if command.kind != macho.RPATH]
    # Tools expect the signature's command to be the last.
    end = next((index for index, one in enumerate(others) if one.kind == macho.CODE_SIGNATURE), len(others))
    return [*others[:end], *map(rpath_command, paths), *others[end:]]


def _signed(image: Slice, commands: list[Command], name: str) -> Rope:
    """The slice with other commands. An ad hoc signature keeps its place, and x86-64 code that has none stays so."""
    output, directories = Rope([image.span]), signature.directories(image)
    old = signature.signature_span(image)
    is_reusable = directories and all(one.is_ad_hoc for one in directories)
    if not is_reusable and (old is not None or image.processor == "arm64"):
        end = len(image.span) if old is None else old.start
        offset = end + -end % 16
        data, directory = signature.blank_signature(image, name, offset)
        commands = list(_with_signature_at(image, commands, range(offset, offset + len(data)), end))
        output, directories = Rope([image.span[:end], bytes(offset - end) + data]), [directory]
    _write_commands(image, commands, output)
    for directory in directories:
        output.overwrite(directory.hashes.start, directory.hashes_of(RopeReader(output, image.reader)))
    return output


def _with_signature_at(image: Slice, commands: Sequence[Command], span: range, end: int) -> Iterable[Command]:
    """The signature ends the last segment, `__LINKEDIT`, whose other content goes up to `end`."""
    last = max(image.segments, key=lambda segment: segment.offset + segment.file_size, default=None)
    if last is None or last.name != b"__LINKEDIT" or not image.content_start <= last.offset <= end <= len(image.span):
        raise BinaryError("it has no `__LINKEDIT` at its end to hold a signature")
    if last.offset + last.file_size < len(image.span):
        raise BinaryError(f"it ends in {len(image.span) - last.offset - last.file_size:,} bytes that cannot be signed")
    if span.stop >= 1 << 32:
        raise BinaryError("it is too large to be signed")
    size = span.stop - last.offset
    sizes = pack("<QQQ", size + -size % _LARGEST_PAGE, last.offset, size)
    for command in commands:
        if command.kind == macho.SEGMENT and macho.segment_of(command) == last:
            # They follow the kind, the size, the name and the address.
            yield Command(command.kind, command.data[:32] + sizes + command.data[32 + len(sizes) :])
        elif command.kind != macho.CODE_SIGNATURE:
            yield command
    yield macho.make_command(macho.CODE_SIGNATURE, pack("<II", span.start, len(span)))


def _write_commands(image: Slice, commands: Sequence[Command], output: Rope) -> None:
    data = b"".join(command.data for command in commands)
    end = HEADER.size + len(data)
    if (excess := end - image.content_start) > 0 or image.commands_end > image.content_start:
        raise BinaryError(f"its header has no room: the load commands need {excess} more bytes", hint=_RELINK)
    if image.read(image.commands_end, max(end - image.commands_end, 0)).strip(b"\0"):
        raise BinaryError("its header has no room: there is data after the load commands", hint=_RELINK)
    magic, processor, variant, kind, _, _, *rest = HEADER.unpack(image.header)
    header = HEADER.pack(magic, processor, variant, kind, len(commands), len(data), *rest)
    output.overwrite(0, (header + data).ljust(image.commands_end, b"\0"))


def _fat_file(reader: Reader, entries: list[macho.FatEntry], new: dict[int, Rope]) -> Rope:
    """`new` has some slices by their old offset. A slice moves only if the one before it has grown into its place."""
    layout = macho.fat_layout(reader)
    assert layout
    output = Rope([range(min(entry.offset for entry in entries))])
    for entry in sorted(entries, key=lambda entry: entry.offset):
        if entry.alignment > _LARGEST_ALIGNMENT_POWER:
            raise BinaryError("a slice has an absurd alignment")
        rope = new.get(entry.offset, Rope([range(entry.offset, entry.offset + entry.size)]))
        alignment = max(1 << entry.alignment, _LARGEST_PAGE)
        offset = entry.offset if output.size <= entry.offset else output.size + -output.size % alignment
        output.append_zeros(offset - output.size)
        for part in rope.parts:
            output.append(part)
        if output.size >= 1 << 32:
            raise BinaryError("it is too large for a fat file")
        row = layout.pack(*entry._replace(offset=offset, size=rope.size))
        output.overwrite(macho.FAT_HEADER_SIZE + entries.index(entry) * layout.size, row)
    return output

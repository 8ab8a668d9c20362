"""The reference that AMD's kpack leaves in a binary when it moves the GPU code into an archive for each target."""

import msgspec

from wheelsmith.binary.elf.image import Image
from wheelsmith.blob import Reader
from wheelsmith.errors import ElfError


class _Reference(msgspec.Struct):
    """The MessagePack map in `.rocm_kpack_ref`."""

    kpack_search_paths: list[str]


def archive_paths(reader: Reader) -> list[str]:
    image = Image(reader)
    sections = (image.read(one.offset, one.size).rstrip(b"\0") for one in image.sections_named(".rocm_kpack_ref"))
    try:
        return [path for data in sections for path in msgspec.msgpack.decode(data, type=_Reference).kpack_search_paths]
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise ElfError(f"its reference to kernel archives cannot be read: {error}") from error

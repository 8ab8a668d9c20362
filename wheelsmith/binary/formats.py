"""Tells a file's format by its first bytes, and finds its sections in any of them."""

from wheelsmith.binary.model import ELF_MAGIC, System
from wheelsmith.blob import Reader

# How many bytes `starts_like_binary` looks at.
MAGIC_SIZE = len(ELF_MAGIC)
# PE's, and Mach-O's for 64 bits and for fat files.
_WINDOWS_MAGIC, _MACOS_MAGICS = b"MZ", (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_MAGICS = (ELF_MAGIC, _WINDOWS_MAGIC, *_MACOS_MAGICS)
FORMATS: dict[System, str] = {"linux": "ELF", "windows": "PE", "macos": "Mach-O"}


def starts_like_binary(start: bytes) -> bool:
    return start.startswith(_MAGICS)


def system_of(reader: Reader) -> System | None:
    """The system whose format a file seems to have."""
    start = reader.read(0, MAGIC_SIZE)
    if start.startswith(_WINDOWS_MAGIC):
        return "windows"
    return "linux" if start == ELF_MAGIC else "macos" if start in _MACOS_MAGICS else None


def section_spans(reader: Reader, *names: str) -> list[range]:
    """Where the sections of these names lie."""
    # Imported here so that a wheel pays only for its own.
    system = system_of(reader)
    if system == "windows":
        from wheelsmith.binary.pe import image as pe

        return [range(one.offset, one.end) for one in pe.Image(reader).sections if one.title in names]
    if system == "macos":
        from wheelsmith.binary.macho.image import slices_of

        return [span for image in slices_of(reader) for name, span in image.section_spans() if name in names]
    from wheelsmith.binary.elf.image import Image

    return [range(one.offset, one.end) for one in Image(reader).sections_named(*names)]

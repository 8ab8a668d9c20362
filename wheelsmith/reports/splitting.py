"""What `--split` can move out of a wheel, and whether that would bring it under a limit."""

from collections.abc import Mapping

from wheelsmith.binary.model import Facts
from wheelsmith.binary.names import is_library_name
from wheelsmith.blob import Blob
from wheelsmith.graph import Binary
from wheelsmith.options.sizes import format_size
from wheelsmith.platforms.linux.libc import is_python_api
from wheelsmith.zip.estimate import packed_size

# Each binary of a wheel, by its member.
Binaries = Mapping[str, tuple[Blob, Facts]]


def movable_libraries(binaries: Binaries) -> list[str]:
    """Those for Linux that know nothing of Python."""
    return [
        name
        for name, (blob, facts) in binaries.items()
        if facts.is_library
        and facts.system == "linux"
        and is_library_name(name)
        and not (Binary(name, blob, facts).may_be_module or any(map(is_python_api, facts.imports.unversioned)))
    ]


def split_advice(binaries: Binaries, limit: int) -> str:
    """A sentence that offers `--split`, or says why that alone cannot meet the limit."""
    sizes = {name: packed_size(blob) for name, (blob, _) in binaries.items()}
    movable = movable_libraries(binaries)
    if (staying := sum(sizes.values()) - sum(sizes[name] for name in movable)) > limit:
        return f"{format_size(staying)} is extension modules and other binaries that `--split` does not move"
    if not movable:
        return "It has no Linux library that `--split` could move"
    if sizes[largest := max(movable, key=sizes.__getitem__)] > limit:
        return f"`{largest}` is over the limit by itself, and `--split` divides no file"
    return "`shrink --split NAME` moves libraries into other wheels"

"""How shared libraries are named: `libz-1f3a9c0e.so.1.3` has the stem `libz`, a hash suffix, and the ABI `1`.

The same library is `libz.1.3-1f3a9c0e.dylib` on macOS. A DLL's name may have its ABI too, as `cudnn64_9.dll` does.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_EXTENSION = ".so"
_LIBRARY = re.compile(r"\.so(\.\d[\w.]*)?$")
_WINDOWS_EXTENSIONS = (".dll", ".pyd", ".exe", ".drv")
_OTHER_LIBRARY = re.compile(r"\.(dylib|(?i:dll|pyd))$")
_EXTENSION_MODULE = re.compile(r"(\.(cpython-[^.]+|abi3t?|pypy[^.]+)\.so|\.pyd)$")
# delvewheel's has 32 digits.
_HASH_SUFFIX = re.compile(r"[-.][0-9a-f]{8}(?=[-.])|-[0-9a-f]{32}(?=\.dll$)")
# `nvrtc64_130_0.dll` is of 13.0.
_DLL_ABI = re.compile(r"_(\d\d?)\d?(?:_\d)?(?:\.alt)?\.dll$")
_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld\.so\.1|ld-musl-\w+\.so\.1")


def file_name_of(path: str) -> str:
    return path.rpartition("/")[2]


def is_windows_name(name: str) -> bool:
    return name[-4:].lower() in _WINDOWS_EXTENSIONS


def folded(path: str) -> str:
    """A path as its loader compares it. Windows ignores the case of a file's name."""
    if not is_windows_name(path):
        return path
    folder, slash, name = path.rpartition("/")
    return folder + slash + name.lower()


def is_library_name(name: str) -> bool:
    """Whether the name ends as a library's must, with or without a version."""
    return bool(_LIBRARY.search(name) or _OTHER_LIBRARY.search(name))


def may_be_library(name: str) -> bool:
    """A looser test than `is_library_name`, for names such as `libfoo.so.gpu`."""
    return _EXTENSION in name or name.endswith(".dylib") or is_windows_name(name)


def is_unversioned(name: str) -> bool:
    """Whether it is a name such as `libnuma.so`, which usually only a development package's link answers."""
    return name.endswith(_EXTENSION)


def is_extension_module(name: str) -> bool:
    return bool(_EXTENSION_MODULE.search(name))


def is_loader(name: str) -> bool:
    return bool(_LOADER.fullmatch(name))


def _at_extension(name: str) -> tuple[str, str, str]:
    found = _OTHER_LIBRARY.search(name)
    return (name[: found.start()], found[0], "") if found else name.partition(_EXTENSION)


def stem_of(name: str) -> str:
    return _at_extension(name)[0]


def version_suffix_of(name: str) -> str:
    """What follows the extension, with its dot: `.1.3`."""
    return _at_extension(name)[2]


def abi_of(name: str) -> str:
    """The first number of the version, or nothing."""
    if found := _DLL_ABI.search(name):
        return found[1]
    return name.partition(f"{_EXTENSION}.")[2].partition(".")[0]


def plain_name(path: str) -> str:
    """A library's file name without the hash suffix that a repair tool gave it."""
    return _HASH_SUFFIX.sub("", folded(file_name_of(path)))


def has_hash_suffix(name: str) -> bool:
    return bool(_HASH_SUFFIX.search(name))


def with_hash_suffix(name: str, digits: str) -> str:
    stem, extension, version = _at_extension(name)
    return f"{stem}-{digits}{extension}{version}"


def is_named_by(library: str, globs: Iterable[str]) -> bool:
    """Whether a library's name matches one of a user's globs; a DLL's in any case."""
    if is_windows_name(library):
        return any(fnmatchcase(library.lower(), glob.lower()) for glob in globs)
    return any(fnmatchcase(library, glob) for glob in globs)


def split_dll_lists(texts: Iterable[str]) -> tuple[str, ...]:
    """delvewheel's options take lists, such as `a.dll;b.dll`."""
    return tuple(name for text in texts for name in re.split(r"(?i)(?<=\.dll)[;:]", text) if name)

"""How shared libraries are named: `libz-1f3a9c0e.so.1.3` has the stem `libz`, a hash suffix, and the ABI `1`."""

import re

_EXTENSION = ".so"
_LIBRARY = re.compile(r"\.so(\.\d[\w.]*)?$")
_EXTENSION_MODULE = re.compile(r"\.(cpython-[^.]+|abi3t?|pypy[^.]+)\.so$")
_HASH_SUFFIX = re.compile(r"[-.][0-9a-f]{8}(?=[-.])")
_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld\.so\.1|ld-musl-\w+\.so\.1")


def file_name_of(path: str) -> str:
    return path.rpartition("/")[2]


def is_library_name(name: str) -> bool:
    """Whether the name ends as a library's must, with or without a version."""
    return bool(_LIBRARY.search(name))


def may_be_library(name: str) -> bool:
    """A looser test than `is_library_name`, for names such as `libfoo.so.gpu`."""
    return _EXTENSION in name


def is_unversioned(name: str) -> bool:
    """Whether it is a name such as `libnuma.so`, which usually only a development package's link answers."""
    return name.endswith(_EXTENSION)


def is_extension_module(name: str) -> bool:
    return bool(_EXTENSION_MODULE.search(name))


def is_loader(name: str) -> bool:
    return bool(_LOADER.fullmatch(name))


def stem_of(name: str) -> str:
    return name.partition(_EXTENSION)[0]


def version_suffix_of(name: str) -> str:
    """What follows the extension, with its dot: `.1.3`."""
    return name.partition(_EXTENSION)[2]


def abi_of(name: str) -> str:
    """The first number of the version, or nothing."""
    return name.partition(f"{_EXTENSION}.")[2].partition(".")[0]


def plain_name(path: str) -> str:
    """A library's file name without the hash suffix that a repair tool gave it."""
    return _HASH_SUFFIX.sub("", file_name_of(path))


def has_hash_suffix(name: str) -> bool:
    return bool(_HASH_SUFFIX.search(name))


def with_hash_suffix(name: str, digits: str) -> str:
    stem, extension, version = name.partition(_EXTENSION)
    return f"{stem}-{digits}{extension}{version}"

"""The folders from which a library reads its kernels: by the stack data, and by what the file itself says."""

import posixpath

from msgspec.structs import replace

from wheelsmith.binary.reading import kernel_archives
from wheelsmith.graph import Binary
from wheelsmith.resolve.companions import spelled_names
from wheelsmith.vendors.model import DataFolder
from wheelsmith.vendors.stacks import Stacks

# What the HIP runtime replaces with the target of the GPU at hand.
_TARGET = "@GFXARCH@"


def data_folders(binary: Binary, stacks: Stacks) -> list[DataFolder]:
    folders = []
    for folder in stacks.rules_for(binary.plain_name).data:
        spelled = spelled_names(binary.blob, folder.spelled) if folder.spelled else []
        folders.append(replace(folder, path=spelled[0]) if spelled else folder)
    # Only a file that links a vendor's runtime can have archives, and finding out costs a read.
    if any(map(stacks.has_devices, binary.facts.linkage.needed)):
        paths = [path for path in kernel_archives(binary.label, binary.blob) if not path.startswith("/")]
        for path in paths:
            parent, name = posixpath.split(path)
            # Several paths are alternatives.
            is_only = len(paths) == 1
            folders.append(
                DataFolder(
                    path=parent or ".",
                    files=name.replace(_TARGET, "*"),
                    optional=not is_only,
                    every_target=is_only and _TARGET in name,
                )
            )
    return folders

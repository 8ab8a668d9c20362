"""`--strip`. It comes before editing, and is the one step that needs files on disk."""

import os
import shutil

from wheelsmith.archive.blob import Blob, DiskFile
from wheelsmith.elf.image import Image
from wheelsmith.elf.layout import refuse_payload
from wheelsmith.elf.records import SHT_SYMTAB
from wheelsmith.errors import ToolError
from wheelsmith.jobs.bundle.arrangement import Arrangement
from wheelsmith.linking.graph import Binary
from wheelsmith.linking.host import triplet
from wheelsmith.linking.sources import Sources
from wheelsmith.plan import editing
from wheelsmith.tools import run_tool


def strip_binaries(arrangement: Arrangement, sources: Sources) -> None:
    cross = triplet(arrangement.graph.target._replace(libc="glibc"))
    names = [os.environ["STRIP"]] if os.environ.get("STRIP") else [f"{cross}-strip", "strip", "llvm-strip"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise ToolError(f"`--strip` needs {' or '.join(names)}, which is not installed")

    def stripped(binary: Binary) -> Blob:
        with binary.blob.open() as reader, editing(binary.label):
            image = Image(reader)
            if not any(section.type == SHT_SYMTAB for section in image.sections) and not image.sections_named(
                ".debug_info"
            ):
                return binary.blob
            refuse_payload(image)
            path = sources.scratch() / "binary"
            with path.open("wb") as file:
                for chunk in reader.chunks():
                    file.write(chunk)
                    sources.workers.advance(0)
        status, output = run_tool([program, "--strip-all", str(path)], sources.workers)
        if status:
            raise ToolError(
                f"`{program}` failed on `{binary.label}`: {output.strip()}", hint="Name another program in STRIP"
            )
        return DiskFile(path)

    editable = list(filter(arrangement.is_editable, arrangement.binaries))
    arrangement.blobs.update(zip(editable, sources.workers.map(stripped, editable), strict=True))

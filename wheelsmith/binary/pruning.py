"""Makes the GPU code of a binary smaller."""

from collections.abc import Mapping
from contextlib import suppress

from wheelsmith.binary.elf.compaction import Row, plan_cuts, plan_headers, plan_replacement, worth_cutting
from wheelsmith.binary.elf.image import Image
from wheelsmith.binary.gpu.devices import Wish
from wheelsmith.binary.gpu.model import Recompression, Vendor
from wheelsmith.binary.gpu.rewriting import new_containers
from wheelsmith.binary.reading import survey_of
from wheelsmith.binary.rewriting import checked, failing_to_be
from wheelsmith.blob import Blob, Edited, RopeReader
from wheelsmith.errors import ElfError
from wheelsmith.run import Run


def pruned(name: str, blob: Blob, wishes: Mapping[Vendor, Wish], recompress: Recompression, run: Run) -> Blob:
    """The binary with only the wanted code, as zstd if asked; the same object if nothing gets smaller."""
    sections = survey_of(name, blob, run).gpu_sections
    with blob.open() as reader, failing_to_be(name, "shrunk"):
        new = {one.span: parts for one, parts in new_containers(reader, sections, wishes, recompress, run).items()}
        if not new:
            return blob
        rows = [Row(one.span, [container.span for container in one.containers], not one.has_strays) for one in sections]
        rope, used = plan_replacement(Image(reader), rows, new)
        filled = Image(RopeReader(rope, reader))
        result = checked(blob, rope, filled.reader)
        # With no room for a header, or a payload that may not move, the zeros stay. The wheel is as small with them.
        with suppress(ElfError):
            if used := worth_cutting(filled, used):
                with_headers = plan_headers(filled, used)
                roomy = Image(RopeReader(with_headers, filled.reader))
                if worth_cutting(roomy, used) == used:
                    cut = plan_cuts(roomy, used)
                    result = checked(Edited(result, with_headers.parts), cut, RopeReader(cut, roomy.reader))
        return result

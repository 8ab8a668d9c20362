"""The order in which a wheel's binaries are made smaller, and what is left to save after that."""

from wheelsmith.binary.gpu.model import Recompression
from wheelsmith.binary.reading import survey_of
from wheelsmith.binary.survey import CUDA_13_DRIVER
from wheelsmith.options.commands import ShrinkOptions, SizeOptions
from wheelsmith.reports import savings
from wheelsmith.run import Run
from wheelsmith.steps.shrink.duplicates import without_duplicates
from wheelsmith.steps.shrink.gpu import ensure_devices_are_served, parse_devices, wishes_for, with_less_gpu_code
from wheelsmith.steps.shrink.kernel_data import with_only_data_for
from wheelsmith.steps.shrink.strip import strip_all
from wheelsmith.vendors.stacks import chosen_stacks
from wheelsmith.wheel.draft import Draft, Drafts, for_each


def shrink_all(drafts: Drafts, options: SizeOptions, run: Run) -> Drafts:
    devices, stacks = parse_devices(options.gpu), chosen_stacks(options)
    is_shrink = isinstance(options, ShrinkOptions)
    strips = bool(options.debug_dir or (options.strip and is_shrink))
    given = {
        savings.GPU: devices,
        savings.DROP_PTX: options.drop_ptx,
        savings.RECOMPRESS_GPU: options.recompress_gpu,
        savings.STRIP: options.strip or options.debug_dir,
    }
    if is_shrink:
        drafts = for_each(drafts, run, lambda draft: without_duplicates(draft, stacks, run))
    ensure_devices_are_served(drafts, devices, stacks, run)

    def shrunk(draft: Draft) -> Draft:
        blobs = {name: draft.members[name].blob for name in stacks.changeable(draft.binaries(run))}
        surveys = run.map_to_dict(lambda name: survey_of(name, blobs[name], run), blobs)
        wishes = wishes_for(surveys, devices, options.drop_ptx)
        # The code that needs the driver of CUDA 13 anyway costs nothing to recompress.
        binaries = draft.binaries(run)
        free = {name for name in surveys if is_shrink and surveys[name].lowest_driver(binaries[name]) == CUDA_13_DRIVER}
        draft = with_only_data_for(draft, devices, stacks, run)
        recompress: dict[str, Recompression] = dict.fromkeys(free, "if-smaller")
        if options.recompress_gpu:
            recompress = dict.fromkeys(surveys, "always")
        draft = with_less_gpu_code(draft, surveys, wishes, recompress, stacks, run)
        # Recompression changes the size of each code, so those binaries are measured as they are now.
        blobs |= {name: draft.members[name].blob for name in recompress}
        surveys = run.map_to_dict(lambda name: survey_of(name, blobs[name], run), blobs)
        possible = savings.possible_savings(
            {blobs[name]: survey for name, survey in surveys.items()},
            [flag for flag, value in given.items() if value],
            wishes,
            {blobs[name] for name in free},
        )
        return draft._replace(possible_savings=possible)

    drafts = for_each(drafts, run, shrunk)
    return strip_all(drafts, options, run) if strips else drafts

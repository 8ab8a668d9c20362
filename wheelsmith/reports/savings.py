"""Estimates what each option of `shrink` would save, for `inspect`, `check` and the writers' summaries."""

from bisect import bisect
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean

from wheelsmith.binary.gpu import cuda
from wheelsmith.binary.gpu.devices import Wish, devices_with_machine_code, kept_indexes, vendor_of
from wheelsmith.binary.gpu.model import Code, Vendor
from wheelsmith.binary.reading import survey_of
from wheelsmith.binary.survey import Survey
from wheelsmith.blob import Blob
from wheelsmith.limits import KIB, MIB
from wheelsmith.options.sizes import format_size
from wheelsmith.results import Saving
from wheelsmith.run import Run
from wheelsmith.vendors.stacks import Stacks
from wheelsmith.wheel.scan import Scan
from wheelsmith.zip.estimate import packed_size

GPU, DROP_PTX, RECOMPRESS_GPU, STRIP = "--gpu", "--drop-ptx", "--recompress-gpu", "--strip"
_WORTH_SAYING = 16 * KIB
_SAMPLES, _LARGEST_SAMPLE = 8, MIB

# The binaries that may be changed, each with its survey.
Surveyed = Mapping[Blob, Survey]


def savings_in_scan(scan: Scan, stacks: Stacks, run: Run) -> tuple[Saving, ...]:
    entries = {name: scan.wheel.entries[name] for name in stacks.changeable(scan.binaries)}
    surveys = run.map(lambda name: survey_of(name, entries[name], run), entries)
    return possible_savings(dict(zip(entries.values(), surveys, strict=True)))


def possible_savings(
    surveyed: Surveyed, used: Container[str] = (), kept: Mapping[Vendor, Wish] = {}, dense: Container[Blob] = ()
) -> tuple[Saving, ...]:
    """Each is for its option alone. The `used` options are left out.

    Those have dropped the code that is not `kept`, and recompressed that of the `dense` binaries.
    """
    devices = devices_with_machine_code(one for survey in surveyed.values() for one in survey.containers())
    savings = []
    if GPU not in used:
        for vendor in {vendor_of(device): None for device in devices}:
            alone = [
                _of_wish(f"{GPU} {one}", surveyed, vendor, Wish([one]), kept)
                for one in devices
                if vendor_of(one) == vendor
            ]
            savings.append(min(alone, key=lambda saving: saving.size))
    if DROP_PTX not in used:
        every_device = Wish([one for one in devices if vendor_of(one) == "nvidia"], all_machine_code=True)
        savings.append(
            _of_wish(DROP_PTX, surveyed, "nvidia", kept.get("nvidia", every_device)._replace(drop_ptx=True), kept)
        )
    if RECOMPRESS_GPU not in used:
        savings.append(_of_recompression({blob: one for blob, one in surveyed.items() if blob not in dense}, kept))
    if STRIP not in used:
        savings.append(_of_spans(STRIP, {blob: survey.debug_spans for blob, survey in surveyed.items()}))
    return tuple(sorted((one for one in savings if one.size >= _WORTH_SAYING), key=lambda one: -one.size))


def advice(savings: Sequence[Saving]) -> str:
    """The start of a hint for a wheel that is too large: a sentence, or nothing."""
    listed = ", ".join(f"about {format_size(saving.size)} with `{saving.step}`" for saving in savings)
    return f"`wheelsmith shrink` would save {listed}. " if savings else ""


def _of_spans(step: str, spans: Mapping[Blob, Sequence[range]]) -> Saving:
    packed = sum(packed_size(blob, own) for blob, own in spans.items())
    return Saving(step, packed, sum(len(span) for own in spans.values() for span in own))


def _codes(survey: Survey, vendor: Vendor, wish: Wish | None) -> Iterator[Code]:
    """What a wish leaves of a vendor's codes that can be changed."""
    for container in (one for one in survey.containers(vendor) if one.is_understood):
        indexes = kept_indexes(container, wish) if wish else range(len(container.codes))
        yield from (container.codes[index] for index in indexes)


def _of_wish(step: str, surveyed: Surveyed, vendor: Vendor, wish: Wish, kept: Mapping[Vendor, Wish]) -> Saving:
    spans = {}
    for blob, survey in surveyed.items():
        dropped = set(_codes(survey, vendor, kept.get(vendor))).difference(_codes(survey, vendor, wish))
        spans[blob] = sorted((code.span for code in dropped), key=lambda span: span.start)
    return _of_spans(step, spans)


def _of_recompression(surveyed: Surveyed, kept: Mapping[Vendor, Wish]) -> Saving:
    """Compress a few codes from all over the binary that has the most, and take the others to shrink alike."""
    spans = {
        blob: [code.span for code in _codes(survey, "nvidia", kept.get("nvidia")) if code.can_be_denser]
        for blob, survey in surveyed.items()
    }
    now = _of_spans(RECOMPRESS_GPU, spans)
    if not now.size:
        return now
    blob = max(spans, key=lambda blob: sum(map(len, spans[blob])))
    small = [span for span in spans[blob] if len(span) <= _LARGEST_SAMPLE] or [min(spans[blob], key=len)]
    # Evenly by bytes, so that the large codes count for more.
    ends = list(accumulate(map(len, small)))
    samples = [small[bisect(ends, ends[-1] * (2 * step + 1) // (2 * _SAMPLES))] for step in range(_SAMPLES)]
    with blob.open() as reader:
        data = (reader.read(span.start, len(span)) for span in dict.fromkeys(samples))
        after = round(now.installed_size * fmean(len(cuda.recompressed(one) or one) / len(one) for one in data))
    return Saving(RECOMPRESS_GPU, now.size - after, now.installed_size - after)

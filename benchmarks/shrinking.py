"""`shrink` and `--split` on published GPU wheels. No other tool does these jobs, so there is no peer."""

import zipfile

from benchmarks import inputs, measure
from benchmarks.measure import Ours
from fixtures import vendor

COLUMNS = ("job", "wheels before", "after", "installed before", "after", "command", "API", "memory")
_JOBS = (
    ("torch==2.14.1", {"gpu": "sm_90"}),
    ("xgboost==3.2.0", {"recompress_gpu": True}),
    ("cupy-cuda12x==14.3.0", {"recompress_gpu": True, "debug_dir": "out/symbols"}),
    ("vllm==0.36.0", {"gpu": "sm_90"}),
    ("bitsandbytes==0.51.0", {"gpu": "sm_90", "recompress_gpu": True}),
    ("scipy==1.17.1", {}),
)


def _calls():
    for requirement, options in _JOBS:
        flags = " ".join(f"`--{name.replace('_', '-')}`" for name in options) or "no option"
        title = f"{requirement.replace('==', ' ')}, {flags}"
        yield title, Ours("shrink", [vendor.wheel_of(requirement)], options | {"wheel_dir": "out"})
    options = {"sources": inputs.cuda_libraries(), "split": "demo-libs", "max_size": "400MiB", "wheel_dir": "out"}
    wheels = sorted(inputs.four_cublas_wheels().glob("*.whl"))
    yield "four wheels with cuBLAS, `bundle --split`", Ours("bundle", wheels, options)


def _installed_size(path):
    with zipfile.ZipFile(path) as wheel:
        return sum(entry.file_size for entry in wheel.infolist())


def rows():
    for title, call in _calls():
        run = measure.median_of(call.line(), 3)
        outputs = list(measure.OUT.glob("*.whl"))
        sizes = [sum(path.stat().st_size for path in paths) for paths in (call.wheels, outputs)]
        sizes += [sum(map(_installed_size, paths)) for paths in (call.wheels, outputs)]
        measure.validate(call)
        times = (f"{seconds:.1f} s" for seconds in (run.seconds, measure.through_api(call)))
        yield [title, *(f"{size / 1e6:.1f} MB" for size in sizes), *times, f"{run.megabytes:.0f} MB"]

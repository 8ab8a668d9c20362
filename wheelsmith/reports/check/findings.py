"""Every finding's stable code, with its level and what to do about it."""

from wheelsmith.results import Finding, Level

# A sentence on something that could not be examined. It fails no wheel.
Note = str

CODES: dict[str, tuple[Level, str]] = {
    "invalid-wheel": ("error", "Make sure that this is the wheel, and that it is complete"),
    "zip-framing": ("error", "`wheelsmith retag` with no options rewrites the archive"),
    "damaged-member": ("error", "Build or download the wheel again"),
    "record": ("error", "`wheelsmith retag` with no options mends RECORD"),
    "identity": ("error", "`wheelsmith retag` makes the file name, folders and metadata agree"),
    "metadata": ("error", "Mend it with `wheelsmith retag --requires` or `--set-field`"),
    "layout": ("error", "Move or drop the member with `wheelsmith edit`"),
    "false-tag": ("error", "Give it a Linux tag with `wheelsmith bundle` or `retag --platform-tag`"),
    "missing-library": (
        "error",
        "Run `wheelsmith bundle`, or say what supplies it with `--provided-by`, `--exclude` or `--mode`",
    ),
    "missing-companion": ("error", "`wheelsmith bundle` adds what a vendor's library opens at run time"),
    "missing-data": ("error", "Bundle the library from a complete installation"),
    "missing-symbol": (
        "error",
        "Ship or require the libraries that it was built against; see also `--allow-undefined`",
    ),
    "wrong-release": ("error", "Pass the version that the wheel was built with"),
    "bundled-driver": ("error", "Drop it with `wheelsmith edit --remove`: it must match the user's machine"),
    "bundled-stub": ("error", "Replace it with the real library: a stub only serves the linker"),
    "misaligned-segment": ("error", "Link it again, and strip it before any tool edits it"),
    "unloadable": ("error", "Take the file as the linker wrote it: a tool that edited it since has damaged it"),
    "executable-stack": ("error", "If it needs none, use `wheelsmith edit --clear-execstack`"),
    "too-large": ("error", "`wheelsmith inspect` shows where the bytes go"),
    "required-symbol": ("error", "Check the compiler's ABI and visibility flags"),
    "forbidden-symbol": ("error", "Check what is linked statically"),
    "missing-gpu-target": ("error", "Add the target to the build"),
    "pypi": ("error", "PyPI would refuse this upload; `wheelsmith retag` can mend names, versions and tags"),
    "file-name": ("warning", "Rename it, or let any wheelsmith writer do so"),
    "unreachable-library": ("warning", "`wheelsmith bundle` gives each file its own search path"),
    "unverified-library": ("warning", "Pass that project's wheel with `--provided-by` to make sure"),
    "local-pin": ("warning", "Strip the labels of the whole release in one call of `wheelsmith retag`"),
    "links-libpython": ("warning", "`wheelsmith bundle` removes the need: many Pythons have no such library"),
    "unsafe-rpath": ("warning", "`wheelsmith bundle` removes such entries"),
    "small-pages": ("warning", "Link it with `-Wl,-z,max-page-size=65536`"),
    "duplicate-runtime": ("warning", "Keep one copy, under its own name: see `--keep-name`"),
    "release-mismatch": (
        "warning",
        "uv and Poetry read one wheel's metadata for all; use the same lines, with markers",
    ),
}


def finding(code: str, message: str, member: str | None = None, hint: str | None = None) -> Finding:
    """Make a finding, with its code's level and, unless another is given, its code's hint."""
    level, usual_hint = CODES[code]
    return Finding(code, level, message, hint or usual_hint, member)

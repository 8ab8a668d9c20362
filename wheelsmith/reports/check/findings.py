"""Every finding's stable code, with its level and what to do about it; and the verdict that findings amount to."""

from collections.abc import Iterable
from pathlib import Path

from wheelsmith.errors import OptionError, did_you_mean
from wheelsmith.options.commands import GateOptions
from wheelsmith.options.globs import split_list
from wheelsmith.results import CheckReport, Finding, Level

# A sentence on something that could not be examined. It fails no wheel.
Note = str

CODES: dict[str, tuple[Level, str]] = {
    "invalid-wheel": ("error", "Make sure that this is the wheel, and that it is complete"),
    "zip-framing": ("error", "`wheelsmith retag` with no options rewrites the archive"),
    "damaged-member": ("error", "Build or download the wheel again"),
    "record": ("error", "`wheelsmith retag` with no options mends RECORD"),
    "identity": ("error", "`wheelsmith retag` makes the file name, folders and metadata agree"),
    "metadata": ("error", "Mend it with `wheelsmith retag --requires` or `--set-field`"),
    "entry-points": ("error", "Mend it in the project, or replace the file with `wheelsmith edit --add`"),
    "layout": ("error", "Move or drop the member with `wheelsmith edit`"),
    "false-tag": ("error", "Give it a Linux tag with `wheelsmith bundle` or `retag --platform-tag`"),
    "false-python-tag": ("error", "Build for that Python, or give the true tags with `--python-tag` and `--abi-tag`"),
    "missing-library": (
        "error",
        "Run `wheelsmith bundle`, or say what supplies it with `--provided-by`, `--exclude` or `--mode system`",
    ),
    "missing-companion": ("error", "`wheelsmith bundle` adds what a vendor's library opens at run time"),
    "missing-data": ("error", "Bundle the library from a complete installation"),
    "missing-part": ("error", "Pass all the wheels that `--split` wrote, and change their versions in one call"),
    "missing-symbol": (
        "error",
        "Ship or require the libraries that it was built against; see also `--allow-undefined`",
    ),
    "wrong-release": ("error", "Pass the version that the wheel was built with"),
    "bundled-driver": ("error", "Drop it with `wheelsmith edit --remove`: it must match the user's machine"),
    "bundled-stub": ("error", "Replace it with the real library: a stub only serves the linker"),
    "misaligned-segment": ("error", "Link it again, and strip it before any tool edits it"),
    "unloadable": ("error", "Take the file as the linker wrote it: a tool that edited it since has damaged it"),
    "signature": ("error", "`wheelsmith bundle` signs it ad hoc"),
    "old-runtime": ("error", "Bundle the C++ runtime of the Visual Studio that built it"),
    "executable-stack": ("error", "If it needs none, use `wheelsmith edit --clear-execstack`"),
    "too-large": ("error", "See `wheelsmith shrink`"),
    "required-symbol": ("error", "Check the compiler's ABI and visibility flags"),
    "forbidden-symbol": ("error", "Check what is linked statically"),
    "missing-gpu-target": ("error", "Add the target to the build"),
    "pypi": ("error", "PyPI would refuse this upload; `wheelsmith retag` can mend names, versions and tags"),
    "local-pin": ("error", "Strip the labels of the whole release in one call of `wheelsmith retag --strip-local`"),
    "unsatisfiable": ("error", "Change the versions of all the wheels in one call, and their requirements follow"),
    "lost-requirement": ("error", "uv and Poetry read one wheel's metadata for all; `bundle` the release in one call"),
    "odd-name": ("warning", "`wheelsmith retag` with no options mends such names"),
    "file-name": ("warning", "Rename it, or let any wheelsmith writer do so"),
    "unreachable-library": ("warning", "`wheelsmith bundle` gives each file its own search path"),
    "unverified-library": ("warning", "Pass that project's wheel with `--provided-by` to make sure"),
    "missing-runtime": ("warning", "Most machines have it. `wheelsmith bundle` adds a copy for the others"),
    "older-runtime": ("warning", "Bundle the C++ runtime of the Visual Studio that built it"),
    "links-libpython": ("warning", "`wheelsmith bundle` removes the need: many Pythons have no such library"),
    "unsafe-rpath": ("warning", "`wheelsmith bundle` removes such entries"),
    "small-pages": ("warning", "Link it with `-Wl,-z,max-page-size=65536`"),
    "duplicate-runtime": ("warning", "Keep one copy, under its own name: see `--keep-name`"),
    "release-mismatch": (
        "warning",
        "uv and Poetry read one wheel's metadata for all; use the same lines, with markers",
    ),
}
SMOKE_CODES: dict[str, tuple[Level, str]] = {
    "wrong-python": ("error", "Pass only the wheels for this machine, and with `--python` a Python that takes them"),
    "install-failed": ("error", "If the requirements are on no index, pass their wheels too, or `--find-links`"),
    "import-failed": ("error", "If it is not meant to be imported by itself, pass `--skip-import`"),
    "run-failed": ("error", "Only the wheels are installed, so a tool needs `pip install` in the command"),
    "crash": ("error", "Install the wheel, and run that under a debugger"),
    "hang": ("error", "If it is only slow, raise `--timeout`"),
    "host-library": ("error", "Add it with `wheelsmith bundle`, or leave it to users with `--exclude`"),
    "optional-library": ("warning", "Add it with `wheelsmith bundle --include`, if users are to have its features"),
    "optional-import": ("warning", "Require what it imports, unless one of the wheel's extras does"),
}
_ALL_CODES = CODES | SMOKE_CODES


def finding(code: str, message: str, member: str | None = None, hint: str | None = None) -> Finding:
    """Make a finding, with its code's level and, unless another is given, its code's hint."""
    level, usual_hint = _ALL_CODES[code]
    return Finding(code, level, message, hint or usual_hint, member)


class Verdicts:
    """Turns findings into reports, under `--ignore` and `--strict`."""

    def __init__(self, options: GateOptions) -> None:
        self._ignored, self._is_strict = split_list(options.ignore), options.strict
        for code in self._ignored:
            if code not in _ALL_CODES:
                raise OptionError(f"`{code}` is not the code of a finding", hint=did_you_mean(code, _ALL_CODES))

    def report(self, path: Path, found: Iterable[Finding | Note]) -> CheckReport:
        """Errors come first, and then the order of the codes."""
        distinct = dict.fromkeys(found)
        findings = [one for one in distinct if isinstance(one, Finding)]
        kept = [one for one in findings if one.code not in self._ignored]
        kept.sort(key=lambda one: (one.level, list(_ALL_CODES).index(one.code)))
        notes = [one for one in distinct if isinstance(one, Note)]
        if dropped := [one for one in findings if one.code in self._ignored]:
            notes.append(f"Ignored: {len(dropped)} of its findings")
        is_ok = not any(self._is_strict or one.level == "error" for one in kept)
        return CheckReport(path, is_ok, tuple(kept), tuple(notes))

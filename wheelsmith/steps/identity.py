"""Gives each wheel its new project name, version, Python and ABI tags, and build tag."""

import re
import time

from packaging.version import Version

from wheelsmith.errors import OptionError, UsageError
from wheelsmith.options.commands import WriteOptions
from wheelsmith.run import Run
from wheelsmith.steps.references import read_reference
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.name import BUILD_TAG, PROJECT_NAME, TAG, WheelName, parse_version

_PARTS = ("major", "minor", "patch")


def rename(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step. METADATA follows here, and the folders, WHEEL and SBOMs when the draft is sealed."""
    _ensure_valid(options)
    nightly = _nightly(options)

    def renamed(draft: Draft) -> Draft:
        old, metadata = draft.name, draft.metadata
        tags = old.tags._replace(
            python=changed_tags(old.tags.python, options.python_tag, "--python-tag"),
            abi=changed_tags(old.tags.abi, options.abi_tag, "--abi-tag"),
        )
        version, build = _new_version(old.version, nightly, options), _new_build(old.build, options.build)
        # A part keeps its name, by which the main wheel requires it.
        project = options.name if options.name and not draft.is_part else old.project
        new = WheelName(project, version, build, tags)
        if new.project != old.project:
            metadata = metadata.with_values("Name", [new.project])
        if str(new.version) != str(old.version):
            metadata = metadata.with_values("Version", [str(new.version)])
        return draft._replace(name=new, metadata=metadata)

    return for_each(drafts, run, renamed)


def changed_tags(old: frozenset[str], change: str | None, flag: str) -> frozenset[str]:
    """Apply a tag option: `a.b` replaces the tags, `+a` adds one and `-a` removes one."""
    if change is None:
        return old
    sign = change[0] if change.startswith(("+", "-")) else ""
    tags = frozenset(change.removeprefix(sign).lower().split("."))
    if not all(TAG.fullmatch(tag) and tag[0].isalpha() for tag in tags):
        hint = "A tag is a word such as `cp311` or `manylinux_2_28_x86_64`; dots join several"
        raise OptionError(f"`{flag} {change}` is not a valid tag", hint=hint, flags=[flag])
    new = {"+": old | tags, "-": old - tags, "": tags}[sign]
    if not new:
        raise OptionError(f"`{flag} {change}` would leave no tag", flags=[flag])
    return new


def _ensure_valid(options: WriteOptions) -> None:
    if options.local is not None and options.strip_local:
        raise UsageError("`--local` and `--strip-local` contradict each other", flags=["--local", "--strip-local"])
    if options.dev is not None and options.nightly_of:
        raise UsageError("`--dev` and `--nightly-of` contradict each other", flags=["--dev", "--nightly-of"])
    if options.bump not in (None, *_PARTS):
        raise OptionError(f"`--bump {options.bump}` is not one of {', '.join(_PARTS)}", flags=["--bump"])
    if options.name is not None and not PROJECT_NAME.fullmatch(options.name):
        raise OptionError(f"`{options.name}` is not a valid project name")
    if options.version is not None and parse_version(options.version) is None:
        raise OptionError(f"`{options.version}` is not a valid version", hint="Write it as `1.2.0` or `1.2.0rc1`")
    if options.local is not None and parse_version(f"0+{options.local.removeprefix('+')}") is None:
        raise OptionError(f"`{options.local}` is not a valid local label", hint="Use letters, digits and dots")


def _nightly(options: WriteOptions) -> Version | None:
    """A version with the `.devN` that the wheels are to get."""
    if options.nightly_of:
        version = read_reference("--nightly-of", options.nightly_of).version
        if version.dev is None:
            cause = f"`--nightly-of` needs a dev release, and `{options.nightly_of}` is {version}"
            raise OptionError(cause, flags=["--nightly-of"])
        return version
    if options.dev is None:
        return None
    number = time.strftime("%Y%m%d", time.gmtime()) if options.dev.lower() == "today" else options.dev
    if not re.fullmatch("[0-9]{1,20}", number):
        raise OptionError(f"`--dev {options.dev}` is neither a number nor `today`", flags=["--dev"])
    return Version(f"0.dev{number}")


def _new_version(old: Version, nightly: Version | None, options: WriteOptions) -> Version:
    version = Version(options.version) if options.version else old
    public, local = version.public, version.local
    release = _bumped(version.release, _PARTS.index(options.bump)) if options.bump else version.release
    if options.nightly_of and nightly:
        release, local = release[:3], nightly.local
    if nightly or options.bump:
        public = f"{version.epoch}!{'.'.join(map(str, release))}" + (f".dev{nightly.dev}" if nightly else "")
    if options.local or options.strip_local:
        local = (options.local or "").removeprefix("+")
    return Version(f"{public}+{local}" if local else public)


def _bumped(release: tuple[int, ...], index: int) -> tuple[int, ...]:
    padded = (*release, 0, 0)
    return *padded[:index], padded[index] + 1, *(0 for _ in release[index + 1 :])


def _new_build(old: str | None, change: str | None) -> str | None:
    if change is None:
        return old
    if change in ("", "-", f"-{old}"):
        return None
    build = change.removeprefix("+").removeprefix("-")
    if not BUILD_TAG.fullmatch(build):
        raise OptionError(f"`{change}` is not a valid build tag", hint="Start it with a digit, and use no `-`")
    return old if change.startswith("-") else build

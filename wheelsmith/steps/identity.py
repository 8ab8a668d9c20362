"""Gives each wheel its new project name, version, Python and ABI tags, and build tag."""

from pathlib import Path

from packaging.version import Version

from wheelsmith.errors import FileError, OptionError, UsageError, failing_as
from wheelsmith.options.commands import WriteOptions
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts, for_each
from wheelsmith.wheel.name import BUILD_TAG, PROJECT_NAME, TAG, WheelName, parse_version
from wheelsmith.wheel.reader import open_wheel


def rename(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step. METADATA follows here, and the folders, WHEEL and SBOMs when the draft is sealed."""
    _ensure_valid(options)
    nightly = _nightly_version(options.nightly_of) if options.nightly_of else None

    def renamed(draft: Draft) -> Draft:
        old, metadata = draft.name, draft.metadata
        tags = old.tags._replace(
            python=changed_tags(old.tags.python, options.python_tag, "--python-tag"),
            abi=changed_tags(old.tags.abi, options.abi_tag, "--abi-tag"),
        )
        version, build = _new_version(old.version, nightly, options), _new_build(old.build, options.build)
        new = WheelName(options.name or old.project, version, build, tags)
        if new.project != old.project:
            metadata = metadata.with_values("Name", [new.project])
        if str(new.version) != str(old.version):
            metadata = metadata.with_values("Version", [str(new.version)])
        return draft._replace(name=new, metadata=metadata)

    return for_each(drafts, run, renamed)


def name_of(path: Path) -> WheelName:
    """The identity of a wheel that an option refers to."""
    with failing_as(f"Cannot read `{path}`"):
        if not path.exists():
            hint = "This option takes a wheel; a requirement goes to `--requires`"
            raise FileError("there is no such file", hint=hint)
        wheel = open_wheel(path)
        wheel.ensure_agreed()
    return wheel.name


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
    if options.name is not None and not PROJECT_NAME.fullmatch(options.name):
        raise OptionError(f"`{options.name}` is not a valid project name")
    if options.version is not None and parse_version(options.version) is None:
        raise OptionError(f"`{options.version}` is not a valid version", hint="Write it as `1.2.0` or `1.2.0rc1`")
    if options.local is not None and parse_version(f"0+{options.local.removeprefix('+')}") is None:
        raise OptionError(f"`{options.local}` is not a valid local label", hint="Use letters, digits and dots")


def _nightly_version(path: Path) -> Version:
    version = name_of(path).version
    if version.dev is None:
        raise OptionError(f"`--nightly-of` needs a dev release, and `{path}` is {version}", flags=["--nightly-of"])
    return version


def _new_version(old: Version, nightly: Version | None, options: WriteOptions) -> Version:
    version = Version(options.version) if options.version else old
    public, local = version.public, version.local
    if nightly:
        epoch = f"{version.epoch}!" if version.epoch else ""
        release = ".".join(map(str, version.release[:3]))
        public, local = f"{epoch}{release}.dev{nightly.dev}", nightly.local
    if options.local or options.strip_local:
        local = (options.local or "").removeprefix("+")
    return Version(f"{public}+{local}" if local else public)


def _new_build(old: str | None, change: str | None) -> str | None:
    if change is None:
        return old
    if change in ("", "-", f"-{old}"):
        return None
    build = change.removeprefix("+").removeprefix("-")
    if not BUILD_TAG.fullmatch(build):
        raise OptionError(f"`{change}` is not a valid build tag", hint="Start it with a digit, and use no `-`")
    return old if change.startswith("-") else build

"""Works out a wheel's new name, version and tags from the options."""

from pathlib import Path

from packaging.version import Version

from wheelsmith.errors import FileError, OptionError, UsageError, failing_as
from wheelsmith.options.commands import WriteOptions
from wheelsmith.wheel.name import BUILD_TAG, PROJECT_NAME, TAG, WheelName, parse_version
from wheelsmith.wheel.reader import open_wheel


def identity_of(path: Path) -> WheelName:
    with failing_as(f"Cannot read `{path}`"):
        if not path.exists():
            raise FileError(
                "there is no such file", hint="This option takes a wheel; a requirement goes to `--requires`"
            )
        wheel = open_wheel(path)
        wheel.ensure_agreed()
    return wheel.name


def changed_tags(old: frozenset[str], change: str | None, flag: str) -> frozenset[str]:
    if change is None:
        return old
    sign = change[:1] if change[:1] in ("+", "-") else ""
    tags = frozenset(change[len(sign) :].lower().split("."))
    if not all(TAG.fullmatch(tag) and tag[0].isalpha() for tag in tags):
        hint = "A tag is a word such as `cp311` or `manylinux_2_28_x86_64`; dots join several"
        raise OptionError(f"`{flag} {change}` is not a valid tag", hint=hint)
    new = old | tags if sign == "+" else old - tags if sign == "-" else tags
    if not new:
        raise OptionError(f"`{flag} {change}` would leave no tag")
    return new


class Renamer:
    def __init__(self, options: WriteOptions) -> None:
        self._options = options
        if options.local is not None and options.strip_local:
            raise UsageError("`--local` and `--strip-local` contradict each other")
        if options.name is not None and not PROJECT_NAME.fullmatch(options.name):
            raise OptionError(f"`{options.name}` is not a valid project name")
        self._version = None if options.version is None else parse_version(options.version)
        if options.version is not None and self._version is None:
            raise OptionError(f"`{options.version}` is not a valid version", hint="Write it as `1.2.0` or `1.2.0rc1`")
        self._local = None if options.local is None else options.local.removeprefix("+")
        if self._local is not None and parse_version(f"0+{self._local}") is None:
            raise OptionError(f"`{options.local}` is not a valid local label", hint="Use letters, digits and dots")
        self._nightly = identity_of(options.nightly_of).version if options.nightly_of else None
        if self._nightly and self._nightly.dev is None:
            raise OptionError(f"`--nightly-of` needs a dev release, and `{options.nightly_of}` is {self._nightly}")

    @property
    def settled(self) -> list[str]:
        """The parts of the identity that the options give outright."""
        return [about for about in ("name", "version") if getattr(self._options, about) is not None]

    def renamed(self, old: WheelName) -> WheelName:
        options = self._options
        tags = old.tags._replace(
            python=changed_tags(old.tags.python, options.python_tag, "--python-tag"),
            abi=changed_tags(old.tags.abi, options.abi_tag, "--abi-tag"),
        )
        return WheelName(options.name or old.project, self._new_version(old.version), self._new_build(old.build), tags)

    def _new_version(self, old: Version) -> Version:
        version = self._version or old
        public, local = version.public, version.local
        if self._nightly:
            epoch = f"{version.epoch}!" if version.epoch else ""
            public = f"{epoch}{'.'.join(map(str, version.release[:3]))}.dev{self._nightly.dev}"
            local = self._nightly.local
        local = None if self._options.strip_local else self._local or local
        return Version(f"{public}+{local}" if local else public)

    def _new_build(self, old: str | None) -> str | None:
        change = self._options.build
        if change is None:
            return old
        if change in ("", "-", f"-{old}"):
            return None
        build = change.removeprefix("+").removeprefix("-")
        if not BUILD_TAG.fullmatch(build):
            raise OptionError(f"`{change}` is not a valid build tag", hint="Start it with a digit, and use no `-`")
        return old if change.startswith("-") else build

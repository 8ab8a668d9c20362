"""What `--pin` and `--nightly-of` refer to: a wheel, an installed distribution, or `name==version`."""

from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from wheelsmith.errors import FileError, OptionError, failing_as
from wheelsmith.options.kinds import as_path, names_a_wheel
from wheelsmith.wheel.name import PROJECT_NAME, parse_version
from wheelsmith.wheel.reader import open_wheel


class Reference(NamedTuple):
    """One version of a project, with its wheel if that is what the user gave."""

    project: str
    version: Version
    wheel: Path | None = None


def read_reference(flag: str, text: str) -> Reference:
    path = as_path(text)
    if names_a_wheel(text) or path.is_file():
        with failing_as(f"Cannot read `{path}`"):
            if not path.exists():
                raise FileError("there is no such file")
            wheel = open_wheel(path)
            wheel.ensure_agreed()
        return Reference(wheel.name.project, wheel.name.version, path)
    project, equals, given = map(str.strip, text.partition("=="))
    version = parse_version(given)
    if not PROJECT_NAME.fullmatch(project) or (equals and version is None):
        hint = "Any other requirement goes to `--requires`"
        raise OptionError(f"`{flag} {text}` is not a wheel, a name or `name==version`", hint=hint, flags=[flag])
    return Reference(project, version or _installed_version(flag, project))


def _installed_version(flag: str, project: str) -> Version:
    from wheelsmith.resolve.site_packages import installed_versions  # 40 ms that a plain retag does not need

    versions = installed_versions(project)
    if len(versions) == 1:
        return versions[0]
    cause = "is neither a file nor installed"
    if versions:
        cause = f"is {versions[0]} in wheelsmith's environment, and {versions[1]} in the active one"
    hint = f"Pass its wheel or `{project}==VERSION`, or run wheelsmith in the environment that has it"
    raise OptionError(f"`{flag} {project}` {cause}", hint=hint, flags=[flag])

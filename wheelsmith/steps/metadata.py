"""The options that all writers share: name, version, requirements and other metadata, across a set."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from wheelsmith.errors import OptionError
from wheelsmith.options.commands import WriteOptions
from wheelsmith.options.globs import GlobUse, split_pair
from wheelsmith.options.kinds import did_you_mean
from wheelsmith.steps.identity import Renamer, identity_of
from wheelsmith.steps.version_files import with_version_files
from wheelsmith.wheel import core_metadata, requirements
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.headers import FIELD_NAME, Headers
from wheelsmith.wheel.name import PROJECT_NAME, WheelName, canonical, parse_version
from wheelsmith.wheel.reader import Wheel

_OWN_OPTION = {"name": "--name", "version": "--version", "requires-dist": "--requires` or `--drop-requires"}
_EXACT_PIN = re.compile(r"(===?\s*)([0-9vV][\w.!+-]*)(?![\w.!+*-])")


class Identity:
    def __init__(self, options: WriteOptions, wheels: Sequence[Wheel], use: GlobUse) -> None:
        self._options, self._use = options, use
        self.renamer = Renamer(options)
        self._renames = [(wheel.name, self.renamer.renamed(wheel.name)) for wheel in wheels]
        self._pins = [identity_of(path) for path in options.pin]
        self._fields: dict[str, list[str]] = {}
        for text in options.set_field:
            name, value = split_pair("--set-field", text, "NAME=VALUE")
            self._fields.setdefault(_field_name(name), []).append(value.strip())
            _ensure_valid(name, value)
        self._dropped = [(_field_name(text.partition("=")[0]), text) for text in options.drop_field]
        if any(name.lower() == "metadata-version" for name, _ in self._dropped):
            raise OptionError("`Metadata-Version` cannot be dropped")

    def apply(self, plan: Plan) -> Plan:
        old, options = plan.source.name, self._options
        new = self.renamer.renamed(old)
        metadata = plan.metadata
        if new.project != old.project:
            metadata = metadata.with_values("Name", [new.project])
        if str(new.version) != str(old.version):
            metadata = metadata.with_values("Version", [str(new.version)])
        metadata = self._without_requirements(metadata)
        # The wheel's own rename comes first, so that its pins on itself follow it and no namesake.
        renames = sorted(self._renames, key=lambda rename: rename[0] != old)
        metadata = metadata.rewritten(requirements.FIELD, partial(_following, renames))
        metadata = requirements.with_requirements(metadata, options.requires)
        for pin in self._pins:
            pin = next((after for before, after in self._renames if before == pin), pin)
            if canonical(pin.project) != canonical(new.project):
                metadata = requirements.pinned(metadata, pin.project, str(pin.version))
        metadata = self._with_fields(metadata)
        if options.strip_local:
            stale = requirements.pinned_to_local_versions(metadata)
            plan = plan.warning(*(f"`{line}` keeps its label: that wheel is not in this call" for line in stale))
        return with_version_files(plan._replace(name=new, metadata=metadata), options.version_file, self._use)

    def _without_requirements(self, metadata: Headers) -> Headers:
        projects = set(map(requirements.project_of, metadata.values(requirements.FIELD)))
        dropped: set[str] = set()
        for pattern in self._options.drop_requires:
            matched = {project for project in projects if fnmatchcase(project, canonical(pattern))}
            self._use.note("--drop-requires", pattern, bool(matched), projects)
            dropped |= matched
        return metadata.rewritten(
            requirements.FIELD, lambda line: None if requirements.project_of(line) in dropped else line
        )

    def _with_fields(self, metadata: Headers) -> Headers:
        for name, text in self._dropped:
            glob = text.partition("=")[2].strip() or "*"
            values = metadata.values(name)
            matched = {value for value in values if value == glob or fnmatchcase(value, glob)}
            self._use.note("--drop-field", text, bool(matched), [f"{name}={value}" for value in values])
            metadata = metadata.rewritten(name, partial(_unless_in, matched))
        for name, values in self._fields.items():
            if name.lower() in core_metadata.REPEATABLE:
                for value in values:
                    metadata = metadata if value in metadata.values(name) else metadata.added(name, value)
            else:
                metadata = metadata.with_values(name, values[-1:])
        return metadata


def _unless_in(dropped: set[str], value: str) -> str | None:
    return None if value in dropped else value


def _field_name(text: str) -> str:
    name = text.strip()
    if not FIELD_NAME.fullmatch(name):
        raise OptionError(f"{name!r} is not a valid METADATA field name", hint="Write it as `Requires-Python=>=3.11`")
    if option := _OWN_OPTION.get(name.lower()):
        raise OptionError(f"`{name}` has an option of its own", hint=f"Use `{option}`")
    return name


def _ensure_valid(name: str, value: str) -> None:
    if (field := name.strip().lower()) not in core_metadata.FIELDS:
        raise OptionError(f"`{name}` is not a METADATA field", hint=did_you_mean(field, core_metadata.FIELDS))
    if name.strip().lower() == "requires-python":
        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            raise OptionError(f"{value!r} is not a valid `Requires-Python`", hint="Write it as `>=3.11`") from None


def _following(renames: list[tuple[WheelName, WheelName]], line: str) -> str:
    """A requirement on a wheel of the set takes its new name, and an exact pin its new version."""
    project = requirements.project_of(line)
    namesakes = [(old, new) for old, new in renames if canonical(old.project) == project]
    head, separator, marker = line.partition(";")
    if not namesakes or "@" in head:
        return line

    def repin(found: re.Match[str]) -> str:
        pinned = parse_version(found[2])
        for old, new in namesakes:
            if pinned == old.version:
                return found[0] if str(old.version) == str(new.version) else f"{found[1]}{new.version}"
        for old, new in namesakes:
            if pinned == parse_version(old.version.public) and old.version.public != new.version.public:
                return found[1] + new.version.public
        return found[0]

    old, new = namesakes[0]
    if new.project != old.project:
        head = PROJECT_NAME.sub(new.project, head, count=1)
    return _EXACT_PIN.sub(repin, head) + separator + marker

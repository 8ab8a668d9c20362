"""What the options say about suppliers, checked once for all the wheels of a set."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of, is_named_by, split_dll_lists
from wheelsmith.errors import UsageError
from wheelsmith.options.commands import STACK_OPTIONS, SupplierOptions
from wheelsmith.options.globs import matches_any
from wheelsmith.resolve.providers import Provider, open_provider
from wheelsmith.vendors.model import Stack
from wheelsmith.vendors.releases import Release, parse_release
from wheelsmith.vendors.stacks import Stacks, choice_for, chosen_stacks

_MODES = ("copy", "link", "system")


class Choices(NamedTuple):
    """`releases` are those that the user gave, and `automatic` the stacks whose release is `auto`.

    `mode` is None if the user gave none.
    """

    stacks: Stacks
    mode: str | None
    releases: Mapping[Stack, Release]
    automatic: tuple[Stack, ...]
    providers: tuple[Provider, ...]
    exclude: tuple[str, ...]

    def mode_of(self, stack: Stack) -> str:
        """The mode for one stack: `--cuda 13 --mode link` says nothing about the other stacks that have an option."""
        chosen = self.stacks.chosen
        is_passed_over = bool(chosen) and stack.name in STACK_OPTIONS and stack not in chosen
        return "copy" if is_passed_over or stack.always_copied else self.mode or "copy"

    def is_excluded(self, library: str) -> bool:
        return any(excludes(glob, library) for glob in self.exclude)

    def excluded_path(self, paths: Iterable[str]) -> str | None:
        """The first that is excluded. Only a glob with a slash is for paths: `*cuda*` means a name, in any folder."""
        globs = [glob for glob in self.exclude if "/" in glob]
        return next((path for path in paths if matches_any(path, globs)), None) if globs else None


def excludes(glob: str, library: str) -> bool:
    """As in delocate, plain text also stands for the install names that contain it."""
    is_install_name = library.endswith(".dylib") or ".framework/" in library
    is_part = is_install_name and bool(glob) and glob in library
    return is_part or is_named_by(library, [glob]) or is_named_by(file_name_of(library), [glob])


def read_choices(options: SupplierOptions) -> Choices:
    if options.mode not in (None, *_MODES):
        raise UsageError(f"`--mode {options.mode}` is not one of {', '.join(_MODES)}", flags=["--mode"])
    stacks = chosen_stacks(options)
    versions = {stack: text for stack in stacks.chosen if isinstance(text := choice_for(stack, options), str)}
    automatic = tuple(stack for stack, text in versions.items() if text.lower() == "auto")
    releases = {stack: parse_release(stack, text) for stack, text in versions.items() if stack not in automatic}
    providers = tuple(open_provider(text, stacks) for text in options.provided_by)
    return Choices(stacks, options.mode, releases, automatic, providers, split_dll_lists(options.exclude))

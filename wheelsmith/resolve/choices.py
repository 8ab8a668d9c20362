"""What the options say about suppliers, checked once for all the wheels of a set."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wheelsmith.binary.names import file_name_of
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
        return matches_any(library, self.exclude) or matches_any(file_name_of(library), self.exclude)

    def excluded_path(self, paths: Iterable[str]) -> str | None:
        """The first that is excluded. Only a glob with a slash is for paths: `*cuda*` means a name, in any folder."""
        globs = [glob for glob in self.exclude if "/" in glob]
        return next((path for path in paths if matches_any(path, globs)), None) if globs else None


def read_choices(options: SupplierOptions) -> Choices:
    if options.mode not in (None, *_MODES):
        raise UsageError(f"`--mode {options.mode}` is not one of {', '.join(_MODES)}", flags=["--mode"])
    stacks = chosen_stacks(options)
    versions = {stack: text for stack in stacks.chosen if isinstance(text := choice_for(stack, options), str)}
    automatic = tuple(stack for stack, text in versions.items() if text.lower() == "auto")
    releases = {stack: parse_release(stack, text) for stack, text in versions.items() if stack not in automatic}
    providers = tuple(open_provider(text, stacks) for text in options.provided_by)
    return Choices(stacks, options.mode, releases, automatic, providers, options.exclude)

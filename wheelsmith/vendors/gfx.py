"""AMD's GPU targets, as users write them and as the names of kernel data files have them."""

import re
from collections.abc import Iterable, Sequence

from wheelsmith.errors import OptionError
from wheelsmith.options.globs import split_list

_TARGET = re.compile(r"gfx(?:[6-9]|1[0-9])[0-9][0-9a-f]")
# MIOpen glues the number of compute units on (gfx90878), and AOTriton names families (gfx11xx).
_TARGET_IN_NAME = re.compile(r"gfx(?:[6-9]|1[0-9])[0-9xX][0-9a-fxX]")


def parse_gfx(texts: Iterable[str]) -> list[str]:
    """The targets of `--gfx`, without features such as `:xnack+`."""
    targets = [re.split(r"[:-]", item.lower())[0] for item in split_list(texts)]
    for target in targets:
        if not _TARGET.fullmatch(target):
            raise OptionError(f"`{target}` is not an AMD GPU target", hint="Write it as `gfx90a` or `gfx1100`")
    return list(dict.fromkeys(targets))


def targets_in(path: str) -> list[str]:
    """The targets and families that a path names."""
    return _TARGET_IN_NAME.findall(path)


def serves(path: str, target: str) -> bool:
    """Whether a path names the target, or its family."""
    return any(
        re.fullmatch("gfx" + name.removeprefix("gfx").lower().replace("x", "."), target) for name in targets_in(path)
    )


def is_for_targets(path: str, gfx: Sequence[str]) -> bool:
    """Whether a file is to be kept. One that names no target always is."""
    return not gfx or not targets_in(path) or any(serves(path, target) for target in gfx)

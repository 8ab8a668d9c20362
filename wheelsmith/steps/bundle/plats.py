"""Which `--plat` is meant for which wheel of a set."""

from wheelsmith.errors import OptionError
from wheelsmith.platforms.linux.tags import ensure_linux_tag
from wheelsmith.platforms.markers import machine_names, system_of, system_of_tag
from wheelsmith.wheel.draft import Drafts
from wheelsmith.wheel.name import Tags

_FLAG = "--plat"


def read_plats(given: tuple[str, ...], drafts: Drafts) -> list[str]:
    plats = [plat for plat in dict.fromkeys(given) if plat != "auto"]
    for plat in (plat for plat in plats if system_of_tag(plat) is None):
        ensure_linux_tag(plat, _FLAG)
    if plats and not any(_of_its_system(plats, draft.name.tags) for draft in drafts):
        raise OptionError(f"`{_FLAG} {plats[0]}` is for another system than the wheels", flags=[_FLAG])
    return plats


def plat_for(plats: list[str], tags: Tags) -> str | None:
    """The one for the wheel's system and, if there are several of those, for its processor."""
    candidates = _of_its_system(plats, tags)
    if len(candidates) < 2:
        return next(iter(candidates), None)
    own = machine_names(tags)
    fitting = [plat for plat in candidates if machine_names(tags._replace(platform=frozenset([plat]))) == own]
    if len(fitting) != 1:
        cause = f"its tag does not tell which `{_FLAG}` is meant for it: {' or '.join(fitting or candidates)}"
        hint = "Give one tag for each system and processor. Bundle glibc and musl wheels in separate calls"
        raise OptionError(cause, hint=hint, flags=[_FLAG])
    return fitting[0]


def _of_its_system(plats: list[str], tags: Tags) -> list[str]:
    return [plat for plat in plats if system_of(tags.platform) in (None, system_of_tag(plat))]

"""The stable ABI, which is all that a wheel with the tag `abi3` may use of CPython."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache

from wheelsmith.binary.contents import exports_of
from wheelsmith.binary.model import Facts, Symbol
from wheelsmith.binary.names import file_name_of, folded, may_be_library
from wheelsmith.blob import Blob

# Other projects name symbols `Py...` too. These are CPython's prefixes that have nothing in the stable ABI.
_UNSTABLE_FAMILIES = re.compile(
    r"_Py[A-Z_]|Py(AsyncGen|Cell|Code|Config|Context\w*|Coro|Function|Gen|Hash|InstanceMethod|Marshal|Method|Monitoring"
    r"|Mutex|ODict|PickleBuffer|Run|Status|Time|TraceMalloc|UnicodeWriter|Unstable|ClassMethod|StaticMethod)_"
)


def unstable_uses(
    modules: list[str], members: Collection[str], read: Callable[[str], tuple[Blob, Facts | None]], minor: int
) -> Iterator[tuple[str, str]]:
    """Each module, or library of one, that uses more than the stable ABI of Python 3.`minor`; and a sentence on it."""
    binaries = _with_their_libraries(modules, members, read)
    for member, facts in binaries.items():
        names = [name for name in facts.imports.unversioned if _is_beyond(name, minor)]
        for other in binaries if names else ():
            defined = exports_of(other, read(other)[0], {name: [Symbol(name)] for name in names}).symbols
            names = [name for name in names if Symbol(name) not in defined]
        if names:
            first, *others = sorted(names)
            added = _first_minors().get(first)
            why = f"which the stable ABI has only from 3.{added} on" if added else "which is not in the stable ABI"
            more = f", and {len(others)} more such" if others else ""
            yield member, f"the tags promise the stable ABI of 3.{minor}, but `{member}` uses `{first}`, {why}{more}"


def _with_their_libraries(
    modules: list[str], members: Collection[str], read: Callable[[str], tuple[Blob, Facts | None]]
) -> dict[str, Facts]:
    by_file_name = {folded(file_name_of(member)): member for member in members if may_be_library(member)}
    binaries: dict[str, Facts] = {}
    waiting = list(modules)
    for member in waiting:
        if member not in binaries and (facts := read(member)[1]):
            binaries[member] = facts
            waiting += [by_file_name[name] for name in map(file_name_of, facts.linkage.needed) if name in by_file_name]
    return binaries


def _is_beyond(symbol: str, minor: int) -> bool:
    if not symbol.startswith(("Py", "_Py")):
        return False
    if added := _first_minors().get(symbol):
        return added > minor
    return symbol.partition("_")[0] in _stable_families() or bool(_UNSTABLE_FAMILIES.match(symbol))


@cache
def _first_minors() -> dict[str, int]:
    """For each symbol of the stable ABI, the minor version of Python 3 that added it."""
    import abi3info  # 45 ms that only `abi3` wheels need

    return {symbol.name: item.added.minor for symbol, item in (abi3info.FUNCTIONS | abi3info.DATAS).items()}


@cache
def _stable_families() -> set[str]:
    return {symbol.partition("_")[0] for symbol in _first_minors()} - {""}

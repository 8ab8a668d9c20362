"""What a Mach-O slice imports and exports. Names are without the underscore that the compiler puts before each."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from struct import Struct

from wheelsmith import limits
from wheelsmith.binary.macho.image import DYSYMTAB, SYMTAB, Slice
from wheelsmith.binary.tables import decode, encode, names_at
from wheelsmith.errors import BinaryError

# offset of the symbols, offset of their names
_SYMTAB = Struct("<8xI4xI4x")
# index of the first undefined symbol, their number
_DYSYMTAB = Struct("<24xII")
# name, description
_SYMBOL = Struct("<I2xH8x")
# It may be absent, or come from any library.
_WEAK = 0x40 | 0x80
_TWO_LEVEL = 0x80
# The commands that give the offset and size of the export trie.
_TRIES = {0x22: Struct("<40xII"), 0x80000022: Struct("<40xII"), 0x80000033: Struct("<8xII")}


def imports(image: Slice) -> list[tuple[int, str]]:
    """Each strong import, with the position from 1 on of its library. One that may come from any has another number."""
    tables, groups = image.commands_of(SYMTAB), image.commands_of(DYSYMTAB)
    if not (tables and groups):
        return []
    (symbols, strings), (first, count) = tables[0].fields(_SYMTAB), groups[0].fields(_DYSYMTAB)
    limits.enforce("the number of symbols", count, limits.SYMBOLS)
    rows = _SYMBOL.iter_unpack(image.read(symbols + first * _SYMBOL.size, count * _SYMBOL.size))
    strong = [(image.span.start + strings + name, description) for name, description in rows if not description & _WEAK]
    names = names_at(image.reader, (offset for offset, _ in strong))
    mask = 0xFF if image.flags & _TWO_LEVEL else 0
    return [(description >> 8 & mask, names[offset].removeprefix("_")) for offset, description in strong]


def exported_names(image: Slice, among: Sequence[str] | None = None) -> Iterator[str]:
    """Walk the export trie. With `among`, only the branches that lead to one of those names are taken."""
    commands = image.commands_of(*_TRIES)
    trie = image.read(*commands[-1].fields(_TRIES[commands[-1].kind])) if commands else b""
    wanted = None if among is None else sorted({encode(start + name) for name in among for start in ("_", "")})
    waiting, seen, total = [(0, b"")] if trie else [], set(), 0
    try:
        while waiting:
            node, name = waiting.pop()
            if node in seen:
                raise BinaryError("its export trie has a loop")
            seen.add(node)
            size, position = _number(trie, node)
            if size:
                yield decode(name).removeprefix("_")
            position += size + 1
            for _ in range(trie[position - 1]):
                end = trie.index(0, position)
                longer = name + trie[position:end]
                child, position = _number(trie, end + 1)
                total += len(longer)
                if wanted is None or _starts_one_of(longer, wanted):
                    waiting.append((child, longer))
            limits.enforce("the size of the names in a table", total, 4 * limits.NAMES_BYTES)
    except (IndexError, ValueError):
        raise BinaryError("its export trie is cut short") from None


def _starts_one_of(start: bytes, names: list[bytes]) -> bool:
    index = bisect_left(names, start)
    return index < len(names) and names[index].startswith(start)


def _number(data: bytes, start: int) -> tuple[int, int]:
    """A ULEB128 number, and the position after it."""
    number = 0
    for index in range(start, start + 10):
        number |= (data[index] & 0x7F) << 7 * (index - start)
        if data[index] < 0x80:
            return number, index + 1
    raise ValueError

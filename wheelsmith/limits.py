"""Bounds on input, each well above what real wheels hold. docs/limits.md lists them for users."""

from wheelsmith.errors import LimitError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

MEMBERS = 2_000_000
CENTRAL_DIRECTORY_BYTES = 512 * MIB
# A member or a wheel may expand as it likes up to this size, and by EXPANSION_RATIO past it.
FREE_EXPANSION_BYTES = 8 * GIB
EXPANSION_RATIO = 100
TEXT_BYTES = 32 * MIB
HEADER_FIELDS = 100_000
RECORD_BYTES = 512 * MIB
ELF_TABLE_BYTES = 128 * MIB
ELF_SECTIONS = 500_000
ELF_DYNAMIC_ENTRIES = 16_384
ELF_STRING_BYTES = MIB
# Of PE and Mach-O files.
NEEDED_LIBRARIES = 16_384
SYMBOLS = 2_000_000
NAME_BYTES = MIB
NAMES_BYTES = 128 * MIB
TABLE_BYTES = 128 * MIB
LOAD_COMMANDS_BYTES = 4 * MIB
GPU_CODE_ENTRIES = 500_000
# Larger pieces of GPU code are left as they are, not refused.
GPU_CODE_BYTES = 128 * MIB


def enforce(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise LimitError(f"{what} is {amount:,}, over the limit of {limit:,}")


def enforce_expansion(what: str, size: int, packed_size: int) -> None:
    if size > max(FREE_EXPANSION_BYTES, packed_size * EXPANSION_RATIO):
        raise LimitError(
            f"{what} expands from {packed_size:,} to {size:,} bytes, over the limit of "
            f"{EXPANSION_RATIO} times for content above {FREE_EXPANSION_BYTES // GIB} GiB"
        )

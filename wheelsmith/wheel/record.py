"""RECORD: the hash and size of each member."""

import csv
import io
import re
from collections.abc import Iterable

from wheelsmith.zip.digest import Digest

SIGNATURES = ("RECORD.jws", "RECORD.p7s")
_SHA256 = re.compile(r"sha256=[A-Za-z0-9_-]{43}")

# path -> (hash with its algorithm, size), as text
Record = dict[str, tuple[str, str]]


def parse_record(data: bytes) -> tuple[Record, bool]:
    """The rows that can be read, and whether those are all. The members of the others count as unlisted."""
    record: Record = {}
    is_whole = True
    rows = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace", newline=""))
    while True:
        try:
            for row in rows:
                if len(row) == 3:
                    record[row[0]] = row[1], row[2]
                else:
                    is_whole = False
            return record, is_whole
        except csv.Error:
            is_whole = False


def trusted_sha256(row: tuple[str, str] | None, size: int) -> str | None:
    """The row's SHA-256, if it has a well-formed one and the right size."""
    return row[0][len("sha256=") :] if row and row[1] == str(size) and _SHA256.fullmatch(row[0]) else None


def format_record(rows: Iterable[tuple[str, Digest]], own_path: str) -> bytes:
    """No path may have a line break. The csv module would take much longer."""
    data = io.BytesIO()
    data.writelines(f"{_quoted(path)},sha256={sha256},{size}\n".encode() for path, (size, _, sha256) in rows)
    data.write(f"{_quoted(own_path)},,\n".encode())
    return data.getvalue()


def _quoted(path: str) -> str:
    return '"' + path.replace('"', '""') + '"' if "," in path or '"' in path else path

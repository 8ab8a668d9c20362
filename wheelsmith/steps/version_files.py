"""The version as the wheel's own code spells it."""

import re
from collections.abc import Iterator
from itertools import chain

from packaging.version import Version

from wheelsmith.blob import Memory
from wheelsmith.errors import OptionError
from wheelsmith.limits import MIB
from wheelsmith.options.globs import GlobUse
from wheelsmith.results import Change
from wheelsmith.wheel.draft import Plan
from wheelsmith.wheel.reader import read_text

_LIKELY = re.compile(r"(?:[^/]+/){0,2}(?:_*version_*|__about__)\.(?:py|txt)|[^/]+/__init__\.py|.*\.egg-info/PKG-INFO")
_LIKELY_ENDINGS = ("__init__.py", "version.py", "version__.py", "version.txt", "__about__.py", "PKG-INFO")
_MOST_NAMED = 5
_LONGEST_SHOWN = 200

# Not "conversion" and its like, nor the lines that give the version of a file's own format.
_SPEAKS_OF_VERSION = re.compile(rb"(?<!con)(?<!\bin)(?<!_in)(?<!metadata-)(?<!xml )version", re.IGNORECASE)
_NOTHING_ELSE = re.compile(rb"""(?:\xef\xbb\xbf)?[\s"']*v?[\s"']*""")
_VERSION_TUPLE = re.compile(rb"(version_tuple_* *= *)\([0-9][^()\n]*\)")
# In these languages a bare 1.0 is a number, and a bare 1.0rc1 an error.
_QUOTING_SUFFIXES = (".py", ".pyi", ".pyw", ".pyx", ".pxd", ".json", ".toml")
_PYTHON_SHEBANG = re.compile(rb"#![^\n]*python")
_COMMENT_OR_STRING = re.compile(
    rb"""\#[^\r\n]*+ | (?P<string> (\"\"\"|''') (?:\\.|(?!\2).)*+ (?:\2)? | (["']) (?:\\.|(?!\3)[^\r\n])*+ \3? )""",
    re.DOTALL | re.VERBOSE,
)


class _Rewriter:
    """Replaces one version by another in a text."""

    def __init__(self, old: Version, old_spelling: str, new: Version) -> None:
        self._old, self._new = old, new
        # Code often leaves out the local label that the metadata has.
        spellings = {str(old), old_spelling} | ({old.public} if old.public != new.public else set())
        choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        label = r"(?:\+[A-Za-z0-9]+(?:\.[A-Za-z0-9]+)*)?" if new.local else ""
        # The whole of an old version, not a part of a longer number.
        self._occurrence = re.compile(
            rf"(?<![0-9.])(?<![A-Za-uw-z0-9_])(?:{choices}){label}(?![A-Za-z0-9_]|\.(?:[0-9]|dev|post))".encode()
        )

    def rewritten(self, name: str, text: bytes) -> bytes | None:
        """None if the text does not give the old version."""
        spans = list(self._spans(name, text)) if b"\0" not in text and self._occurrence.search(text) else []
        if not spans:
            return None
        edges = [0, *chain.from_iterable(spans), len(text)]
        between = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        text = str(self._new).encode().join(between)
        if self._new == self._old:
            return text
        return _VERSION_TUPLE.sub(lambda found: found[1] + _as_tuple(self._new), text)

    def _spans(self, name: str, text: bytes) -> Iterator[tuple[int, int]]:
        needs_quotes = name.endswith(_QUOTING_SUFFIXES) or _PYTHON_SHEBANG.match(text)
        may_change = _inside_strings(text) if needs_quotes else b"\1" * len(text)
        start = 0
        for line in text.splitlines(keepends=True):
            if _SPEAKS_OF_VERSION.search(line) or _NOTHING_ELSE.fullmatch(self._occurrence.sub(b"", line, 1)):
                for found in self._occurrence.finditer(text, start, start + len(line)):
                    if may_change[found.start()]:
                        yield found.span()
            start += len(line)


def _inside_strings(text: bytes) -> bytes:
    """For each byte, whether it lies in a string literal."""
    marks = bytearray(len(text))
    for token in _COMMENT_OR_STRING.finditer(text):
        if token["string"]:
            marks[token.start() : token.end()] = b"\1" * len(token[0])
    return bytes(marks)


def _as_tuple(version: Version) -> bytes:
    """The version as setuptools-scm writes it beside the text."""
    suffixes = [part for part in version.public.removeprefix(version.base_version).split(".") if part]
    return repr((*version.release, *suffixes, *([version.local] if version.local else []))).encode()


def with_version_files(plan: Plan, patterns: tuple[str, ...], use: GlobUse) -> Plan:
    old, new = plan.source.name.version, plan.name.version
    rewriter = _Rewriter(old, plan.source.metadata.value("Version") or str(old), new)
    own = f"{plan.source.dist_info}/"
    names = [name for name in plan.members if not name.startswith(own)] if patterns else []
    done: set[str] = set()
    for pattern in patterns:
        matched = use.members("--version-file", pattern, names)
        for name in matched:
            if name in done:
                continue
            text = read_text(name, plan.members[name].blob)
            if (rewritten := rewriter.rewritten(name, text)) is not None:
                done.add(name)
                plan = _with_text(plan, name, text, rewritten)
        if matched and done.isdisjoint(matched):
            raise OptionError(
                f"`--version-file {pattern}` matches `{matched[0]}`, which does not have the text {old} as a version",
                hint="Only lines that have the word `version`, or nothing else, count; in Python, only their strings",
            )
    return plan if old.public == new.public else _hinting_at_leftovers(plan, rewriter, done)


def _with_text(plan: Plan, name: str, old: bytes, new: bytes) -> Plan:
    if old == new:
        return plan
    lines = zip(old.splitlines(), new.splitlines(), strict=True)
    changes = [Change(name, "version", _shown(before), _shown(after)) for before, after in lines if before != after]
    return plan.with_members({name: plan.members[name].holding(Memory(new))}).noting(*changes)


def _shown(line: bytes) -> str:
    text = line.decode("utf-8-sig", "replace").strip()
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def _hinting_at_leftovers(plan: Plan, rewriter: _Rewriter, done: set[str]) -> Plan:
    leftovers = [
        name
        for name, member in plan.members.items()
        if name.endswith(_LIKELY_ENDINGS) and _LIKELY.fullmatch(name) and name not in done and member.blob.size < MIB
        if rewriter.rewritten(name, member.blob.read_all()) is not None
    ]
    old = plan.source.name.version
    hints = [f"`{name}` still says {old}; `--version-file {name}` would change it" for name in leftovers[:_MOST_NAMED]]
    return plan.hinting(*hints)

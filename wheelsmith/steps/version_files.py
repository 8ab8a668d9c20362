"""Replaces the version where the wheel's own code spells it."""

import re
from collections.abc import Iterator
from itertools import chain

from packaging.version import Version

from wheelsmith.blob import Memory
from wheelsmith.errors import OptionError
from wheelsmith.limits import MIB
from wheelsmith.options.commands import WriteOptions
from wheelsmith.results import VERSION_LINE, Change
from wheelsmith.run import Run
from wheelsmith.wheel.draft import Draft, Drafts, for_each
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


def rewrite_version_files(drafts: Drafts, options: WriteOptions, run: Run) -> Drafts:
    """The step for `--version-file`. Without it, a hint names the files that seem to need it."""
    return for_each(drafts, run, lambda draft: _with_version_files(draft, options.version_file, run))


def _with_version_files(draft: Draft, globs: tuple[str, ...], run: Run) -> Draft:
    old, new = draft.original.name.version, draft.name.version
    if not globs and old.public == new.public:
        return draft
    rewriter = _Rewriter(old, draft.original.metadata.value("Version") or str(old), new)
    names = [name for name in draft.members if not name.startswith(f"{draft.dist_info}/")] if globs else []
    done: set[str] = set()
    for glob in globs:
        matched = run.globs.select("--version-file", [glob], names)
        for name in [name for name in matched if name not in done]:
            text = read_text(name, draft.members[name].blob)
            if (rewritten := rewriter.rewritten(name, text)) is not None:
                done.add(name)
                draft = _with_text(draft, name, text, rewritten)
        if matched and done.isdisjoint(matched):
            raise OptionError(
                f"`--version-file {glob}` matches `{matched[0]}`, which does not have the text {old} as a version",
                hint="Only lines that have the word `version`, or nothing else, count; in Python, only their strings",
                flags=["--version-file"],
            )
    return draft if old.public == new.public else draft.with_hints(_leftover_hints(draft, rewriter, done))


def _with_text(draft: Draft, name: str, old: bytes, new: bytes) -> Draft:
    if old == new:
        return draft
    lines = zip(old.splitlines(), new.splitlines(), strict=True)
    changes = [Change(name, VERSION_LINE, _shown(before), _shown(after)) for before, after in lines if before != after]
    return draft.with_blobs({name: Memory(new)}).with_changes(changes)


def _shown(line: bytes) -> str:
    text = line.decode("utf-8-sig", "replace").strip()
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def _leftover_hints(draft: Draft, rewriter: _Rewriter, done: set[str]) -> list[str]:
    likely = [name for name in draft.members if name.endswith(_LIKELY_ENDINGS) and _LIKELY.fullmatch(name)]
    old, hints = draft.original.name.version, []
    for name in likely:
        blob = draft.members[name].blob
        if name not in done and blob.size < MIB and rewriter.rewritten(name, blob.read_all()) is not None:
            hints.append(f"`{name}` still says {old}; `--version-file {name}` would change it")
    return hints[:_MOST_NAMED]

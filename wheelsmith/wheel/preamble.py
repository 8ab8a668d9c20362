"""Adds statements to a Python module, as early as the language allows."""

import io
import tokenize
from codecs import BOM_UTF8

from wheelsmith.errors import OptionError

_SILENT_TOKENS = (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)


def with_first_statements(module: str, source: bytes, statements: bytes) -> bytes:
    """They get the module's own line ends, and are not added twice."""
    start = _end_of_preamble(module, source)
    if source.partition(b"\n")[0].endswith(b"\r"):
        statements = statements.replace(b"\n", b"\r\n")
    if statements in source:
        return source
    starts_a_line = source[:start] in (b"", BOM_UTF8) or source[:start].endswith(b"\n")
    return source[:start] + (b"" if starts_a_line else b"\n") + statements + source[start:]


def _end_of_preamble(module: str, source: bytes) -> int:
    """The offset past what must stay first: comments, the docstring and `__future__` imports."""
    statement: list[tokenize.TokenInfo] = []
    try:
        # Unlike `ast`, the tokenizer stops at the first real statement, and so minds no newer syntax.
        for token in tokenize.tokenize(io.BytesIO(source).readline):
            if token.type in (tokenize.NEWLINE, tokenize.ENDMARKER):
                words = [one.string for one in statement if one.type != tokenize.STRING and one.string not in "();"]
                if token.type == tokenize.ENDMARKER or (words and words[:2] != ["from", "__future__"]):
                    break
                statement = []
            elif token.type not in _SILENT_TOKENS:
                statement.append(token)
    except (SyntaxError, tokenize.TokenError, UnicodeDecodeError) as error:
        raise OptionError(f"`{module}` must load libraries, but is not valid Python: {error}") from error
    if not statement:
        return len(source)
    lines = io.BytesIO(source).readlines()[: statement[0].start[0] - 1]
    return sum(map(len, lines)) or (len(BOM_UTF8) if source.startswith(BOM_UTF8) else 0)

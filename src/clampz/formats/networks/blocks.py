"""The syntax that BIF and Hugin's NET share: blocks `keyword header { body }`, with comments and quotes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._text import quoted
from ...errors import InputError

_GAP = re.compile(r"(?:[\s;\x1a]|#.*)*+")
_BLOCK = re.compile(r"([A-Za-z]++)([^{};]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}")
#: A quotation is set aside for its number between zero bytes, which no text holds.
_STAND_IN = re.compile(r"\0(\d+)\0")


class Declaration(NamedTuple):
    keyword: str  #: In lower case.
    header: str
    body: str
    start: int  #: Its position in the text.


class BlockText:
    """A text without its comments, in which each quotation is one word that holds no mark of the syntax."""

    def __init__(self, text: str, comment: str, letter: str) -> None:
        """`comment` is the pattern of a comment, and `letter` that of one character in a quotation."""
        self._quotations: list[str] = []
        self.text = re.sub(rf'"((?:{letter})*+)(?:"|\Z)|{comment}', self._set_aside, text)

    def _set_aside(self, found: re.Match[str]) -> str:
        line_ends = "\n" * found[0].count("\n")  # so that errors name the right line
        if found[1] is None:
            return line_ends or " "
        self._quotations.append(found[1])
        return f" \0{len(self._quotations) - 1}\0 {line_ends}"

    def name(self, words: str) -> str:
        """Part of the text as the name that it spells."""
        plain = " ".join(words.split())
        return _STAND_IN.sub(lambda found: self._quotations[int(found[1])], plain) if "\0" in plain else plain

    def blocks(self, start: int = 0, end: int | None = None) -> Iterator[Declaration]:
        text = self.text[:end]
        while (gap := _GAP.match(text, start)) and (start := gap.end()) < len(text):
            if (found := _BLOCK.match(text, start)) is None:
                with self.locating(start):
                    opening = quoted(self.name(text[start:].partition("\n")[0]))
                    raise InputError(f"expected a whole block in braces at {opening}")
            yield Declaration(found[1].lower(), found[2].strip(), found[3], start)
            start = found.end()

    @contextmanager
    def locating(self, position: int) -> Iterator[None]:
        """Put the line of this position in front of an error."""
        try:
            yield
        except InputError as error:
            line = self.text.count("\n", 0, position) + 1
            raise InputError(f"line {line}: {error}") from None

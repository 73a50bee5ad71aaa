"""Files that are one stream of numbers, parsed in bulk, with the line of any token on request."""

import re
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats, Integers
from .._text import quoted
from ..core.jit import kernel
from ..errors import InputError
from .source import ShareListener, no_progress

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: A text of at least this many characters is parsed by a kernel, which then saves more than it takes to load.
_COMPILE_FROM = 10_000_000
#: A text is parsed this many characters at a time, which bounds the memory and paces the progress bar.
_CHUNK_CHARACTERS = 1 << 22
_BLANK = re.compile(r"\s")
_TOKEN = re.compile(r"\S+")
_BEYOND_FLOATS = re.compile(r"[eE][-+]?\d{3}|0{300}|\d{308}")
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(251)])


class Tokens:
    """The numbers of a text, which `#` comments may interrupt."""

    def __init__(self, text: str, progress: ShareListener = no_progress, skip: int = 0) -> None:
        """Parse the text after its first `skip` characters."""
        self._text, self._skip = text, skip
        self.is_large = len(text) >= _COMPILE_FROM
        self._firsts: list[int] = []  # the index of each chunk's first token
        parts, total = [np.zeros(0)], 0
        for begin, chunk in self._chunks():
            self._firsts.append(total)
            parts.append(self._parse(begin, chunk))
            total += len(parts[-1])
            progress((begin + len(chunk)) / len(text))
        self.values: Floats = np.concatenate(parts)

    def __len__(self) -> int:
        return len(self.values)

    def _chunks(self) -> Iterator[tuple[int, str]]:
        begin = self._skip
        while begin < len(self._text):
            blank = _BLANK.search(self._text, begin + _CHUNK_CHARACTERS)
            end = blank.end() if blank else len(self._text)
            yield begin, self._text[begin:end]
            begin = end

    def _parse(self, begin: int, chunk: str) -> Floats:
        if self.is_large:
            values = np.empty(len(chunk) // 2 + 1)
            count = _compiled(_scan)(np.frombuffer(f"{chunk} ".encode(), np.uint8), _POWERS_OF_TEN, values)
            if count >= 0:
                return values[:count].copy()
        if "_" not in chunk:  # Python reads 1_0 as ten
            try:
                return np.array(chunk.split(), np.float64)
            except ValueError:
                pass
        wrong = next(token for token in _TOKEN.finditer(chunk) if not is_number(token[0]))
        hint = "; write decimals with a point" if re.fullmatch(r"-?\d+,\d+", wrong[0]) else ""
        raise InputError(
            f"line {self._line(begin + wrong.start())}: {quoted(wrong[0])} is not a number{hint}"
        )

    def _line(self, position: int) -> int:
        return self._text.count("\n", 0, position) + 1

    def error(self, index: int, cause: str) -> InputError:
        """An error that names the line of a token."""
        for first, (begin, chunk) in reversed(list(zip(self._firsts, self._chunks(), strict=True))):
            for offset, token in enumerate(_TOKEN.finditer(chunk) if first <= index else ()):
                if first + offset == index:
                    return InputError(f"line {self._line(begin + token.start())}: {cause}")
        return InputError(cause)

    def count(self, index: int, what: str, limit: int) -> int:
        """One whole number from 0 to `limit`."""
        if index >= len(self):
            raise InputError(f"the file ends before {what}")
        value = float(self.values[index])
        if not (value >= 0 and value.is_integer()):
            raise self.error(index, f"{what} must be a whole number of at least 0, not {value:.15g}")
        if value > limit:
            raise self.error(index, f"{what} is {value:,.15g}; the limit is {limit:,}")
        return int(value)

    def integers(self, indices: Integers, what: str) -> Integers:
        values = self.values[indices]
        wrong = np.flatnonzero(~(np.abs(values) < 2**53) | (values != np.floor(values)))
        if wrong.size:
            raise self.error(
                int(indices[wrong[0]]), f"{what} must be a whole number, not {values[wrong[0]]:g}"
            )
        return values.astype(np.int64)

    def logs(self, indices: Integers) -> Floats:
        """Natural logs, NaN for a negative entry, and right even for 1e-400, which no float holds."""
        values = self.values[indices]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(values)
        extreme = np.flatnonzero((np.abs(values) < sys.float_info.min) | (values == np.inf))
        if extreme.size and _BEYOND_FLOATS.search(self._text):
            wanted = indices[extreme]
            for first, (_, chunk) in zip(self._firsts, self._chunks(), strict=True):
                words = chunk.split()
                for slot in np.flatnonzero((wanted >= first) & (wanted < first + len(words))).tolist():
                    logs[extreme[slot]] = _log_of(words[wanted[slot] - first])
        return logs

    def run(self, loop: _Function) -> _Function:
        """A loop over the tokens: compiled for a large file, and as it is for a small one."""
        return cast(_Function, _compiled(loop)) if self.is_large else loop


def without_comments(text: str) -> str:
    return re.sub("#.*", "", text) if "#" in text else text


def without_dimacs_comments(text: str) -> str:
    """Without the lines that start with `c`."""
    return re.sub(r"(?m)^[ \t]*[cC].*", "", text) if "c" in text or "C" in text else text


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word


def _log_of(word: str) -> float:
    try:
        return float(Decimal(word).ln())
    except InvalidOperation:
        return np.nan


@cache
def _compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    return kernel(loop)


def _scan(text: NDArray[np.uint8], powers: Floats, values: Floats) -> int:
    """Parse ordinary decimals to within two roundings. Return their count, or -1 at anything else."""
    at = count = 0
    while at < len(text):
        if text[at] == 32 or 9 <= text[at] <= 13:
            at += 1
            continue
        sign = -1.0 if text[at] == 45 else 1.0
        at += text[at] == 45 or text[at] == 43
        mantissa = digits = exponent = points = 0
        while 48 <= text[at] <= 57 or text[at] == 46:
            if text[at] == 46:
                points += 1
            elif mantissa < 10**17:
                mantissa, digits, exponent = 10 * mantissa + text[at] - 48, digits + 1, exponent - points
            else:
                exponent += 1 - points
            at += 1
        if text[at] == 101 or text[at] == 69:
            direction = -1 if text[at + 1] == 45 else 1
            at += 2 if text[at + 1] == 45 or text[at + 1] == 43 else 1
            written, first = 0, at
            while 48 <= text[at] <= 57 and written < 1000:
                written = 10 * written + text[at] - 48
                at += 1
            if at == first:
                return -1
            exponent += direction * written
        if digits == 0 or points > 1 or abs(exponent) >= len(powers) or text[at] > 32:
            return -1
        values[count] = sign * (
            mantissa * powers[exponent] if exponent >= 0 else mantissa / powers[-exponent]
        )
        count += 1
    return count

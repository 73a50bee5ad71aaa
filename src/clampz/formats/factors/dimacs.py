"""DIMACS CNF, with the literal weights of the model counting competition: `c p weight -3 0.25 0`.

A literal with no weight weighs 1, unless its negation weighs w <= 1; then it weighs 1 - w. The variables are
labelled from 1, and state 1 is true. miniC2D's line `c weights` and Arjun's `c MUST MULTIPLY BY` count too.
"""

import decimal
import itertools
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import TextIO

import numpy as np

from ..._arrays import Floats, Integers, owners_of, positions_of, starts_of
from ..._text import quoted
from ...errors import InputError
from ...models import Model, Tables
from ...models.base import FREE
from ...models.floor import refuse_floor
from ...models.formula import DECIMALS, LARGEST_DECIMAL_LOG, Formula
from .. import notes
from ..source import MAX_UNLISTED, ShareListener
from ..tokens import Tokens
from .plain_tables import LARGEST_FLOAT_LOG

MEANING = "clauses, so Z is the number of solutions, each weighted by the product of its literals' weights"
_FLAGS = re.MULTILINE | re.IGNORECASE
PROGRAM_LINE = re.compile(r"^[ \t]*p[ \t]+[pw]*cnf\b(.*)", _FLAGS)
_NOT_CLAUSES = re.compile(r"^[ \t]*p[ \t].*|(?<!\S)c.*|#.*", _FLAGS)
#: SATLIB's files end with a per cent sign and a 0.
_END = re.compile(r"^[ \t]*+%\s*+0?\s*+\Z", _FLAGS)
_COMMENT = r"^[ \t]*+c[ \t]++"
#: After a weight, a remark may follow a closing 0 or a comment's mark.
_LINE_END = r"(?:\s++(?:0(?!\S)|c\b|#|//).*|\s*+)"
_WEIGHT = re.compile(rf"{_COMMENT}p[ \t]++weight\b(.*)", _FLAGS)
_ALL_WEIGHTS = re.compile(rf"{_COMMENT}weights:?((?:[ \t]++[-+]?[.\d]\S*+)++)", _FLAGS)
_MULTIPLIER = re.compile(rf"{_COMMENT}must[ \t]++multiply[ \t]++by(.*)", _FLAGS)
_SHOWN = re.compile(
    rf"{_COMMENT}(?:p[ \t]++(?:opt)?show\b|ind(?=[ \t]++\d))((?:[ \t]++\d{{1,18}})*+)", _FLAGS
)
_PROJECTED = "projected counting is not supported"
_WEIGHT_FORM = "write each weight as `c p weight LITERAL WEIGHT 0`"
_REFUSED = {
    r"p[ \t]+(pw?|wp)cnf\b|vp[ \t]": _PROJECTED,
    r"p[ \t]+wcnf\b": f"weighted clauses (wcnf) are not supported; for weighted literals, {_WEIGHT_FORM}",
    r"w[ \t]": f"programs disagree on such weights; {_WEIGHT_FORM}",
    r"x[ \t]*-?\d": "XOR clauses are not supported",
    r"[ae][ \t]+\d": "quantifiers (QDIMACS) are not supported",
}
_Fraction = tuple[Decimal, Decimal]


def parse(text: str, progress: ShareListener) -> Formula:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # or else a line of weights would pass for a comment
    for pattern, cause in _REFUSED.items():
        if found := re.search(rf"^[ \t]*({pattern})", text, _FLAGS):
            raise _error(found, cause)
    count, declared = _header(text)
    _check_not_projected(text, count)
    tokens = Tokens(_END.sub("", _NOT_CLAUSES.sub("", text)), progress)
    numbers = tokens.integers(np.arange(len(tokens)), "a literal")
    if (wrong := np.flatnonzero(np.abs(numbers) > count)).size:
        raise tokens.error(
            int(wrong[0]), f"there is no variable {abs(numbers[wrong[0]])}; the `p` line declares {count:,}"
        )
    ends = np.flatnonzero(numbers == 0)
    if len(numbers) and numbers[-1]:  # the last 0 is often left out
        ends = np.append(ends, len(numbers))
    sizes = np.diff(ends, prepend=-1) - 1
    if len(sizes) < declared:
        raise InputError(
            f"it ends after {len(sizes):,} of the {declared:,} clauses that its `p` line declares; "
            "each clause ends with 0"
        )
    if len(sizes) > declared and not sizes.all():
        raise tokens.error(
            int(ends[sizes.argmin()]), "a 0 ends no clause, and the `p` line has no room for it"
        )
    numbers, multiplier = numbers[numbers != 0], _multiplier(text)
    if not multiplier:  # an empty clause says the same
        sizes, multiplier = np.append(sizes, 0), Decimal(1)
    return Formula._of(_log_weights(text, count), sizes, 2 * np.abs(numbers) - 2 + (numbers > 0), multiplier)


def _error(found: re.Match[str], cause: str) -> InputError:
    line = found.string.count("\n", 0, found.start()) + 1
    return InputError(f"line {line}: {cause}")


def _header(text: str) -> tuple[int, int]:
    lines = list(itertools.islice(re.finditer(r"^[ \t]*p[ \t].*", text, _FLAGS), 2))
    if not lines:
        raise InputError("it has no line `p cnf VARIABLES CLAUSES`")
    if len(lines) > 1:
        raise _error(lines[1], "there is a second `p` line")
    counts = re.fullmatch(r"\s*p\s+cnf\s+(\d{1,18})\s+(\d{1,18})\s*(\s[c#].*)?", lines[0][0], _FLAGS)
    if counts is None:
        raise _error(lines[0], f"expected `p cnf VARIABLES CLAUSES`, not {quoted(lines[0][0])}")
    if int(counts[1]) > MAX_UNLISTED:
        raise _error(lines[0], f"it declares {int(counts[1]):,} variables; the limit is {MAX_UNLISTED:,}")
    return int(counts[1]), int(counts[2])


def _check_not_projected(text: str, count: int) -> None:
    """Arjun's `optshow` lists a larger set than `show` over which the count is the same."""
    lines = list(_SHOWN.finditer(text))
    if lines and not {int(word) for line in lines for word in line[1].split()} >= set(range(1, count + 1)):
        raise _error(lines[0], f"{_PROJECTED}; delete such lines to count over all the variables")


def as_number(text: str) -> Decimal | None:
    """A finite decimal with all its digits, or None if the text is not one."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return None
    return number if number.is_finite() and abs(number.adjusted()) < LARGEST_DECIMAL_LOG / 3 else None


def _fraction(line: re.Match[str], text: str, what: str) -> _Fraction:
    above, is_divided, below = text.partition("/")
    numerator, denominator = as_number(above), as_number(below if is_divided else "1")
    if numerator is None or denominator is None or denominator <= 0:
        raise _error(line, f"{what} is {quoted(text)}, which is not a number")
    if numerator < 0:
        raise _error(line, f"{what} is negative")
    return numerator, denominator


def _listed_weights(text: str, count: int) -> Iterator[tuple[re.Match[str], int, str]]:
    """Each weight as it is spelt, with its line and its literal."""
    for line in _WEIGHT.finditer(text):
        words = re.fullmatch(rf"\s*+([-+]?\d{{1,18}})\s++([^\s,]++){_LINE_END}", line[1])
        if words is None:
            raise _error(line, f"{quoted(line[1].strip())} is not a literal and a number; {_WEIGHT_FORM}")
        yield line, int(words[1]), words[2]
    for line in _ALL_WEIGHTS.finditer(text):
        listed = [word.rstrip(",") for word in line[1].split()]
        if listed[2 * count :] not in ([], ["0"]) or len(listed) < 2 * count:
            raise _error(
                line, f"`c weights` must list {2 * count:,} numbers, for the literals 1, -1, 2, -2, ..."
            )
        for at, word in enumerate(listed[: 2 * count]):
            yield line, (at // 2 + 1) * (-1 if at % 2 else 1), word


def _log_weights(text: str, count: int) -> Floats:
    given: dict[int, _Fraction] = {}
    for line, literal, spelt in _listed_weights(text, count):
        if not 0 < abs(literal) <= count:
            raise _error(line, f"there is no variable {abs(literal)}; the `p` line declares {count:,}")
        weight = _fraction(line, spelt, f"the weight of {literal}")
        if DECIMALS.divide(*given.setdefault(literal, weight)) != DECIMALS.divide(*weight):
            raise _error(line, f"the literal {literal} has two different weights")
    log_weights = np.zeros(2 * count)
    for literal, (numerator, denominator) in given.items():
        place = 2 * abs(literal) - 2 + (literal > 0)
        log_weights[place] = DECIMALS.ln(DECIMALS.divide(numerator, denominator))
        if -literal not in given:
            if numerator > denominator:
                raise InputError(
                    f"the literal {literal} weighs more than 1, so {-literal} needs a weight too"
                )
            rest = DECIMALS.subtract(denominator, numerator)  # before any rounding, for a weight near 1
            log_weights[place ^ 1] = DECIMALS.ln(DECIMALS.divide(rest, denominator))
    return log_weights


def _multiplier(text: str) -> Decimal:
    """What a preprocessor took out of the count. Arjun writes it as 96, 2**5, 0.75 or 3/4."""
    if not (lines := list(itertools.islice(_MULTIPLIER.finditer(text), 2))):
        return Decimal(1)
    if len(lines) > 1:
        raise _error(lines[1], "there is a second multiplier; give their product on one line")
    if (
        words := re.fullmatch(rf"[\s:]*+(?:2(?:\*\*|\^)(\d{{1,7}})|([^\s,]++)){_LINE_END}", lines[0][1])
    ) is None:
        raise _error(lines[0], f"the multiplier is {quoted(lines[0][1].strip())}, which is not a number")
    if words[1]:
        return decimal.Context(prec=int(words[1]) + 1, Emax=decimal.MAX_EMAX).power(2, int(words[1]))
    numerator, denominator = _fraction(lines[0], words[2], "the multiplier")
    return numerator if denominator == 1 else DECIMALS.divide(numerator, denominator)


def write(model: Model, stream: TextIO) -> None:
    """Evidence becomes clauses of one literal."""
    refuse_floor(model, "the cnf format")
    formula = model if isinstance(model, Formula) else _as_formula(model)
    count, observed = len(model.cardinalities), np.flatnonzero(model.evidence != FREE)
    literals = np.concatenate([formula._literals, 2 * observed + model.evidence[observed]])
    starts = np.concatenate([formula._starts, len(formula._literals) + 1 + np.arange(len(observed))])
    pairs = formula._log_weights.reshape(-1, 2)
    if (np.isfinite(pairs) & (np.abs(pairs) > LARGEST_DECIMAL_LOG)).any():
        raise InputError(
            "a weight is beyond the numbers that this format holds; a .LG or .npz file holds logs"
        )
    stream.write(f"p cnf {count} {len(starts) - 1}\nc t {'wmc' if pairs.any() else 'mc'}\n")
    stream.write(notes.to_line("c", notes.names_of(model, range(1, count + 1))))
    if formula._multiplier != 1:
        stream.write(f"c MUST MULTIPLY BY {formula._multiplier} 0\n")
    for variable, (false, true) in enumerate(pairs.tolist() if pairs.any() else (), 1):
        for literal, log_weight in ((variable, true), (-variable, false)):
            weight = (
                math.exp(log_weight)
                if abs(log_weight) < LARGEST_FLOAT_LOG
                else DECIMALS.exp(Decimal(log_weight))
            )
            stream.write(f"c p weight {literal} {weight} 0\n")
    words = list(map(str, ((literals // 2 + 1) * (2 * (literals % 2) - 1)).tolist()))
    for begin, end in itertools.pairwise(starts.tolist()):
        stream.write(" ".join([*words[begin:end], "0\n"]))


def _as_formula(model: Model) -> Formula:
    """Each zero of a table is a clause, and any constant joins the first variable's weights."""
    count, tables = len(model.cardinalities), model.tables
    if (model.cardinalities != 2).any():
        raise InputError("the cnf format holds only variables of two states; write .uai or .npz")
    factors, is_unary = owners_of(tables.starts), tables.arities == 1
    log_weights, unary = np.zeros((count, 2)), np.flatnonzero(is_unary)
    entries = tables.values[positions_of(tables.starts, unary)].reshape(-1, 2)
    np.add.at(log_weights, tables.scopes[tables.scope_starts[unary]], entries)
    is_zero = tables.values == -np.inf
    tops = np.maximum.reduceat(tables.values, tables.starts[:-1])
    if (soft := factors[~is_zero & ~is_unary[factors] & (tables.values != tops[factors])]).size:
        raise InputError(
            f"the cnf format holds only hard constraints and weights on single variables, but factor "
            f"{soft[0]} weighs the states of several; write .uai or .npz"
        )
    constant = math.fsum([tables.offset, *tops[~is_unary & (tops > -np.inf)]])
    if constant and not count:
        raise InputError("the cnf format has no place for a constant without a variable; write .uai or .npz")
    log_weights[:1] += constant
    return Formula._of(log_weights.ravel(), *_clauses(tables, np.flatnonzero(is_zero & ~is_unary[factors])))


def _clauses(tables: Tables, entries: Integers) -> tuple[Integers, Integers]:
    """The sizes and literals of the clauses that forbid these entries."""
    factors = np.searchsorted(tables.starts, entries, "right") - 1
    sizes, slots = tables.arities[factors], positions_of(tables.scope_starts, factors)
    owners = owners_of(starts_of(sizes))
    places = tables.scope_starts[factors + 1][owners] - 1 - slots
    return sizes, 2 * tables.scopes[slots] + 1 - (entries - tables.starts[factors])[owners] // (
        1 << places
    ) % 2

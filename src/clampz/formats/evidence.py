"""Evidence files: UAI's form, by index, or two columns of label and state."""

import itertools
import re

from .._text import quoted
from ..errors import InputError
from ..models import Model
from .couplings.edge_weights import is_weight, plain_number
from .delimited import Row, Sheet, cells_of, composed, places_of
from .tokens import without_comments, without_dimacs_comments

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_LABEL_NAMES = ("label", "variable", "node", "name", "id")
_SAMPLE_NAMES = re.compile(r"(sample|case|scenario|run|trial|patient|instance|observation)([ _]?id)?$")
_STATE_NAMES = ("state", "value")


def apply(model: Model, text: str, suffix: str) -> Model:
    """Whole numbers between blanks may be either form, and the suffix or their count tells which."""
    plain = without_comments(text)
    if suffix == ".evid" or not any(isinstance(label, str) for label in model.labels):
        plain = without_dimacs_comments(plain)
    lines = [words for line in plain.split("\n") if (words := line.split())]
    has_lost_rows = not lines and plain != without_comments(text)  # they may be labels that start with c
    are_numbers = all(_INTEGER.fullmatch(word) for words in lines for word in words)
    if suffix in (".csv", ".tsv") or has_lost_rows or not are_numbers:
        return _by_label(model, text)
    numbers = [int(word) for words in lines for word in words]
    if _holds_samples(lines, numbers):
        raise InputError(f"it holds {numbers[0]} samples of evidence; give one at a time")
    pairs = _uai_pairs(numbers)
    may_be_columns = suffix != ".evid" and bool(lines) and all(len(words) == 2 for words in lines)
    if pairs is None:
        if may_be_columns:
            return _by_label(model, text)
        raise InputError(
            f"UAI evidence is a count k and then k pairs, but {len(numbers) - 1} numbers follow the "
            f"count {numbers[0]}; the file is damaged or holds several samples"
        )
    if may_be_columns and (len(lines) > 1 or not _is_numbered_as_uai(model)):
        raise InputError(
            "it can be read as UAI evidence or as columns of label and state; end its name in .evid or .csv"
        )
    states: dict[int, int] = {}
    for variable, state in zip(pairs[::2], pairs[1::2], strict=True):
        if states.setdefault(variable, state) != state:
            raise InputError(f"the evidence gives variable {variable} both {states[variable]} and {state}")
    return model.clamp(states)


def _is_numbered_as_uai(model: Model) -> bool:
    return model.labels == range(len(model.labels))


def _holds_samples(lines: list[list[str]], numbers: list[int]) -> bool:
    """Whether a lone count is followed by that many samples, each starting a line."""
    if not lines or len(lines[0]) > 1 or not 2 <= numbers[0] < len(lines):
        return False
    starts, at = set(itertools.accumulate(map(len, lines))), 1
    for _ in range(numbers[0]):
        if at not in starts or at >= len(numbers) or numbers[at] < 0:
            return False
        at += 1 + 2 * numbers[at]
    return at == len(numbers)


def _uai_pairs(numbers: list[int]) -> list[int] | None:
    """The form of 2014 onwards, or the older one that opens with a count of samples."""
    if not numbers or len(numbers) == 1 + 2 * numbers[0]:
        return numbers[1:]
    if len(numbers) > 1 and numbers[0] == 1 and len(numbers) == 2 + 2 * numbers[1]:
        return numbers[2:]
    return None


def _by_label(model: Model, text: str) -> Model:
    sheet = Sheet(text)
    index = places_of(model.labels)
    scores = sheet.scores(lambda cells: len(cells) > 1 and 1 + any(cell in index for cell in cells[:-1]))
    separator = max(scores, key=scores.__getitem__)
    rows = list(sheet.rows(separator))
    for line, comment in sheet.comments:
        if (cells := cells_of(comment, separator)) and composed(cells[0]) in index:
            if len(cells) != 2 or composed(cells[0].lstrip("#%/ ")) in index:
                raise InputError(
                    f"line {line} may be a comment or evidence on {quoted(cells[0])}; quote the label"
                )
            rows.append((line, cells))
    states: dict[int, int] = {}
    names = model.state_names
    for line, cells in _without_header(model, sorted(rows)):
        try:
            if len(cells) < 2 or any(cells[2:]):
                raise InputError(f"expected a label and a state, not {quoted(' '.join(cells))}")
            if (variable := model._indices.get(cells[0], index.get(composed(cells[0])))) is None:
                raise InputError(f"no variable has the label {quoted(cells[0])}")
            state = _state(model, variable, places_of(names[variable]), cells[1])
            if states.setdefault(variable, state) != state:
                raise InputError(f"variable {quoted(cells[0])} is observed in two states")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    return model.clamp(states)


def _state(model: Model, variable: int, names: dict[str, int], cell: str) -> int:
    """A spreadsheet may write the state 1 as 1.0, 1,00 or 1E+00."""
    if cell not in names and is_weight(cell) and (number := float(plain_number(cell))).is_integer():
        cell = str(int(number))
    return names[composed(cell)] if composed(cell) in names else model._state_of(variable, cell)


def _check_one_sample(names: list[str], used: tuple[int, int], rows: list[Row]) -> None:
    """Other columns are ignored, unless they number the samples or hold the states of another one."""
    for column, name in enumerate(names):
        cells = {row[column] for _, row in rows if len(row) > column} - {""}
        numbers_samples = _SAMPLE_NAMES.match(name) and len(cells) > 1
        if column not in used and (numbers_samples or (cells and name.startswith(names[used[1]]))):
            raise InputError(
                f"its column {quoted(name)} shows several samples of evidence; give one at a time"
            )


def _without_header(model: Model, rows: list[Row]) -> list[Row]:
    """Skip opening rows that name neither a variable nor a state, and take the columns that they name."""
    states = {str(name) for names in set(model._state_names or ()) for name in names}
    for at, (_, cells) in enumerate(rows):
        if len(cells) > 1 and (cells[1] in states or is_weight(cells[1])):
            return rows[at:]
        names = [cell.lower() for cell in cells]
        state = next((column for column, name in enumerate(names) if name in _STATE_NAMES), None)
        others = [column for column, name in enumerate(names) if name and column != state]
        if state is not None and others:
            label = next((column for column in others if names[column] in _LABEL_NAMES), others[0])
            _check_one_sample(names, (label, state), rows[at + 1 :])
            return [
                (line, [row[label], row[state]] if len(row) > max(label, state) else row[:1])
                for line, row in rows[at + 1 :]
            ]
        if cells[0] in model._indices:
            return rows[at:]
    return rows

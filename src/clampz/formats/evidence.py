"""Evidence files: UAI's form, by index, or two columns of label and state."""

import re
from collections.abc import Hashable

from .._text import quoted
from ..errors import InputError
from ..models import Model
from .delimited import Row, Sheet
from .tokens import is_number, without_comments

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


def apply(model: Model, text: str, suffix: str) -> Model:
    """Whole numbers between blanks may be either form, and the suffix or their count tells which."""
    lines = [words for line in without_comments(text).split("\n") if (words := line.split())]
    if suffix in (".csv", ".tsv") or not all(_INTEGER.fullmatch(word) for words in lines for word in words):
        return _by_label(model, text)
    numbers = [int(word) for words in lines for word in words]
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


def _uai_pairs(numbers: list[int]) -> list[int] | None:
    """The form of 2014 onwards, or the older one that opens with a count of samples."""
    if not numbers or len(numbers) == 1 + 2 * numbers[0]:
        return numbers[1:]
    if len(numbers) > 1 and numbers[0] == 1 and len(numbers) == 2 + 2 * numbers[1]:
        return numbers[2:]
    return None


def _by_label(model: Model, text: str) -> Model:
    sheet = Sheet(text)
    scores = sheet.scores(lambda cells: (len(cells) > 1) + (len(cells) > 1 and cells[0] in model._indices))
    separator = max(scores, key=scores.__getitem__)
    for line, comment in sheet.comments:
        if (label := comment.partition(separator)[0]) in model._indices:
            raise InputError(f"line {line} may be a comment or evidence on {quoted(label)}; quote the label")
    states: dict[int, int] = {}
    for line, cells in _after_header(model, list(sheet.rows(separator))):
        try:
            if len(cells) < 2 or any(cells[2:]):
                raise InputError(f"expected a label and a state, not {quoted(' '.join(cells))}")
            variable = model._index_of(cells[0])
            state = model._state_of(variable, _state_name(model, variable, cells[1]))
            if states.setdefault(variable, state) != state:
                raise InputError(f"variable {quoted(cells[0])} is observed in two states")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    return model.clamp(states)


def _state_name(model: Model, variable: int, cell: str) -> Hashable:
    """A spreadsheet may write the state 1 as 1.0 or 1,00."""
    whole = re.fullmatch(r"([-+]?\d+)[.,]0+", cell)
    return whole[1] if whole and cell not in map(str, model.state_names[variable]) else cell


def _after_header(model: Model, rows: list[Row]) -> list[Row]:
    """Skip titles and a header: opening rows that name neither a variable nor a state."""
    names = {str(name) for row in set(model._state_names or ()) for name in row}
    for at, (_, cells) in enumerate(rows):
        gives_state = len(cells) > 1 and (cells[1] in names or is_number(cells[1]))
        is_header = len(cells) > 1 and cells[1].lower() in ("state", "value") and not gives_state
        if gives_state or (cells[0] in model._indices and not is_header):
            first_has_index = at > 0 and len(rows[at - 1][1]) == 3 and not rows[at - 1][1][0]
            return [(line, row[1:]) for line, row in rows[at:]] if first_has_index else rows[at:]
    return [] if rows and [cell.lower() for cell in rows[-1][1][1:]] in (["state"], ["value"]) else rows

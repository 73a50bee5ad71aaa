"""Query files, which name the variables of marginal MAP: UAI's form, by index, or a list of labels."""

import re
from collections.abc import Hashable

from .._text import quoted
from ..errors import InputError
from ..models import Model
from ..models.checks import variable_range
from .delimited import Sheet, composed, places_of
from .source import FilePath, naming, read_text, suffixes
from .tokens import without_comments

_INDEX = re.compile(r"[0-9]{1,18}")
_HEADINGS = ("label", "variable", "node", "name", "id", "query")


def read_query(path: FilePath, model: Model, encoding: str | None = None) -> list[Hashable]:
    """The labels that the file names, in its order."""
    with naming(path):
        variables = _variables(read_text(path, encoding), suffixes(path)[0], model)
        seen: set[int] = set()
        for variable in variables:
            if variable in seen:
                raise InputError(f"it names {quoted(str(model.labels[variable]))} twice")
            seen.add(variable)
        return [model.labels[variable] for variable in variables]


def _variables(text: str, suffix: str, model: Model) -> list[int]:
    """Whole numbers are UAI's form, unless the suffix or their standing in one column says otherwise."""
    lines = [words for line in without_comments(text).split("\n") if (words := line.split())]
    words = [word for line in lines for word in line]
    if suffix in (".csv", ".tsv") or not words or not all(map(_INDEX.fullmatch, words)):
        return _by_label(text, model)
    count, *indices = map(int, words)
    if suffix != ".query" and len(lines) == len(words):
        if count != len(indices):
            return _by_label(text, model)
        raise InputError(
            "it can be read as a UAI query or as a list of labels; end its name in .query or .csv"
        )
    if count != len(indices):
        raise InputError(
            f"a UAI query is a count and then so many indices, but {len(indices)} follow {count}"
        )
    if max(indices, default=-1) >= len(model.labels):
        raise InputError(f"there is no variable {max(indices)}: {variable_range(len(model.labels))}")
    return indices


def _by_label(text: str, model: Model) -> list[int]:
    sheet = Sheet(text)
    index = places_of(model.labels)
    for line, comment in sheet.comments:
        if composed(comment) in index:
            raise InputError(f"line {line} may be a comment or the label {quoted(comment)}; quote the label")
    scores = sheet.scores(lambda cells: all(composed(cell) in index for cell in cells if cell))
    cells = [
        (line, cell) for line, row in sheet.rows(max(scores, key=scores.__getitem__)) for cell in row if cell
    ]
    if cells and composed(cells[0][1]) not in index and cells[0][1].lower().removesuffix("s") in _HEADINGS:
        del cells[0]
    if not cells:
        raise InputError("it names no variables")
    for line, cell in cells:
        if composed(cell) not in index:
            raise InputError(f"line {line}: no variable has the label {quoted(cell)}")
    return [index[composed(cell)] for _, cell in cells]

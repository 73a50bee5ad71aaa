"""What a format has no place for, kept on one comment line: `# clampz: {"labels": [...]}`.

Other programs skip the line and see the same distribution, with log Z less any `offset` noted.
"""

import json
import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..models import FactorGraph, IsingModel, Model
from ..models.checks import as_integers, as_weights

Notes = dict[str, Any]
_MARK = "clampz: "
_LINE = re.compile(r"^[#%c] clampz: (\{.*(?:\n%\+.*)*)", re.MULTILINE)
#: A line has at most this many characters, since NIST's Matrix Market reader hangs on more than 1,024.
_SHORT_LINE = 1000


def names_of(model: Model, labels: Sequence[Hashable], states: tuple[int, int] | None = None) -> Notes:
    """The model's names, where they are not the `labels` and `states` that the file implies.

    A file of tables implies no `states`, but numbers them from 0, spin -1 first.
    """
    notes: Notes = {} if _same(model.labels, labels) else {"labels": list(model.labels)}
    rows = set(model.state_names if states else model._state_names or ())
    if all(_same(row, states or range(len(row))) for row in rows):
        return notes
    if len(rows) == 1:
        return notes | {"shared_state_names": list(rows.pop())}
    return notes | {"state_names": [list(row) for row in model.state_names]}


def structure_of(model: Model) -> Notes:
    """What a file of tables needs beyond them: a network's directions, and a bound on the total cost."""
    notes: Notes = {} if model._children is None else {"children": model._children.tolist()}
    return notes if model._floor == -math.inf else notes | {"floor": model._floor}


def _same(names: Sequence[Hashable], implied: Sequence[Hashable]) -> bool:
    return list(names) == list(implied) and not any(isinstance(name, bool | float) for name in names)


def integer_ids(labels: Sequence[Hashable]) -> Sequence[int]:
    """The labels, if a reader that sorts whole-number ids gives them back, or else the indices."""
    ids = [label for label in labels if type(label) is int and 0 <= label < 10**15]
    return ids if len(ids) == len(labels) and ids == sorted(ids) else range(len(labels))


def notes_json(notes: Notes) -> str:
    def plain(name: object) -> object:
        if isinstance(name, np.number | np.bool_):
            return name.item()
        raise InputError(f"the name {name!r} cannot be saved; a file holds text, numbers and tuples of them")

    return json.dumps(notes, default=plain)


def to_line(comment: str, notes: Notes) -> str:
    # A spreadsheet splits this line too, and must find no formula at the start of a cell.
    text = re.sub(r"(?<=[,;])[-+=@]", lambda sign: f"\\u{ord(sign[0]):04x}", notes_json(notes))
    return f"{comment} {_MARK}{text}\n" if notes else ""


def to_short_lines(comment: str, notes: Notes) -> str:
    """Continued on lines that open with the comment's mark and a plus."""
    return f"\n{comment}+".join(re.findall(rf".{{1,{_SHORT_LINE}}}\n?", to_line(comment, notes)))


def from_json(text: str | bytes) -> Notes:
    try:
        notes = json.loads(text)
    except (ValueError, RecursionError):
        notes = None
    if not isinstance(notes, dict):
        raise InputError("its clampz note is damaged")
    return notes


def find(text: str) -> Notes:
    line = _LINE.search(text) if _MARK in text else None
    return from_json(line[1].replace("\n%+", "").rstrip(",;\t ")) if line else {}


def restore(model: Model, notes: Notes) -> Model:
    """Give a model that was just read all that was noted."""
    if notes.keys() & {"labels", "state_names", "shared_state_names"}:
        try:
            given = {key: _tuples(value) for key, value in notes.items()}
            if "shared_state_names" in given:
                given["state_names"] = [given["shared_state_names"]] * len(model.labels)
            model._name(given.get("labels", model.labels), given.get("state_names", model._state_names))
        except (TypeError, RecursionError):
            raise InputError("the names in its clampz note are damaged") from None
    if "children" in notes and isinstance(model, FactorGraph):
        model = model._directed(as_integers("the directions in its clampz note", notes["children"]).ravel())
    if "floor" in notes and isinstance(model, FactorGraph):
        model = model._with(_floor=float(as_weights("the floor in its clampz note", notes["floor"], 0)))
    if "offset" in notes and isinstance(model, IsingModel):
        offset = model.offset + float(as_weights("the offset in its clampz note", notes["offset"], 0))
        return model._with(offset=offset)
    return model


def offset_note(offset: float, scale: float) -> Notes:
    """A note of the constant, unless it is only the rounding error of sums of size `scale`."""
    return {"offset": offset} if abs(offset) > 4 * math.ulp(scale) else {}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value

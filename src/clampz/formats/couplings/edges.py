"""Edge lists: CSV and its kin, Gset, Ising instances, and dimod's COO text.

Where every id is a plain whole number, variables are in numerical order and their labels are
integers. Otherwise labels are the text as written, in order of first appearance.
"""

import csv
import itertools
import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import TextIO

import numpy as np

from ..._arrays import Floats
from ..._text import cell_text, quoted
from ...errors import InputError, InputWarning
from ...models import IsingModel
from .. import notes
from ..delimited import Sheet, composed
from ..source import MAX_UNLISTED, ShareListener
from .coding import Coding, Entries
from .edge_rows import EdgeRows, find_rows

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_TRAILING_MARKS = re.compile(r"(?<=[^\W_])[\W_]+$")
_VARTYPE = re.compile(r"^[ \t]*#.*?vartype *[:=] *(\w+)", re.MULTILINE)


def stated_coding(text: str, noted: notes.Notes) -> Coding:
    """What our own note or dimod's header says about the numbers."""
    if vartype := _VARTYPE.search(text) if "vartype" in text and "weights" not in noted else None:
        return Coding("energy", vartype[1].lower())
    return Coding(noted.get("weights"), noted.get("states"))


def parse(sheet: Sheet, progress: ShareListener, *, may_be_empty: bool = False) -> Entries:
    rows = find_rows(sheet, progress)
    if not (rows.lines or rows.sizes or may_be_empty):
        raise InputError("it has no rows of two labels and a weight")
    ends = list(itertools.chain.from_iterable(zip(rows.sources, rows.targets, strict=True)))
    ids = list(dict.fromkeys(ends))
    labels: Sequence[Hashable]
    if all(map(_INTEGER.fullmatch, ids)):
        ids.sort(key=int)
        labels = list(map(int, ids))
        index = {name: at for at, name in enumerate(ids)}
    else:
        _check_one_spelling(rows)
        labels, index = _by_appearance(ids)
    pairs = np.fromiter(map(index.__getitem__, ends), np.int64, len(ends)).reshape(-1, 2)
    entries = Entries(labels, pairs, rows.weights)
    return entries if rows.sizes is None else _with_declared_variables(entries, *rows.sizes)


def _by_appearance(ids: list[str]) -> tuple[list[str], dict[str, int]]:
    """An accented letter is the same whether it is stored as one character or as two."""
    places: dict[str, tuple[int, str]] = {}
    index = {name: places.setdefault(composed(name), (len(places), name))[0] for name in ids}
    return [name for _, name in places.values()], index


def warn_of_look_alikes(labels: Sequence[Hashable]) -> None:
    if not labels or not isinstance(labels[0], str):
        return
    first: dict[str, str] = {}
    alike = [
        (earlier, label)
        for label in map(str, labels)
        if (earlier := first.setdefault(_TRAILING_MARKS.sub("", composed(label).casefold()), label)) != label
    ]
    if alike:
        shown = ", ".join(f"{quoted(one)} and {quoted(other)}" for one, other in alike[:3])
        more = f", and {len(alike) - 3:,} more" if len(alike) > 3 else ""
        message = f"labels that differ only in case or a trailing mark are separate variables: {shown}{more}"
        warnings.warn(message, InputWarning, stacklevel=2)


def _check_one_spelling(rows: EdgeRows) -> None:
    """A data frame that holds one column as floats writes the same id as 1 and as 1.0."""
    for floats, others in ((rows.sources, rows.targets), (rows.targets, rows.sources)):
        if all(name.endswith(".0") for name in floats) and all(map(str.isdigit, others)):
            for name in sorted({name[:-2] for name in floats}.intersection(others))[:1]:
                raise InputError(
                    f"the labels {name} and {name}.0 may be one variable or two; write ids alike"
                )


def _with_declared_variables(entries: Entries, count: int, edge_count: int | None) -> Entries:
    """Apply a first line `n m` or `n`, which adds the variables that no row names."""
    labels, pairs, values = entries
    if count - len(labels) > MAX_UNLISTED:
        raise InputError(
            f"its first line declares {count:,} variables; "
            f"the limit is {MAX_UNLISTED:,} beyond those in its rows"
        )
    if edge_count not in (None, len(pairs), np.count_nonzero(pairs[:, 0] != pairs[:, 1])):
        raise InputError(
            f"its first line, `{count} {edge_count}`, counts variables and edges, "
            f"but the number of rows after it is {len(pairs):,}"
        )
    ids = [label for label in labels if isinstance(label, int)]
    for first in (1, 0):
        if len(ids) == len(labels) and all(first <= end < first + count for end in ids[:1] + ids[-1:]):
            return Entries(range(first, first + count), np.array(ids, np.int64)[pairs] - first, values)
    if len(labels) > count:
        raise InputError(f"its first line declares {count:,} variables, but its rows name {len(labels):,}")
    taken = set(labels)
    unnamed = (name for number in itertools.count(1) if (name := f"unnamed {number}") not in taken)
    return Entries([*labels, *itertools.islice(unnamed, count - len(labels))], pairs, values)


def edge_lines(
    ids: Sequence[Hashable], model: IsingModel, linear: Floats, quadratic: Floats
) -> Iterator[tuple[Hashable, Hashable, float]]:
    """A diagonal row for every variable, which keeps isolated ones and the order, then the edges."""
    yield from zip(ids, ids, linear.tolist(), strict=True)
    for first, second, weight in zip(*model.edges.T.tolist(), quadratic.tolist(), strict=True):
        yield ids[first], ids[second], weight


def write(model: IsingModel, stream: TextIO, separator: str) -> None:
    ids = _ids(model.labels)
    noted = {"weights": "score", "states": "spin"} | notes.offset_note(model.offset, 0.0)
    stream.write(notes.to_line("#", noted | notes.names_of(model, ids, (-1, 1))))
    stream.write(separator.join(["source", "target", "weight"]) + "\n")
    writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(edge_lines(ids, model, model.fields, model.couplings))


def _ids(labels: Sequence[Hashable]) -> Sequence[Hashable]:
    """Ids that read back as they are, in order: the labels' text where that serves."""
    texts = list(map(cell_text, labels))
    are_tidy = all(
        text and text.isprintable() and text == text.strip() and len(text) < 1000 for text in texts
    )
    if are_tidy and len(set(map(composed, texts))) == len(texts) and not all(map(_INTEGER.fullmatch, texts)):
        return texts
    return notes.integer_ids(labels)


def write_coo(model: IsingModel, stream: TextIO) -> None:
    ids = notes.integer_ids(model.labels)
    noted = notes.offset_note(model.offset, 0.0) | notes.names_of(model, ids, (-1, 1))
    # dimod looks for the word in every comment.
    stream.write("# vartype=SPIN\n" + notes.to_line("#", noted).replace("vartype", "v\\u0061rtype"))
    for first, second, energy in edge_lines(ids, model, 0.0 - model.fields, 0.0 - model.couplings):
        stream.write(f"{first} {second} {plain_decimal(energy)}\n")


def plain_decimal(value: float) -> str:
    """Every digit and no exponent, which dimod and pgmpy misread in silence."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text

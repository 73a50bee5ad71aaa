"""Our own format for large models: NumPy arrays in a zip file, with no pickle.

`header` is JSON, as bytes: the version, the kind of model and any names. The other arrays are the
model's own, so reading is exact and needs no parsing.
"""

import io
import zipfile
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from .._arrays import frozen
from ..errors import InputError
from ..models import FactorGraph, IsingModel, Model, PairwiseModel
from ..models.base import FREE
from ..models.checks import as_floats, as_integers, as_weights, check_log_weights
from ..models.formula import Formula
from ..models.pairs import MAX_EXPANSION
from ..models.pairwise import within_limits
from ..models.tables import MAX_SCOPE
from . import notes
from .factors import dimacs
from .source import check_expansion

#: Version 2 added pairwise models and formulas, and version 3 directions, floors and multipliers.
VERSION = 3
_ARRAYS = {
    "ising": ("fields", "edges", "couplings"),
    "factor graph": ("cardinalities", "arities", "scopes", "values"),
    "pairwise": ("unaries", "edges", "stack", "kinds", "weights"),
    "formula": ("log_weights", "sizes", "literals"),
}


def write(model: Model, stream: BinaryIO) -> None:
    kind, owner = _form_of(model)
    implied = range(1, len(model.labels) + 1) if kind == "formula" else range(len(model.labels))
    names = notes.names_of(model, implied, (-1, 1) if kind == "ising" else None)
    if isinstance(model, Formula):
        names["multiplier"] = str(model._multiplier)
    header = notes.notes_json(
        {"clampz": VERSION, "kind": kind, "offset": owner.offset} | names | notes.structure_of(model)
    )
    arrays: dict[str, Any] = {name: getattr(owner, name) for name in _ARRAYS[kind]}
    np.savez(stream, header=np.frombuffer(header.encode(), np.uint8), evidence=model.evidence, **arrays)


def _form_of(model: Model) -> tuple[str, Any]:
    """A factor graph keeps its own factors, unless they are too many to hold without sharing."""
    if isinstance(model, IsingModel):
        return "ising", model
    if isinstance(model, Formula):
        arrays = {"log_weights": model._log_weights, "literals": model._literals}
        return "formula", SimpleNamespace(offset=0.0, sizes=np.diff(model._starts), **arrays)
    if model._pairs is not None and (
        isinstance(model, PairwiseModel) or (model._pairs.entries > MAX_EXPANSION and model._floor == -np.inf)
    ):
        return "pairwise", model._pairs
    return "factor graph", model.tables


def parse(content: bytes, stored: int) -> Model:
    """`stored` is the size of the file, which may have been compressed once more."""
    arrays = _arrays(content, stored)
    header = notes.from_json(arrays["header"].tobytes()) if "header" in arrays else {}
    if "clampz" not in header:
        raise InputError("clampz did not write this .npz file; for a matrix, use clampz.interop.from_matrix")
    if header["clampz"] not in range(1, VERSION + 1):
        raise InputError(
            f"it has format version {header['clampz']!r}, and this clampz reads up to {VERSION}; upgrade"
        )
    kind, offset = str(header.get("kind")), float(as_weights("offset", header.pop("offset", 0), 0))
    if kind not in _ARRAYS or not arrays.keys() >= {"evidence", *_ARRAYS[kind]}:
        raise InputError("some of the model's arrays are missing")
    parts = [arrays[name] for name in _ARRAYS[kind]]
    builders: dict[str, Callable[[list[Any], float], Model]] = {
        "pairwise": _pairwise,
        "formula": partial(_formula, multiplier=str(header.get("multiplier", 1))),
    }
    build = builders.get(kind, _factor_graph)
    model: Any = IsingModel(*parts, offset=offset) if kind == "ising" else build(parts, offset)
    evidence = as_integers("evidence", arrays["evidence"])
    if (
        evidence.shape != model.cardinalities.shape
        or ((evidence < FREE) | (evidence >= model.cardinalities)).any()
    ):
        raise InputError("its evidence does not fit its variables")
    return notes.restore(model, header)._with(evidence=frozen(evidence))


def _arrays(content: bytes, stored: int) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_expansion(sum(member.file_size for member in archive.infolist()), stored)
            arrays = {}
            for member in archive.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("its compression is not NumPy's")  # others expand without a bound
                with archive.open(member) as stream:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
                if array.dtype.kind not in "biuf":
                    raise ValueError(f"{member.filename} does not hold numbers")
                arrays[member.filename.removesuffix(".npy")] = array
            return arrays
    except InputError:
        raise
    except Exception as error:  # damage surfaces as almost any error, MemoryError for a false shape
        raise InputError(f"it is not a .npz file that clampz can read: {error}") from None


def _pairwise(parts: list[Any], offset: float) -> PairwiseModel:
    unaries, edges, stack, kinds, weights = parts
    stack, kinds = as_floats("stack", stack), as_integers("kinds", kinds)
    if stack.ndim != 3 or kinds.shape != edges.shape[:1] or ((kinds < 0) | (kinds >= len(stack))).any():
        raise InputError("its tables do not fit its edges")
    check_log_weights("stack", stack)
    pairs = PairwiseModel(unaries, edges, np.zeros(stack.shape[1:]) if len(stack) else stack, weights)._pairs
    return PairwiseModel._trusted(within_limits(pairs._replace(stack=stack, kinds=kinds, offset=offset)))


def _formula(parts: list[Any], offset: float, multiplier: str) -> Formula:
    log_weights = as_floats("log_weights", parts[0]).ravel()
    sizes, literals = as_integers("sizes", parts[1]).ravel(), as_integers("literals", parts[2]).ravel()
    are_sizes_wrong = ((sizes < 0) | (sizes > len(literals))).any() or sizes.sum() != len(literals)
    if (
        offset
        or are_sizes_wrong
        or len(log_weights) % 2
        or ((literals < 0) | (literals >= len(log_weights))).any()
    ):
        raise InputError("its clauses do not fit its variables")
    if not (number := dimacs.as_number(multiplier)) or number < 0:
        raise InputError("its multiplier is not a positive number")
    return Formula._of(log_weights, sizes, literals, number)


def _factor_graph(parts: list[Any], offset: float) -> FactorGraph:
    cardinalities, arities, scopes = (
        as_integers(name, part).ravel()
        for name, part in zip(_ARRAYS["factor graph"][:3], parts, strict=False)
    )
    if ((arities < 0) | (arities > MAX_SCOPE)).any() or arities.sum() != len(scopes):
        raise InputError("its arities do not fit its scopes")
    model = FactorGraph._from_flat(cardinalities, arities, scopes, as_floats("values", parts[3]).ravel())
    return FactorGraph._trusted(model.tables._replace(offset=offset))

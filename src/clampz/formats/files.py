"""`read` and `write`: choosing the format, and what is common to all of them."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple, TextIO

from ..errors import InputError
from ..models import Model
from . import evidence as evidence_files
from . import notes, npz, signatures
from .atomic import writing_bytes, writing_text
from .couplings import edges, matlab, matrix_market, qubo, square_tables
from .couplings.coding import Coding, as_ising, to_model
from .delimited import Sheet
from .factors import dimacs, libdai, uai
from .names import FORMATS, NETWORK_FORMATS, WRITABLE_FORMATS
from .networks import bif, costs, hugin, xml_networks
from .source import FilePath, ShareListener, decoded, naming, no_progress, read_bytes, read_text, suffixes

# Other programs end names in .net too, so there the content decides.
_BY_SUFFIX = {f".{name}": name for name in FORMATS if name != "net"}
_BY_SUFFIX |= {".csv": "edges", ".tsv": "edges", ".mm": "mtx", ".bifxml": "xmlbif", ".oobn": "net"}
#: These formats say what their numbers mean, so the user need not.
_MEANINGS = {
    "uai": "tables of weights, the last variable fastest, not renormalised",
    "lg": "tables of natural logs, the last variable fastest",
    "fg": "tables of weights, the first variable fastest, unlisted entries 0",
    "cnf": dimacs.MEANING,
    "npz": "log-weights, as clampz saved them",
    "mat": "an RBM: log-weight = visbiases v + hidbiases h + v vishid h over v, h in {0, 1}",
    "wcsp": "tables of costs: log-weight = -cost, and a total that reaches the upper bound is forbidden",
    "cfn": "tables of costs: log-weight = -cost, or +cost if the file maximises, with a bound on the total",
} | dict.fromkeys(NETWORK_FORMATS, "a Bayesian network: tables of probabilities, not renormalised")
_TOKEN_PARSERS: dict[str, Callable[[str, ShareListener], Model]] = {
    "uai": uai.parse,
    "fg": libdai.parse,
    "cnf": dimacs.parse,
    "wcsp": costs.parse_wcsp,
}
_XML_PARSERS = {"xmlbif": xml_networks.parse_xmlbif, "xdsl": xml_networks.parse_xdsl}
_TEXT_PARSERS: dict[str, Callable[[str], Model]] = {
    "bif": bif.parse,
    "net": hugin.parse,
    "cfn": costs.parse_cfn,
}


class Reading(NamedTuple):
    model: Model
    format: str
    meaning: str  #: How the file's numbers were understood.


def read(
    path: FilePath,
    evidence: FilePath | None = None,
    format: str | None = None,
    weights: str | None = None,
    states: str | None = None,
    beta: float | None = None,
    *,
    encoding: str | None = None,
    double_pairs: bool = False,
) -> Model:
    """Load a model from a file.

    Args:
        path: The file, which may be compressed (.gz, .xz, .bz2), or "-" for standard input.
        evidence: A file of observed states: in UAI form, or of two columns, label and state.
        format: uai, lg, fg, edges, matrix, qubo, coo, mtx, cnf, wcsp, cfn, bif, xmlbif, net, xdsl, npz or
            mat. By default the suffix or the content decides.
        weights: What the numbers of an edge list or matrix mean: "score", "energy" or "cut". It is
            required unless the file says.
        states: The variables of such a file: "spin" (the default) or "binary".
        beta: Multiplies every log-weight.
        encoding: That of the text files; by default UTF-8.
        double_pairs: Count each entry off the diagonal twice, as the QUBO files of MQLib and toulbar2 mean.

    Returns:
        The model, with the evidence applied.

    Examples:
        >>> import pathlib, tempfile
        >>> path = pathlib.Path(tempfile.mkdtemp(), "friends.csv")
        >>> _ = path.write_text("ann,bob,0.8\\nbob,cy,-1.1\\n")
        >>> cz.read(path, weights="score").labels
        ('ann', 'bob', 'cy')
    """
    return reading_of(path, evidence, format, weights, states, beta, encoding, double_pairs).model


def reading_of(
    path: FilePath,
    evidence: FilePath | None,
    format: str | None,
    weights: str | None,
    states: str | None,
    beta: float | None,
    encoding: str | None = None,
    double_pairs: bool = False,
    progress: ShareListener = no_progress,
) -> Reading:
    """As `read`, with progress and an account of how the file was understood."""
    if path == evidence == "-":
        raise InputError("the model and the evidence cannot both come from standard input")
    chosen, coding = _known(format, FORMATS), Coding(weights, states, bool(double_pairs))
    with naming(path):
        model, name, meaning = _parse(path, chosen, coding.checked(), encoding, progress)
    if beta is not None:
        model, meaning = model.scaled(beta), f"{meaning}; all times beta = {beta}"
    if evidence is not None:
        with naming(evidence):
            model = evidence_files.apply(model, read_text(evidence, encoding), suffixes(evidence)[0])
    return Reading(model, name, meaning)


def _known(format: str | None, names: tuple[str, ...]) -> str | None:
    if format is not None and str(format).lower() not in names:
        raise InputError(f"format must be one of {', '.join(names)}, not {format!r}")
    return format and format.lower()


def _parse(
    path: FilePath, chosen: str | None, coding: Coding, encoding: str | None, progress: ShareListener
) -> Reading:
    content, name = read_bytes(path), chosen or _BY_SUFFIX.get(suffixes(path)[0])
    model: Model
    if name in ("npz", "mat"):
        stored = os.path.getsize(path) if suffixes(path)[1] else len(content)
        model = (npz.parse if name == "npz" else matlab.parse)(content, stored)
    elif (xml := chosen or signatures.xml_format_of(content, encoding) or name) in _XML_PARSERS:
        name, model = xml, _XML_PARSERS[xml](decoded(content, encoding) if encoding else content)
    else:
        signatures.refuse_binary(content)
        text = decoded(content, encoding)
        del content
        name, noted = chosen or _format_of(text, name), notes.find(text)
        if name not in _MEANINGS:
            return _parse_pairs(text, name, chosen is not None, coding, noted, progress)
        model = notes.restore(_parse_tables(text, name, noted, progress), noted)
    if any(coding):
        raise InputError(
            f"the {name} format says what its numbers mean; leave out --weights, --states and --double-pairs"
        )
    return Reading(model, name, _MEANINGS[name])


def _format_of(text: str, by_suffix: str | None) -> str:
    """A suffix decides, unless it is one that people give to many kinds of file."""
    if by_suffix not in (None, "edges", "coo", "qubo", "bif"):
        return str(by_suffix)
    if declared := signatures.format_of(text):
        return declared
    signatures.refuse_foreign(text)
    return by_suffix or "edges"


def _parse_tables(text: str, name: str, noted: notes.Notes, progress: ShareListener) -> Model:
    if name in _TEXT_PARSERS:
        return _TEXT_PARSERS[name](text)
    if name == "lg":
        return uai.parse_logs(text, progress, noted)
    return _TOKEN_PARSERS[name](text, progress)


def _parse_pairs(
    text: str, name: str, is_chosen: bool, coding: Coding, noted: notes.Notes, progress: ShareListener
) -> Reading:
    stated = qubo.CODING if name == "qubo" else edges.stated_coding(text, noted)
    coding = coding.given(stated)
    if name == "qubo":
        entries = qubo.parse(text, progress)
    elif name == "mtx":
        entries = matrix_market.parse(text, progress)
    elif name == "matrix":
        entries = square_tables.parse(Sheet(text))
    elif is_chosen and dimacs.PROGRAM_LINE.search(text):
        raise InputError("it is a DIMACS file, not an edge list; leave out --format")
    else:
        sheet = Sheet(text)
        if not (is_chosen or any(stated)) and (square := square_tables.detect(sheet)):
            name, entries = "matrix", square
        else:
            entries = edges.parse(sheet, progress, may_be_empty=any(stated))
        if not noted:
            edges.warn_of_look_alikes(entries.labels)
    return Reading(notes.restore(to_model(entries, coding), noted), name, coding.meaning)


def write(model: Model, path: FilePath, format: str | None = None) -> None:
    """Save a model, whole or not at all. Reading the file gives the same log-weights and labels.

    Args:
        model: Any model. A format that cannot hold it is refused; .npz holds every model exactly.
        path: The file to create or replace.
        format: uai, lg, fg, edges, qubo, coo, mtx, cnf or npz. By default the suffix decides.

    Examples:
        >>> import pathlib, tempfile
        >>> path = pathlib.Path(tempfile.mkdtemp(), "pair.uai")
        >>> cz.write(cz.IsingModel([0, 0], [(0, 1)], [1], labels="ab"), path)
        >>> cz.read(path).labels
        ('a', 'b')
    """
    if not isinstance(model, Model):
        raise InputError(
            f"expected an IsingModel, a FactorGraph or a PairwiseModel, not {type(model).__name__}"
        )
    name = format_to_write(path, format)
    if name == "npz":
        with writing_bytes(path) as binary:
            npz.write(model, binary)
    else:
        with writing_text(path) as stream:
            _write_text(model, stream, name, suffixes(path)[0])


def format_to_write(path: FilePath, format: str | None) -> str:
    name = _known(format, WRITABLE_FORMATS) or (_BY_SUFFIX | {".txt": "edges"}).get(suffixes(path)[0])
    if name is None or name not in WRITABLE_FORMATS:
        with naming(path):
            raise InputError(
                "end the name in .uai, .LG, .fg, .csv, .tsv, .txt, .qubo, .coo, .mtx, .cnf or .npz, "
                "or name a format with --to (format= in Python)"
            )
    return name


def _write_text(model: Model, stream: TextIO, name: str, suffix: str) -> None:
    if name in ("uai", "lg"):
        uai.write(model, stream, logs=name == "lg")
    elif name == "cnf":
        dimacs.write(model, stream)
    elif name == "fg":
        libdai.write(model, stream)
    elif name == "edges":
        separator = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
        edges.write(as_ising(model, "an edge list"), stream, separator)
    else:
        writer = {"qubo": qubo.write, "coo": edges.write_coo, "mtx": matrix_market.write}[name]
        writer(as_ising(model, f"the {name} format"), stream)

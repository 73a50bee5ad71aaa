"""Knowing a file by its content, so that another program's format is never taken for an edge list."""

import re

from ..errors import InputError
from .couplings import qubo
from .factors import dimacs
from .source import decoded

#: These two patterns match whatever may stand before a file's first word, or before an XML file's root.
_COMMENTS = r"(?:\s|(?:#|%|//|c\b).*+|/\*(?s:.*?)\*/)*+"
_XML = r"(?:\s|<\?(?s:.*?)\?>|<!--(?s:.*?)-->|<!DOCTYPE[^\[>]*+(?:\[[^\]]*+\]\s*)?>)*+"
#: The formats that we read open with these patterns.
_OWN = {
    "mtx": r"\s*%%MatrixMarket",
    "uai": rf"{_COMMENTS}(?:MARKOV|BAYES)(?:\s+\d+(?:\s|$)|\s*+$|[ \t]*+(?:#.*)?\n)",
    "bif": rf'{_COMMENTS}(?:network|variable)\s+(?:"[^"]*"|[^{{\n]*+)\s*\{{',
    "net": rf"{_COMMENTS}(?:net|(?:class|(?:discrete\s+)?node)\s+\w+)\s*\{{",
    "cfn": rf'{_COMMENTS}\{{\s*"?problem\b',
}
#: Those that we do not read open with these. A number after a keyword tells it from a label in an edge list.
_FOREIGN = {
    "a DIMACS file": rf"{_COMMENTS}p\s+(?:\w*[cdk]nf|edges?|col|sp|max|min|asn|tw|w?mc|clq)\s+\d+\s+\d",
    "a DIMACS file that lacks its line `p cnf`": (
        rf"{_COMMENTS}(?=[\d\s]*-\d+[ \t]+-?\d)(?:(?:-?[1-9]\d*[ \t]+)+0\s+)++\Z"
    ),
    "a MaxSAT (WCNF) file": rf"{_COMMENTS}(?:\d+(?: +-?\d+)+ +0\s+)*+h(?: +-?\d+){{2,}} +0 *\n",
    "a pseudo-Boolean (OPB) file": r"\s*\* *#variable|(?:\s|\*.*+)*+min: ",
    "an LP file": r"(?:\s|\\.*+)*+(?:minimi[sz]e|maximi[sz]e)\s*?(?:\n|\w+:)",
    "an MPS file": r"(?:\s|\*.*+)*+NAME\b.*\n(?:.*\n){0,3}?ROWS\b",
    "a TSPLIB file": r"\s*NAME *:.*\n(?:.*\n){0,5}?DIMENSION\b",
    "a Pajek network": rf"{_COMMENTS}\*(?:network|vertices)\b",
    "a GML graph": rf"{_COMMENTS}(?:(?:Creator|Version)\b.*\s*)*graph\s*\[",
    "a Graphviz graph": rf"{_COMMENTS}(?:strict\s+)?(?:di)?graph\b[^{{\n]*+\s*\{{",
    "a GraphML graph": rf"{_XML}<graphml\b",
    "a GEXF graph": rf"{_XML}<gexf\b",
    "an XML file of another kind": r"\s*<(?:\?xml|!DOCTYPE|instance\b|html\b)",
    "a DSC network": rf"{_COMMENTS}belief\s+network\b",
    "a JSON file": r'\s*(?:\{\s*"[^"]*"\s*:|\[\s*[\[{])',
    "a FASTA alignment, which is data for fit": r">.*\n[-.A-Za-z]{10,}\n",
}
_MAGIC = {
    b"\x89HDF": "an HDF5 file, such as OpenGM writes",
    b"\x93NUMPY": "a NumPy array; load it and use clampz.interop.from_matrix",
    b"PK\x03\x04": "a zip file, such as a workbook (save it as CSV) or a .npz file (give --format npz)",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"PAR1\x15": "a Parquet file; save it as CSV",
    b"MATLAB 5": "a MATLAB file; give --format mat",
    b"\x1f\x8b": "compressed; end its name in .gz",
    b"\xfd7zXZ": "compressed; end its name in .xz",
}
_WCSP = re.compile(r"\s*(\S+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+\d+[ \t]+\d+[ \t]*\n\s*([1-9][\d \t]*)\n")
#: This many characters decide the format, which leaves room for long comments.
_OPENING = 1_000_000


def format_of(text: str) -> str | None:
    """The format that the text declares, if it is one of ours."""
    opening = text[:_OPENING]
    for name, pattern in _OWN.items():
        if re.match(pattern, opening, re.IGNORECASE):
            return name
    if header := _WCSP.match(opening):
        sizes = header[4].split()
        is_matrix = header[1].isdigit() and len(sizes) == 5
        if not is_matrix and (str(len(sizes)), max(sizes, key=float)) == (header[2], header[3]):
            return "wcsp"
    if dimacs.PROGRAM_LINE.search(text):
        return "cnf"
    return "qubo" if qubo.PROGRAM_LINE.search(text) else None


def refuse_foreign(text: str) -> None:
    opening = text[:_OPENING] + "\n"
    for kind, pattern in _FOREIGN.items():
        if re.match(pattern, opening, re.IGNORECASE):
            raise InputError(f"it is {kind}, which clampz does not read as a model")


def xml_format_of(content: bytes, encoding: str | None) -> str | None:
    """The network format that an XML file's root names. Its parser finds the encoding for itself."""
    opening = decoded(content, encoding).encode() if encoding else content
    root = re.match(rf"(?:\xef\xbb\xbf)?{_XML}<(BIF|smile)\b".encode(), opening[:_OPENING], re.IGNORECASE)
    return root and {b"bif": "xmlbif", b"smile": "xdsl"}[root[1].lower()]


def refuse_binary(content: bytes) -> None:
    for magic, kind in _MAGIC.items():
        if content.startswith(magic):
            raise InputError(f"it is not text but {kind}")

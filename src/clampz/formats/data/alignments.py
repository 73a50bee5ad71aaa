"""Aligned sequences: FASTA, A2M, A3M, Stockholm, Clustal, or bare, with a sequence on each line."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._text import quoted
from ...errors import InputError

GAP = "-"
_PROTEIN = "ACDEFGHIKLMNPQRSTVWY"
_DNA = "ACGT"
_RNA = "ACGU"
#: In nucleic acids at least this share of the residues are A, C, G, T, U or N. In a protein far fewer are.
_NUCLEOTIDE_SHARE = 0.9
#: HH-suite stores predicted and known structure as if it were sequences, under these names.
_ANNOTATION = r"(?:ss|sa|aa)_(?:pred|conf|dssp|cons)\b"
_FASTA = re.compile(
    rf"(?:\s|[;#].*+)*+>(?:{_ANNOTATION}|.*\n(?:\s|;.*+)*+[-.*A-Za-z][-.*A-Za-z ]*+(?:\n|\Z))"
)
_INTERLEAVED = re.compile(r"\s*+(?:# ?STOCKHOLM\b|CLUSTAL\b|MUSCLE \().*", re.IGNORECASE)
_BARE = re.compile(r"(?:\s|#.*+)*+(?:[-.A-Za-z]++\s*+)++")
_NOT_A_RESIDUE = re.compile(r"[^-.*A-Za-z\s]")
_ALIGNMENT_SUFFIXES = (".aln", ".psicov", ".msa", ".ali")
_SUFFIXES_WITH_INSERTIONS = (".a2m", ".a3m")


class Alignment(NamedTuple):
    alphabet: Sequence[str]
    #: For each sequence, indices into the alphabet. The one past its end is an unknown residue, such as X.
    rows: NDArray[np.int32]
    lines: list[int]  #: Where each sequence starts.


class _NamedSequence(NamedTuple):
    line: int
    name: str
    pieces: list[str]


def detect(text: str, suffix: str, known_labels: Collection[str]) -> Alignment | None:
    """The alignment, or None if the text is a table."""
    if _FASTA.match(text):
        records = _fasta_records(text)
    elif heading := _INTERLEAVED.match(text):
        records = _interleaved_records("\n" * heading[0].count("\n") + text[heading.end() :])
    elif _is_bare(text, suffix, known_labels):
        records = [_NamedSequence(number, line, [line]) for number, line in _lines(text, "#")]
    else:
        return None
    if not records:
        raise InputError("the alignment holds no sequences")
    sequences = _aligned(["".join(record.pieces).removesuffix("*") for record in records], suffix)
    for record, sequence in zip(records, sequences, strict=True):
        if len(sequence) != len(sequences[0]) or not sequence:
            raise InputError(
                f"line {record.line}: sequence {quoted(record.name)} has {len(sequence):,} positions and the "
                f"first has {len(sequences[0]):,}; align the sequences first"
            )
    return Alignment(*_indexed(_letters(sequences)), [record.line for record in records])


def _lines(text: str, comment_marks: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and line[0] not in comment_marks:
            yield number, line


def _residues(number: int, text: str) -> str:
    if wrong := _NOT_A_RESIDUE.search(text):
        raise InputError(f"line {number}: {quoted(wrong[0])} is neither a residue nor a gap")
    return "".join(text.split())


def _fasta_records(text: str) -> list[_NamedSequence]:
    records, is_sequence = list[_NamedSequence](), False
    for number, line in _lines(text, ";#"):
        if line.startswith(">"):
            if is_sequence := not re.match(_ANNOTATION, line[1:]):
                records.append(_NamedSequence(number, line[1:].strip(), []))
        elif is_sequence:
            records[-1].pieces.append(_residues(number, line))
    return records


def _interleaved_records(text: str) -> list[_NamedSequence]:
    """Each line has a name and a piece of its sequence. Clustal adds counts and lines of marks."""
    records, has_ended = dict[str, _NamedSequence](), False
    for number, line in _lines(text, "#*:."):
        if has_ended:
            raise InputError(f"line {number}: a second alignment starts; give one at a time")
        if not (has_ended := line == "//"):
            name, *pieces = line.split()
            piece = _residues(
                number, "".join(pieces).rstrip("0123456789").replace("~", GAP).replace("_", GAP)
            )
            records.setdefault(name, _NamedSequence(number, name, [])).pieces.append(piece)
    return list(records.values())


def _is_bare(text: str, suffix: str, known_labels: Collection[str]) -> bool:
    """Unless the suffix says so, only capitals of one length are sequences, and not a column of words."""
    if suffix in (".csv", ".tsv") or not _BARE.fullmatch(text):
        return False
    lines = [line for _, line in _lines(text, "#")]
    if any(len(line.split()) > 1 for line in lines) or lines[0] in known_labels:
        return False
    return suffix in _ALIGNMENT_SUFFIXES or ("".join(lines).isupper() and len(set(map(len, lines))) == 1)


def _letters(sequences: list[str]) -> NDArray[np.uint8]:
    return np.frombuffer("".join(sequences).encode(), np.uint8).reshape(len(sequences), -1)


def _aligned(sequences: list[str], suffix: str) -> list[str]:
    """In capitals, and without insertions if small letters mark those."""
    matches = [re.sub("[a-z.]+", "", sequence) for sequence in sequences]
    if (
        any(map(str.isupper, matches))
        and len(set(map(len, matches))) == 1
        and _has_insertions(sequences, suffix)
    ):
        return matches
    return [sequence.upper().replace(".", GAP) for sequence in sequences]


def _has_insertions(sequences: list[str], suffix: str) -> bool:
    """Elsewhere than in A2M and A3M, small letters are residues that someone masked or marked.

    Under another suffix, A3M shows by its unequal lengths, and A2M by columns of small letters and dots.
    """
    if not any(re.search("[a-z]", sequence) for sequence in sequences):
        return False
    if suffix in _SUFFIXES_WITH_INSERTIONS or len(set(map(len, sequences))) > 1:
        return True
    letters = _letters(sequences)
    is_dot = letters == ord(".")
    is_inserted = is_dot | (letters >= ord("a"))
    return bool(is_dot.any() and (is_inserted == is_inserted[0]).all())


def _indexed(letters: NDArray[np.uint8]) -> tuple[list[str], NDArray[np.int32]]:
    counts = np.bincount(letters.ravel(), minlength=128)
    alphabet = _PROTEIN
    if counts[list(b"ACGTUN")].sum() >= _NUCLEOTIDE_SHARE * (letters.size - counts[ord(GAP)]):
        alphabet = _RNA if counts[ord("U")] > counts[ord("T")] else _DNA
    alphabet += GAP * bool(counts[ord(GAP)])
    indices = np.full(128, len(alphabet), np.int32)
    indices[list(alphabet.encode())] = range(len(alphabet))
    if not alphabet.startswith(_PROTEIN):
        indices[list(b"TU")] = 3
    return list(alphabet), indices[letters]

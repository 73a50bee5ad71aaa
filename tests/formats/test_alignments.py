"""Alignments of sequences in every form that their tools write."""

import pytest

import clampz as cz
from clampz.formats.data.data_table import read_table

SEQUENCES = ["MKE-W", "MDRLW", "LSSVF"]
FASTA = ">a\nMKE-W\n>b\nMDRLW\n>c\nLSSVF\n"
A3M = ">a\nMKE-W\n>b\nMDggRLW\n>c\nLSSVFa\n"
STOCKHOLM = """# STOCKHOLM 1.0
#=GF ID family
a/1-4 MK..E
b/2-8 MDggR
#=GR b/2-8 PP 89999
c/1-5 LS..S

a/1-4 -W
b/2-8 LW
c/1-5 VF
#=GC RF xx
//
"""


@pytest.fixture
def sequences(tmp_path):
    def read(text, name):
        (tmp_path / name).write_text(text)
        table = read_table(tmp_path / name)
        assert table.is_alignment
        columns = [[column.values[code] for code in column.codes] for column in table.columns]
        return list(map("".join, zip(*columns, strict=True)))

    return read


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (">a\nMke-W\n>b\nMdrLW\n>c\nLssVF\n", "masked.fasta"),
        (">a\nmKE.W\n>b\nMDrLW\n>c\nLSSVf\n", "marked.fa"),
        (">a\nMKkE-W\n>b\nMDgRLW\n>c\nLSaSVF\n", "inserted.a2m"),
        (">a\nMK.E-W\n>b\nMDgRLW\n>c\nLS.SVF\n", "inserted.fasta"),
        (A3M + "\0", "mmseqs.a3m"),
        ("#5\t1\n" + A3M + "\0\n", "colabfold.txt"),
        (">ss_conf confidence\n96781\n>ss_pred predicted\nCHHCC\n" + A3M + ">sa_dssp\nAB-CD", "hh.a3m"),
        (STOCKHOLM, "family.sto"),
        ("# STOCKHOLM 1.0\na MKE.W\nb MDRLW\nc LSSVF\n//\n", "seed.txt"),
        ("CLUSTAL W (1.83)\n\na  MKE 3\nb  MDR 3\nc  LSS 3\n   :.\n\na  -W\nb  LW\nc  VF\n", "family.aln"),
        ("\n".join(SEQUENCES), "bare.txt"),
        ("\r\n".join(SEQUENCES).lower() + "\r\n\r\n", "bare.aln"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_every_form_gives_the_same_sequences(sequences, text, name):
    assert sequences(text, name) == SEQUENCES


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (FASTA + "\0" + FASTA, "two.a3m", "line 7 holds a zero byte"),
        (STOCKHOLM * 2, "two.sto", "a second alignment"),
        ("MKEW\nMDRLW\n", "bare.aln", "line 2: .* align the sequences"),
        (">ss_pred\nCHHC\n", "none.a3m", "no sequences"),
    ],
)
def test_what_is_not_one_alignment_is_refused(sequences, text, name, cause):
    with pytest.raises(cz.InputError, match=cause):
        sequences(text, name)


def test_a_column_of_words_is_not_an_alignment(tmp_path):
    (tmp_path / "pets.txt").write_text("PET\nCAT\nDOG\n")
    model = cz.FactorGraph([2], [], labels=["PET"], state_names=[["CAT", "DOG"]])
    assert len(cz.log_likelihood(model, tmp_path / "pets.txt").rows) == 2

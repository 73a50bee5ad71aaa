"""An edge list as people save it gives the clean file's model, or a message; never another model."""

import pytest

import clampz as cz

CLEAN = "1,2,0.5\n2,3,-1.25\n1,3,2\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "edges.csv").write_bytes(text.encode())
        return cz.read(tmp_path / "edges.csv", weights="score")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "1;2;0,5\n2;3;-1,250\n1;3;2",
        "1\t2\t0,5\n2\t3\t-1,25\n1\t3\t2",
        "  1   2 \t 0.5\n2\t3 -1.25 \n1 3 2e0",
        "1 2 0,5\n2 3 -1,25\n1 3 2",
        '1,2,"0,5"\n2,3,"-1,25"\n1,3,2',
        '"1", "2", "0.5"\n2 ,3 , \N{MINUS SIGN}1.25\n1,3,+2',
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",\n,,\n\n") + "\x1a",
        CLEAN.replace("\n", " # checked, twice\n"),
        "# a note, with 3 parts\n% another\n#1,2,9\n# 1,2,9\n" + CLEAN,
        "source,target,weight\n" + CLEAN,
        "Knoten A;Knoten B;Stärke\n1;2;0,5\n2;3;-1,25\n1;3;2",
        "sep=,\nCouplings of run 7,,\n\ni,j,J\n" + CLEAN,
        "Couplings, March 2024\n" + CLEAN,
        "Ising model on 3 nodes\n" + CLEAN.replace(",", " "),
        "Ring of 3 spins\n" + CLEAN.replace(",", " "),
        "Run number 3\ni j w\n" + CLEAN.replace(",", " "),
        "Run number 3\n3 3\n" + CLEAN.replace(",", " "),
        "Table of edge weights for a ring\nfrom to weight\n" + CLEAN.replace(",", " "),
        "3,3,\n" + CLEAN,
        ",i,j,w\n0,1,2,0.5\n1,2,3,-1.25\n2,1,3,2",
        ",0,1,2\n0,1,2,0.5\n1,2,3,-1.25\n2,1,3,2",
        '"i" "j" "w"\n"4" 1 2 0.5\n"7" 2 3 -1.25\n"9" 1 3 2',
        "i j w\n1 1 2 0.5\n2 2 3 -1.25\n3 1 3 2",
        "3\n" + CLEAN,
        "3\n3\n" + CLEAN,
        ",1,2,0.5\n,2,3,-1.25\n,1,3,2",
        "weight,source,target\n0.5,1,2\n-1.25,2,3\n2,1,3",
        "Source,Target,Type,Id,Weight\n1,2,Undirected,0,0.5\n2,3,Undirected,1,-1.25\n1,3,Undirected,2,2",
        "id,source,target,weight\n7,1,2,0.5\n8,2,3,-1.25\n9,1,3,2",
        'i,j,w,note\n1,2,0.5,"two\nlines"\n2,3,-1.25,\n1,3,2,x',
        "i,j,w\n1,2,0.5\ni,j,w\n2,3,-1.25\n1,3,2",
    ],
)
def test_same_model_as_the_clean_file(read, text):
    model = read(text)
    assert list(model.labels) == [1, 2, 3]
    assert model.edges.tolist() == [[0, 1], [1, 2], [0, 2]]
    assert model.couplings.tolist() == [0.5, -1.25, 2]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("007,7,1\nNA,7,1\nnan,7.0,1", ["007", "7", "NA", "nan", "7.0"]),
        ('"Smith, Ann",Zoë,1\n"say ""hi""",Zoe\u0308,2', ["Smith, Ann", "Zoë", 'say "hi"']),
        ("node 1,node 2,5\nnode 2,node 3,1", ["node 1", "node 2", "node 3"]),
        ("a,b;c,d;0,5", ["a,b", "c,d"]),
        ('"old elm" ash 1\nash "#tag" 2', ["old elm", "ash", "#tag"]),
        ("=1+1,[red],1\n$x$,\x1b[31m,1", ["=1+1", "[red]", "$x$", "\x1b[31m"]),
        ("a,b,w\na,b,1\nb,w,1", ["a", "b", "w"]),
        ("10,-2,1\n9,10,1", [-2, 9, 10]),
    ],
)
def test_labels_stay_as_written(read, text, labels):
    assert list(read(text).labels) == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,0,5\n2,3,1", "line 1 .* 0,5 may be one number or two"),
        ("i,j,w\n4,2,0,5\n2,3,1,5", "line 2 .* 0,5 may be one number or two"),
        ('1,2,"1,250"\n2,3,4', "line 1: the mark in 1,250 may be for decimals or for thousands"),
        ("1;2;0,5\n2;3;1.250", "line 2: the mark in 1.250"),
        ("1 2 0,5 1,5", "blanks or at its commas"),
        ("Run 3 2024\n1 2 1\n2 3 1", "line 1 may be a title or an edge"),
        ("#ann,#bob,1\ncy,dee,1", "line 1 may be a comment or an edge"),
        ("i j w\n1 5 6 0.5\n2 6 7 1", "may number the rows"),
        ("1.0,2,1\n2.0,3,1", "2 and 2.0 may be one variable or two"),
        ("ann,bob,high\nbob,cy,1", "line 1: expected two labels and a weight"),
        ("ann,bob,n/a\ncy,dee,1", "line 1: expected two labels and a weight"),
        ("i,j,w\nann,bob,high\ncy,dee,1", "line 2: the weight 'high' is not a number"),
        ("a,b,1\nb,c\nc,d,1", "line 2: expected two labels and a weight"),
        ("a,b\nb,c", "line 1: expected two labels and a weight"),
        ("a,b,1\nb,c,nan", "line 2: the weight 'nan' is not a number"),
        ('a,b,1,"note\nb,c,1', "line 1: check its quotation marks"),
        ("i,j,w\n", "no rows"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused(read, text, cause):
    with pytest.raises(cz.InputError, match=cause):
        read(text)

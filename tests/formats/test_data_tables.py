"""A table of observations as survey tools and R export it, and which of two answers is state 0."""

import numpy as np
import pandas as pd
import pytest

import clampz as cz
from clampz.cli.main import main
from clampz.learning.tables import two_state_rows
from clampz.queries.rows import as_table

ANSWERS = np.random.default_rng(0).integers(0, 2, (40, 3))


def states_of(data):
    table = as_table(data)
    rows, names = two_state_rows(table)
    return rows.tolist(), names


@pytest.mark.parametrize(
    "pair",
    [
        ("Unchecked", "Checked"),
        ("Not selected", "Selected"),
        ("not_quoted", "asked"),
        ("Non-smoker", "Current smoker"),
        ("Nonmember", "Member"),
        ("Inactive", "Active"),
        ("Unemployed", "Employed"),
        ("Very unlikely", "Very likely"),
        ("Strongly disagree", "Strongly agree"),
        ("I don't drive", "I do"),
        ("No, never", "A few times"),
        ("Rejected", "Accepted"),
        ("Control", "Case"),
        ("Low risk", "High risk"),
        ("Нет", "Да"),
        ("cat", "dog"),
    ],
)
def test_the_negative_answer_is_state_0(pair):
    assert states_of({"a": [pair[1], pair[1], pair[0]]}) == ([[1], [1], [0]], [pair])
    assert states_of({"a": list(pair)}) == ([[0], [1]], [pair])


@pytest.mark.parametrize(("value", "state"), [("Unchecked", 0), ("Checked", 1), ("Not chosen", 0)])
def test_a_lone_answer_keeps_its_side(value, state):
    assert states_of({"a": [value] * 2})[0] == [[state]] * 2


@pytest.mark.parametrize(
    "order", [["yes", "no"], ["z", "m", "a"], [2, 1], ["none", "any"], ["b", "unused", "a"], [True, False]]
)
def test_ordered_categories_decide(order):
    low, high = order[0], order[-1]
    column = pd.Categorical([high, None, low, high], order, ordered=True)
    for data in ({"a": column}, pd.DataFrame({"a": column})):
        assert states_of(data) == ([[1], [-1], [0], [1]], [(low, high)])


def test_a_constant_ordered_column_keeps_its_place():
    column = pd.Categorical(["mild"] * 2, ["mild", "acute"], ordered=True)
    assert states_of({"a": column}) == ([[0], [0]], [("mild", "acute")])


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("id,Q1,Q2,Q3\nResponse ID,Do you nap?,Do you snore?,Why?", "id Q1 Q2 Q3"),
        (
            'id,Q1,Q2,Q3\nThe id,Nap?,Snore?,Why?\n{"I":"id"},{"I":"QID1"},{"I":"QID2"},{"I":"QID3"}',
            "id Q1 Q2 Q3",
        ),
        ("id,Nap?,Snore?,Why?\n,Response,Response,Response", "id Nap? Snore? Why?"),
        ("id,Nap?,Pets,\n,Response,Cat,Dog", "id Nap? Cat Dog"),
        (",Sleep,,Pets\nid,a,b,c", "id a b c"),
        ("Who,Sleep,Sleep,Pets\nid,a,b,c", "id a b c"),
        ("Sleep study,wave 2,by Ann,March\nid,a,b,c", "id a b c"),
        ("Sleep study,,,\nid,Q1,Q2,Q3\n,Response,Response,Response", "id Q1 Q2 Q3"),
        ("Study of sleep,2024,March\nid,a,b,c", "id a b c"),
    ],
)
@pytest.mark.parametrize("spelling", [("No", "Yes"), ("1", "2"), ("Unchecked", "Checked")])
def test_several_header_rows(tmp_path, heading, labels, spelling):
    body = [",".join([f"R_{at}", *(spelling[state] for state in row)]) for at, row in enumerate(ANSWERS)]
    (tmp_path / "a.csv").write_text("\n".join([heading, *body]))
    table = as_table(tmp_path / "a.csv")
    assert table.labels == labels.split()
    rows, _ = two_state_rows(table._replace(columns=table.columns[1:]))
    assert rows.tolist() == ANSWERS.tolist()


def test_rows_that_are_mostly_ids_and_times_are_data(tmp_path):
    body = [f"R_{at},day {at},place {at},{row[0]}" for at, row in enumerate(ANSWERS)]
    (tmp_path / "a.csv").write_text("\n".join(["id,start,place,Q1", "Id,Start date,Place,Nap?", *body]))
    table = as_table(tmp_path / "a.csv")
    assert (table.labels, table.row_count) == (["id", "start", "place", "Q1"], len(ANSWERS))


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("row_name", ["{}", "7{}", "case_{}"])
@pytest.mark.parametrize("width", [1, 3])
def test_row_names_as_r_writes_them(tmp_path, separator, quote, row_name, width):
    lines = [[f"{quote}{label}{quote}" for label in "abc"[:width]]]
    lines += [
        [quote + row_name.format(at) + quote, *map(str, row[:width])] for at, row in enumerate(ANSWERS, 1)
    ]
    (tmp_path / "a.txt").write_text("\n".join(map(separator.join, lines)))
    assert as_table(tmp_path / "a.txt").labels == list("abc"[:width])
    assert states_of(tmp_path / "a.txt")[0] == ANSWERS[:, :width].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_data_and_edges_in_another_encoding(tmp_path, capsys, encoding):
    data, edges = tmp_path / "a.csv", tmp_path / "edges.txt"
    data.write_text("Åre,b,c\n" + "\n".join(",".join(map(str, row)) for row in ANSWERS), encoding)
    edges.write_text('"from" "to"\n"1" "Åre" "c"\n', encoding)
    model = cz.fit(data, edges, encoding=encoding).model
    assert (model.labels, model.edges.tolist()) == (("Åre", "b", "c"), [[0, 2]])
    assert main(["fit", str(data)]) == 2
    assert "--encoding" in capsys.readouterr().err
    assert main(["fit", str(data), "--edges", str(edges), "--encoding", encoding]) == 0

"""Bayesian networks, as their own programs write them."""

import gzip
import itertools
import sys

import numpy as np
import pytest

import clampz as cz
from clampz.errors import InputWarning

# P(c = yes | a, b), where a has two states and b three.
YES = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 1e-3]])
ROWS = [f"{chance} {1 - chance}" for chance in YES.ravel()]
BIF_ROWS = "".join(
    f"  ({a}, {b}) {row.replace(' ', ', ')};\n"
    for (a, b), row in zip(itertools.product("tf", ["lo", '"so so"', "hi"]), ROWS, strict=True)
)
BIF = f"""// a comment
network "a variable net" {{ property "probability = none" ; }}
variable a {{ type discrete[2] {{ t, f }}; property position = (1, 2) ; }} /* b follows */
variable "b" {{
  type discrete [ 3 ] {{ "lo" "so so" "hi" }};
}}\t
variable c {{ type discrete[2] {{yes, no}}; }}
probability ( a ) {{ table 0.25, 0.75; }}
probability ( "b" ) {{ table 0.5 0.25 0.25 ; }}
probability ( c | a,
  b ) {{
{BIF_ROWS}}}"""
NET = f"""% a comment
net {{ node_size = (80 40); }}
node a {{ label = "node x {{ 100% }}"; states = ("t" "f"); }}
discrete node b {{ states = ("lo" "so so" "hi"); }}
node c {{ states = (yes no); }}
potential (a) {{ data = (0.25 0.75); }}
potential (b |) {{ data = (0.5 0.25 0.25); experience = 3; }}
potential (c | a b) {{ data = ((({") % a=t 1 2,".join(ROWS).replace(",", chr(10) + "(")}))); }}"""
STATES = {"a": ["t", "f"], "b": ["lo", "so so", "hi"], "c": ["yes", "no"]}
TABLES = {"a": "0.25 0.75", "b": "0.5  0.25 0.25", "c": "\n".join(ROWS)}


def xmlbif():
    body = ""
    for name, states in STATES.items():
        outcomes = "".join(f"<OUTCOME> {state} </OUTCOME>" for state in states)
        given = "<GIVEN>a</GIVEN><GIVEN>b</GIVEN>" * (name == "c")
        body += f"<VARIABLE><NAME>{name}</NAME>{outcomes}<PROPERTY>x</PROPERTY></VARIABLE>"
        body += f"<DEFINITION><FOR>{name}</FOR>{given}<TABLE>{TABLES[name]}</TABLE></DEFINITION>"
    return f'<?xml version="1.0"?>\n<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>{body}</NETWORK></BIF>'


def xdsl(program="GeNIe 4.0", parents="a b", more=""):
    body = ""
    for name, states in STATES.items():
        listed = "".join(f'<state id="{state}"/>' for state in states)
        listed += f"<parents>{parents}</parents>" * (name == "c")
        body += f'<cpt id="{name}">{listed}<probabilities>{TABLES[name]}</probabilities></cpt>'
    genie = f'<extensions><genie app="{program}" name="Åre"/></extensions>'
    return (
        f'<?xml version="1.0" encoding="ISO-8859-1"?><smile id="n"><nodes>{body}{more}</nodes>{genie}</smile>'
    )


@pytest.fixture
def read(tmp_path):
    def read_text(text, name):
        content = text.encode("latin-1")
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return cz.read(tmp_path / name)

    return read_text


def scores(model):
    sizes = model.cardinalities.tolist()
    return model.log_weight(np.indices(sizes).reshape(len(sizes), -1).T).reshape(sizes)


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (BIF, "bif"),
        (NET, "net"),
        (xmlbif(), "bifxml"),
        (xdsl(), "xdsl"),
        (xdsl("aGrUM 3.3.1", "b a"), "xdsl"),
    ],
    ids=["bif", "net", "xmlbif", "xdsl", "xdsl of aGrUM"],
)
@pytest.mark.parametrize("name", ["n.{}", "n.{}.gz", "n.txt"])
def test_a_network_in_every_form(read, text, suffix, name):
    model = read(text.replace("\n", "\r\n"), name.format(suffix))
    assert dict(zip(model.labels, map(list, model.state_names), strict=True)) == STATES
    joint = np.einsum("a,b,cab->abc", [0.25, 0.75], [0.5, 0.25, 0.25], [YES, 1 - YES])
    assert np.exp(scores(model)) == pytest.approx(joint, rel=1e-12)


def test_a_deterministic_node(read):
    node = '<deterministic id="d"><state id="x"/><state id="y"/><parents>b</parents>'
    model = read(xdsl(more=node + "<resultingstates>y x y</resultingstates></deterministic>"), "n.xdsl")
    assert np.exp(scores(model)).sum(axis=(0, 2)) == pytest.approx(np.array([[0, 0.5], [0.25, 0], [0, 0.25]]))


def two_nodes(parent="a", child="b", states="no, yes", rows="(no) 0.9, 0.1; (yes) 0.4, 0.6;"):
    return f"""network unknown {{ }}
variable {parent} {{ property source = https://example.org/a; type discrete [ 2 ] {{ {states} }}; }}
variable {child} {{ type discrete [ 2 ] {{ no, yes }}; }}
probability ( {child} | {parent} ) {{ {rows} }}
probability ( {parent} ) {{ table 0.25, 0.75; }}"""


TWO_NODES = np.array([[0.225, 0.025], [0.3, 0.45]])


@pytest.mark.parametrize(
    "names",
    [
        ("jobless", "defaulted"),
        ("T", "t"),
        ("table", "property"),
        ("blood pressure", "probability"),
        ("a.1", "b-2"),
    ],
)
def test_a_variable_may_have_any_name(read, names):
    model = read(two_nodes(*names), "n.bif")
    assert model.labels == names
    assert np.exp(scores(model)) == pytest.approx(TWO_NODES)


@pytest.mark.parametrize(
    "states",
    [("Hardly ever", "Most days"), ("<5", ">=5"), ("[0_5]", "(5_9]"), ("low (1)", "property damage")],
)
def test_a_state_may_have_any_name(read, states):
    rows = "({1}) 0.4, 0.6; ({0}) 0.9, 0.1;".format(*states)
    model = read(two_nodes(states=", ".join(states), rows=rows), "n.bif")
    assert model.state_names[0] == states
    assert np.exp(scores(model)) == pytest.approx(TWO_NODES)


@pytest.mark.parametrize("rows", ["default 0.9 0.1; (yes) 0.4 0.6", "TABLE 0.9 0.4 0.1 0.6;"])
def test_default_rows_and_whole_tables(read, rows):
    assert np.exp(scores(read(two_nodes(rows=rows), "n.bif"))) == pytest.approx(TWO_NODES)


def test_a_row_that_does_not_sum_to_one_is_pointed_out(read):
    with pytest.warns(InputWarning, match="'b' does not sum to 1"):
        read(two_nodes(rows="(no) 0.9, 0.9; (yes) 0.4, 0.6;"), "n.bif")


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        (
            'states = ("" ""); subtype = interval; state_values = (-infinity 5 20);',
            ("-infinity - 5", "5 - 20"),
        ),
        ('states = ("" ""); subtype = number; state_values = (1 2.5);', ("1", "2.5")),
        ('states = ("dry" ""); subtype = interval; state_values = (0 5 20);', ("dry", "5 - 20")),
        ('subtype = boolean; states = ("" "");', ("false", "true")),
        ('states = ("" "");', ("0", "1")),
    ],
)
@pytest.mark.parametrize(
    "wrapper", ["net {{ }} {}", 'class c {{ inputs = (); HR_Desc = "}}"; {} }} % class c']
)
def test_hugin_s_states_without_labels(read, attributes, states, wrapper):
    model = read(
        wrapper.format(f"node rain {{ {attributes} }} potential (rain) {{ data = (0.6 0.4); }}"), "n.txt"
    )
    assert model.state_names == (states,)
    assert np.exp(scores(model)) == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_xml_needs_no_name_and_finds_its_own_encoding(tmp_path, encoding):
    text = xmlbif().replace("<NAME>n</NAME>", "").replace("so so", "så så")
    (tmp_path / "n.bifxml").write_text(text, encoding)
    assert cz.read(tmp_path / "n.bifxml").state_names[1] == ("lo", "så så", "hi")


def test_no_network_needs_another_library(read, monkeypatch):
    for name in ("pgmpy", "pgmpy.readwrite"):
        monkeypatch.setitem(sys.modules, name, None)
    for text in (BIF, NET, xmlbif(), xdsl()):
        assert read(text, "n.txt").labels == ("a", "b", "c")


def bayes(rows, comments=("", "", "")):
    """The network above in the layout of pyAgrum's UAI files."""
    scopes = "".join(
        f"{scope}{comment}\n" for scope, comment in zip(["1 0", "1 1", "3 0 1 2"], comments, strict=True)
    )
    last = "".join(f"  {first} {second} \n" for first, second in np.reshape(rows, (-1, 2)))
    return f"BAYES\n3\n2 3 2 \n3\n{scopes}\n\n2\n  0.25 0.75 \n\n3\n  0.5 0.25 0.25 \n\n12\n{last}"


CONDITIONAL = np.stack([YES, 1 - YES], axis=-1)
JOINT = np.einsum("a,b,abc->abc", [0.25, 0.75], [0.5, 0.25, 0.25], CONDITIONAL)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (bayes(CONDITIONAL.transpose(1, 0, 2), ["   # a", "   # b", "   # c"]), "pyAgrum wrote it"),
        (bayes(CONDITIONAL.T), "as pgmpy writes"),
        (bayes(CONDITIONAL, [" # a", " # b", " # c"]), "read by the standard"),
    ],
    ids=["pyAgrum", "pgmpy", "comments by hand"],
)
def test_a_bayes_file_is_read_as_its_writer_meant(read, text, warning):
    with pytest.warns(InputWarning, match=warning):
        assert np.exp(scores(read(text, "n.uai"))) == pytest.approx(JOINT)


@pytest.mark.filterwarnings("error")
def test_a_standard_bayes_file_is_left_alone(read):
    assert np.exp(scores(read(bayes(CONDITIONAL), "n.uai"))) == pytest.approx(JOINT)
    with_evidence = np.exp(scores(read(bayes(CONDITIONAL * [1, 0]), "n.uai")))
    assert with_evidence == pytest.approx(JOINT * [1, 0])
    with pytest.warns(InputWarning, match="another axis order"):
        read(bayes(CONDITIONAL.transpose(2, 0, 1)).replace("3 0 1 2", "3 2 0 1"), "n.uai")


def test_a_markov_file_of_pyagrum_is_read_by_its_comments(read):
    table = np.arange(1.0, 25).reshape(2, 3, 4)
    entries = " ".join(map(str, table.transpose(0, 2, 1).ravel()))
    text = f"MARKOV\n3 # nbr Nodes\n2 3 4 \n1 # nbr Factors \n3 1 0 2 \n\n24 # {{1, 2, 0}}\n  {entries}\n"
    with pytest.warns(InputWarning, match="pyAgrum wrote it"):
        assert np.exp(scores(read(text, "n.uai"))) == pytest.approx(table)
    with pytest.raises(cz.InputError, match="do not match"):
        read(text.replace("# {1, 2, 0}", ""), "n.uai")


def test_a_noisy_node_of_pyagrum():
    gum = pytest.importorskip("pyagrum")
    network = gum.fastBN("flu")
    network.cpt("flu").fillWith([0.7, 0.3])
    network.addNoisyOR(gum.LabelizedVariable("fever", "", 2), 0.0)
    network.addWeightedArc("flu", "fever", 0.6)
    assert np.exp(scores(cz.interop.from_pyagrum(network))) == pytest.approx(
        np.array([[0.7, 0], [0.12, 0.18]])
    )


def test_a_network_of_pyagrum():
    network = pytest.importorskip("pyagrum").fastBN("a{t|f}->c{yes|no}<-b{lo|mid|hi}")
    model = cz.interop.from_pyagrum(network)
    assert (model.labels, model.state_names[2]) == (("a", "c", "b"), ("lo", "mid", "hi"))
    states = {"a": 1, "c": 0, "b": 2}
    chances = [network.cpt(name)[{each: states[each] for each in network.cpt(name).names}] for name in states]
    assert model.log_weight([1, 0, 2]) == pytest.approx(np.log(chances).sum())


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (BIF[: BIF.index("probability ( c")], "n.bif", "'c' has no table"),
        (BIF.replace("(t, lo) 0.1, 0.9;", ""), "n.bif", "line 10: .*'c' is missing the row .'t', 'lo'."),
        (BIF.replace("(t, lo)", "(t, low)"), "n.bif", "the row .'t', 'low'."),
        (BIF.replace("(t, lo)", "(t, hi)"), "n.bif", "one row in two ways"),
        (BIF.replace("0.1, 0.9", "0.1"), "n.bif", "each row of 'c' must hold 2 numbers"),
        (BIF.replace("0.1, 0.9", "-0.1, 1.1"), "n.bif", "'-0.1', which is not a probability"),
        (BIF.replace("[ 3 ]", "[ 4 ]"), "n.bif", "declares 4 states but lists 3"),
        (BIF + "probability ( a ) { table 0.5, 0.5; }", "n.bif", "'a' has two tables"),
        (BIF[:-9], "n.bif", "line 10: expected a whole block"),
        (NET.replace("data = (0.25 0.75);", ""), "n.net", "'a' has no data"),
        ("class a { } class b { }", "n.oobn", "several classes"),
        (BIF.replace("0.25, 0.75", "0.25, 0.25, 0.25, 0.25"), "n.bif", "must hold 2 numbers"),
        (NET + "utility cost { }", "n.net", "'cost' is of the kind 'utility'"),
        (NET.replace("(c | a b)", "(c | a d)"), "n.net", "'d', which is not declared"),
        (xdsl(more='<noisymax id="e"/>'), "n.xdsl", "'e' is of the kind 'noisymax'"),
        (xmlbif()[:-9], "n.xmlbif", "not a whole"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(read, text, name, cause):
    with pytest.raises(cz.InputError, match=cause):
        read(text, name)

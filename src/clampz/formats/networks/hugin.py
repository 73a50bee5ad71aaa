"""Hugin's NET language.

    node sleep { states = ("poor" "good"); }
    potential (sleep | exercise) { data = ((0.6 0.4) (0.1 0.9)); }

In `data` the child runs fastest and the first parent slowest. A file may wrap its blocks in one class.
"""

import itertools
import re

from ..._text import quoted
from ...errors import InputError
from ...models import FactorGraph
from .bayesian import NamedNetwork, not_a_chance_node, parse_probabilities
from .blocks import BlockText, Declaration

_CLASS = re.compile(r"\s*+class\s++\w++\s*+\{(?:\s*+\w++\s*+=[^;{}]*+;)*+")
_OTHER_CLASS = re.compile(r"[{};]\s*+(?:class|instance)\s++\w")
_BRACKETS = str.maketrans("(),", "   ")


def parse(text: str) -> FactorGraph:
    source, network = BlockText(text, "%.*", r'[^"\\]|\\(?s:.)'), NamedNetwork()
    if _OTHER_CLASS.search(source.text):
        raise InputError("it is an object-oriented network of several classes; save it from Hugin as one net")
    wrapper = _CLASS.match(source.text)
    blocks = source.blocks(wrapper.end(), source.text.rfind("}")) if wrapper else source.blocks()
    for block in sorted(blocks, key=lambda block: block.keyword == "potential"):
        with source.locating(block.start):
            if block.keyword == "potential":
                _add_table(source, block, network)
            elif block.keyword != "net":
                *kind, name = map(source.name, [block.keyword, *block.header.split()])
                if [word.lower() for word in kind] not in (["node"], ["discrete", "node"]):
                    raise not_a_chance_node(name, " ".join(kind))
                network.declare(name, _states(source, _attributes(block)))
    return network.model()


def _attributes(block: Declaration) -> dict[str, str]:
    """Each value without its brackets, by the attribute's name."""
    statements = (statement.partition("=") for statement in block.body.split(";"))
    return {name.strip().lower(): value.translate(_BRACKETS) for name, _, value in statements}


def _states(source: BlockText, attributes: dict[str, str]) -> list[str]:
    """Numbered and interval nodes leave their labels empty, and Hugin shows their values instead."""
    labels = list(map(source.name, attributes.get("states", "").split()))
    values, subtype = (
        attributes.get("state_values", "").split(),
        attributes.get("subtype", "").strip().lower(),
    )
    if subtype == "interval":
        values = [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    elif subtype == "boolean":
        values = ["false", "true"]
    if labels and len(values) != len(labels):
        values = list(map(str, range(len(labels))))
    return [label or value for label, value in itertools.zip_longest(labels, values)]


def _add_table(source: BlockText, block: Declaration, network: NamedNetwork) -> None:
    before, _, after = block.header.translate(_BRACKETS).partition("|")
    if len(before.split()) != 1:
        raise InputError("a potential must name one variable, and then any parents after a bar")
    child, data = source.name(before), _attributes(block).get("data")
    if data is None:
        raise InputError(f"the potential of {quoted(child)} has no data; let Hugin generate its table")
    network.add(child, list(map(source.name, after.split())), parse_probabilities(child, data))

"""XMLBIF, and GeNIe's XDSL. In their tables the child runs fastest and the first parent slowest."""

import re
import warnings
from xml.etree import ElementTree

import numpy as np

from ...errors import InputError, InputWarning
from ...models import FactorGraph
from ..source import ENCODING_ADVICE
from .bayesian import NamedNetwork, not_a_chance_node, parse_probabilities

#: Up to this version, aGrUM is known to write XDSL tables with the first parent fastest.
_LAST_AGRUM_CHECKED = (3, 3, 1)
#: Early versions of XMLBIF call these elements by other names.
_OLD_TAGS = {"probability": "definition", "value": "outcome"}


def parse_xmlbif(content: bytes | str) -> FactorGraph:
    root, network = _root(content), NamedNetwork()
    for variable in root.iter("variable"):
        name, kind = variable.findtext("name", ""), variable.get("TYPE", variable.get("type", ""))
        if kind.lower() in ("decision", "utility"):
            raise not_a_chance_node(name, kind)
        network.declare(name, [state.text or "" for state in variable.iter("outcome")])
    for table in root.iter("definition"):
        child, parents = table.findtext("for", ""), [parent.text or "" for parent in table.iter("given")]
        network.add(child, parents, parse_probabilities(child, table.findtext("table", "")))
    return network.model()


def parse_xdsl(content: bytes | str) -> FactorGraph:
    root, network = _root(content), NamedNetwork()
    if root.find("dynamic") is not None:
        raise InputError("it is a dynamic network; unroll it first")
    nodes, step = root.findall("nodes/*"), -1 if _is_by_agrum(root) else 1
    for node in nodes:
        if node.tag not in ("cpt", "deterministic"):
            raise not_a_chance_node(node.get("id", ""), node.tag)
        network.declare(node.get("id", ""), [state.get("id", "") for state in node.findall("state")])
    for node in nodes:
        child = node.get("id", "")
        if node.tag == "cpt":
            table = parse_probabilities(child, node.findtext("probabilities", ""))
        else:
            results = np.array(node.findtext("resultingstates", "").split(), str)
            table = (results[np.isin(results, network.states[child]), None] == network.states[child]) * 1.0
        network.add(child, node.findtext("parents", "").split()[::step], table)
    return network.model()


def _root(content: bytes | str) -> ElementTree.Element:
    """The document, with its tags in lower case and without namespaces, and its texts without padding."""
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        advice = f"; if it is whole, {ENCODING_ADVICE}" * (not content.isascii())
        raise InputError(f"it is not a whole XML file ({error}){advice}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"its declared encoding cannot be used ({error}); {ENCODING_ADVICE}") from None
    for element in root.iter():
        tag = element.tag.rpartition("}")[2].lower()
        element.tag, element.text = _OLD_TAGS.get(tag, tag), " ".join((element.text or "").split())
    return root


def _is_by_agrum(root: ElementTree.Element) -> bool:
    programs = " ".join(genie.get("app", "") for genie in root.findall("extensions/genie"))
    version = re.match(r"aGrUM (\d{1,9})\.(\d{1,9})\.(\d{1,9})", programs)
    if version and tuple(map(int, version.groups())) > _LAST_AGRUM_CHECKED:
        message = (
            f"its tables are taken to have the first parent fastest, as before {version[0]}; BIF is surer"
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    return bool(version)

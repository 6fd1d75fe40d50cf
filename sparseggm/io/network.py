"""Gaussian networks in the JSON that pgmpy uses for bnlearn's models."""

import json
from collections import Counter
from itertools import pairwise
from typing import BinaryIO, TypeVar

from scipy import sparse

from sparseggm.io.source import Source
from sparseggm.models.dag import GaussianDAG

INTERCEPT = "(Intercept)"

T = TypeVar("T")


def read_network(source: Source) -> GaussianDAG:
    """Read "nodes", "arcs" and "cpds". Arcs, parents and coefficients must tell the same story."""
    with source.blamed(RecursionError, OverflowError):
        try:
            network = json.loads(source.text(), object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            raise source.error(f"this is not valid JSON ({error.msg}).", error.lineno) from None
        nodes = [_name(node) for node in _field(network, "nodes", list, "the network")]
        cpds = _field(network, "cpds", dict, "the network")
        index = {node: k for k, node in enumerate(nodes)}
        for node in (node for node in cpds if node not in index):
            raise ValueError(f"'cpds' describes {node!r}, which is not in 'nodes'.")
        regressions = [_regression(_field(cpds, node, dict, "'cpds'"), node) for node in nodes]
        arcs = {
            (parent, node): weight
            for node, (weights, _, _) in zip(nodes, regressions, strict=True)
            for parent, weight in weights.items()
        }
        _check_arcs(network, arcs, index)
        ends = [[index[arc[end]] for arc in arcs] for end in (0, 1)]
        return GaussianDAG(
            sparse.coo_array((list(arcs.values()), ends), shape=(len(nodes),) * 2),
            intercept=[intercept for _, intercept, _ in regressions],
            noise_variance=[variance for _, _, variance in regressions],
            nodes=nodes,
        )


def _regression(cpd: dict[str, object], node: str) -> tuple[dict[str, float], float, float]:
    """Return a node's weights by parent, its intercept and its noise variance."""
    owner = f"node {node!r}"
    weights = {
        parent: _number(value, f"the coefficient {parent!r} of {owner}")
        for parent, value in _field(cpd, "coefficients", dict, owner).items()
    }
    intercept = weights.pop(INTERCEPT, 0.0)
    if "parents" in cpd and set(map(_name, _field(cpd, "parents", list, owner))) != set(weights):
        raise ValueError(
            f"{owner} has the parents {cpd['parents']}, but coefficients for {list(weights)}."
        )
    return weights, intercept, _number(cpd.get("variance"), f"the variance of {owner}")


def _check_arcs(
    network: object, weighted: dict[tuple[str, str], float], index: dict[str, int]
) -> None:
    for parent, child in (arc for arc in weighted if arc[0] not in index):
        raise ValueError(f"node {child!r} has the parent {parent!r}, which is not in 'nodes'.")
    listed = set()
    for arc in _field(network, "arcs", list, "the network"):
        if not isinstance(arc, list) or tuple(map(_name, arc)) not in weighted:
            raise ValueError(f"the arc {arc!r} has no coefficient in 'cpds'.")
        listed.add(tuple(arc))
    for arc in (arc for arc in weighted if arc not in listed):
        raise ValueError(f"the arc {list(arc)!r} has a coefficient, but is not in 'arcs'.")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(members := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {key!r} appears twice in one object.")
    return members


def _field(parent: object, key: str, kind: type[T], owner: str) -> T:
    if not isinstance(parent, dict) or not isinstance(parent.get(key), kind):
        raise ValueError(f"{owner} needs {'a list' if kind is list else 'an object'} {key!r}.")
    return parent[key]


def _name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"a node's name must be a string, not {value!r}.")
    return value


def _number(value: object, meaning: str) -> float:
    number = value[0] if isinstance(value, list) and len(value) == 1 else value  # R boxes scalars
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise ValueError(f"{meaning} must be a number, not {json.dumps(value)}.")
    return float(number)


def write_network(stream: BinaryIO, model: GaussianDAG) -> None:
    """Write a directed model whose labels are strings, with a line for each node."""
    nodes, weights = list(model.nodes), model.weights.tocsc()
    for node in (node for node in nodes if not isinstance(node, str) or node == INTERCEPT):
        raise ValueError(f"JSON cannot keep the label {node!r}. Save the model as .npz.")
    tails, values = model.nodes.at(weights.indices), weights.data[:, None].tolist()
    own = zip(model.intercept.tolist(), model.noise_variance.tolist(), strict=True)
    encode = json.JSONEncoder(ensure_ascii=False).encode
    arcs, lines = [], []
    for node, (start, stop), (intercept, variance) in zip(
        nodes, pairwise(weights.indptr.tolist()), own, strict=True
    ):
        parents = tails[start:stop]
        coefficients = {INTERCEPT: [intercept]} | dict(
            zip(parents, values[start:stop], strict=True)
        )
        cpd = {"coefficients": coefficients, "variance": [variance], "parents": parents}
        arcs += [(parent, node) for parent in parents]
        lines.append(f"\n  {encode(node)}: {encode(cpd)}")
    text = (
        f'{{"nodes": {encode(nodes)},\n "arcs": {encode(arcs)},\n "cpds": {{{",".join(lines)}}}}}\n'
    )
    stream.write(text.encode())

"""The command that makes a model from a table."""

from argparse import Namespace

import sparseggm as sg
from sparseggm.cli.terminal import unwinding_on_interrupt
from sparseggm.io.names import Names
from sparseggm.io.source import suffix_of
from sparseggm.io.tables.samples import read_columns
from sparseggm.io.tables.values import open_table
from sparseggm.labels import Labels, as_labels
from sparseggm.learning.fit import fit_given_graph
from sparseggm.learning.graphs import GivenGraph, read_given_graph
from sparseggm.learning.lasso import learn_graph
from sparseggm.learning.samples import Samples
from sparseggm.models.samples import standardised
from sparseggm.progress import Progress


def learn(options: Namespace, progress: Progress) -> int:
    """Run the lasso or fit a graph, save the model, and print what it is."""
    if options.graph is None and (options.directed or options.symmetrise):
        raise ValueError("--directed and --symmetrise say how to read --graph FILE: pass that too.")
    suffixes = (".npz",) if options.graph is None else (".npz", ".json")
    if not options.output.lower().endswith(suffixes):  # before the work
        advice = f"End the name with {' or '.join(suffixes)}."
        raise ValueError(f"Cannot save the model as {options.output!r}. {advice}")
    progress.stage("reading")
    nodes, table = read_columns(open_table(options.model, options.encoding), options.decimal)
    samples = Samples(nodes, *standardised(table, nodes))
    model: sg.GraphicalModel | sg.GaussianDAG
    if options.graph is None:
        model, penalty = learn_graph(samples, options.penalty, progress)
        method = f"with a penalty of {penalty:.6g}"
    else:
        given = _read_graph(options, nodes)
        if options.output.lower().endswith(".json") and not given.is_directed:
            raise ValueError(
                f"{options.graph} is undirected, but .json holds a DAG. If its links are arcs, "
                "pass --directed. If not, end the model's name with .npz."
            )
        progress.stage("fitting")
        model, method = fit_given_graph(samples, given), f"on the graph of {options.graph}"
    progress.stage("writing")
    with unwinding_on_interrupt():
        sg.save(options.output, model)
    progress.stage(None)
    print(f"{repr(model).strip('<>')}, from {samples.size:,} samples, {method}")
    return 0


def _read_graph(options: Namespace, nodes: Labels) -> GivenGraph:
    """Read a graph, or a model's, and match its nodes to the headings as text."""
    if suffix_of(options.graph) in (".json", ".npz"):
        graph = sg.load(options.graph)
        if not isinstance(graph, sg.GraphicalModel | sg.GaussianDAG):
            raise ValueError(f"{options.graph} holds a {type(graph).__name__}, which has no graph.")
    else:
        graph = sg.read_graph(
            options.graph,
            directed=options.directed,
            symmetrise=options.symmetrise,
            encoding=options.encoding,
        )
    given, names = read_given_graph(graph), Names(nodes)
    own = [nodes[k] if (k := names.find(str(v))) >= 0 else v for v in given.nodes or ()]
    return given._replace(nodes=as_labels(own))

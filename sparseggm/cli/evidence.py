"""From the options --potential, --do, --observe and --given to a posterior."""

import math
from argparse import Namespace
from collections.abc import Hashable

import sparseggm as sg
from sparseggm.io.models import Model
from sparseggm.io.names import Names, split


def posterior(model: Model, options: Namespace) -> Model:
    """Apply the potential, then interventions, then noisy values, then exact ones."""
    if (options.observe is None) != (options.noise_variance is None):
        raise ValueError("--observe and --noise-variance go together: pass both.")
    if options.observe == options.potential == "-":
        raise ValueError("Only one of --observe and --potential can read standard input.")
    names = Names(model.nodes)
    done, given = _assignments(options.do, names, "--do"), _assignments(options.given, names)
    for node in done.keys() & given.keys():
        raise ValueError(f"Node {node!r} is in both --do and --given.")
    if options.potential is not None or options.observe is not None:
        from sparseggm.io.tables.values import Layout, read_observations, read_potential

        layout = Layout(*(getattr(options, field) for field in Layout._fields))
    if options.potential is not None:
        if not isinstance(model, sg.GraphicalModel):
            raise ValueError("--potential needs an undirected model with no constraints.")
        model = model.with_parameters(h=read_potential(options.potential, model.nodes, layout))
    if done:
        if not isinstance(model, sg.GaussianDAG):
            raise ValueError("--do needs a directed model. To condition on values, use --given.")
        model = model.intervene(done)
    if options.observe is not None:
        nodes, y = read_observations(options.observe, model.nodes, layout)
        if isinstance(model, sg.Gaussian | sg.GaussianDAG):
            model = model.to_model().with_backend(options.backend)
        model = model.observe(y, nodes=nodes, noise_variance=options.noise_variance)
    return model.condition(given) if given else model


def _assignments(words: list[str], names: Names, option: str = "--given") -> dict[Hashable, float]:
    values: dict[Hashable, float] = {}
    for word in words:
        several = word.rpartition("=")[0] not in names.nodes and word.count("=") > 1
        for pair in split(word, ",") if several else [word]:
            name, equals, number = pair.rpartition("=")
            if not equals or not math.isfinite(value := _real(number)):
                raise ValueError(f"{option} takes NODE=VALUE, such as a=1.5, not {pair!r}.")
            if values.setdefault(node := names.label(name.strip()), value) != value:
                raise ValueError(f"{option} gives node {node!r} two different values.")
    return values


def _real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

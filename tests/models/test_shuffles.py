"""Every call, in every container: shuffled labelled input gives the plain arrays' answer.

Where integer labels could also be row numbers, a clear error will do. Another number never does.
"""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import sparseggm as sg

N, ROWS = 4, 4  # equal, so that a wrong reading has the right shape
NODES = {
    "names": ["d", "a", "c", "b"],
    "ids": [37009, 37001, 37005, 37003],
    "pairs": [(0, 1), (1, 1), (0, 0), (1, 0)],
    "numbers": [0, 1, 2, 3],
    "renumbered": [2, 0, 3, 1],
    "from one": [1, 2, 3, 4],
}
INDEXES = {
    "names": ["p", "q", "r", "s"],
    "dates": list(pd.date_range("2020-01-01", periods=ROWS)),
    "filtered": [10, 12, 13, 17],
    "default": [0, 1, 2, 3],
    "sorted": [3, 1, 0, 2],
    "small": [1, 2, 3, 4],
}
SEEDS = 4


class Plain:
    """Gives a call its arguments as arrays. Subclasses label them, and shuffle each axis."""

    def __init__(self, nodes, index, seed):
        self.nodes, self.index, self.rng = nodes, index, np.random.default_rng(seed)

    def wrap(self, values, *axes):
        return values

    def per_node(self, values):
        return self.wrap(values, self.nodes)

    def per_row(self, values):
        return self.wrap(values, self.index)

    def matrix(self, values):
        return self.wrap(values, self.index, self.nodes)

    def square(self, values):
        return self.wrap(values, self.nodes, self.nodes)

    def cases(self, values):
        return self.wrap(values, None, self.nodes)

    def tall(self, values):
        return self.wrap(values, self.nodes, None)

    def ids(self, places):
        return self.per_row([self.nodes[k] for k in places])


class Pandas(Plain):
    def wrap(self, values, *axes):
        kind = pd.Series if len(axes) == 1 else pd.DataFrame
        table = kind(values, *(None if axis is None else pd.Index(axis) for axis in axes))
        for k, axis in enumerate(axes):
            if axis is not None:
                table = table.take(self.rng.permutation(len(axis)), axis=k)
        return table


class Nullable(Pandas):
    def wrap(self, values, *axes):
        return super().wrap(values, *axes).convert_dtypes()


class Categorical(Pandas):
    def wrap(self, values, *axes):
        table = super().wrap(values, *axes)
        if axes[0] is not None and table.index.nlevels == 1:
            table.index = pd.CategoricalIndex(table.index)
        return table.astype("category") if table.ndim == 1 else table


class Xarray(Pandas):
    def wrap(self, values, *axes):
        table = super().wrap(values, *axes)
        dims = [f"dim_{k}" for k in range(len(axes))]
        array = xr.DataArray(table.to_numpy(), dims=dims)
        for dim, axis, index in zip(dims, axes, table.axes, strict=True):
            if axis is not None and index.nlevels > 1:
                index = index.set_names([f"{dim}_{level}" for level in range(index.nlevels)])
                array = array.assign_coords(xr.Coordinates.from_pandas_multiindex(index, dim))
            elif axis is not None:
                array = array.assign_coords({dim: index})
        return array

    def cases(self, values):
        return super().cases(values).T if self.nodes == NODES["names"] else super().cases(values)


class Polars(Plain):
    """Only columns have labels, and those are strings."""

    def wrap(self, values, *axes):
        if len(axes) == 1:
            return pl.Series(values)
        if axes[1] is None:
            return pl.DataFrame(values, orient="row")
        order = self.rng.permutation(N)
        rows = order if axes[0] is self.nodes else slice(None)
        return pl.DataFrame(values[rows][:, order], [self.nodes[k] for k in order], orient="row")


rng = np.random.default_rng(0)
H, X, DATA = rng.normal(size=(ROWS, N)), rng.normal(size=(3, N)), rng.normal(size=(9, N))
Y, NOISE, V = rng.normal(size=ROWS), rng.uniform(1, 9, ROWS), rng.uniform(1, 9, N)
J = H.T @ H + np.eye(N)
W = np.array([[0, 1, 0, 0], [1, 0, 2, 0], [0, 2, 0, 3], [0, 0, 3, 0]], float)
LAPLACIAN, FLAT = np.eye(N) - np.outer(V, V) / (V @ V), V[:, None]
LISTED, REPEATED = [2, 0, 3, 1], [2, 0, 2, 1]


def model(c):
    return sg.GraphicalModel(J, V, nodes=c.nodes)


def law(c, result):
    """Return a model's moments, in the order of the case's nodes."""
    nodes = [node for node in c.nodes if node in result.nodes]
    return np.c_[result.mean(nodes), result.covariance(nodes)]


def given(c):
    """Labelled parameters bring the nodes, and arrays need them passed."""
    return {"nodes": c.nodes} if type(c) is Plain else {}


def listed(c, places):
    return [c.nodes[k] for k in places]


def some(c, values, places):
    return c.wrap(values[: len(places)], listed(c, places))


def joined(c):
    prior = sg.join({"a": model(c), "b": sg.iid(c.nodes)})
    terms = {"a": c.matrix(H), "b": c.ids(REPEATED)}
    y = c.per_row(Y)
    if isinstance(c, Pandas):  # a sparse H reorders nothing, so y comes in its order
        rows = [
            list(term.to_pandas().index if isinstance(c, Xarray) else term.index)
            for term in terms.values()
        ]
        y = y.loc[next((index for index in rows if index != INDEXES["default"]), rows[0])]
    return prior.observe(y, prior.design(terms), noise_variance=c.per_row(NOISE)).mean()


def areal(c, build):
    built = build(c.square(W))
    return built.covariance(range(N) if type(c) is Plain else c.nodes)


def fitted(c):
    built = sg.fit(c.cases(DATA), c.square(W))
    return built.covariance(range(N) if type(c) is Plain else c.nodes)


CALLS = {
    "h": lambda c: sg.GraphicalModel(J, c.per_node(Y), nodes=c.nodes).mean(),
    "J and mean": lambda c: law(
        c, sg.GraphicalModel(c.square(J), mean=c.per_node(Y), nodes=c.nodes)
    ),
    "J's labels": lambda c: law(c, sg.GraphicalModel(c.square(J), **given(c))),
    "with_parameters": lambda c: model(c).with_parameters(c.square(2 * J), c.per_node(Y)).mean(),
    "null_space": lambda c: (
        sg.GraphicalModel(LAPLACIAN, null_space=c.tall(FLAT), nodes=c.nodes).logdet() + 1
    ),
    "iid": lambda c: sg.iid(c.nodes, precision=c.per_node(V)).variance(),
    "car": lambda c: areal(c, lambda W: sg.car(W, 0.5)),
    "icar": lambda c: areal(c, sg.icar),
    "fit": fitted,
    "mask": lambda c: model(c).mean(c.per_node(np.array([True, False, False, True]))),
    "nodes": lambda c: np.sort(model(c).mean(c.ids(REPEATED))),
    "observe": lambda c: model(c).observe(c.per_node(Y), noise_variance=c.per_node(V)).mean(),
    "observe a column": lambda c: (
        model(c).observe(c.per_row(Y), nodes=c.ids(LISTED), noise_variance=c.per_row(NOISE)).mean()
    ),
    "observe repeats": lambda c: model(c).log_evidence(
        c.per_row(Y), nodes=c.ids(REPEATED), noise_variance=c.per_row(NOISE)
    ),
    "observe a list": lambda c: (
        model(c)
        .observe(some(c, Y, LISTED), nodes=listed(c, LISTED), noise_variance=some(c, V, LISTED))
        .mean()
    ),
    "observe H": lambda c: (
        model(c).observe(c.per_row(Y), c.matrix(H), noise_variance=c.per_row(NOISE)).mean()
    ),
    "design": joined,
    "constrain": lambda c: (
        model(c).constrain(c.wrap(H[:3], c.index[:3], c.nodes), c.wrap(Y[:3], c.index[:3])).mean()
    ),
    "condition": lambda c: model(c).condition(listed(c, [2, 0, 1]), some(c, Y, [2, 0, 1])).mean(),
    "predict": lambda c: model(c).predict(c.cases(X)),
    "predict a row": lambda c: model(c).predict(c.per_node(Y)),
    "logpdf": lambda c: model(c).logpdf(c.cases(X)),
    "logpdf of a point": lambda c: model(c).logpdf(c.per_node(Y)),
    "logpdf of a list": lambda c: model(c).logpdf([c.per_node(x) for x in X]),
    "estimator": lambda c: model(c).estimator(c.nodes[0], c.nodes[1:])(some(c, Y, [1, 2, 3])),
    "Gaussian": lambda c: law(c, sg.Gaussian(c.per_node(Y), c.square(J), nodes=c.nodes)),
    "Gaussian's labels": lambda c: law(c, sg.Gaussian(0, c.square(J), **given(c))),
    "from_linear": lambda c: law(
        c, sg.Gaussian.from_linear(c.tall(H), c.per_node(Y), nodes=c.nodes)
    ),
    "transform": lambda c: (
        model(c).to_gaussian().transform(c.matrix(H), c.per_row(Y), nodes=c.index).mean()
    ),
    "GaussianDAG": lambda c: law(
        c,
        sg.GaussianDAG(
            c.square(np.triu(W)),
            noise_variance=c.per_node(V),
            intercept=c.per_node(Y),
            nodes=c.nodes,
        ),
    ),
    "GaussianDAG's labels": lambda c: law(
        c, sg.GaussianDAG(c.square(np.triu(W)), noise_variance=1, **given(c))
    ),
    "intervene": lambda c: (
        model(c).to_dag().intervene(listed(c, [2, 0]), some(c, Y, [2, 0])).mean()
    ),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
@pytest.mark.parametrize("container", [Pandas, Nullable, Categorical, Xarray, Polars])
def test_labels_that_are_no_row_numbers_are_matched(call, container):
    pairs = [("names", "names"), ("ids", "dates"), ("pairs", "filtered")]
    for nodes, index in pairs[: 1 if container is Polars else None]:
        for seed in range(SEEDS):
            case = NODES[nodes], INDEXES[index], seed
            assert_allclose(call(container(*case)), call(Plain(*case)), atol=1e-12)


@every_call
@pytest.mark.parametrize("container", [Pandas, Xarray])
def test_labels_that_could_be_row_numbers_are_matched_or_refused(call, container):
    answered = 0
    for seed, nodes in enumerate(["numbers", "renumbered", "from one", "names"] * 2):
        for index in ("default", "sorted", "small"):
            case = NODES[nodes], INDEXES[index], [seed, len(index)]
            try:
                answer = call(container(*case))
            except (ValueError, sg.UnknownNodeError) as error:
                assert "ambiguous" in str(error)
            else:
                assert_allclose(answer, call(Plain(*case)), atol=1e-12)
                answered += 1
    assert answered

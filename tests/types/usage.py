"""A user's script. CI checks it with `mypy --strict`, and test_usage.py runs it."""

from dataclasses import dataclass
from datetime import date
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, assert_type

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import sparse

import sparseggm as sg

Array = NDArray[np.float64]

# Priors, and what is derived from them.
y, J = np.arange(3.0), [[2, -1, 0], [-1, 2, -1], [0, -1, 2]]
model = sg.GraphicalModel(J, h=y, nodes=["a", "b", "c"])
area = assert_type(sg.icar(nx.path_graph(3)), sg.ConstrainedModel)
assert_type(area.observe(y, noise_variance=1).mean(), Array)
assert_type(area.marginal([0, 1]), sg.ConstrainedModel)
assert_type(model.constrain({"a": 1, "b": 1}).with_parameters(h=-y), sg.ConstrainedModel)
assert_type(model.observe({"a": 1.0}, noise_variance=0.1), sg.GraphicalModel)
assert_type(model.marginal(["a", "c"]).is_separated("a", "c"), bool)
assert_type(model.condition({"b": 1.0}).edge_covariance(), sparse.csc_array)
assert_type(model.elimination.nnz, int)
assert_type(len(sg.IndependenceGraph(model.graph).find_separator("a", "b") or ()), int)
assert_type(sorted(model.markov_blanket("b")) == ["a", "c"], bool)
assert_type(sg.fit(model.sample(9, rng=0), [("a", "b"), ("b", "c")]), sg.GraphicalModel)

blocks = {"beta": sg.iid(1), "u": model}
assert_type(sg.join(blocks), sg.GraphicalModel)
joined = assert_type(sg.join({"beta": sg.iid(1), "u": area}), sg.ConstrainedModel)
H = assert_type(joined.design({"beta": np.ones((3, 1)), "u": [0, 1, 2]}), sparse.csr_array)
assert_type(joined.log_evidence(y, H, noise_variance=1), float)
assert_type(joined.design({"beta": 1, "u": ([0, 1, 2], y)}), sparse.csr_array)
assert_type(joined.block("u").quantile(0.9), Array)
assert_type(joined.leave_one_out(y, H, noise_variance=1).log_density, Array)
assert_type(model.observe(y, noise_covariance=J).covariance_blocks([["a", "b"]]), Array)
assert_type(sg.kron(model, sg.chain(2)), sg.GraphicalModel)
assert_type(sg.kron(area, model), sg.ConstrainedModel)


# One label gives a float, and several an array.
@dataclass(frozen=True)
class Site:
    number: int


assert_type(model.mean("a") + 1.0, float)
assert_type(model.mean(["a"]), Array)
assert_type(model.cdf(0.0, "a"), float)
assert_type(model.variance(model.nodes[1:]), Array)
assert_type(model.variance(y > 0), Array)
assert_type(area.std(range(2)), Array)
assert_type(joined.std(("u", 0)), float)
assert_type(sg.iid([date(2020, 1, 1)]).covariance(date(2020, 1, 1)), float)
assert_type(sg.iid([Site(1)]).mean(Site(1)), float)
assert_type(model.covariance("a", ["b", "c"]), Array)
assert_type(model.partial_correlation("a", "c", given=["b"]), float)
assert_type(model.logpdf([0, 0, 0]), float)
assert_type(model.logpdf(model.sample(2)), Array)
assert_type(model.predict({"a": 1, "c": 1})[1], float)
assert_type(joined.predict(H)[1], Array)
assert_type(model.estimator(["a"], ["c"])([1.0]), Array)

# Fields.
mesh = assert_type(sg.mesh([[0, 0], [1, 0], [0, 1]], max_edge=0.5), sg.Mesh)
assert_type(sg.matern(sg.Mesh(mesh.vertices, mesh.cells), range=2).std(0), float)
assert_type(sg.matern((3, 4), range=20, spacing=(1, 2)), sg.GraphicalModel)
assert_type(sg.chain([date(2020, 1, 1), date(2020, 3, 1)], scaled=True), sg.GraphicalModel)
sg.interpolation(mesh, [[0.2, 0.2]])

# The other forms.
dag = assert_type(model.to_dag(), sg.GaussianDAG)
assert_type(dag.condition({"b": 1.0}), sg.GraphicalModel)
assert_type(dag.marginal(["a"]), sg.GraphicalModel)
assert_type(dag.intervene("b", 1.0), sg.GaussianDAG)
gaussian = dag.to_gaussian()
assert_type((gaussian + gaussian).condition({"b": 1.0}), sg.Gaussian)
walk = sg.StateSpaceModel(transition=1, transition_cov=1, observation_cov=1, initial="diffuse")
assert_type(walk.smooth(y).mean, Array)
assert_type(walk.forecast(y, 2).observation_variance, Array)
assert_type(sg.series.trend(1).start().update(1.0, observation_offset=2).mean, Array)
assert_type((sg.series.trend(1) + sg.series.noise(1)).filter(y).components[0].std, Array)

# Files, matrices and pictures.
with TemporaryDirectory() as folder:
    sg.save(f"{folder}/model.npz", model)
    loaded = sg.load(f"{folder}/model.npz")
    sg.save(f"{folder}/chain.npz", walk)
    loaded_chain = sg.load(f"{folder}/chain.npz")
print(loaded.mean().sum())
assert isinstance(loaded_chain, sg.StateSpaceModel)
assert_type(loaded_chain.log_likelihood(y), float)
assert_type(sg.linalg.cholesky(model.J).solve(y), Array)
assert_type(sg.linalg.schur_complement(J, [0, 2]), Array)
assert_type(sg.plot.series(walk.smooth(y), y, ax=Figure().add_subplot()), Axes)

if TYPE_CHECKING:  # each line must be an error, or its comment is reported as unused
    sg.icra(J)  # type: ignore[attr-defined]
    area.varaince()  # type: ignore[attr-defined]
    area.is_separated(0, 2)  # type: ignore[attr-defined]
    model.observe(y)  # type: ignore[call-overload]
    sg.car(J, 0.5, diagonal="degrees")  # type: ignore[arg-type]

# Sizes may be NumPy's integers.
three = np.int64(3)
assert_type(sg.grid((three, three), order=three, diagonal=1).sample(three, rng=0), Array)
assert_type(sg.matern(three, range=2), sg.GraphicalModel)
assert_type(sg.autoregressive(three, 0.5), sg.GraphicalModel)
assert_type(sg.series.seasonal(12, 1, harmonics=three).to_model(three), sg.GraphicalModel)
assert_type(sg.series.trend(1).forecast(np.arange(3.0), three).mean, Array)

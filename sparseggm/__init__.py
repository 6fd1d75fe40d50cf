"""Exact inference in sparse Gaussian graphical models."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from sparseggm import linalg as linalg
    from sparseggm import plot as plot
    from sparseggm import series as series
    from sparseggm.builders.areal import car as car
    from sparseggm.builders.areal import icar as icar
    from sparseggm.builders.autoregressive import autoregressive as autoregressive
    from sparseggm.builders.independent import iid as iid
    from sparseggm.builders.interpolation import interpolation as interpolation
    from sparseggm.builders.lattices import grid as grid
    from sparseggm.builders.matern import matern as matern
    from sparseggm.builders.meshing import mesh as mesh
    from sparseggm.builders.products import kron as kron
    from sparseggm.builders.walks import chain as chain
    from sparseggm.errors import ConvergenceError as ConvergenceError
    from sparseggm.errors import NotPositiveDefiniteError as NotPositiveDefiniteError
    from sparseggm.errors import UnknownNodeError as UnknownNodeError
    from sparseggm.fitting.approximation import laplace as laplace
    from sparseggm.fitting.estimate import fit_parameters as fit_parameters
    from sparseggm.fitting.evidence import Evidence as Evidence
    from sparseggm.fitting.likelihoods import Binomial as Binomial
    from sparseggm.fitting.likelihoods import Likelihood as Likelihood
    from sparseggm.fitting.likelihoods import NegativeBinomial as NegativeBinomial
    from sparseggm.fitting.likelihoods import Poisson as Poisson
    from sparseggm.geometry.mesh import Mesh as Mesh
    from sparseggm.io.graphs.formats import read_graph as read_graph
    from sparseggm.io.models import load as load
    from sparseggm.io.models import save as save
    from sparseggm.learning.fit import fit as fit
    from sparseggm.learning.lasso import graphical_lasso as graphical_lasso
    from sparseggm.linalg.engine.cluster import DaskBackend as DaskBackend
    from sparseggm.models.constrained import ConstrainedModel as ConstrainedModel
    from sparseggm.models.dag import GaussianDAG as GaussianDAG
    from sparseggm.models.distribution import kl_divergence as kl_divergence
    from sparseggm.models.gaussian import Gaussian as Gaussian
    from sparseggm.models.graphical import GraphicalModel as GraphicalModel
    from sparseggm.models.independence_graph import IndependenceGraph as IndependenceGraph
    from sparseggm.models.join import join as join
    from sparseggm.models.statespace import StateSpaceModel as StateSpaceModel
    from sparseggm.threads import set_threads as set_threads

# Names load on first use, so that a script imports only what it calls.
_SUBPACKAGES = ("linalg", "plot", "series")
_HOMES = {
    "join": "models.join",
    "ConstrainedModel": "models.constrained",
    "GraphicalModel": "models.graphical",
    "kl_divergence": "models.distribution",
    "Gaussian": "models.gaussian",
    "GaussianDAG": "models.dag",
    "IndependenceGraph": "models.independence_graph",
    "StateSpaceModel": "models.statespace",
    "DaskBackend": "linalg.engine.cluster",
    "set_threads": "threads",
    "NotPositiveDefiniteError": "errors",
    "UnknownNodeError": "errors",
    "read_graph": "io.graphs.formats",
    "grid": "builders.lattices",
    "chain": "builders.walks",
    "iid": "builders.independent",
    "matern": "builders.matern",
    "mesh": "builders.meshing",
    "Mesh": "geometry.mesh",
    "car": "builders.areal",
    "icar": "builders.areal",
    "autoregressive": "builders.autoregressive",
    "fit": "learning.fit",
    "graphical_lasso": "learning.lasso",
    "kron": "builders.products",
    "interpolation": "builders.interpolation",
    "ConvergenceError": "errors",
    "fit_parameters": "fitting.estimate",
    "Evidence": "fitting.evidence",
    "laplace": "fitting.approximation",
    "Likelihood": "fitting.likelihoods",
    "Poisson": "fitting.likelihoods",
    "Binomial": "fitting.likelihoods",
    "NegativeBinomial": "fitting.likelihoods",
    "load": "io.models",
    "save": "io.models",
}

if not TYPE_CHECKING:  # a type checker would accept any name, and cannot read this `__all__`
    __all__ = [*_SUBPACKAGES, *_HOMES]

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted([*__all__, "__version__"])

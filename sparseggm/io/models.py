"""Loading and saving models, in any of the formats."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, BinaryIO, TypeAlias, cast

import numpy as np
from scipy import sparse

import sparseggm as sg
from sparseggm import memory
from sparseggm.io import matrix_market
from sparseggm.io.source import ZIP_MAGIC, PathLike, Source, suffix_of
from sparseggm.io.target import writing
from sparseggm.labels import as_labels
from sparseggm.labels.places import MeshLabels, Placed
from sparseggm.linalg.analysis import Backend, check_options
from sparseggm.linalg.arrays import Sparse
from sparseggm.models.distribution import Distribution
from sparseggm.models.graphical import GraphicalModel, NodeOrdering
from sparseggm.models.information import InformationModel, canonical_form_of

Model: TypeAlias = "sg.GraphicalModel | sg.ConstrainedModel | sg.Gaussian | sg.GaussianDAG"

JSON_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')


@memory.collection_paused()
def load(
    path: PathLike, *, ordering: NodeOrdering | None = None, backend: Backend = "native"
) -> Model | Any:  # naming StateSpaceModel would leave a type checker no method to allow
    """Read a model from a file, which may be gzipped.

    Parameters
    ----------
    path : str or path
        A .npz file from `save` holds any model, and a .json file a `GaussianDAG`. A Matrix Market
        file, or one from `scipy.sparse.save_npz`, holds the J of a model on nodes 0..n-1.
    ordering : str or sequence of labels, optional
        As for `GraphicalModel`. By default the one that was saved, or else "auto".
    backend : {"native", "cholmod", "iterative"} or DaskBackend, default "native"
        As for `GraphicalModel`. A Gaussian, a DAG or a chain ignores both options.

    Returns
    -------
    GraphicalModel, ConstrainedModel, Gaussian, GaussianDAG or StateSpaceModel
        Whichever the file holds. Type checkers allow what the first four all have, and the rest
        after an `isinstance` test.

    Raises
    ------
    ValueError
        If the file is damaged, or holds no model. For a bare graph, use `read_graph`.

    Examples
    --------
    >>> import tempfile
    >>> import sparseggm as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sg.save(f"{folder}/model.npz", sg.iid(["a", "b"], precision=4.0))
    ...     model = sg.load(f"{folder}/model.npz")
    >>> model.variance("b")
    0.25
    """
    check_options(ordering if isinstance(ordering, str) else "auto", backend)
    return _read(Source(path), ordering, backend)


def _read(source: Source, ordering: NodeOrdering | None, backend: Backend) -> Model:
    match _format(source):
        case ".json":
            from sparseggm.io.network import read_network

            return read_network(source)
        case ".npz":
            from sparseggm.io import archive

            if archive.HEADER in (arrays := archive.read_arrays(source)):
                return cast(Model, archive.read_archive(source, arrays, ordering, backend))
            J, line = archive.scipy_matrix(source, arrays), 0
        case ".mtx":
            header = matrix_market.read_square_header(source)
            if header.pattern:
                raise source.error(
                    "this is a pattern with no values: a graph, not a model. Use read_graph.", 1
                )
            J, line = matrix_market.read_matrix(source, header), header.line
        case _:
            raise source.error(
                "this is not a model. Expected Matrix Market, .npz or a Gaussian network in JSON. "
                "A graph file has no precisions: read it with read_graph, and see car and icar."
            )
    if J.nnz < J.shape[0]:  # before anything takes memory for the declared size
        raise source.error(
            f"the matrix declares {J.shape[0]:,} rows but has only {J.nnz:,} entries. It cannot be "
            "positive definite, which takes an entry at each place on the diagonal.",
            line,
        )
    with source.blamed(note="(Nodes count from 0.)" if line else ""):
        return GraphicalModel(J, ordering="auto" if ordering is None else ordering, backend=backend)


def _format(source: Source) -> str:
    """Return the suffix that the contents call for, or else the file's own."""
    if source.data.startswith(ZIP_MAGIC):
        return ".npz"
    if matrix_market.BANNER.match(source.data):
        return ".mtx"
    return ".json" if JSON_OPENING.match(source.data) else source.suffix


def load_model(path: PathLike, ordering: NodeOrdering | None, backend: Backend) -> Model:
    """Read a model that has nodes."""
    return _with_nodes(load(path, ordering=ordering, backend=backend), path)


def _with_nodes(model: Model, path: PathLike) -> Model:
    if not isinstance(model, Distribution):
        raise ValueError(
            f"{os.fspath(path)} holds a StateSpaceModel, which has no nodes until it has a length. "
            "In Python, save its to_model(steps) or posterior(y)."
        )
    return model


def load_structure(
    path: PathLike,
    directed: bool | None,
    symmetrise: bool,
    ordering: NodeOrdering | None,
    backend: Backend,
) -> Model:
    """Read a model, or else a bare graph as a model that only answers structural queries."""
    source = Source(path)
    is_model = (format := _format(source)) in (".npz", ".json")
    if format == ".mtx":
        header = matrix_market.read_square_header(source)
        is_model = not (
            header.pattern or directed or symmetrise or header.entries < header.shape[0]
        )
    if is_model:
        model = _with_nodes(_read(source, ordering, backend), path)
        if directed and not isinstance(model, sg.GaussianDAG):
            raise source.error(f"this is a {type(model).__name__}, with no arcs. Drop --directed.")
        return model
    from sparseggm.io.graphs.arcs import simple_graph
    from sparseggm.io.graphs.formats import read_arcs

    arcs = read_arcs(source)
    linked = None if arcs.weights is None or arcs.keeps_zeros else 1.0 * (arcs.weights != 0)
    arcs = arcs._replace(weights=linked, link_attributes=())
    edges = simple_graph(source, arcs, directed, symmetrise)
    shape = (len(edges.nodes),) * 2
    W = sparse.coo_array((np.ones(len(edges.tails)), (edges.tails, edges.heads)), shape=shape)
    if edges.kind == "arc":
        with source.blamed():
            return sg.GaussianDAG(W, noise_variance=1.0, nodes=edges.nodes)
    return GraphicalModel(W + W.T, nodes=edges.nodes, ordering=ordering or "auto")


@memory.collection_paused()
def save(path: PathLike, model: Distribution | sg.StateSpaceModel | Sparse) -> None:
    """Write a model in the format that the suffix names. If that fails, any old file stays whole.

    Parameters
    ----------
    path : str or path
        ".npz" keeps any model, and ".json" a `GaussianDAG` whose labels are strings. ".mtx" or
        ".mtx.gz" holds only J, so it suits a proper model with mean zero on nodes 0..n-1.
    model : model or sparse matrix
        A matrix, such as ``model.J``, stands for the model that has that J and nothing else.

    Raises
    ------
    ValueError
        If the format would lose part of the model, such as its mean or its labels.

    Examples
    --------
    >>> import tempfile
    >>> import sparseggm as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sg.save(f"{folder}/J.mtx", sg.grid((2, 2), diagonal=1.0).J)
    ...     sg.load(f"{folder}/J.mtx").nodes
    [0, 1, 2, 3]
    """
    if sparse.issparse(model):
        model = GraphicalModel(model)
    is_distribution = isinstance(model, Distribution)  # which spares importing the chains' kernels
    if not (is_distribution or isinstance(model, sg.StateSpaceModel)):
        raise TypeError(
            "save takes a path and then a graphical, constrained, covariance-form, directed or "
            f"state-space model, or a sparse J, not a {type(model).__name__}."
        )
    suffix = suffix_of(path)
    write: Callable[..., None]
    if str(path).lower().endswith(".npz"):
        from sparseggm.io.archive import write_archive as write
    elif suffix == ".mtx" and isinstance(model, Distribution):
        _refuse_losses(path, model)
        write = _write_precision
    elif suffix == ".json" and isinstance(model, sg.GaussianDAG):
        from sparseggm.io.network import write_network as write
    else:
        raise ValueError(
            f"Cannot save this model as {str(path)!r}. End the name with .npz (any model), "
            ".mtx (J alone) or .json (a GaussianDAG)."
        )
    with writing(path) as stream:
        write(stream, model)


def precision_of(model: Distribution) -> sparse.csc_array:
    """Return the J of a model of any form."""
    return canonical_form_of(model, "model").precision.matrix.to_scipy()


def _write_precision(stream: BinaryIO, model: Distribution) -> None:
    matrix_market.write_matrix(stream, precision_of(model))


def _refuse_losses(path: PathLike, model: Distribution) -> None:
    """Raise unless J alone gives the model back."""
    form = model if isinstance(model, InformationModel) else None
    parts = {
        "mean": (model.mean() if form is None else form.h).any(),
        "node labels": model.nodes != as_labels(None, len(model)),
        "mesh or times": isinstance(model.nodes, MeshLabels | Placed),
        "null space": form is not None and form.null_space is not None,
        "constraints": form is not None and form.constraints is not None,
        "arcs": isinstance(model, sg.GaussianDAG) and model.weights.nnz,
    }
    if lost := [name for name, present in parts.items() if present]:
        raise ValueError(
            f"Matrix Market holds only J, so {os.fspath(path)} would lose the model's "
            f"{' and '.join(lost)}. Save as .npz to keep everything. To write J alone, call "
            f"sg.save(path, model{'.to_model()' if form is None else ''}.J), or in the shell use "
            "'sparseggm convert IN OUT --precision-only'."
        )

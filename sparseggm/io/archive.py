"""Our own format, a .npz file with no pickles, and SciPy's. See docs/file-format.md."""

from __future__ import annotations

import json
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

import sparseggm as sg
from sparseggm import memory
from sparseggm.io.saved_labels import checked_indices, pack_labels, unpack_labels
from sparseggm.io.source import DAMAGE, ZIP_MAGIC, Json, Source
from sparseggm.labels import Labels, as_labels
from sparseggm.labels.arrays import as_rows, per_row
from sparseggm.laws.covariance.linear import LinearLaw
from sparseggm.laws.information.canonical import CanonicalForm
from sparseggm.laws.information.constraints import independent_rows
from sparseggm.laws.information.explicit import Explicit
from sparseggm.linalg.analysis import Backend
from sparseggm.linalg.arrays import Sparse
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import choose_storage, no_rows, select_rows
from sparseggm.linalg.matrix import Symmetric
from sparseggm.linalg.precision import Determinant, Precision, assembled_terms
from sparseggm.linalg.terms import Factors, Gram, Term, Terms
from sparseggm.models.distribution import Distribution, wrap
from sparseggm.models.graphical import NodeOrdering
from sparseggm.models.information import InformationModel
from sparseggm.tolerances import FEASIBLE

VERSION = 1
HEADER = "sparseggm"

Arrays = dict[str, np.ndarray]


def write_archive(stream: BinaryIO, model: Distribution | sg.StateSpaceModel) -> None:
    """Write a model of any form."""
    arrays: Arrays = {}
    if isinstance(model, Distribution):
        header = _pack_distribution(model, arrays)
    else:
        from sparseggm.io.saved_chains import pack_chain

        header = {"form": "chain", "terms": pack_chain(model, arrays)}
    arrays[HEADER] = np.frombuffer(json.dumps({"version": VERSION} | header).encode(), np.uint8)
    np.savez(stream, **arrays)  # type: ignore[arg-type]


def _pack_distribution(model: Distribution, arrays: Arrays) -> Json:
    """Add a model's numbers to `arrays`, and return its header."""
    header: Json = {"nodes": pack_labels(model.nodes, arrays)}
    if isinstance(model, InformationModel):
        form = model._law.canonical
        ordering = form.structure.ordering
        header |= {
            "form": "information",
            "ordering": ordering if isinstance(ordering, str) else None,
        }
        header |= _pack(form.precision, form.terms, "", arrays)
        arrays |= {} if isinstance(ordering, str) else {"order": ordering}
        arrays |= {"h": form.sparse_h, "y": form.y / np.sqrt(form.precision.noise), "b": form.b}
        arrays |= {} if form.centre is None else {"mean": form.centre}
    elif isinstance(model, sg.GaussianDAG):
        header["form"] = "directed"
        arrays |= _parts("weights", model.weights)
        arrays |= {"noise_variance": model.noise_variance, "intercept": model.intercept}
    else:
        header["form"] = "covariance"
        arrays |= {"mean": model.mean(), "covariance": model.covariance(model.nodes)}
        arrays |= {"factor": model._law.root.L} if isinstance(model._law, LinearLaw) else {}
    return header


def _pack(p: Precision, terms: Terms, prefix: str, arrays: Arrays) -> Json:
    """Add a precision's matrices to `arrays`, and return its part of the header."""
    structure, null_space = p.structure, p.structure.sparse_null_space
    arrays |= _parts(f"{prefix}J", p.J)
    for name, rows in zip("NGA", (null_space.rows, p.whitened, structure.A), strict=True):
        arrays |= _parts(prefix + name, sparse.csr_array(rows))
    if null_space:
        arrays[f"{prefix}N.pivots"] = null_space.pivots
    if structure.zeros is not None:
        arrays |= _parts(f"{prefix}zeros", structure.zeros)
    if not p.terms.assembled:
        D, W, targets = terms.stacked(p.J.n)
        arrays |= _parts(f"{prefix}D", D) | _parts(f"{prefix}W", W)
        vectors = {"t": targets if targets.any() else None, "d": terms.diagonal, "g": terms.h}
        arrays |= {prefix + name: vector for name, vector in vectors.items() if vector is not None}
    if p.determinant is None:
        return {}
    parts = [
        {"power": power} | _pack(part, part.terms.with_linear_term(), f"{prefix}{k}.", arrays)
        for k, (power, part) in enumerate(p.determinant.parts)
    ]
    return {"determinant": {"constant": float(p.determinant.constant), "terms": parts}}


def _parts(name: str, matrix: Symmetric | Sparse) -> Arrays:
    return {f"{name}.{part}": getattr(matrix, part) for part in ("indptr", "indices", "data")}


def read_arrays(source: Source) -> Arrays:
    """Return every array of a .npz file, after checking its checksum."""
    if not source.data.startswith(ZIP_MAGIC):
        raise source.error("this is not a .npz archive.")
    advice = "The archive is truncated or corrupt, or holds pickles."
    with source.blamed(*DAMAGE, BadZipFile, note=advice), np.load(BytesIO(source.data)) as archive:
        with source.blamed(MemoryError):  # with no word of damage
            memory.require(sum(part.file_size for part in archive.zip.infolist()), "Unpacking it")
        if (damaged := archive.zip.testzip()) is not None:
            raise ValueError(f"The checksum of {damaged!r} is wrong.")
        return {name: np.asarray(archive[name]) for name in archive}


def scipy_matrix(source: Source, arrays: Arrays) -> Sparse:
    """Return the matrix that `scipy.sparse.save_npz` wrote."""
    if "format" not in arrays:
        raise source.error(
            f"neither sparseggm.save nor scipy.sparse.save_npz wrote this archive. "
            f"It holds {list(arrays)[:8]}."
        )
    advice = "The sparse matrix is corrupt."
    with source.blamed(KeyError, TypeError, NotImplementedError, OverflowError, note=advice):
        return _in_bounds(sparse.load_npz(BytesIO(source.data)))


def read_archive(
    source: Source, arrays: Arrays, ordering: NodeOrdering | None, backend: Backend
) -> Distribution | sg.StateSpaceModel:
    """Rebuild a model, with all the checks of its public constructor."""
    with source.blamed(TypeError, AttributeError, OverflowError, RecursionError, IndexError):
        try:
            header = json.loads(arrays[HEADER].tobytes())
            if header["version"] != VERSION:
                raise ValueError(
                    f"the file has format version {header['version']}, but this release reads "
                    f"version {VERSION}. Upgrade sparseggm."
                )
            return _model(header, arrays, ordering, backend)
        except KeyError as error:
            raise ValueError(f"the archive is incomplete: it lacks {error}.") from None


def _model(
    header: Json, arrays: Arrays, ordering: NodeOrdering | None, backend: Backend
) -> Distribution | sg.StateSpaceModel:
    if header["form"] == "chain":
        from sparseggm.io.saved_chains import unpack_chain

        return unpack_chain(header["terms"], arrays)
    nodes = unpack_labels(header["nodes"], arrays)
    if header["form"] == "covariance":
        if "factor" in arrays:
            return sg.Gaussian.from_linear(arrays["factor"], arrays["mean"], nodes=nodes)
        return sg.Gaussian(arrays["mean"], arrays["covariance"], nodes=nodes)
    if header["form"] == "directed":
        noise, intercept = arrays["noise_variance"], arrays["intercept"]
        return sg.GaussianDAG(
            _matrix(arrays, "weights", len(nodes)),
            noise_variance=noise,
            intercept=intercept,
            nodes=nodes,
        )
    if header["form"] != "information":
        raise ValueError(f"the form {header['form']!r} is unknown.")
    if ordering is None:
        ordering = header["ordering"] or nodes.take(checked_indices(arrays["order"], nodes))
    saved = _unpack(header, "", arrays, nodes, ordering, backend)
    A, h = saved.structure.A, nodes.align(arrays["h"], "h")
    y, b = per_row(arrays["y"], len(saved.noise), "y"), per_row(arrays["b"], A.shape[0], "b")
    centre = nodes.align(arrays["mean"], "mean") if "mean" in arrays else None
    if not (kept := independent_rows(A, b, saved, 0)).all():
        saved, b = saved.constrained(select_rows(A, kept)), b[kept]
    terms = saved.terms
    if terms.assembled:
        terms = (
            terms.with_linear_term(h)
            if centre is None or len(y)
            else terms.with_linear_term(mean=centre)
        )
    return wrap(Explicit(CanonicalForm(saved, nodes, terms, h if h.any() else None, y, b, centre)))


def _unpack(
    header: Json,
    prefix: str,
    arrays: Arrays,
    nodes: Labels,
    ordering: NodeOrdering = "auto",
    backend: Backend = "native",
) -> Precision:
    """Return the very precision that was saved, so that its answers round as they did."""
    J = _matrix(arrays, f"{prefix}J", len(nodes))
    N, G, A = (
        as_rows(_matrix(arrays, prefix + name, len(nodes)), nodes, name)[0] for name in "NGA"
    )
    plain = sg.GraphicalModel(
        J, nodes=nodes, null_space=N.T, ordering=ordering, backend=backend
    )._precision
    null_space, zeros = plain.structure.declared, None
    if (pivots := arrays.get(f"{prefix}N.pivots")) is not None:
        null_space = _basis(N, checked_indices(pivots, nodes))
    if f"{prefix}zeros.data" in arrays:
        zeros = abs(_matrix(arrays, f"{prefix}zeros", len(nodes)))
    A, G = choose_storage(A), G if G.shape[0] else no_rows(len(nodes))
    zeros = None if zeros is None else zeros + zeros.T
    structure = replace(plain.structure, declared=null_space, A=A, G=G, zeros=zeros)
    terms = assembled_terms(plain.J, structure)
    if f"{prefix}D.data" in arrays:
        terms = _terms(prefix, arrays, plain)
    saved = header.get("determinant")
    determinant = None if saved is None else _determinant(saved, prefix, arrays)
    return replace(
        plain, structure=structure, terms=terms, noise=np.ones(G.shape[0]), determinant=determinant
    )


def _terms(prefix: str, arrays: Arrays, plain: Precision) -> Terms:
    """Return the saved terms, after checking on a random vector that they add up to J."""
    n = plain.J.n
    D = _matrix(arrays, f"{prefix}D", n)
    W = _matrix(arrays, f"{prefix}W", D.shape[0])
    t, d, g = (
        per_row(arrays[prefix + name], size, name) if prefix + name in arrays else None
        for name, size in zip("tdg", (D.shape[0], n, n), strict=True)
    )
    terms = Terms((Term(Gram(Factors, D, W), slice(0, n), y=t),), d, g)
    x = np.random.default_rng(0).random((n, 1)) / plain.J.unit_scale()[:, None]
    if not (np.abs(terms.times(x) - plain.rows @ x) <= FEASIBLE * (abs(plain.rows) @ x)).all():
        raise ValueError("the terms D, W and d do not add up to J.")
    return terms


def _basis(N: sparse.csr_array, pivots: np.ndarray) -> Basis:
    if len(pivots) != N.shape[0] or (N[:, pivots] != sparse.eye_array(len(pivots))).nnz:
        raise ValueError("N is not the identity at its pivots.")
    return Basis(N, pivots.astype(np.int32))


def _determinant(header: Json, prefix: str, arrays: Arrays) -> Determinant:
    terms = []
    for k, term in enumerate(header["terms"]):
        nodes = as_labels(None, len(arrays[f"{prefix}{k}.J.indptr"]) - 1)
        terms.append((int(term["power"]), _unpack(term, f"{prefix}{k}.", arrays, nodes)))
    return Determinant(per_row(header["constant"], 1, "The determinant").item(), terms)


def _matrix(arrays: Arrays, name: str, width: int) -> sparse.csr_array:
    data, indices, indptr = (arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
    return _in_bounds(sparse.csr_array((data, indices, indptr), (len(indptr) - 1, width)))


def _in_bounds(matrix: Sparse) -> Sparse:
    """Check the indices, which SciPy's routines trust."""
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this where it counts no entries
            raise ValueError("indptr must not decrease.")
    return matrix

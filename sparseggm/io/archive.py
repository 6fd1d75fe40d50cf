"""Our own format, a .npz file with no pickles, and SciPy's. docs/files.md specifies ours."""

from __future__ import annotations

import json
from io import BytesIO
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

import sparseggm as sg
from sparseggm import memory
from sparseggm.io.saved_labels import checked_indices, pack_labels, unpack_labels
from sparseggm.io.source import DAMAGE, ZIP_MAGIC, Source
from sparseggm.linalg.equations.basis import Basis
from sparseggm.linalg.equations.rows import held, taken
from sparseggm.models.arrays import as_rows, per_row
from sparseggm.models.covariance.linear import LinearGaussian
from sparseggm.models.information.constraints import independent_rows
from sparseggm.models.information.form import InformationForm, as_model
from sparseggm.models.information.potential import Potential
from sparseggm.models.information.precision import Determinant, Precision
from sparseggm.models.labels import Labels, as_labels

VERSION = 1
HEADER = "sparseggm"

Arrays = dict[str, np.ndarray]


def write_archive(stream: BinaryIO, model: Any) -> None:
    """Write a model of any form."""
    arrays: Arrays = {}
    header = {"version": VERSION, "nodes": pack_labels(model.nodes, arrays)}
    if isinstance(model, InformationForm):
        potential, ordering = model._potential, model._precision.options.ordering
        named = isinstance(ordering, str)
        header |= {"form": "information", "ordering": ordering if named else None}
        header |= _pack(potential.precision, "", arrays)
        arrays |= {} if named else {"order": ordering}
        arrays |= {"h": potential.sparse_h, "y": potential.y, "b": potential.b}
        arrays |= {} if potential.centre is None else {"mean": potential.centre}
    elif isinstance(model, sg.GaussianDAG):
        header["form"] = "directed"
        arrays |= _parts("weights", model.weights)
        arrays |= {"noise_variance": model.noise_variance, "intercept": model.intercept}
    else:
        header["form"] = "covariance"
        arrays |= {"mean": model.mean(), "covariance": model.covariance(model.nodes)}
        arrays |= {"factor": model._root.L} if isinstance(model, LinearGaussian) else {}
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(stream, **arrays)  # type: ignore[arg-type]


def _pack(p: Precision, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """Add a precision's matrices to `arrays`, and return its part of the header."""
    arrays |= _parts(f"{prefix}J", p.J)
    for name, rows in zip("NGA", (p.flat and p.flat.rows, p.G, p.constraints), strict=True):
        arrays |= _parts(prefix + name, sparse.csr_array((0, p.J.n) if rows is None else rows))
    if p.flat is not None:
        arrays[f"{prefix}N.pivots"] = p.flat.pivots
    if p.determinant is None:
        return {}
    terms = [
        {"power": power} | _pack(part, f"{prefix}{k}.", arrays)
        for k, (power, part) in enumerate(p.determinant.terms)
    ]
    return {"determinant": {"constant": float(p.determinant.constant), "terms": terms}}


def _parts(name: str, matrix: Any) -> Arrays:
    return {f"{name}.{part}": getattr(matrix, part) for part in ("indptr", "indices", "data")}


def read_arrays(source: Source) -> Arrays:
    """Return every array of a .npz file, after checking its checksum."""
    if not source.data.startswith(ZIP_MAGIC):
        raise source.error("this is not a .npz archive.")
    advice = "The archive is truncated or corrupt, or holds pickles."
    with source.blamed(*DAMAGE, BadZipFile, note=advice), np.load(BytesIO(source.data)) as archive:
        memory.require(sum(member.file_size for member in archive.zip.infolist()), "Unpacking it")
        if (damaged := archive.zip.testzip()) is not None:
            raise ValueError(f"The checksum of {damaged!r} is wrong.")
        return {name: np.asarray(archive[name]) for name in archive}


def scipy_matrix(source: Source, arrays: Arrays) -> Any:
    """Return the matrix that `scipy.sparse.save_npz` wrote."""
    if "format" not in arrays:
        raise source.error(
            f"neither sparseggm.save nor scipy.sparse.save_npz wrote this archive. "
            f"It holds {list(arrays)[:8]}."
        )
    advice = "The sparse matrix is corrupt."
    with source.blamed(KeyError, TypeError, NotImplementedError, OverflowError, note=advice):
        return _in_bounds(sparse.load_npz(BytesIO(source.data)))


def read_archive(source: Source, arrays: Arrays, ordering: Any, backend: Any) -> Any:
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


def _model(header: dict[str, Any], arrays: Arrays, ordering: Any, backend: Any) -> Any:
    nodes = unpack_labels(header["nodes"], arrays)
    if header["form"] == "covariance":
        if "factor" in arrays:
            return sg.Gaussian.from_linear(arrays["factor"], arrays["mean"], nodes=nodes)
        return sg.Gaussian(arrays["mean"], arrays["covariance"], nodes=nodes)
    if header["form"] == "directed":
        noise, intercept = arrays["noise_variance"], arrays["intercept"]
        return sg.GaussianDAG(
            _matrix(arrays, "weights", nodes),
            noise_variance=noise,
            intercept=intercept,
            nodes=nodes,
        )
    if header["form"] != "information":
        raise ValueError(f"the form {header['form']!r} is unknown.")
    if ordering is None:
        ordering = header["ordering"] or nodes.take(checked_indices(arrays["order"], nodes))
    saved = _unpack(header, "", arrays, nodes, ordering=ordering, backend=backend)
    G, A = saved.G, saved.constraints
    h = nodes.align(arrays["h"], "h")
    y = per_row(arrays["y"], 0 if G is None else G.shape[0], "y")
    b = per_row(arrays["b"], 0 if A is None else A.shape[0], "b")
    centre = nodes.align(arrays["mean"], "mean") if "mean" in arrays else None
    if A is not None and not (kept := independent_rows(A, b, saved, 0)).all():
        saved, b = saved.constrained(taken(A, kept)), b[kept]
    return as_model(Potential(saved, h if h.any() else None, y, b, centre))


def _unpack(
    header: dict[str, Any], prefix: str, arrays: Arrays, nodes: Labels, **options: Any
) -> Precision:
    """Return the very precision that was saved, so that its answers round as they did."""
    J = _matrix(arrays, f"{prefix}J", nodes)
    N, G, A = (as_rows(_matrix(arrays, prefix + name, nodes), nodes, name)[0] for name in "NGA")
    plain = sg.GraphicalModel(J, nodes=nodes, null_space=N.T, **options)._precision
    pivots = arrays.get(f"{prefix}N.pivots")
    flat = plain.flat if pivots is None else _basis(N, checked_indices(pivots, nodes))
    G, A = G if G.shape[0] else None, held(A) if A.shape[0] else None
    saved = header.get("determinant")
    determinant = None if saved is None else _determinant(saved, prefix, arrays)
    return Precision(plain.J, nodes, plain.options, flat, G, A, determinant)


def _basis(N: sparse.csr_array, pivots: np.ndarray) -> Basis | None:
    if len(pivots) != N.shape[0] or (N[:, pivots] != sparse.eye_array(len(pivots))).nnz:
        raise ValueError("N is not the identity at its pivots.")
    return Basis(N, pivots.astype(np.int32)) if len(pivots) else None


def _determinant(header: dict[str, Any], prefix: str, arrays: Arrays) -> Determinant:
    terms = []
    for k, term in enumerate(header["terms"]):
        nodes = as_labels(None, len(arrays[f"{prefix}{k}.J.indptr"]) - 1)
        terms.append((int(term["power"]), _unpack(term, f"{prefix}{k}.", arrays, nodes)))
    return Determinant(per_row(header["constant"], 1, "The determinant").item(), terms)


def _matrix(arrays: Arrays, name: str, nodes: Labels) -> sparse.csr_array:
    data, indices, indptr = (arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
    return _in_bounds(sparse.csr_array((data, indices, indptr), (len(indptr) - 1, len(nodes))))


def _in_bounds(matrix: Any) -> Any:
    """Check the indices, which SciPy's routines trust."""
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this where it counts no entries
            raise ValueError("indptr must not decrease.")
    return matrix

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
from sparseggm.models.information import InformationForm

VERSION = 1
HEADER = "sparseggm"

Arrays = dict[str, np.ndarray]


def write_archive(stream: BinaryIO, model: Any) -> None:
    """Write a model of any form."""
    arrays: Arrays = {}
    header = {"version": VERSION, "nodes": pack_labels(model.nodes, arrays)}
    if isinstance(model, InformationForm):
        potential = model._potential
        p, none = potential.precision, sparse.csr_array((0, len(model)))
        named = isinstance(p.options.ordering, str)
        header |= {"form": "information", "ordering": p.options.ordering if named else None}
        arrays |= {} if named else {"order": p.options.ordering}
        arrays |= {"h": potential.sparse_h, "y": potential.y, "b": potential.b}
        arrays |= _parts("J", p.J) | _parts("N", p.flat.rows if p.flat else none)
        arrays |= _parts("G", none if p.G is None else p.G)
        arrays |= _parts("A", none if p.constraints is None else sparse.csr_array(p.constraints))
    elif isinstance(model, sg.GaussianDAG):
        header["form"] = "directed"
        arrays |= _parts("weights", model.weights)
        arrays |= {"noise_variance": model.noise_variance, "intercept": model.intercept}
    else:
        header["form"] = "covariance"
        arrays |= {"mean": model.mean(), "covariance": model.covariance(model.nodes)}
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(stream, **arrays)  # type: ignore[arg-type]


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
    """Rebuild a model through its public constructor, which checks everything."""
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

    def matrix(name: str) -> sparse.csr_array:
        data, indices, indptr = (arrays[f"{name}.{part}"] for part in ("data", "indices", "indptr"))
        return _in_bounds(sparse.csr_array((data, indices, indptr), (len(indptr) - 1, len(nodes))))

    if header["form"] == "covariance":
        return sg.Gaussian(arrays["mean"], arrays["covariance"], nodes=nodes)
    if header["form"] == "directed":
        noise, intercept = arrays["noise_variance"], arrays["intercept"]
        return sg.GaussianDAG(
            matrix("weights"), noise_variance=noise, intercept=intercept, nodes=nodes
        )
    if header["form"] != "information":
        raise ValueError(f"the form {header['form']!r} is unknown.")
    J, N, G, A = map(matrix, "JNGA")
    if ordering is None:
        ordering = header["ordering"] or nodes.take(checked_indices(arrays["order"], nodes))
    model = sg.GraphicalModel(
        J, arrays["h"], nodes=nodes, null_space=N.T, ordering=ordering, backend=backend
    )
    if G.shape[0]:
        model = model.observe(arrays["y"], G, noise_variance=1.0)
    return model.constrain(A, arrays["b"]) if A.shape[0] else model


def _in_bounds(matrix: Any) -> Any:
    """Check the indices, which SciPy's routines trust."""
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this where it counts no entries
            raise ValueError("indptr must not decrease.")
    return matrix

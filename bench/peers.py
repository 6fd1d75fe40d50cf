"""The other solvers, each under the ordering and thread count that suit it best on the input."""

import importlib
import time
from contextlib import contextmanager
from operator import itemgetter

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from bench.conftest import repeated
from sparseggm import threads


def optional(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


cholmod, selinv, pypardiso = map(optional, ["sksparse.cholmod", "selinv", "pypardiso"])
_libraries = ThreadpoolController()


@contextmanager
def without_openmp():
    """Turn off CHOLMOD's own four threads, which slow it down on fewer cores."""
    found = _libraries.select(prefix="libgomp").lib_controllers if threads.count() < 4 else []
    levels = {gomp.dynlib: gomp.dynlib.omp_get_max_active_levels() for gomp in found}
    for gomp in levels:
        gomp.omp_set_max_active_levels(0)
    yield
    for gomp, level in levels.items():
        gomp.omp_set_max_active_levels(level)


@contextmanager
def limited(count):
    with _libraries.limit(limits=count):
        yield


def fastest(prepare, variants):
    """Return the function `prepare(variant)` for the best variant, on its best thread count."""

    def trial(variant, count):
        with limited(count):
            function = limited(count)(prepare(variant))
        time.sleep(0.2)
        start = time.perf_counter()
        function()
        return time.perf_counter() - start, variant, function

    best = min((trial(variant, threads.count()) for variant in variants), key=itemgetter(0))
    return min(best, trial(best[1], 1), key=itemgetter(0))[2]


def selinv_variances(J, count=1):
    if selinv is None:
        return None
    lower = sp.tril(J, format="csc")

    def order(method):
        return method and cholmod.analyze(sp.csc_matrix(lower), "simplicial", method).P()

    methods = ["amd", "metis"] if cholmod else []
    if not cholmod or np.diff(J.indptr).max() < 5000:
        methods.append(None)  # its own minimum degree, whose time is quadratic in a hub's degree
    return fastest(lambda m: repeated(count, lambda: selinv.selinv(lower, order(m))), methods)


def cholmod_refactor(J, new):
    if cholmod is None:
        return None
    J, new = sp.csc_matrix(sp.tril(J)), sp.csc_matrix(sp.tril(new))

    def refactor(method):
        factor = cholmod.cholesky(J, ordering_method=method)

        @without_openmp()
        def run():
            factor.cholesky_inplace(new)
            return factor.logdet()

        return run

    return fastest(refactor, ["amd", "metis", "nesdis"])


def pardiso_refactor(J, new):
    """The numerical phase alone: pypardiso has no log-determinant to charge it for."""
    if pypardiso is None:
        return None
    J, new = sp.csr_matrix(sp.triu(J)), sp.csr_matrix(sp.triu(new))
    nothing = np.zeros((J.shape[0], 1))

    def refactor(two_level):
        solver = pypardiso.PyPardisoSolver(mtype=2)  # symmetric positive definite
        for number, value in {1: 1, 2: 2, 24: two_level}.items():  # our settings, METIS, variant
            solver.set_iparm(number, value)
        solver.set_phase(12)
        solver._call_pardiso(J, nothing)
        solver.set_phase(22)
        return lambda: solver._call_pardiso(new, nothing)

    return fastest(refactor, [0, 1])

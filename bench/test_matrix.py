"""A user's own matrix, under each ordering and backend and beside each peer: --matrix FILE."""

from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import cg

import sparseggm as sg
from bench import peers
from sparseggm import memory, threads

pytestmark = pytest.mark.headline

ORDERINGS = ["dissection", "minimum_degree", "metis", "natural"]
# The flops that take the engine about a second, and selinv about a minute.
LONG = 1e11
# A long job with so many times the flops of "auto" would only make the user wait.
HOPELESS = 8
CG_STEPS = 10_000
REMEDY = "Save a positive definite J, such as a posterior's: sg.save('J.mtx', posterior.J)."


def stop(reason):
    pytest.exit(f"--matrix: {reason}", pytest.ExitCode.USAGE_ERROR)


@pytest.fixture(scope="module")
def J(pytestconfig, note):
    if (path := pytestconfig.getoption("matrix")) is None:
        pytest.skip("needs --matrix FILE")
    try:
        model = sg.load(path)
        if not isinstance(model, sg.GraphicalModel):
            stop(f"{path} holds a {type(model).__name__}. {REMEDY}")
        J = sp.csc_array(model.J, copy=True)
    except (OSError, ValueError, MemoryError) as error:
        stop(error)
    note(f"{path} has {J.shape[0]:,} rows and {J.nnz:,} entries.")
    return J


@pytest.fixture(scope="module")
def h(J):
    return np.random.default_rng(0).standard_normal(J.shape[0]) * np.sqrt(abs(J.diagonal()))


@pytest.fixture(scope="module")
def flops(J, note):
    """Those of the default ordering, or None if its factor does not fit."""
    model = sg.GraphicalModel(J)
    try:
        model.variance()
    except sg.NotPositiveDefiniteError as error:
        stop(f"J is singular or indefinite at node {error.node}. {REMEDY}")
    except MemoryError as error:
        note(f"It is too large to factorise, so only its mean is raced. {error}")
        return None
    cost = model.elimination
    size = memory.format_bytes(cost.bytes)
    note(f'"auto" chose {cost.method}. The factor and the variances need {size}.')
    return cost.flops


@pytest.fixture
def rounds(flops):
    """How often to run a job that needs the factor."""
    if flops is None:
        pytest.skip("the factor does not fit in memory")
    return 2 if flops > LONG else 3  # a rival's first round may compile


@pytest.fixture
def compare(note):
    """Say how far the answers are apart. A user's matrix may be too ill-conditioned to assert."""

    def run(what, ours, others):
        scale = np.abs(ours).max() or 1
        if gaps := [f"{name} {np.abs(x - ours).max() / scale:.0e}" for name, x in others.items()]:
            note(f"Relative difference in {what}: {', '.join(gaps)}.")

    return run


def marginals(J, h, **options):
    model = sg.GraphicalModel(J, h, **options)
    model.mean()
    return model.variance()


def is_crowded(J):
    """The peers check no limit on memory, and each keeps a factor or two while ours is made."""
    return not memory.fits(4 * sg.GraphicalModel(J, ordering="minimum_degree").elimination.bytes)


def test_orderings(race, report, note, J, h, flops, rounds):
    counts, rivals = dict.fromkeys(ORDERINGS), dict.fromkeys(ORDERINGS)
    for name in ORDERINGS:
        if name == "metis" and not find_spec("pymetis"):
            continue
        cost = sg.GraphicalModel(J, ordering=name).elimination
        counts[name] = cost.flops
        if cost.flops > max(HOPELESS * flops, LONG):
            rivals[name] = "too many flops"
        elif not memory.fits(cost.bytes):
            rivals[name] = "too large"
        else:
            rivals[name] = partial(marginals, J, h, ordering=name)
    report("Flops, by ordering", flops, counts, "{:.1e}".format)
    ours = partial(marginals, J, h)
    race("Mean and variances, by ordering", ours=ours, peers=rivals, rounds=rounds)
    note(f'Quickest once: ordering="{least(race.times["ours"], race.times)}".')
    note(f'Fewest flops, which counts if the pattern is reused: "{least(flops, counts)}".')


def least(own, others):
    costs = {"auto": own} | {name: others[name] for name in ORDERINGS if others.get(name)}
    return min(costs, key=costs.get)


def test_backends(race, compare, J, h, rounds):
    rivals = {"cholmod": None, "Dask on this machine": None}
    with ExitStack() as stack:
        if peers.cholmod:
            rivals["cholmod"] = partial(marginals, J, h, backend="cholmod")
        if distributed := peers.optional("distributed"):
            from tests.linalg.test_cluster import local_cluster

            cluster = stack.enter_context(local_cluster(threads.count(), memory_limit=None))
            backend = sg.DaskBackend(stack.enter_context(distributed.Client(cluster)))
            rivals["Dask on this machine"] = partial(marginals, J, h, backend=backend)
        if is_crowded(J):
            rivals = {name: rival and "too large" for name, rival in rivals.items()}
        elif distributed:
            rivals["Dask on this machine"]()  # the workers load their kernels
        ours = partial(marginals, J, h)
        results = race("Mean and variances, by backend", ours=ours, peers=rivals, rounds=rounds)
    compare("the variances", results.pop("ours"), results)


def test_variances(race, compare, J, h, flops, rounds):
    excuse = "too many flops" if flops > LONG else "too large" if is_crowded(J) else None
    results = race(
        "Mean and variances, against a peer's variances",
        ours=partial(marginals, J, h),
        peers={"selinv": peers.selinv and (excuse or peers.selinv_variances(J))},
        rounds=rounds,
    )
    compare("the variances", results.pop("ours"), results)


def test_new_values(race, J, rounds):
    new, model, excuse = 1.5 * J, sg.GraphicalModel(J), is_crowded(J) and "too large"
    model.logdet()
    race(
        "New values → logdet",
        ours=lambda: model.with_parameters(new).logdet(),
        peers={
            "CHOLMOD": peers.cholmod and (excuse or peers.cholmod_refactor(J, new)),
            "PARDISO": peers.pypardiso and (excuse or peers.pardiso_refactor(J, new)),
        },
        rounds=rounds,
    )


def test_mean_by_iteration(race, compare, note, J, h, flops):
    def mean(backend):
        return sg.GraphicalModel(J, h, backend=backend).mean()

    def by_scipy():
        return cg(J.T, h, rtol=1e-10, maxiter=CG_STEPS, M=sp.diags_array(1 / J.diagonal()))

    try:
        mean("iterative")
    except sg.NotPositiveDefiniteError as error:
        stop(f"J is singular or indefinite at node {error.node}. {REMEDY}")
    except (sg.ConvergenceError, MemoryError) as error:
        note(f'backend="iterative" gave no mean. {error}')
        pytest.skip("the iterative backend gave no mean")
    failed = by_scipy()[1] and f"over {CG_STEPS:,} steps"
    results = race(
        'Mean alone, with backend="iterative"',
        ours=partial(mean, "iterative"),
        peers={
            "the default backend": "too large" if flops is None else partial(mean, "native"),
            "SciPy's CG with Jacobi": failed or (lambda: by_scipy()[0]),
        },
        rounds=3 if flops is not None and flops <= LONG else 2,
    )
    compare("the mean", results.pop("ours"), results)

"""What is read off a posterior beside its variances: blocks of poses, and leave-one-out checks."""

import numpy as np
import pytest
from scipy import sparse

import sparseggm as sg
from bench.peers import optional

gtsam = optional("gtsam")


def planar_poses():
    """The 10,000-pose Manhattan world that ships with GTSAM."""
    graph, poses = gtsam.load2D(gtsam.findExampleDataFile("w10000.graph"))
    graph.addPriorPose2(0, poses.atPose2(0), gtsam.noiseModel.Isotropic.Sigma(3, 0.1))
    return graph, poses


def spatial_poses(laps=500, steps=20):
    """A made-up helix, with odometry and a link from each pose to the one a lap before.

    Short laps suit GTSAM, which eliminates a clique again for each of its poses.
    """
    graph, poses, n = gtsam.NonlinearFactorGraph(), gtsam.Values(), laps * steps
    noise = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([0.02, 0.1], 3))
    for k, tilt in enumerate(np.random.default_rng(0).normal(0, 0.1, (n, 2))):
        angle = 2 * np.pi * k / steps
        place = [15 * np.cos(angle), 15 * np.sin(angle), k / steps]
        poses.insert(k, gtsam.Pose3(gtsam.Rot3.Ypr(angle, *tilt), place))
        for before in (k - back for back in (1, steps) if back <= k):
            move = poses.atPose3(before).between(poses.atPose3(k))
            graph.add(gtsam.BetweenFactorPose3(before, k, move, noise))
    graph.addPriorPose3(0, poses.atPose3(0), noise)
    return graph, poses


@pytest.fixture(params=[planar_poses, spatial_poses])
def pose_graph(request):
    """The graph, its poses, the nodes of each, and a function that gives our posterior."""
    pytest.importorskip("gtsam")
    graph, poses = request.param()
    groups = np.arange(poses.dim()).reshape(poses.size(), -1)
    rows, columns, entries = graph.linearize(poses).sparseJacobian_()  # whitened, counted from 1
    H = sparse.csr_array((entries, (rows.astype(int) - 1, columns.astype(int) - 1)))
    H, y = H[:, : groups.size], np.zeros(H.shape[0])
    flat = sg.iid(groups.size, precision=0)
    return graph, poses, groups, lambda: flat.observe(y, H, noise_variance=1)


def test_blocks_beside_gtsam(race, pose_graph):
    graph, poses, groups, posterior = pose_graph
    linear = graph.linearize(poses)  # untimed, as for us

    def marginals():
        solved = gtsam.Marginals(linear, poses)
        return np.array([solved.marginalCovariance(k) for k in range(len(groups))])

    results = race(
        "All {1}×{1} covariances of {0:,} poses".format(*groups.shape),
        ours=lambda: posterior().covariance_blocks(groups),
        peers={"gtsam.Marginals": marginals},
    )
    np.testing.assert_allclose(*results.values(), atol=1e-5 * results["ours"].max())


def test_blocks_beside_variances(race, pose_graph):
    _, _, groups, posterior = pose_graph
    results = race(
        "covariance_blocks, {1}×{1}, of {0:,} poses".format(*groups.shape),
        ours=(posterior, lambda model: model.covariance_blocks(groups)),
        peers={"our variance()": (posterior, lambda model: model.variance())},
        rounds=5,
    )
    blocks, variances = results["ours"], results["our variance()"]
    np.testing.assert_allclose(blocks.diagonal(axis1=1, axis2=2), variances[groups], rtol=1e-6)


@pytest.mark.parametrize(("where", "noise"), [("cells", 0.1), ("points", 0.1), ("cells", 0)])
def test_leave_one_out(race, where, noise):
    prior, rng, count = sg.grid((1000, 1000)), np.random.default_rng(0), 250_000
    if where == "cells":
        rows = {"nodes": np.column_stack(np.divmod(rng.permutation(len(prior))[:count], 1000))}
    else:
        rows = {"H": sg.interpolation(prior, rng.uniform(0, 999, (count, 2)))}
    y = rng.normal(size=count)
    race(
        f"leave_one_out of 250,000 {where}{'' if noise else ' with no noise'}, grid 1000²",
        ours=lambda: prior.leave_one_out(y, **rows, noise_variance=noise),
        peers={
            "the posterior's variances": (
                lambda: prior.observe(y, **rows, noise_variance=noise),
                lambda posterior: posterior.variance(),
            )
        },
    )

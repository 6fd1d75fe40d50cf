"""Print how far a Matérn field's standard deviations are from `std`, for docs/fields.md."""

import numpy as np
from scipy.spatial import Delaunay

import sparseggm as sg
from tests.builders.shapes import SQUARE, circle, rectangle, sphere


def report(title, cases):
    """Each case is a domain, its ranges, and any other options."""
    errors = np.concatenate(
        [
            sg.matern(domain, range=each, **options).std() - 1
            for domain, ranges, options in cases
            for each in ranges
        ]
    )
    print(f"| {title} | {errors.min():+.0%} to {errors.max():+.0%} |")


def up_to(side):
    return np.geomspace(6, side, 5)


def planes(**options):
    for width, height in (6, 6), (12, 12), (40, 40), (30, 120), (100, 100):
        mesh = sg.mesh(SQUARE * [width, height], max_edge=1)
        for domain in (width, height), rectangle(width, height), mesh:
            yield domain, up_to(width), options
    yield rectangle(24, 24, jitter=0.25), up_to(24), options
    yield sg.mesh(circle(50, 15), max_edge=1), up_to(30), options


def boxes(sides, axes, smoothnesses):
    return [((n,) * axes, up_to(n), {"smoothness": nu}) for n in sides for nu in smoothnesses]


def masks(*kept):
    return [(mask.shape, up_to(len(mask)), {"mask": mask}) for mask in kept]


if __name__ == "__main__":
    rng, (i, j) = np.random.default_rng(0), np.indices((60, 60)) - 29.5
    scattered, radius = rng.uniform(0, 40, (1600, 2)), np.hypot(i, j)
    report("A full 2-D grid, or a convex mesh with no acute corner", planes())
    report("The same, at ν = 2", planes(smoothness=2))
    report("The same, at ν = 3", planes(smoothness=3))
    report("A line, at any ν", boxes([6, 20, 100], 1, [0.5, 1.5, 2.5, 3.5]))
    report("A 3-D grid, at any ν", boxes([6, 16], 3, [0.5, 1.5, 2.5]))
    report("A sphere, up to its radius", [(sphere(3000), [0.4, 0.7, 1], {})])
    report("A sphere, at its diameter", [(sphere(3000), [2], {})])
    shapes = radius < 30, (i < 0) | (j < 0), i <= j, radius > 10
    report("A masked disc, L, triangle or round hole", masks(*shapes))
    report("A mask with 20% of its cells removed at random", masks(rng.random((60, 60)) > 0.2))
    for title, each in ("2 cells", 2), ("twice its side", 80), ("ten times its side", 400):
        report(f"A square, at a range of {title}", [((40, 40), [each], {})])
    ragged = sg.Mesh(scattered, Delaunay(scattered).simplices)
    report("A Delaunay triangulation of random points", [(ragged, up_to(40), {})])

"""Track a target in the plane through sensor dropouts, and draw the 95% error ellipses.

Run: python graphs/tracking.py [picture.png]        (needs: pip install ".[plot]")
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "tracking.png"

# The state is (east, north, east speed, north speed), and only acceleration is random.
model = sg.StateSpaceModel(
    transition=np.eye(4) + np.eye(4, k=2),
    noise_gain=np.vstack([np.eye(2) / 2, np.eye(2)]),
    transition_cov=0.02,
    observation=np.eye(2, 4),
    observation_cov=[[4.0, 1.5], [1.5, 2.0]],
    initial=sg.Gaussian([0, 0, 1.5, 0.5], np.diag([4, 4, 0.1, 0.1])),
)
truth, y = model.simulate(120, rng=11)
y[30:52] = np.nan  # both sensors drop out
y[75:100, 1] = np.nan  # only north does

figure = Figure(figsize=(10, 6.2), layout="constrained")
axes = figure.subplots(2, sharex=True, sharey=True)
RADIUS = np.sqrt(-2 * np.log(0.05))  # holds 95% of a standard normal in the plane
for ax, name, track in zip(
    axes, ["Filtered", "Smoothed"], [model.filter(y), model.smooth(y)], strict=True
):
    error = np.sqrt(np.mean(np.sum((track.mean - truth)[:, :2] ** 2, axis=1)))
    print(f"{name}: root mean square error {error:.2f}")
    for centre, covariance in zip(track.mean[::3, :2], track.covariance[::3, :2, :2], strict=True):
        variances, directions = np.linalg.eigh(covariance)
        width, height = 2 * RADIUS * np.sqrt(variances)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        ax.add_patch(Ellipse(centre, width, height, angle=angle, alpha=0.15))
    ax.plot(*y.T, ".", color="0.5", markersize=4, label="complete readings")
    ax.plot(*truth[:, :2].T, color="black", linewidth=1, label="truth")
    ax.plot(*track.mean[:, :2].T, label="mean, in its 95% ellipses")
    ax.set(title=name, ylabel="north", aspect="equal")
axes[1].set_xlabel("east")
axes[1].legend()
figure.savefig(picture, dpi=120)
print(f"Saved {picture}.")

"""Rebuild a landscape from a few noisy heights, with an error bar for every cell.

The heights are matplotlib's sample of the Jacksboro fault, Tennessee: 344 × 403 cells, in metres.

Run: python graphs/terrain.py [picture.png]        (needs: pip install ".[plot]")
"""

import sys

import numpy as np
from matplotlib import cbook
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "terrain.png"
truth = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
SPACING = 92.5, 74.6  # three seconds of latitude and of longitude there, in metres

# Add noise, then remove most cells and a whole block. NaN means "not observed".
NOISE_STD, KEPT = 20.0, 0.2
rng = np.random.default_rng(0)
block = np.zeros(truth.shape, bool)
block[140:200, 160:240] = True
scattered = (rng.random(truth.shape) > KEPT) & ~block
data = np.where(block | scattered, np.nan, rng.normal(truth, NOISE_STD))
level = np.nanmean(data)
print(f"Observed {np.isfinite(data).sum():,} of {data.size:,} cells.")


def prior(range, std):
    return sg.matern(data.shape, range=range, std=std, spacing=SPACING)


# Choose the parameters under which the data are most probable. The truth plays no part.
fit = sg.fit_parameters(prior, data - level, parameters={"range": (0, np.inf), "std": (0, np.inf)})
found, posterior = fit.parameters, fit.posterior
print(
    f"Maximum evidence: range {found['range']:.0f} m, standard deviation {found['std']:.1f} m, "
    f"noise {found['noise_variance'] ** 0.5:.1f} m (added: {NOISE_STD:.1f} m)."
)
mean = level + posterior.to_array(posterior.mean())
std = posterior.to_array(posterior.std())

# Real ground is a little smoother from cell to cell than this prior, so the intervals of the
# scattered cells come out slightly wide.
for name, cells in (("Scattered cells", scattered), ("Block", block)):
    error = (mean - truth)[cells]
    covered = np.abs(error) < 1.96 * std[cells]
    print(
        f"{name}: RMS error {np.sqrt(np.mean(error**2)):.1f} m, "
        f"95% intervals cover {covered.mean():.1%}."
    )

figure = Figure(figsize=(15, 3.8), layout="constrained")
heights = {"cmap": "viridis", "vmin": truth.min(), "vmax": truth.max()}
panels = [
    ("Data", data, heights),
    ("Posterior mean", mean, heights),
    ("Posterior standard deviation", std, {"cmap": "magma", "norm": PowerNorm(0.4)}),
]
for ax, (title, image, style) in zip(figure.subplots(1, 3), panels, strict=True):
    figure.colorbar(ax.imshow(image, interpolation="nearest", **style), label="metres")
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig(picture, dpi=130)
print(f"Saved {picture}.")

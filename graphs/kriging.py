"""Map the price of location: a Matérn field fitted to scattered data, and a leave-one-out check.

Sales of 211 houses in Baltimore in 1978 (Dubin 1992), as bundled with libpysal.

Run: python graphs/kriging.py [picture.png]       (needs: pip install ".[plot]" libpysal)
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import geopandas
import numpy as np
from matplotlib.figure import Figure

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "kriging.png"
folder = Path(find_spec("libpysal").origin).parent / "examples" / "baltim"
houses = geopandas.read_file(folder / "baltim.shp")
points = houses[["X", "Y"]].to_numpy()
y = np.sqrt(houses["PRICE"].to_numpy())  # the root evens out the noise
covariates = {
    "intercept": np.ones(len(houses)),
    "log floor area": np.log(houses["SQFT"]),
    "log lot size": np.log(houses["LOTSZ"]),
    "bathrooms": houses["NBATH"],
    "decades of age": houses["AGE"] / 10,
}
X = np.column_stack(list(covariates.values()))
mesh = sg.mesh(points, max_edge=2.5, pad=20)
print(f"{len(houses)} houses on a {mesh}.")


def prior(range, std):
    beta = sg.iid(list(covariates), precision=0)  # flat
    return sg.join({"beta": beta, "location": sg.matern(mesh, range=range, std=std)})


H = prior(30, 1).design({"beta": X, "location": sg.interpolation(mesh, points)})
fit = sg.fit_parameters(prior, y, H, parameters={"range": (0, np.inf), "std": (0, np.inf)})
print(fit.summary())
print(fit.posterior.block("beta").summary().round(3))

# Each price is predicted from all the others, with no refitting.
check = fit.leave_one_out()
errors, spread = y - check.mean, np.sqrt(check.variance)
plain = sg.iid(len(covariates), precision=0).leave_one_out(y, X, noise_variance=1.0)
print(
    f"Left out: error {errors.std():.3f} in √price, or {(y - plain.mean).std():.3f} with no "
    f"field. {100 * np.mean(np.abs(errors) < 1.96 * spread):.1f}% lie in their 95% intervals."
)

figure = Figure(figsize=(15, 4.4), layout="constrained")
*maps, scatter = figure.subplots(1, 3)
sg.plot.field(fit.posterior.block("location"), ax=maps)
for ax, title in zip(maps, ["Effect of location on √price", "Its standard deviation"], strict=True):
    ax.plot(*points.T, ".", color="white", markersize=3)
    ax.set_title(title)
scatter.errorbar(y, check.mean, 1.96 * spread, fmt=".", ecolor="lightgrey")
scatter.axline((y.mean(), y.mean()), slope=1, color="black", linewidth=0.8)
scatter.set(xlabel="√price", ylabel="Predicted from the others", title="Leave one out")
figure.savefig(picture, dpi=110)
print(f"Saved {picture}.")

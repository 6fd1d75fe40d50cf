"""Map a rare event over counties: covariates, a smooth spatial effect and independent effects.

Sudden infant deaths in North Carolina, 1974-78 (Cressie 1993), as bundled with libpysal, under the
model of Besag, York and Mollié (1991).

Run: python graphs/counties.py [picture.png]       (needs: pip install ".[plot]" libpysal)
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import geopandas
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "counties.png"
folder = Path(find_spec("libpysal").origin).parent / "examples" / "sids2"
counties = geopandas.read_file(folder / "sids2.shp")
borders = sg.read_graph(folder / "sids2.gal")
print(f"{len(borders)} counties, {borders.size()} borders.")

# Freeman and Tukey's transform, about 2√(deaths per 1,000 births), has a known noise variance.
births, deaths = counties["BIR74"].to_numpy(), counties["SID74"].to_numpy()
y = np.sqrt(1000 * deaths / births) + np.sqrt(1000 * (deaths + 1) / births)
noise_variance = 1000 / births
covariates = {
    "intercept": np.ones(len(counties)),
    "non-white share of births": counties["NWBIR74"].to_numpy() / births,
    "log births": np.log(births) - np.log(births).mean(),
}


def prior(spatial_std, own_std):
    return sg.join(
        {
            "beta": sg.iid(list(covariates), precision=0),  # flat
            "spatial": sg.icar(borders, precision=spatial_std**-2, scaled=True),
            "own": sg.iid(borders.nodes, precision=own_std**-2),
        }
    )


# Row i of H adds up county i's terms. The ids match the table's rows to the graph's nodes.
ids = counties["FIPSNO"].to_numpy()
X = np.column_stack(list(covariates.values()))
H = prior(1, 1).design({"beta": X, "spatial": ids, "own": ids})

best = minimize(
    lambda logs: -prior(*np.exp(logs)).log_evidence(y, H, noise_variance=noise_variance),
    np.log([0.3, 0.3]),
    method="Nelder-Mead",
    options={"xatol": 0.01},
)
spatial_std, own_std = np.exp(best.x)
print(f"Maximum log evidence {-best.fun:.3f}: spatial sd {spatial_std:.2f}, own sd {own_std:.2f}.")

posterior = prior(spatial_std, own_std).observe(y, H, noise_variance=noise_variance)
for name in covariates:
    print(f"  {name}: {posterior.mean(('beta', name)):.2f} ± {posterior.std(('beta', name)):.2f}")
mean, variance = posterior.predict(H)

# An average over a region needs the covariances of its counties, not only their variances.
west = (counties.bounds["maxx"] < -81).to_numpy()
share = west / west.sum()
average, average_variance = posterior.predict(share @ H)
print(
    f"Mean over {west.sum()} counties west of 81°W: {average:.3f} ± {average_variance**0.5:.3f}"
    f" (± {(share**2 @ variance) ** 0.5:.3f} if they were independent)."
)

figure = Figure(figsize=(8, 8.5), layout="constrained")
rates = {"cmap": "viridis", "vmin": y.min(), "vmax": y.max()}
panels = [
    ("Observed: about 2√(deaths per 1,000 births)", y, rates),
    ("Posterior mean", mean, rates),
    ("Posterior standard deviation", np.sqrt(variance), {"cmap": "magma"}),
]
for ax, (title, values, style) in zip(figure.subplots(3), panels, strict=True):
    counties.plot(values, ax=ax, legend=True, edgecolor="white", linewidth=0.3, **style)
    counties[west].dissolve().boundary.plot(ax=ax, color="tab:red", linewidth=1.2)
    ax.set_title(title)
    ax.set_axis_off()
figure.savefig(picture, dpi=130)
print(f"Saved {picture}.")

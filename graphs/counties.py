"""Map a rare event over counties: covariates, a smooth spatial effect and independent effects.

Sudden infant deaths in North Carolina, 1974-78 (Cressie 1993), as bundled with libpysal, under the
model of Besag, York and Mollié (1991), with the parameters of Riebler and co-authors (2016).

Run: python graphs/counties.py [picture.png]       (needs: pip install ".[plot]" libpysal)
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import geopandas
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "counties.png"
folder = Path(find_spec("libpysal").origin).parent / "examples" / "sids2"
counties = geopandas.read_file(folder / "sids2.shp")
borders = sg.read_graph(folder / "sids2.gal")
print(f"{len(borders)} counties, {borders.size()} borders.")

# Deaths are Poisson. Their mean is the relative risk, times those expected at the state's rate.
births, deaths = counties["BIR74"].to_numpy(), counties["SID74"].to_numpy()
expected = births * deaths.sum() / births.sum()
covariates = {
    "intercept": np.ones(len(counties)),
    "non-white share of births": counties["NWBIR74"].to_numpy() / births,
}


def prior(std, mixing):
    """`mixing` is the share of the effects' variance that is smooth."""
    return sg.join(
        {
            "beta": sg.iid(list(covariates), precision=0),  # flat
            "spatial": sg.icar(borders, precision=1 / (std**2 * mixing), scaled=True),
            "own": sg.iid(borders.nodes, precision=1 / (std**2 * (1 - mixing))),
        }
    )


# Row i of H adds up county i's log risk. The ids match the table's rows to the graph's nodes.
ids = counties["FIPSNO"].to_numpy()
X = np.column_stack(list(covariates.values()))
H = prior(1, 0.5).design({"beta": X, "spatial": ids, "own": ids})

priors = {"std": stats.expon(scale=0.2), "mixing": stats.uniform()}
fit = sg.fit_parameters(
    prior, deaths, H, parameters=priors, likelihood=sg.Poisson(exposure=expected)
)
posterior = fit.integrate()  # averages over the two parameters
for name, (mean, std) in posterior.parameters.items():
    print(f"  {name}: {mean:.2f} ± {std:.2f}")
for name in covariates:
    print(f"  {name}: {posterior.mean(('beta', name)):.2f} ± {posterior.std(('beta', name)):.2f}")

risk = posterior.predict(H).mean
exceedance = (posterior.sample(4000, rng=0) @ H.T > 0).mean(axis=0)
print(f"The risk is raised, with probability over 0.95, in {(exceedance > 0.95).sum()} counties.")

figure = Figure(figsize=(8, 8.5), layout="constrained")
ratios = {"cmap": "viridis", "vmin": 0, "vmax": 3, "legend_kwds": {"extend": "max"}}
panels = [
    ("Deaths over those expected", deaths / expected, ratios),
    ("Posterior mean of the relative risk", risk, ratios),
    ("Probability that it exceeds 1", exceedance, {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}),
]
for ax, (title, values, style) in zip(figure.subplots(3), panels, strict=True):
    counties.plot(values, ax=ax, legend=True, edgecolor="grey", linewidth=0.3, **style)
    ax.set_title(title)
    ax.set_axis_off()
figure.savefig(picture, dpi=130)
print(f"Saved {picture}.")

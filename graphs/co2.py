"""Fit a trend and a yearly cycle to the weekly CO₂ at Mauna Loa, take them apart, and forecast.

The readings are Keeling and Whorf's, in parts per million, as statsmodels ships them.

Run: python graphs/co2.py [picture.png]        (needs: pip install ".[plot]" statsmodels)
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from statsmodels.datasets import co2

import sparseggm as sg

picture = sys.argv[1] if len(sys.argv) > 1 else "co2.png"
readings = co2.load().data["co2"]  # a week with no reading is NaN
y, held_out = readings[:"1996"], readings["1997":]
WEEKS = 365.25 / 7


def build(level, slope, season, noise):
    cycle = sg.series.seasonal(WEEKS, season, harmonics=3)
    return sg.series.trend(level, slope) + cycle + sg.series.noise(noise)


variances = dict.fromkeys(["level", "slope", "season", "noise"], (0, np.inf))
fit = sg.fit_parameters(build, y, parameters=variances)
print(fit.summary())

trend, cycle, _ = fit.posterior.components
growth, std = WEEKS * fit.posterior.mean[-1, 1], WEEKS * fit.posterior.std[-1, 1]  # the slope
print(f"Growth at the end of 1996: {growth:.2f} ± {std:.2f} ppm a year")

ahead = fit.prior.forecast(y, len(held_out))
errors = held_out - ahead.observation_mean[:, 0]
inside = (errors.abs() / np.sqrt(ahead.observation_variance[:, 0]) < 1.96).mean()
print(
    f"Five years ahead: error {np.sqrt((errors**2).mean()):.2f} ppm, {inside:.1%} in the 95% band"
)

figure = Figure(figsize=(10, 8), layout="constrained")
top, middle, bottom = figure.subplots(3)
sg.plot.series(trend, y, ax=top).set_title("Trend", loc="right")
sg.plot.series(cycle, ax=middle).set_title("Yearly cycle", loc="right")
sg.plot.series(ahead, readings["1992":], ax=bottom).set_title("Forecast from 1996", loc="right")
figure.supylabel("CO₂ (ppm)")
figure.savefig(picture, dpi=120)
print(f"Saved {picture}.")

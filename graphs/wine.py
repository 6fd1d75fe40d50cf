"""Learn which measurements of a wine depend directly on which, and question the graph.

The data are Forina's analyses of 178 Italian wines of three cultivars, which ship in scikit-learn.

It needs scikit-learn, pandas and matplotlib.

Run: python graphs/wine.py [picture.png]
"""

import sys

import numpy as np
from sklearn.datasets import load_wine

import sparseggm as sg

measures, cultivar = load_wine(return_X_y=True, as_frame=True)
short = {
    "alcalinity_of_ash": "alkalinity",
    "color_intensity": "colour",
    "malic_acid": "malic acid",
    "nonflavanoid_phenols": "nonflav.",
    "od280/od315_of_diluted_wines": "OD ratio",
    "total_phenols": "phenols",
}
measures = measures.rename(columns=short)
# Logarithms are nearer to Gaussian. A cultivar moves every measure, and would link them all.
logs = np.log(measures)
table = logs - logs.groupby(cultivar).transform("mean")

model = sg.graphical_lasso(table)
graph = model.graph
print(f"The extended BIC keeps {graph.number_of_edges()} edges among {len(model)} measures.")

# The lasso shrinks the edges that it keeps. Maximum likelihood on its graph does not.
refitted = sg.fit(table, graph)
print("The strongest partial correlations, shrunken and refitted:")
for a, b in sorted(graph.edges, key=lambda edge: -abs(refitted.partial_correlation(*edge)))[:3]:
    shrunken, free = model.partial_correlation(a, b), refitted.partial_correlation(a, b)
    print(f"  {a} and {b}: {shrunken:.2f}, {free:.2f}")

print("To predict flavanoids, it is enough to know", sorted(model.markov_blanket("flavanoids")))
a, b = "alcohol", "proanthocyanins"
separator = sorted(model.find_separator(a, b))
print(f"The graph makes {a} and {b} independent given {separator}.")
seen = sg.fit(table).partial_correlation(a, b, given=separator)
print(f"  The table's own partial correlation: {seen:.2f}")
richer = refitted.condition({"phenols": np.log(1.2)})
print(f"With 20% more phenols, expect {np.expm1(richer.mean('flavanoids')):.1%} more flavanoids.")

ax = sg.plot.graph(model, a, b, given=separator)
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "wine.png", dpi=120, bbox_inches="tight")

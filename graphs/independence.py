"""What a graph proves about independence, checked against the numbers.

Run: python graphs/independence.py
"""

import networkx as nx

import sparseggm as sg

# A garden. Each arc's weight is the effect of its tail on its head.
G = nx.DiGraph()
G.add_weighted_edges_from(
    [
        ("sun", "heat", 0.9),
        ("heat", "hose", 0.8),
        ("hose", "soil", 1.0),
        ("rain", "soil", 1.2),
        ("soil", "growth", 0.7),
        ("sun", "growth", 0.5),
    ]
)
nx.set_node_attributes(G, 1.0, "noise_variance")
garden = sg.GaussianDAG.from_networkx(G)


def report(model, a, b, given):
    path = model.find_path(a, b, given=given)
    verdict = "independent" if path is None else "linked by " + " - ".join(path)
    correlation = round(model.partial_correlation(a, b, given=given), 3) + 0.0
    print(f"  {a} and {b} given {given}: correlation {correlation:.3f}, {verdict}")


print("Directed: knowing a common effect, or its descendant, links its causes.")
for known in ([], ["soil"], ["growth"]):
    report(garden, "rain", "hose", known)
print("  The Markov blanket of rain:", sorted(garden.markov_blanket("rain")))
print("  A minimal separator of heat and growth:", sorted(garden.find_separator("heat", "growth")))

print("Undirected: the same distribution, but its graph proves less.")
model = garden.to_model()
report(model, "rain", "hose", [])
report(model, "rain", "sun", ["hose", "soil"])

print("Seeing is not doing.")
print(f"  Mean of sun once soil is seen at 2: {garden.condition({'soil': 2}).mean('sun'):.3f}")
print(f"  Mean of sun once soil is set to 2: {garden.intervene({'soil': 2}).mean('sun'):.3f}")

print("A million nodes, and no factorisation.")
field = sg.grid((1000, 1000))
wall = [(row, 500) for row in range(1000)]
print("  A whole column separates the corners:", field.is_separated((0, 0), (0, 999), given=wall))
detour = field.find_path((0, 0), (0, 999), given=wall[:-1])
print(f"  With one gap, the shortest path has {len(detour)} nodes.")

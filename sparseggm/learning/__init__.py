"""Models learnt from a table of samples: on a given graph, or with the graph too."""

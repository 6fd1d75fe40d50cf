"""Labels and probability: the distributions that users hold."""

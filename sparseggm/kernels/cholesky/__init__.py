"""Fronts, the factorisation, solves and the selected inverse."""

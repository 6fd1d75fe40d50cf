"""Solves, samples and estimated variances with no factor of J."""

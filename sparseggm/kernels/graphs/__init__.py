"""Searches and recursions along a graph's edges."""

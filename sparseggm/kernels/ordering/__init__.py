"""Orderings and elimination trees."""

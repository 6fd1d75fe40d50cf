"""Integers only: patterns, separation, orderings and elimination trees."""

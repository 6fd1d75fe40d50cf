"""Arithmetic that recovers its own rounding errors, and so must never be reordered."""

COMPACT = True

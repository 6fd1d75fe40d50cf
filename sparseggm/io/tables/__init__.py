"""Delimited text: its cells, its numbers, and the values that it gives to nodes."""

"""Triangular systems along the arcs of a DAG."""

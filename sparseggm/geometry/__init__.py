"""Meshes, and the finite elements of meshes and grids."""

"""A sparse factor, corrected for constraints, flat directions and dense rows.

`choice` picks one of two methods for a `System`. Many short constraints are `substituted`. Other
rows go through the inversion `lemma`: `equations` solves them for the vaguest nodes, `pins` makes
J safe to factorise, `pooling` shares solves among components, and `corrected` answers queries.
"""

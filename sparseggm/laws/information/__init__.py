"""The information form: a sparse precision matrix, with its observations and constraints."""

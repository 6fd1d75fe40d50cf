"""The information form: a sparse precision matrix J and a potential h."""

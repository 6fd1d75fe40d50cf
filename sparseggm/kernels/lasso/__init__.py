"""The graphical lasso, a column at a time."""

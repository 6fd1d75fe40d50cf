"""The ways to store a Cholesky factor, and to run the tasks that make and use it."""

"""Sets of linear equations: their storage, elimination, bases and volumes."""

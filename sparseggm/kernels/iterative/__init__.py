"""Loops of the iterative backend. Their rows are too short for LLVM's vectorised gathers to pay."""

COMPACT = True

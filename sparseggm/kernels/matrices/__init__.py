"""Checking and building compressed-row matrices."""

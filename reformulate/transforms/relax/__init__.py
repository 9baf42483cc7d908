"""Relaxations of one model to another, and the last resort of a local search."""

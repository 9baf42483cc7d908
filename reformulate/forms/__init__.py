"""Reads CVXPY trees into one graph of scalars, and answers mathematical questions about it."""

"""Exact rewrites from one model to another, as one would make on paper. Each file holds one, or two of a kind."""

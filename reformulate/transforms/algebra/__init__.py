"""Exact rewrites from one model to another, as one would make on paper."""

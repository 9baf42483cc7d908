"""Cuts and flows in networks."""

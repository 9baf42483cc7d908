"""Geometric programs."""

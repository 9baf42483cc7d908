"""Rounding and local improvement. They give points, never bounds."""

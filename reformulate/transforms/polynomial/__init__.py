"""Polynomials: exactly in one variable, and by moment relaxations in several."""

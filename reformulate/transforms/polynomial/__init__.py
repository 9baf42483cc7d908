"""Polynomials: exactly in one variable, and by moment relaxations in several.

univariate, moments  The transforms, each with its program beside it.
polynomials          A model as lists of monomials, from which `relaxation` builds the semidefinite program.
isolation            Real roots in rational arithmetic.
measures             The relaxation as CVXPY trees.
proof                The witnesses.
"""

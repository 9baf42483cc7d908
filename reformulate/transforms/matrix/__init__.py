"""Problems that are convex in other matrices than the typed ones.

The graph knows only scalars, and multiplying K P K' out entry by entry takes n⁴ terms. So these transforms read the
user's trees as sums of matrix products (`words.py`), and hand on new trees (`restating.py`). The graph still decides
whether two matrices are the same.

    product, inverse, linear_system   changes of variable
    schur                             Schur complements, by way of `lifts.py`
    definiteness, trends              what the constraints say of a matrix, and which way the problem pushes it
"""

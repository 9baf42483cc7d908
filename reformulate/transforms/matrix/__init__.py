"""Problems that are convex in other matrices than the typed ones.

The graph knows only scalars, and multiplying K P K' out entry by entry takes n⁴ terms. So these transforms read the
user's trees as sums of matrix products (`words.py`), and hand on new trees (`restating.py`). The graph still decides
whether two matrices are the same.

    product, inverse, linear_system   changes of variable
    schur, quotients, merging         Schur complements
    eigenvalue_limit, definitions     other spellings, put into the form that those read
    algebra, products, blocks         from trees to words, and back
    definiteness                      which matrices the constraints keep semidefinite
    lifts                             variables that stand for terms, and whether the problem pushes them onto those
"""

"""Problems that count nonzeros, or penalise them.

separable.py        One small problem for each entry or group, which `separable_program.py` solves by thresholding.
sparsest.py         The sparsest solution of linear equations, which `sparsest_program.py` seeks and bounds.
wide_regression.py  Sparse least squares that no bound can settle. `wide_regression_program.py` finds a local
                    solution, by `swaps.py` or by `coordinate_descent.py`.
proof.py            The witnesses of the first two.
"""

"""Witnesses and the checker. Nothing here solves, reads forms or transforms.

To read it, start with `rounding`, the one rule for error, and `certificate`, which puts the rest together.

The problem `expansion` spells out inner problems, and `conditions` does so for `implies` and `either`.
The point   `point_check` tests it against the `statement`: its `attributes` and its `constraints`. It gets values
            from `evaluation`, and their rounding from `noise`. Both go over the user's trees by `walking`.
The bound   A `proof` recomputes it. For a `conic` program over `cones` that takes `duals`, with ranges from
            `propagation`, or a limit at `infinity`. The families' own proofs share `definite`, `quadric` and `pieces`.
The status  `gap` compares the two, and looks along `asymptotes`.
"""

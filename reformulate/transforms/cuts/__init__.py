"""Cuts and flows in networks.

min_cut.py       Submodular boolean problems. It removes `indicators.py` and builds a network in `networks.py`.
                 `min_cut_program.py` solves that, with `max_flow.py` or as a linear program.
max_cut.py       Any other pairwise problem in `two_values.py`. `max_cut_program.py` bounds it and uses `annealing.py`.
network_flow.py  Linear programs whose `sums.py` make up a network. `network_flow_program.py` hands its `arcs.py` to
                 `assignments.py` or `shortest_paths.py`, or else to the simplex method.
pairs.py         Terms in two booleans as truth tables, which both cuts read.
relaxations.py   The linear and semidefinite programs of all three, as the user reads them.
proof.py         The witnesses of all three.
"""

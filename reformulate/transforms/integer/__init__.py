"""Mixed-integer convex forms, and the engines that search them.

search       The transforms. `mixed_form` writes a model with binary switches, and `search_form` gives it ranges.
program      The order of the searches.
mixed_conic  The arrays, and how far an engine's word on them can be taken, after `presolve` and `scaling`.
engines      HiGHS and SCIP. `proof` holds their word.
unbounded    The ray of a linear program without a floor.

`with_binaries` writes the form as CVXPY trees.
"""

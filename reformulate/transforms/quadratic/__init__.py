"""One quadratic under limits on another, and ratios of quadratics. Neither need be convex: there is no duality gap.

s_lemma          Recognises a quadratic objective under one quadratic constraint.
one_constraint   Gathers a model's constraints into limits on one quadratic.
rayleigh         Recognises a ratio of quadratics, which is such a problem in one more variable.
program          Finds the multiplier, or writes the dual semidefinite program.
trust_region     Finds it on a ball, with products alone.
lanczos          The iteration behind that.
diagonal         The two quadratics in a basis that makes both diagonal.
rays             Looks for a ray along which the cost is unbounded.
proof            The witnesses: a multiplier, a ray, and a limit that is out of range.
semidefinite     The relaxations of both transforms, as the user reads them.
typed_forms      Finds a ratio's matrices as they were typed, which keeps their Parameters live there.
"""

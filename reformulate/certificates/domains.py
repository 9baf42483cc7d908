"""Where an atom is defined. CVXPY documents some domains that it does not declare."""

import cvxpy as cp


def domain_of(atom: cp.Expression) -> list[cp.Constraint]:
    x = atom.args[0]
    match atom:
        case cp.one_minus_pos():
            return [x <= 1]
        case cp.gmatmul():
            return [x >= 0]
        case cp.dist_ratio():
            return [cp.norm(x - atom.a) <= cp.norm(x - atom.b)]
        case cp.eye_minus_inv():  # a nonnegative matrix has a spectral radius below 1 just where this holds
            return [cp.sum(atom, axis=1) >= 0]
    return atom._domain()

"""One file for each transform: a function from a `Model` to a `Step` or a `Refusal`."""

from .absorb_scale import absorb_scale
from .base import Transform
from .bisection import bisection
from .change_variable import change_variable, reciprocal
from .charnes_cooper import charnes_cooper
from .complex_s_lemma import complex_s_lemma
from .convex import convex, respell
from .drop_epigraph import drop_epigraph
from .fantope import fantope
from .fix_phase import fix_phase
from .k_means import k_means
from .line_means import line_means
from .local_search import drop_counts, drop_integers, local_search
from .log_change import log_change
from .low_rank import low_rank
from .max_cut import max_cut
from .min_cut import min_cut
from .mixing import slem_to_norm
from .moments import moments
from .network_flow import network_flow
from .orthonormal import orthonormal
from .peel import peel
from .prove_signs import prove_signs
from .rayleigh import rayleigh
from .rearrange import rearrange
from .relax_equality import relax_equality
from .relax_norm import relax_norm
from .relax_posynomial import relax_posynomial
from .risk_parity import risk_parity
from .s_lemma import s_lemma
from .search import integer_ratio, search
from .segmentation import segmentation
from .separable import separable
from .sparse_pca import sparse_pca
from .sparsest import sparsest
from .spline import spline
from .substitute import eliminate, substitute
from .tree_leaves import tree_leaves
from .univariate import univariate
from .wide_regression import wide_regression

# The planner tries every chain of the first k transforms before any that needs the next one.
registry: dict[str, Transform] = {
    transform.__name__: transform
    for transform in (
        convex,
        spline,
        min_cut,
        segmentation,
        separable,
        wide_regression,
        line_means,
        tree_leaves,
        network_flow,
        low_rank,
        fantope,
        orthonormal,
        log_change,
        respell,
        charnes_cooper,
        s_lemma,
        rayleigh,
        slem_to_norm,
        risk_parity,
        relax_equality,
        rearrange,
        peel,
        fix_phase,
        complex_s_lemma,
        substitute,
        drop_epigraph,
        absorb_scale,
        reciprocal,
        bisection,
        univariate,
        prove_signs,
        eliminate,
        relax_posynomial,
        relax_norm,
        change_variable,
        max_cut,
        sparsest,
        k_means,
        integer_ratio,
        search,
        sparse_pca,
        drop_counts,
        moments,
        drop_integers,
        local_search,
    )
}

# These end in a conic program that keeps each convex domain as a constraint.
KEEP_DOMAINS = ("convex", "respell", "charnes_cooper")
# These end in a conic program whose first columns are the logarithms of the variables.
GEOMETRIC = ("log_change", "relax_posynomial")
# These stay valid when some of the variables that they keep are fixed afterwards, as Parameters are.
POINTWISE = (
    *KEEP_DOMAINS,
    *GEOMETRIC,
    *("rearrange", "peel", "substitute", "drop_epigraph", "prove_signs", "relax_equality", "relax_norm"),
)

"""One file for each transform: a function from a `Model` to a `Step` or a `Refusal`."""

from .algebra.absorb_scale import absorb_scale
from .algebra.change_variable import change_variable, reciprocal
from .algebra.drop_epigraph import drop_epigraph
from .algebra.fix_phase import fix_phase
from .algebra.peel import peel
from .algebra.prove_signs import prove_signs
from .algebra.rearrange import rearrange
from .algebra.slem_to_norm import slem_to_norm
from .algebra.substitute import eliminate, substitute
from .contract import Transform
from .convex.conic import convex, respell
from .cuts.max_cut import max_cut
from .cuts.min_cut import min_cut
from .cuts.network_flow import network_flow
from .geometric.log_change import log_change
from .geometric.relax_posynomial import relax_posynomial
from .integer.search import integer_ratio, search
from .parity.risk_parity import risk_parity
from .polynomial.moments import moments
from .polynomial.univariate import univariate
from .quadratic.complex_s_lemma import complex_s_lemma
from .quadratic.rayleigh import rayleigh
from .quadratic.s_lemma import s_lemma
from .ratio.bisection import bisection
from .ratio.charnes_cooper import charnes_cooper
from .relax.local_search import drop_counts, drop_integers, local_search
from .relax.relax_equality import relax_equality
from .relax.relax_norm import relax_norm
from .segments.k_means import k_means
from .segments.line_means import line_means
from .segments.segmentation import segmentation
from .sparse.separable import separable
from .sparse.sparsest import sparsest
from .sparse.wide_regression import wide_regression
from .spectral.fantope import fantope
from .spectral.low_rank import low_rank
from .spectral.orthonormal import orthonormal
from .spectral.sparse_pca import sparse_pca
from .splines.spline import spline
from .trees.tree_leaves import tree_leaves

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

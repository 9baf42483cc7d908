"""The transforms by name, and the order in which the planner tries them."""

from collections.abc import Iterable
from pkgutil import resolve_name

from .contract import Transform, traits_of

# The planner goes by the `Cost` that each transform declares. This list settles the order within one cost.
_TRANSFORMS = (
    # A network's own algorithms are far faster than a conic solver. A cut can be typed as a flow, so it comes first.
    "cuts.min_cut:min_cut",
    "cuts.network_flow:network_flow",
    # Any other problem that is DCP as typed needs no rewriting.
    "convex.conic:convex",
    # Direct routes. Each takes a shape of its own, so the narrower comes first.
    "splines.spline:spline",
    "segments.segmentation:segmentation",
    "sparse.separable:separable",
    "sparse.wide_regression:wide_regression",
    "segments.line_means:line_means",
    "trees.tree_leaves:tree_leaves",
    "spectral.several_traces:trace_ratio",
    "spectral.several_traces:worst_trace",
    "spectral.fantope:fantope",
    "spectral.low_rank:low_rank",
    "spectral.orthonormal:orthonormal",
    "spectral.whiten:whiten",
    "spectral.several_traces:ordered_traces",
    "spectral.best_shift:best_shift",
    "spectral.best_scale:best_scale",
    # No rewrite has a better chance with these two, although they only relax.
    "spectral.factored_ridge:factored_ridge",
    "spectral.least_rank:least_rank",
    # These work on whole matrices, and so come before the normal form multiplies those out.
    "matrix.product:matrix_product",
    "matrix.schur:schur",
    "matrix.inverse:matrix_inverse",
    "matrix.eigenvalue_limit:eigenvalue_limit",
    # Rewrites that may leave an LP or a QP come before logarithms, which always need exponential cones.
    "convex.conic:respell",
    "ratio.charnes_cooper:charnes_cooper",
    "ratio.divide_out:divide_out",
    "algebra.slem_to_norm:slem_to_norm",
    "matrix.linear_system:linear_system",
    "algebra.substitute:substitute",
    "parity.risk_parity:risk_parity",
    "algebra.rearrange:rearrange",
    "algebra.peel:peel",
    "geometric.log_change:log_change",
    # Direct routes too, but it takes a factorisation to tell whether they apply.
    "quadratic.s_lemma:s_lemma",
    "quadratic.rayleigh:rayleigh",
    # A search, but one for which nothing cheaper is worth a try.
    "integer.search:complementarity",
    # Rewrites that remove variables, then those that change them, then those that take solves or trials.
    "algebra.fix_phase:fix_phase",
    "algebra.drop_epigraph:drop_epigraph",
    "algebra.log_variable:log_variable",
    "algebra.absorb_scale:absorb_scale",
    "algebra.change_variable:reciprocal",
    "algebra.power_variable:power_variable",
    "ratio.bisection:bisection",
    "ratio.pencil:pencil",
    "polynomial.univariate:univariate",
    "algebra.substitute:eliminate",
    "algebra.change_variable:change_variable",
    "algebra.prove_signs:prove_signs",
    "matrix.schur:determinant_root",
    "matrix.definitions:matrix_definition",
    # Relaxations that are often tight.
    "matrix.schur:relax_schur",
    "relax.relax_equality:relax_equality",
    "geometric.relax_posynomial:relax_posynomial",
    "relax.relax_norm:relax_norm",
    "relax.secants:secants",
    # It is exact, but slow enough to wait for those.
    "algebra.substitute:unroll",
    # Hard problems. A method for one kind comes before the general search.
    "cuts.max_cut:max_cut",
    "sparse.sparsest:sparsest",
    "segments.k_means:k_means",
    "integer.search:integer_ratio",
    # Exact rewrites for the search. Each takes a shape of its own, so the narrower comes first.
    "discrete.boolean_ratios:boolean_ratios",
    "geometric.log_finite_sets:log_finite_sets",
    "discrete.tabulate:tabulate",
    "discrete.boolean_roots:boolean_roots",
    "discrete.homogenise:homogenise",
    "integer.search:search",
    # One convex solve, on problems whose symmetry or few constraints often make it tight.
    "lifting.polar:polar",
    "lifting.lift:lift",
    # A small semidefinite relaxation gives a witness as soon as SCIP gives its word. A large one waits for that.
    "spectral.sparse_pca:sparse_pca",
    "polynomial.moments:moments",
    "integer.spatial:spatial",
    # Last resorts, the quicker first.
    "relax.local_search:drop_counts",
    "relax.local_search:drop_integers",
    "integer.search:every_case",
    "relax.local_search:local_search",
)

registry: dict[str, Transform] = {path.partition(":")[2]: resolve_name(f"{__package__}.{path}") for path in _TRANSFORMS}


def chosen_transforms(names: Iterable[str] | None) -> dict[str, Transform]:
    """These transforms, or all, in the planner's order. A chain may always end in `convex`."""
    if names is None:
        names = registry
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in registry:
            raise ValueError(f"There is no transform {name!r}. The transforms are: {', '.join(registry)}.")
    by_cost = sorted(registry, key=lambda name: traits_of(registry[name]).cost)
    chosen = {name: registry[name] for name in by_cost if name in names}
    return chosen | {"convex": registry["convex"]}

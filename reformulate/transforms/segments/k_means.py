"""k-means in any dimension."""

from ...atoms import nearest_sq_dist
from ...certificates.proof import Condition, Increasing
from ...graph.model import Model
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous, elementwise
from .clusters import Clusters
from .k_means_program import KMeans


@transform(Cost.SEARCH, needs=[continuous, elementwise, atom(nearest_sq_dist)])
def k_means(model: Model) -> Step | Refusal:
    """Place k centres to minimise the weighted squared distances to the nearest. Lloyd's iteration finds a point.

    A clustering is a projection Z >= 0 of rank k that keeps the vector of ones. Without Z >= 0 that gives
    the spectral bound, and with it Peng and Wei's semidefinite one. Constraints on the centres are dropped.
    """
    clusters = Clusters.of(model)
    if clusters is None:
        return Refusal("the objective is not a sum of nearest_sq_dist")
    program = KMeans(clusters.points, clusters.weights, len(clusters.places), is_last_word=not len(model.rows))
    return Step(
        program,
        "a clustering relaxes to a nonnegative semidefinite matrix",
        "relaxation",
        conditions=(Condition("the objective is a weighted sum of squared distances to the nearest centre"),),
        point_back=clusters.point,
        bound_back=(Increasing("shift", clusters.offset),),
        write=lambda draft: program.written(draft, model.variables[clusters.places], clusters.offset),
    )

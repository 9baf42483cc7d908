"""Find two principal components that use only 6 of 16 columns, from rows that stay on Dask workers.

The variance depends on the rows only through their Gram matrix, so each shard sends 16 × 16 numbers,
however many rows it has. `orthonormal` drops the limit on columns for a bound, and `local_search`
finds a point. A gap remains, so the status is "feasible", with a `GapWarning`. The data are synthetic,
with mean zero. Needs `pip install "dask[distributed]"`.
"""

import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from dask.distributed import Client, LocalCluster
from matplotlib.figure import Figure

import reformulate as rf

EXPECTED_STATUS = "feasible"
warnings.simplefilter("ignore", rf.GapWarning)
SHARDS, ROWS = 4, 20_000


def load(shard):
    """Stands for reading a worker's own file: two factors, strong in three columns each, and noise."""
    loadings = 0.25 * np.random.default_rng(0).normal(size=(2, 16))
    loadings[0, 1:4], loadings[1, 9:12] = 2, 1.5
    rng = np.random.default_rng(1 + shard)
    return rng.normal(size=(ROWS, 2)) @ loadings + rng.normal(size=(ROWS, 16))


# These workers are threads, which start quickly. For a real cluster, give `Client` its address.
local = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False, "dashboard_address": None}
with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
    shards = client.map(load, range(SHARDS))
    S = sum(client.gather(client.map(lambda A: A.T @ A, shards))) / (SHARDS * ROWS)

basis = cp.Variable((16, 2), name="basis")
constraints = [basis.T @ basis == np.eye(2), rf.card(cp.norm(basis, 2, axis=1)) <= 6]
problem = cp.Problem(cp.Maximize(cp.trace(basis.T @ S @ basis)), constraints)
# Without the list, other transforms would work on the gap.
result = rf.reformulate(problem, ["orthonormal", "local_search"]).solve()
print(result)

figure = Figure(figsize=(9, 3.6), layout="constrained")
bases = {"all 16 columns": np.linalg.eigh(S).eigenvectors[:, -2:], "6 columns": result[basis]}
for axes, (name, V) in zip(figure.subplots(1, 2, sharey=True), bases.items()):
    axes.bar(range(16), np.linalg.norm(V, axis=1))
    axes.set(title=f"{name}: {np.trace(V.T @ S @ V) / np.trace(S):.1%} of the variance", xlabel="column")
    axes.set_xticks(range(16))
figure.axes[0].set_ylabel("norm of the column's two loadings")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

"""A map of handwritten digits, drawn from nothing but the distances between them.

Classical multidimensional scaling turns distances into inner products, and asks for points in the
plane whose inner products are nearest to those. The misfit is a quartic in the points, but it is the
distance to a matrix of rank 2 (`low_rank`), so two eigenvectors minimise it. The images are the UCI
digits that scikit-learn ships.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import reformulate as rf

images, digits = (array[:300] for array in load_digits(n_class=4, return_X_y=True))
distances = cdist(images, images, "cityblock") / images.shape[1]  # the mean difference between pixels
centring = np.eye(len(images)) - 1 / len(images)
inner_products = -centring @ distances**2 @ centring / 2

points = cp.Variable((len(images), 2), name="points")
problem = cp.Problem(cp.Minimize(cp.sum_squares(points @ points.T - inner_products)))

result = rf.reformulate(problem).solve()
print(result)

figure = Figure(figsize=(6, 5), layout="constrained")
axes = figure.subplots()
for digit in np.unique(digits):
    axes.scatter(*points.value[digits == digit].T, marker=f"${digit}$", s=50, linewidths=0.3)
axes.set(title="300 digits, placed without their labels", xticks=[], yticks=[], aspect="equal")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

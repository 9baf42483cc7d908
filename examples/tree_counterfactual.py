"""The smallest change to an iris that makes a decision tree call it another species.

The points that the tree gives one label are a union of boxes, which is not convex. Each box is,
so the nearest point of the nearest box (`tree_leaves`) is the answer. The data are the iris
measurements that scikit-learn ships.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import reformulate as rf

iris = load_iris()
petals, species = iris.data[:, 2:], iris.target_names[iris.target]
tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(petals, species)
start = np.array([4.0, 1.0])  # one of the versicolor flowers

petal = cp.Variable(2, name="petal")
problem = cp.Problem(cp.Minimize(cp.norm(petal - start)), [rf.mismatch(tree, petal, "virginica") == 0])

result = rf.reformulate(problem).solve()
print(result)
for point in (start, petal.value):
    print(f"petal of {point[0]:.2f} by {point[1]:.2f} cm: {tree.predict([point])[0]}")

length, width = np.meshgrid(np.linspace(0.8, 7.1, 631), np.linspace(0, 2.7, 271))
regions = tree.predict_proba(np.c_[length.ravel(), width.ravel()]).argmax(axis=1).reshape(length.shape)
figure = Figure(figsize=(8, 4), layout="constrained")
axes = figure.subplots()
axes.imshow(regions, extent=(0.8, 7.1, 0, 2.7), origin="lower", cmap=ListedColormap(["C0", "C1", "C2"]), alpha=0.15)
for name in tree.classes_:
    axes.plot(*petals[species == name].T, ".", label=name)
axes.plot(*start, "ko", label="the flower")
axes.plot(*petal.value, "k*", markersize=12, label=f"nearest virginica: {result.value:.2f} cm away")
axes.annotate("", petal.value, start, arrowprops={"arrowstyle": "->", "shrinkA": 5, "shrinkB": 7})
axes.set(title="What the tree predicts, and the shortest way to change it")
axes.set(xlabel="petal length (cm)", ylabel="petal width (cm)")
axes.legend(loc="upper left")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

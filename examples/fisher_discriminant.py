"""The weighted sum of 30 measurements that best tells malignant tumours from benign ones.

Fisher's discriminant maximises the squared distance between the two classes' means, divided by the
variance within the classes. A ratio of quadratics is not concave, but its maximum is an eigenvalue
(`rayleigh`). The data are the Wisconsin breast cancer measurements that scikit-learn ships.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import reformulate as rf

data = load_breast_cancer()
malignant, benign = (data.data[data.target == label] for label in (0, 1))
between = malignant.mean(axis=0) - benign.mean(axis=0)
within = np.cov(malignant.T) + np.cov(benign.T)

w = cp.Variable(len(between), name="w")
problem = cp.Problem(cp.Maximize((between @ w) ** 2 / cp.quad_form(w, within)))

result = rf.reformulate(problem).solve()
print(result)

ratios = between**2 / within.diagonal()
best = ratios.argmax()
panels = [
    (f"The best single measurement: ratio {ratios[best]:.1f}", data.feature_names[best], data.data[:, best]),
    (f"Fisher's discriminant: ratio {result.value:.1f}", "weighted sum", data.data @ w.value / (between @ w.value)),
]
figure = Figure(figsize=(8, 3.5), layout="constrained")
for axes, (title, name, scores) in zip(figure.subplots(1, 2, sharey=True), panels):
    for label in (1, 0):
        bins = np.histogram_bin_edges(scores, 40)
        axes.hist(scores[data.target == label], bins, alpha=0.7, label=data.target_names[label])
    axes.set(title=title, xlabel=name)
figure.axes[0].set_ylabel("tumours")
figure.axes[0].legend()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

"""Two curves through a recording of a membrane potential, which drifts slowly except for one spike.

The unknown is a whole function, but the best one is a spline with finitely many knots (`spline`).
A price on roughness smooths everywhere alike, so it must blunt the spike or follow the noise. A
price on the slope's total variation bends only where it has to. The recording is one that matplotlib
ships, with noise added.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure

import reformulate as rf

recording = np.fromfile(get_sample_data("membrane.dat", asfileobj=False), np.float32)[1300:1600]
time = np.arange(len(recording))
noisy = recording + 0.03 * np.random.default_rng(0).normal(size=len(time))

f = rf.Function()
penalties = {  # each price is about the one that best recovers the recording
    "smoothing spline": 15 * rf.roughness(f),
    "adaptive spline": 0.3 * rf.variation(f, order=1),
}
curves = {}
for name, penalty in penalties.items():
    problem = cp.Problem(cp.Minimize(cp.sum_squares(f(time) - noisy) + penalty))
    result = rf.reformulate(problem).solve()
    print(result)
    curves[name] = result[f]

figure = Figure(figsize=(9, 3.5), layout="constrained")
fine = np.linspace(time[0], time[-1], 3000)
for axes, (name, curve) in zip(figure.subplots(1, 2, sharey=True), curves.items()):
    axes.plot(time, noisy, ".", color="lightsteelblue", markersize=4, label="with noise")
    axes.plot(fine, curve(fine), color="C1", label="fit")
    error = np.sqrt(np.mean((curve(time) - recording) ** 2))
    axes.set(title=f"{name}: RMS error {error:.4f}", xlabel="sample")
figure.axes[0].set_ylabel("membrane potential")
figure.axes[0].legend(loc="upper left")
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

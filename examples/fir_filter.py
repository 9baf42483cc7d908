"""The filter of 30 taps with the quietest stopband, whatever its phase.

A lower limit on a gain is not convex in the taps, and a local solver stops where its start
leads it. The squared gains are linear in the autocorrelation (`lift`), and a spectral factor of
the best one is the best filter.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import reformulate as rf

n = 30
w = np.linspace(0, np.pi, 8 * n)
F = np.exp(-1j * np.outer(w, np.arange(n)))
passband, stopband = F[w <= 0.25 * np.pi], F[w >= 0.35 * np.pi]

h = cp.Variable(n, name="h")
gain = cp.abs(passband @ h)
problem = cp.Problem(cp.Minimize(cp.max(cp.abs(stopband @ h))), [gain >= 1 / 1.05, gain <= 1.05])

result = rf.reformulate(problem).solve()
print(result)


def slacks(z):
    """The taps come first, and then the stopband's peak."""
    passed, stopped = np.abs(passband @ z[:-1]), np.abs(stopband @ z[:-1])
    return np.concatenate([passed - 1 / 1.05, 1.05 - passed, z[-1] - stopped])


windowed_sinc = 0.3 * np.sinc(0.3 * (np.arange(n) - (n - 1) / 2)) * np.hamming(n)
local = minimize(lambda z: z[-1], [*windowed_sinc, 1], method="SLSQP", constraints={"type": "ineq", "fun": slacks})
print(f"\nSciPy's local solver, started at a windowed sinc, stops at the value {local.fun:.4f}.")

figure = Figure(figsize=(7, 4.2), layout="constrained")
axes = figure.subplots()
fine = np.linspace(0, 1, 2000)
for taps, peak, colour, name in ((local.x[:-1], local.fun, "C1", "local"), (h.value, result.value, "C0", "global")):
    decibels = 20 * np.log10(np.abs(np.polyval(taps, np.exp(1j * np.pi * fine))) + 1e-9)
    axes.plot(fine, decibels, colour, label=f"{name} minimum: {20 * np.log10(peak):.1f} dB")
axes.axvspan(0.25, 0.35, color="0.92")
axes.set(xlabel="frequency / π", ylabel="gain in dB", xlim=(0, 1), ylim=(-70, 5), title="A lowpass filter of 30 taps")
axes.legend()
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

"""A feedback gain that balances a pendulum on a cart, at the least cost under noise.

The gain K multiplies the state's covariance P, so the Lyapunov inequality is bilinear. It is linear in the
product K P (`matrix_product`), which gives the best gain with a proof. A local solver on the same model,
started at K = 0, gives up without a stabilising gain.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy.linalg import expm
from scipy.optimize import minimize

import reformulate as rf

# The cart's position and speed, and the pendulum's angle and its rate.
A = np.array([[0, 1, 0, 0], [0, 0, -2.0, 0], [0, 0, 0, 1], [0, 0, 24.0, 0]])
B = np.array([[0], [1.0], [0], [-2.0]])

P = cp.Variable((4, 4), symmetric=True, name="P")
K = cp.Variable((1, 4), name="K")
closed = cp.Constant(A, name="A") + cp.Constant(B, name="B") @ K
cost = cp.trace(P) + cp.trace(K @ P @ K.T)
problem = cp.Problem(cp.Minimize(cost), [closed @ P + P @ closed.T + np.eye(4) << 0, P >> 0])

result = rf.reformulate(problem).solve()
print(result)


def unpacked(z):
    upper = np.zeros((4, 4))
    upper[np.triu_indices(4)] = z[4:]
    return z[None, :4], upper + np.triu(upper, 1).T


def local_cost(z):
    gain, covariance = unpacked(z)
    return np.trace(covariance) + np.trace(gain @ covariance @ gain.T)


def slacks(z):
    gain, covariance = unpacked(z)
    drift = (A + B @ gain) @ covariance
    return np.append(np.linalg.eigvalsh(-drift - drift.T - np.eye(4)), np.linalg.eigvalsh(covariance))


start = np.append(np.zeros(4), np.eye(4)[np.triu_indices(4)])
local = minimize(local_cost, start, constraints={"type": "ineq", "fun": slacks}, options={"maxiter": 500})
local_gain, _ = unpacked(local.x)
growth = np.linalg.eigvals(A + B @ local_gain).real.max()
print(f"\nSciPy's local solver, started at K = 0, ends with a pole at {growth:+.2f}: {local.message}.")

figure = Figure(figsize=(8, 3.6), layout="constrained")
angle, position = figure.subplots(1, 2, sharex=True)
for gain, colour, label in ((K.value, "C0", "proved optimal"), (local_gain, "C1", "local solver, from K = 0")):
    step = expm((A + B @ gain) / 500)
    path = [np.array([0, 0, 0.1, 0])]
    while len(path) < 3000 and abs(path[-1][2]) < 1:  # until it has fallen
        path.append(step @ path[-1])
    times, states = np.arange(len(path)) / 500, np.array(path)
    angle.plot(times, np.degrees(states[:, 2]), colour, label=label)
    position.plot(times, states[:, 0], colour)
angle.set(xlabel="seconds", ylabel="angle, degrees", ylim=(-12, 12))
position.set(xlabel="seconds", ylabel="cart's position, metres", ylim=(-1, 1))
figure.suptitle("A pendulum on a cart, let go at a tilt")
figure.legend(loc="outside lower center", ncols=2)
picture = Path(__file__).parent / "pictures" / f"{Path(__file__).stem}.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)

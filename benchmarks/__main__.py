import statistics
import sys

import numpy as np

# They register their races.
from . import counting, discrete_rewrites, importing, lifting, low_rank, resolving, rewrites, structure, switches, wide  # noqa: F401
from .race import RACES

print("| Name | Problem | Rival | reformulate | Rival's time | Ratio | Target |\n|---|---|---|---|---|---|---|")
ratios = {}
for name in sys.argv[1:] or RACES:
    race = RACES[name](np.random.default_rng(0))
    ours, theirs = race.run()
    ratios[name] = ours / theirs
    verdict = "met" if ratios[name] <= race.target else "**missed**"
    figures = f"{ours:.3g} s | {theirs:.3g} s | {ratios[name]:.3g}× | {race.target:.3g}×, {verdict}"
    print(f"| `{name}` | {race.problem} | {race.rival} | {figures} |", flush=True)
worst = max(ratios, key=ratios.get)
mean = statistics.geometric_mean(ratios.values())
print(f"\nGeometric mean {mean:.2g}×; the worst is {worst}, {ratios[worst]:.3g}×.")

import sys

import numpy as np

from . import counting, importing, low_rank, resolving, rewrites, structure  # noqa: F401 (they register their races)
from .race import RACES

print("| Problem | Rival | reformulate | Rival's time | Ratio | Target |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or RACES:
    print(RACES[name](np.random.default_rng(0)).run(), flush=True)

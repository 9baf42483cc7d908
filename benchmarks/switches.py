"""Mixed-integer forms, against the same model made by hand."""

import cvxpy as cp
import numpy as np

from problems.switches import Battery, JobShop, LargeHoldings, UnitCommitment, ValueAtRisk, VolumeDiscounts

from .race import Race, certified, race, searched

BY_HAND = "the MILP by hand, HiGHS"


@race
def battery(rng: np.random.Generator) -> Race:
    data = Battery(rng, 336)

    def by_hand() -> float:
        on = cp.Variable(data.hours, boolean=True)
        return searched(data.stated(lambda charge, discharge: [charge <= 50 * on, discharge <= 50 * (1 - on)]))

    return Race("a battery, 336 hours", BY_HAND, 2, certified(data.problem), by_hand, repeats=3)


@race
def job_shop(rng: np.random.Generator) -> Race:
    data = JobShop(rng, 7, 5)

    def apart(a: cp.Expression, b: cp.Expression) -> list[cp.Constraint]:
        is_first = cp.Variable(a.shape, boolean=True)
        return [a <= data.takes.sum() * (1 - is_first), b <= data.takes.sum() * is_first]

    return Race(
        "a job shop with `either`, 7 × 5",
        BY_HAND,
        2,
        certified(data.problem),
        lambda: searched(data.stated(apart)),
        repeats=3,
    )


@race
def volume_discounts(rng: np.random.Generator) -> Race:
    data = VolumeDiscounts(rng, 200)

    def by_hand() -> float:
        filled = cp.Variable(data.prices.shape, bounds=[0, 1])
        passed = cp.Variable((len(data.prices), 2), boolean=True)
        widths = np.diff(data.KNOTS)
        rules = [filled[:, 1:] <= passed, passed <= filled[:, :-1], cp.sum(filled @ widths) == data.demand]
        return searched(cp.Problem(cp.Minimize(cp.sum(cp.multiply(data.prices * widths, filled))), rules))

    return Race("concave costs with `interp`, 200 suppliers", BY_HAND, 2, certified(data.problem), by_hand, repeats=3)


@race
def large_holdings(rng: np.random.Generator) -> Race:
    data = LargeHoldings(rng, 40)

    def by_hand() -> float:
        small, large = cp.Variable(40, nonneg=True), cp.Variable(40, nonneg=True)
        is_large = cp.Variable(40, boolean=True)
        rules = [small <= data.threshold * (1 - is_large), large <= data.most * is_large]
        rules += [cp.sum(small + large) == 1, cp.sum(large) <= data.total]
        return searched(cp.Problem(cp.Maximize(data.mean @ (small + large)), rules))

    return Race(
        "a limit on weights above a threshold, 40 assets", BY_HAND, 2, certified(data.problem), by_hand, repeats=3
    )


@race
def value_at_risk(rng: np.random.Generator) -> Race:
    data = ValueAtRisk(rng, 100, 8, 5)

    def by_hand() -> float:
        w, t, is_dropped = cp.Variable(8, nonneg=True), cp.Variable(), cp.Variable(100, boolean=True)
        room = data.losses.max(axis=1) - np.sort(data.losses.min(axis=1))[-5]
        rules = [data.losses @ w <= t + cp.multiply(room, is_dropped), cp.sum(is_dropped) <= 4, cp.sum(w) == 1]
        return searched(cp.Problem(cp.Minimize(t), rules))

    return Race("value at risk, 100 days, 8 assets", BY_HAND, 2, certified(data.problem), by_hand, repeats=3)


@race
def unit_commitment(rng: np.random.Generator) -> Race:
    data = UnitCommitment(rng, 150)

    def by_hand() -> float:
        x, t, on = cp.Variable(150), cp.Variable(150), cp.Variable(150, boolean=True)
        rules = [x >= cp.multiply(data.least, on), x <= cp.multiply(data.most, on), cp.sum(x) == data.demand]
        rules += [cp.SOC(t + on, cp.vstack([2 * x, t - on]))]
        return cp.Problem(cp.Minimize(data.curve @ t + data.slope @ x + data.fixed @ on), rules).solve(solver=cp.SCIP)

    return Race(
        "unit commitment, 150 generators",
        "the perspective MISOCP by hand, SCIP",
        2,
        certified(data.problem),
        by_hand,
        repeats=3,
    )

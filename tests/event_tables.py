"""Tables of counts and of survival times: one published, and generated ones with known segments."""

import numpy as np
import pandas as pd

from mdltree import MDLSurvivalTree, MDLTreeRegressor

# Weeks of remission in the leukemia trial of Freireich et al. (1963), Blood 21, 699-716, as listed by
# Gehan (1965), Biometrika 52, 203-223. A negative time is censored.
TREATED = [6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35]
CONTROL = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
FEATURES = ["age", "region", "noise"]


def make_leukemia_frame():
    weeks = np.array(TREATED + CONTROL)
    return pd.DataFrame(
        {"arm": np.repeat(["6-MP", "control"], 21), "relapse": weeks > 0, "weeks": abs(weeks)}
    )


def make_segment_frame(n_rows=3000, seed=0):
    """`claims` in `years`, and `died` at `days`, both have the three relative rates in `risk`."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 80, n_rows), rng.choice(list("abcdef"), n_rows)
    risk = np.where(age < 30, 6.0, np.where(np.isin(region, ["b", "e"]), 2.5, 1.0))
    # Exposure per row differs by region, so events per row would order the regions wrongly.
    years = rng.uniform(0.1, 1, n_rows) * np.where(np.isin(region, ["a", "c"]), 6, 1)
    times, follow_up = 500 * (rng.exponential(size=n_rows) / risk) ** 0.5, rng.uniform(1, 900, n_rows)
    columns = {"age": age, "region": region, "noise": rng.normal(size=n_rows), "risk": risk, "years": years}
    targets = {"died": times <= follow_up, "days": np.minimum(times, follow_up)}
    return pd.DataFrame(columns | targets | {"claims": rng.poisson(0.3 * risk * years)})


def fit_counts(frame, sample_weight=None, **parameters):
    model = MDLTreeRegressor(criterion="poisson", **parameters)
    return model.fit(frame[FEATURES], frame["claims"], sample_weight, exposure=frame["years"])


def fit_survival(frame, sample_weight=None, **parameters):
    return MDLSurvivalTree(**parameters).fit(frame[FEATURES], frame[["died", "days"]], sample_weight)

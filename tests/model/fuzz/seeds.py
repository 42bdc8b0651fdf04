"""Small model files that between them have every field and array of the format."""

import numpy as np
import pandas as pd

from manyleaf import ManyleafRegressor
from manyleaf.training.blending import blend
from tests import problems


def seed_files():
    def fit(task="regression", outputs=3, **params):
        X, Y = problems.make(task, outputs=outputs)
        return problems.fit(X, Y, task, **{"n_estimators": 3, "max_depth": 3, **params})

    X, Y = problems.make(rows=900)
    rows = np.arange(len(X))
    frame = pd.DataFrame(
        {
            "size": X[:, 1],
            "is_large": X[:, 2] > 0,
            "colour": pd.Categorical([f"c{value:.0f}" for value in X[:, 0]]),
            "shop": pd.Categorical([f"s{row}" for row in Y[:, 0].argsort().argsort() // 3]),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows * 7, "h"),
        }
    )
    table = ManyleafRegressor(preset="plain", n_estimators=4, max_depth=4)
    linear = fit(linear_term=True, early_stopping=True, eval_metric="mae", output_bounds=(0, 99))
    counts = abs(Y[:, :2]).round()
    models = [
        table.fit(frame, Y + rows[:, None] % 24, missing=["-200"]).model_,
        linear,
        blend([linear, fit(output_groups="per_output")], [0.5, 0.5]).changed(
            profile=linear.profile
        ),
        fit(outputs=40, leaf_outputs=2),
        fit(outputs=9, principal_components=2, cv_folds=2),
        fit(quantiles=[0.1, 0.5, 0.9]),
        fit(method="forest", oob_score=True),
        fit("multiclass", method="adaboost"),
        fit("several_multiclass"),
        fit("multilabel", method="forest"),
        fit("binary", preset="auto"),
        problems.fit(X, counts, loss="poisson", n_estimators=2, max_depth=2),
    ]
    return [model.to_bytes() for model in models]

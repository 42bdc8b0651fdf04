"""Eight LightGBM models become one: first as they are, and then trained anew. It needs lightgbm."""

from timeit import timeit

import lightgbm
import numpy as np
from numpy.typing import NDArray

import manyleaf

random = np.random.default_rng(0)
X, X_new = random.normal(size=(2, 2000, 12))
mixing = random.normal(size=(6, 8))
Y, Y_new = (np.sin(own[:, :6]) @ mixing + random.normal(size=(2000, 8)) for own in (X, X_new))
boosters = {
    f"store_{n}": lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y.copy()))
    for n, y in enumerate(Y.T)
}


def predict_with_each() -> NDArray[np.float64]:
    return np.column_stack([booster.predict(X_new) for booster in boosters.values()])


merged = manyleaf.from_lightgbm(boosters)
faster = timeit(predict_with_each, number=3) / timeit(lambda: merged.predict(X_new), number=3)
difference = abs(merged.predict(X_new) - predict_with_each()).max()
print(f"largest difference from LightGBM: {difference:.7f}")
print(f"times faster: {faster:.1f}")

shared = manyleaf.ManyleafRegressor().fit(X, Y)
print(f"RMSE of the eight models: {np.sqrt(np.mean((merged.predict(X_new) - Y_new) ** 2)):.3f}")
print(f"RMSE of one trained anew: {np.sqrt(np.mean((shared.predict(X_new) - Y_new) ** 2)):.3f}")

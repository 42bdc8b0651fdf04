"""One model forecasts each of the next 24 hours, with intervals. The load is generated."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from manyleaf import ManyleafRegressor

PAST, AHEAD = 48, 24

random = np.random.default_rng(0)
hours = np.arange(24 * 150)
weather = np.convolve(random.normal(size=len(hours)), np.ones(72) / 2, "same")
load = 100 + 30 * np.sin(hours * np.pi / 12) - 20 * (hours // 24 % 7 > 4) + weather
load += random.normal(0, 2, len(hours))

# A row for each hour: the clock and the last two days, and then the next day.
windows = sliding_window_view(load, PAST + AHEAD)
now = hours[PAST - 1 : -AHEAD]
X, Y = np.c_[now % 24, now // 24 % 7, windows[:, :PAST]], windows[:, PAST:]
split = len(X) * 4 // 5

# Neighbouring rows overlap, so the rows to validate on must be the latest, not a random share.
forecaster = ManyleafRegressor().fit(
    X[: split - 500], Y[: split - 500], eval_set=(X[split - 476 : split], Y[split - 476 : split])
)
X_new, Y_new = X[split + AHEAD :], Y[split + AHEAD :]
lower, upper = forecaster.predict_interval(X_new, coverage=0.9)

print(f"mean error: {abs(forecaster.predict(X_new) - Y_new).mean():.2f}")
print(f"mean error of repeating the last day: {abs(X_new[:, -AHEAD:] - Y_new).mean():.2f}")
print(f"share within the 90% intervals: {((lower <= Y_new) & (upper >= Y_new)).mean():.2f}")

"""Timing of calls that can be repeated."""

import statistics
import timeit
from collections.abc import Callable

_ENOUGH_SECONDS = 0.3


def median_seconds(call: Callable[[], object]) -> float:
    timer = timeit.Timer(call)
    first = timer.timeit(1)
    if first > 3 * _ENOUGH_SECONDS:
        return first
    # Very short calls are timed in groups, well above the clock's resolution.
    number = max(1, round(0.002 / timer.timeit(1)))
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < _ENOUGH_SECONDS:
        samples.append(timer.timeit(number))
    return statistics.median(samples) / number

"""How well calculated values agree with reference ones, with bootstrap intervals."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import stats

from openff_ani.geometry import Floats

_N_RESAMPLES = 1000
_MEASURES: dict[str, Callable[[Floats, Floats], float]] = {
    "rmse": lambda x, y: rms(y - x),
    "mean_error": lambda x, y: float(np.mean(y - x)),
    "r2": lambda x, y: float(np.corrcoef(x, y)[0, 1] ** 2),
    "tau": lambda x, y: float(stats.kendalltau(x, y)[0]),
}

Interval = dict[str, float | None]
"""A ``value``, and the ``low`` and ``high`` ends of its 95% interval. None where undefined."""


def rms(values: Floats) -> float:
    """Returns the root of the mean square."""
    return float(np.sqrt(np.mean(values**2)))


def bootstrap(measure: Callable[..., float], *columns: Floats) -> Interval:
    """Measures some columns, and the same with their rows drawn again at random."""
    draws = np.random.default_rng(0).integers(len(columns[0]), size=(_N_RESAMPLES, len(columns[0])))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a draw of one value repeated has no correlation
        ends = np.nanpercentile([measure(*(c[k] for c in columns)) for k in draws], [2.5, 97.5])
        values = [measure(*columns), *(ends if len(columns[0]) > 2 else [np.nan] * 2)]
    return {
        name: round(float(value), 4) if np.isfinite(value) else None
        for name, value in zip(("value", "low", "high"), values, strict=True)
    }


def change(average: Callable[[Floats], float], before: Floats, after: Floats) -> Interval:
    """Measures how some average of paired errors moves."""
    return bootstrap(lambda x, y: average(y) - average(x), before, after)


def agreement(reference: Floats, calculated: Floats, *names: str) -> dict[str, Interval]:
    """Returns ``rmse``, ``mean_error``, Pearson's ``r2`` and Kendall's ``tau``, or those named."""
    return {name: bootstrap(_MEASURES[name], reference, calculated) for name in names or _MEASURES}

"""The statistics of correlated samples."""

import numpy as np
from scipy.signal import fftconvolve

from openff_ani.geometry import Floats


def variance_of_sum(series: Floats) -> float:
    """Returns the variance of the sum of ``(n_times, n_series)`` values whose joint mean is zero.

    The series are taken as independent and alike. Their pooled autocovariance is summed while pairs
    of lags stay positive (Geyer 1992), and then raised by what removing the mean took from it.
    """
    n_times, n_series = series.shape
    covariances = fftconvolve(series, series[::-1], axes=0)[n_times - 1 :].sum(1)
    pairs = covariances[: n_times // 2 * 2].reshape(-1, 2).sum(1)
    n_pairs = int(np.append(pairs <= 0, True).argmax())
    variance = max(2 * pairs[:n_pairs].sum() - covariances[0], covariances[0])
    return float(variance / max(1 - (4 * n_pairs - 1) / (n_times * n_series), 0.25))

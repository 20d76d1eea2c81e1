"""MBAR, with an uncertainty that allows for correlation in time and between replicas."""

import functools
import logging
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from openff_ani.geometry import Floats, Indices
from openff_ml.timeseries import variance_of_sum

_DISCARDED = 0.1  # the share of the rounds that counts as equilibration
_HIGHEST = 1e4  # kT; an energy beyond this has no weight, and would only upset the solver
_INFINITE = 1e9  # kT


class Samples(NamedTuple):
    """The fields of that name from `exchange`, for all rounds so far."""

    reduced: Floats
    corrections: Floats
    sources: Indices

    def take(self, rounds: slice) -> "Samples":
        """Returns some of the rounds."""
        return Samples(self.reduced[rounds], self.corrections[rounds], self.sources[rounds])

    def equilibrated(self) -> "Samples":
        """Returns all but the first rounds."""
        return self.take(slice(int(_DISCARDED * len(self.reduced)), None))


class Estimate(NamedTuple):
    """The free energy of the last state less that of the first.

    Attributes:
        value: In kT, with the correction.
        error: Its standard error.
        correction: The part that the last state's correction gave.
        overlap: MBAR's ``(n_states, n_states)`` overlap matrix.
    """

    value: float
    error: float
    correction: float
    overlap: Floats

    @property
    def least_overlap(self) -> float:
        """That of the worst pair of neighbours."""
        return float(np.diagonal(self.overlap, 1).min())


def estimate(samples: Samples) -> Estimate:
    """Solves MBAR with every sample, and propagates each one's influence to the error."""
    n_rounds, n_states, _ = samples.reduced.shape
    reduced, offsets = _level(samples.reduced)
    free = _solve(reduced)
    shares = softmax(free - reduced, axis=2)
    overlap = np.einsum("rsi,rsj->ij", shares, shares) / n_rounds

    # To first order, MBAR's error is a sum over the samples.
    wanted = np.eye(n_states)[-1] - np.eye(n_states)[0]
    hessian = np.diag(overlap.sum(1)) - overlap + 1 / n_states + 1e-9 * np.eye(n_states)
    influence = -shares @ np.linalg.solve(hessian, wanted)
    weights = n_rounds * softmax(-samples.corrections)
    correction = samples.corrections[weights.argmax()] + np.log(weights.max())
    influence[:, -1] -= weights
    influence = (influence - influence.mean(0)) / n_rounds

    # The sum over replicas is the right series, but one series gives a noisy variance. Following
    # each replica gives many, and misses only what they share. The larger is the safer.
    together = variance_of_sum(influence.sum(1, keepdims=True))
    apart = variance_of_sum(np.take_along_axis(influence, _follow(samples.sources), axis=1))
    value = free[-1] - free[0] + offsets[-1] + correction
    return Estimate(float(value), float(np.sqrt(max(together, apart))), float(correction), overlap)


def _level(reduced: Floats) -> tuple[Floats, Floats]:
    """Takes a rough free energy off each state, as two force fields may differ by any constant."""
    reduced = np.nan_to_num(reduced, nan=_INFINITE).clip(-_INFINITE, _INFINITE)
    up, down = (np.median(np.diagonal(reduced, k, 1, 2), axis=0) for k in (1, -1))
    offsets = np.append(0, np.cumsum((up - down) / 2))
    return (reduced - offsets + offsets[:, None]).clip(-_HIGHEST, _HIGHEST), offsets


def _solve(reduced: Floats) -> Floats:
    n_rounds, n_states, _ = reduced.shape
    by_state = reduced.transpose(2, 1, 0).reshape(n_states, -1)
    solver = _pymbar().MBAR(by_state, np.full(n_states, n_rounds), 200)
    return np.asarray(solver.f_k)


def _follow(sources: Indices) -> Indices:
    """Returns the state of each replica in each round."""
    states = [np.arange(sources.shape[1])]
    for targets in sources[:-1].argsort(1):
        states.append(targets[states[-1]])
    return np.array(states)


@functools.cache
def _pymbar() -> Any:
    # It prints advice about JAX and about its time series tools, neither of which applies.
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    import pymbar

    return pymbar

"""Fits valence parameters to many targets by Gauss-Newton steps, under a prior about the start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from openff_ani.geometry import Floats, Indices
from openff_ml import __version__
from openff_ml.jobs import Runner, batches
from openff_ml.refit.settings import ValenceSettings
from openff_ml.refit.valence_prior import Prior
from openff_ml.refit.valence_targets import MEASURES, Target
from openff_ml.storage import Arrays

# An error of each measure that is good enough, in kcal/mol, Å and radians. Beyond it the loss grows
# as the RMSE and not as its square, so that one hopeless molecule does not rule a parameter.
_GOOD = dict(zip(MEASURES, (0.4, 0.008, np.radians(1.5), np.radians(4), 0.01), strict=True))
_TARGETS_A_JOB = 100
_TOLERANCE = 1e-4  # kcal/mol, of a relaxation
_WORTHWHILE = 2e-3  # the share of the loss that a step must gain for another to follow
_KEPT_SHARE = 0.85


@dataclass(frozen=True)
class Compare:
    """Finds the loss of some targets, its gradient, and the Gauss-Newton Hessian.

    Attributes:
        targets: The scans and geometries.
        guesses: Where each one's relaxation starts, as one flat array.
        weights: Each one's part in the loss; 0 for one that is held out.
        values: The parameters.
    """

    targets: tuple[Target, ...]
    guesses: Floats
    weights: Floats
    values: Floats
    tolerance: float = _TOLERANCE
    version: str = __version__

    def run(self) -> Arrays:
        """Returns those, the last by its ``cells``, each target's ``errors``, and new guesses."""
        used = np.unique(np.concatenate([target.columns for target in self.targets]))
        loss, gradient, hessian = 0.0, np.zeros(len(self.values)), np.zeros((len(used),) * 2)
        errors, relaxed = np.full((len(self.targets), len(MEASURES)), np.nan), []
        cuts = np.cumsum([target.coordinates.size for target in self.targets])[:-1]
        for k, (target, guess) in enumerate(
            zip(self.targets, np.split(self.guesses, cuts), strict=True)
        ):
            found, x = target.compare(
                self.values, guess.reshape(target.coordinates.shape), self.tolerance
            )
            relaxed.append(x.ravel())
            own = used.searchsorted(np.unique(target.columns))
            for measure, residuals, jacobian in found:
                errors[k, MEASURES.index(measure)] = rmse = np.linalg.norm(residuals)
                size = np.hypot(1, rmse / _GOOD[measure])
                loss += self.weights[k] * size
                weighted = jacobian.T * (self.weights[k] / size / _GOOD[measure] ** 2)
                gradient[used[own]] += weighted @ residuals
                hessian[np.ix_(own, own)] += weighted @ jacobian
        return {
            "loss": np.array(loss),
            "gradient": gradient,
            "cells": used[np.array(hessian.nonzero())].astype(np.int32),
            "hessian": hessian[hessian != 0].astype(np.float32),
            "errors": errors,
            "guesses": np.concatenate(relaxed),
        }


class Point(NamedTuple):
    """The variables of a `Prior`, and what `Compare` finds over all targets, with that prior."""

    moves: Floats
    loss: float
    gradient: Floats
    hessian: Any  # sparse
    errors: Floats
    guesses: list[Floats]


class ValenceFit:
    """The loss of some targets, of which those that are held out are only measured."""

    def __init__(
        self,
        prior: Prior,
        targets: Sequence[Target],
        held_out: Sequence[bool],
        settings: ValenceSettings,
        runner: Runner,
    ) -> None:
        self._prior, self._settings, self._runner = prior, settings, runner
        weights = [
            settings.scan_weight if t.dihedral else settings.geometry_weight for t in targets
        ]
        self._weights = batches(np.where(held_out, 0.0, weights).tolist(), _TARGETS_A_JOB)
        self._batches = batches(targets, _TARGETS_A_JOB)

    def visit(
        self, moves: Floats, near: Point | None = None, tolerance: float = _TOLERANCE
    ) -> Point:
        """Evaluates variables, relaxing from the geometries of a nearby point if there is one."""
        guesses = (
            near.guesses
            if near
            else [
                np.concatenate([target.coordinates.ravel() for target in batch])
                for batch in self._batches
            ]
        )
        values, basis = self._prior.values(moves), self._prior.basis
        jobs = [
            Compare(batch, guess, np.array(weights), values, tolerance)
            for batch, guess, weights in zip(self._batches, guesses, self._weights, strict=True)
        ]
        results = self._runner.run(jobs, "Relaxing")
        entries, cells = (np.hstack([r[name] for r in results]) for name in ("hessian", "cells"))
        hessian = sparse.csr_array((entries.astype(float), tuple(cells)), shape=basis.shape)
        return Point(
            moves,
            float(moves @ moves / 2 + sum(result["loss"] for result in results)),
            moves + basis.T @ sum(result["gradient"] for result in results),
            basis.T @ hessian @ basis + sparse.identity(len(moves)),
            np.concatenate([result["errors"] for result in results]),
            [result["guesses"] for result in results],
        )

    def run(self) -> list[Point]:
        """Returns the start, and each better point that follows."""
        path, damping = [self.visit(np.zeros(len(self._prior.is_free)))], 0.0
        free = _choose_types(path[0], self._prior, self._settings.n_new_types)
        for _ in range(self._settings.max_steps):
            trial = self.visit(self._prior.clip(_step(path[-1], free, damping)), path[-1])
            gain = 1 - trial.loss / path[-1].loss
            if gain > 0:
                path.append(trial)
            if abs(gain) < _WORTHWHILE:
                break
            damping = damping / 4 if gain > 0 else max(8 * damping, 0.05)
        return path


def _step(point: Point, free: Indices, damping: float) -> Floats:
    hessian, moves = point.hessian[np.ix_(free, free)].toarray(), point.moves.copy()
    hessian += damping * np.diag(hessian.diagonal())
    # Rounding keeps the last bits of a sum out of the next jobs' hashes.
    moves[free] -= np.linalg.solve(hessian, point.gradient[free]).round(6)
    return moves


def _choose_types(start: Point, prior: Prior, most: int) -> Indices:
    """Returns the variables to fit, less those of the new types that would gain least."""
    free = np.flatnonzero(prior.is_free & (start.gradient != 0))
    while len(types := np.setdiff1d(prior.new_types[free], [0])) > most:
        covariance = linalg.inv(start.hessian[np.ix_(free, free)].toarray())
        step = covariance @ start.gradient[free]
        members = (np.flatnonzero(prior.new_types[free] == k) for k in types)
        gains = [step[m] @ np.linalg.solve(covariance[np.ix_(m, m)], step[m]) for m in members]
        # Only a few go at a time, as two types that stand in for each other both seem idle.
        n_kept = max(int(_KEPT_SHARE * len(types)), most)
        free = free[~np.isin(prior.new_types[free], types[np.argsort(gains)[:-n_kept]])]
    return free

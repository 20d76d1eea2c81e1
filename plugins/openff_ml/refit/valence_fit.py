"""Fits valence parameters to many targets by Gauss-Newton steps, under a prior about the start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from openff_ani.geometry import Floats
from openff_ml import __version__
from openff_ml.jobs import Runner, batches
from openff_ml.refit.parameters import Parameters
from openff_ml.refit.settings import ValenceSettings
from openff_ml.refit.valence_targets import MEASURES, Target
from openff_ml.storage import Arrays

# An error of each measure that is good enough, in kcal/mol, Å and radians. Beyond it the loss grows
# as the RMSE and not as its square, so that one hopeless molecule does not rule a parameter.
_GOOD = dict(zip(MEASURES, (0.4, 0.008, np.radians(1.5), np.radians(4)), strict=True))
_WIDTHS = {"length": 0.02, "angle": np.radians(4), "ProperTorsions": 0.25, "ImproperTorsions": 1.0}
_RELATIVE_WIDTH = 0.05  # of a stiffness, which geometries say little about
_WIDEST_ANGLE = np.radians(175)
_TARGETS_A_JOB = 100
_TOLERANCE = 1e-4  # kcal/mol, of a relaxation
_WORTHWHILE = 2e-3  # the share of the loss that a step must gain for another to follow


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
        """Returns those by the ``used`` parameters, each target's ``errors``, and new guesses."""
        used = np.unique(np.concatenate([target.columns for target in self.targets]))
        loss, gradient, hessian = 0.0, np.zeros(len(used)), np.zeros((len(used),) * 2)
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
                gradient[own] += weighted @ residuals
                hessian[np.ix_(own, own)] += weighted @ jacobian
        found_by_used = {"used": used, "gradient": gradient, "hessian": hessian.astype(np.float32)}
        return {
            "loss": np.array(loss),
            "errors": errors,
            "guesses": np.concatenate(relaxed),
        } | found_by_used


class Point(NamedTuple):
    """Parameters, and what `Compare` finds for them over all targets, with the prior."""

    values: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    errors: Floats
    guesses: list[Floats]


def _prior_widths(parameters: Parameters, scale: float) -> Floats:
    """Returns how far each parameter is expected to move."""
    return scale * np.array(
        [
            _WIDTHS.get(key.attribute) or _WIDTHS.get(key.section) or _RELATIVE_WIDTH * value
            for key, value in zip(parameters.keys, parameters.start, strict=True)
        ]
    ).clip(min=1e-9)


class ValenceFit:
    """The loss of some targets, of which those that are held out are only measured.

    Attributes:
        widths: Those of the prior.
        is_free: Whether each parameter may move.
    """

    def __init__(
        self,
        parameters: Parameters,
        targets: Sequence[Target],
        held_out: Sequence[bool],
        settings: ValenceSettings,
        runner: Runner,
    ) -> None:
        self._start, self._settings, self._runner = parameters.start, settings, runner
        self.widths = _prior_widths(parameters, settings.prior_scale)
        weights = [
            settings.scan_weight if t.dihedral else settings.geometry_weight for t in targets
        ]
        self._weights = batches(np.where(held_out, 0.0, weights).tolist(), _TARGETS_A_JOB)
        self._batches = batches(targets, _TARGETS_A_JOB)
        is_angle = np.array([key.attribute == "angle" for key in parameters.keys])
        is_torsion = np.array([key.term is not None for key in parameters.keys])
        # A linear angle stays linear, and no other may become so.
        self.is_free = ~(is_angle & (self._start > _WIDEST_ANGLE))
        self.is_free[np.concatenate([target.linear_torsions for target in targets])] = False
        self._lowest = np.where(is_torsion, -np.inf, 0.2 * self._start)
        self._highest = np.where(is_angle, np.maximum(_WIDEST_ANGLE, self._start), np.inf)

    def visit(
        self, values: Floats, near: Point | None = None, tolerance: float = _TOLERANCE
    ) -> Point:
        """Evaluates parameters, relaxing from the geometries of a nearby point if there is one."""
        guesses = (
            near.guesses
            if near
            else [
                np.concatenate([target.coordinates.ravel() for target in batch])
                for batch in self._batches
            ]
        )
        jobs = [
            Compare(batch, guess, np.array(weights), values, tolerance)
            for batch, guess, weights in zip(self._batches, guesses, self._weights, strict=True)
        ]
        results = self._runner.run(jobs, "Relaxing")
        moves = (values - self._start) / self.widths
        loss, gradient, hessian = moves @ moves / 2, moves / self.widths, np.diag(self.widths**-2.0)
        for result in results:
            loss += result["loss"]
            gradient[result["used"]] += result["gradient"]
            hessian[np.ix_(result["used"], result["used"])] += result["hessian"]
        errors = np.concatenate([result["errors"] for result in results])
        return Point(
            values, float(loss), gradient, hessian, errors, [r["guesses"] for r in results]
        )

    def run(self) -> list[Point]:
        """Returns the start, and each better point that follows."""
        path, damping = [self.visit(self._start)], 0.0
        for _ in range(self._settings.max_steps):
            trial = self.visit(self._step(path[-1], damping), path[-1])
            gain = 1 - trial.loss / path[-1].loss
            if gain > 0:
                path.append(trial)
            if abs(gain) < _WORTHWHILE:
                break
            damping = damping / 4 if gain > 0 else max(8 * damping, 0.05)
        return path

    def _step(self, point: Point, damping: float) -> Floats:
        free = np.flatnonzero(self.is_free & (point.gradient != 0))
        widths = self.widths[free]
        hessian = point.hessian[np.ix_(free, free)] * np.outer(widths, widths)
        hessian += damping * np.diag(hessian.diagonal())
        values = point.values.copy()
        # Rounding keeps the last bits of a sum out of the next jobs' hashes.
        values[free] -= widths * np.linalg.solve(hessian, widths * point.gradient[free]).round(6)
        return np.asarray(values.clip(self._lowest, self._highest))

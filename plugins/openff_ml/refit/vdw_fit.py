"""Fits the logarithms of ε and σ to measurements, on the ensembles of one round."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from openff_ani.geometry import Floats, Indices
from openff_ml.properties.records import DENSITY, MIXING
from openff_ml.refit.liquids import Liquid
from openff_ml.refit.reweighting import Ensemble
from openff_ml.refit.vdw_plan import Measurement

# What a good fixed-charge force field still gets wrong, in g/mL and kJ/mol.
SCALES = {DENSITY: 0.02, MIXING: 0.5}
WIDTHS = (0.1, 0.015)  # of the priors on the logarithms of ε and σ
LEAST_EFFECTIVE_SHARE = 0.25
_FEWEST_MIXTURES = 3
_MOST_LEFT = 0.9  # of a prior's width; data that leave more do not constrain a parameter
_LONGEST_LEAP = 2.0  # prior widths
_WORTH_A_ROUND = 1.0  # of the loss; the data can hardly tell such a gain from none
_N_STEPS = 10


class Calculated(NamedTuple):
    """Each measurement's value, error and gradient, and the worst ensemble's share of frames."""

    values: Floats
    errors: Floats
    gradients: Floats
    effective_share: float


def widespread(measurements: Sequence[Measurement], start: Floats) -> Indices:
    """Returns the variables of types that occur in enough of the fitted mixtures."""
    mixtures = {
        tuple(smiles for smiles, _ in m.measured.solvents): m.types
        for m in measurements
        if not m.is_held_out
    }
    counts = Counter(k for types in mixtures.values() for k in types)
    enough = min(_FEWEST_MIXTURES, len(mixtures))
    types = sorted(k for k, count in counts.items() if count >= enough and start[k].all())
    return np.array([2 * k + column for k in types for column in (0, 1)], dtype=np.intp)


class VdwFit:
    """The loss, whose variables are the flat ``(n_types, 2)`` logarithms of ratios to the start."""

    def __init__(self, measurements: Sequence[Measurement], start: Floats, widths: Floats) -> None:
        self._measurements, self._start, self.widths = measurements, start, widths
        self._measured = np.array([m.measured.value for m in measurements])
        self._weights = np.array(
            [(not m.is_held_out) / SCALES[m.measured.kind] for m in measurements]
        )

    def parameters(self, x: Floats) -> Floats:
        """Returns ``(n_types, 2)`` ε and σ."""
        return np.asarray(self._start * np.exp(x).reshape(-1, 2))

    def calculate(self, ensembles: Mapping[Liquid, Ensemble], x: Floats) -> Calculated:
        """Reweights every liquid, and combines them."""
        found = {liquid: ensemble.at(self.parameters(x)) for liquid, ensemble in ensembles.items()}
        rows = []
        for m in self._measurements:
            own, *pure = m.liquids
            parts = (
                [found[liquid].enthalpy for liquid in m.liquids] if pure else [found[own].density]
            )
            shares = np.array([1, *(-n / own.n_molecules for _, n in own.components)])[: len(parts)]
            values, errors, gradients = map(np.array, zip(*parts, strict=True))
            rows.append((shares @ values, np.linalg.norm(shares * errors), shares @ gradients))
        values, errors, gradients = map(np.array, zip(*rows, strict=True))
        return Calculated(values, errors, gradients, min(a.effective_share for a in found.values()))

    def loss(self, calculated: Calculated, x: Floats) -> float:
        """Returns half of the squared errors and moves, each over its scale."""
        residuals = np.append(self._weights * (calculated.values - self._measured), x / self.widths)
        return float(residuals @ residuals / 2)

    def constrained(self, calculated: Calculated) -> Indices:
        """Returns the `widespread` variables that the data pin down better than the prior does."""
        free = widespread(self._measurements, self._start)
        sensitivities = np.linalg.norm(self._design(calculated, free), axis=0)
        return free[(1 + sensitivities**2) ** -0.5 < _MOST_LEFT]

    def improve(
        self, ensembles: Mapping[Liquid, Ensemble], x: Floats, free: Indices
    ) -> tuple[Floats, bool]:
        """Takes Gauss-Newton steps for as long as reweighting can be trusted.

        Returns:
            The new variables, and whether they are the minimum, or too near it to simulate again.
            If not, the last step leapt beyond the effective samples on the gradients alone.
        """
        here = self.calculate(ensembles, x)
        for _ in range(_N_STEPS):
            design, moves = self._design(here, free), x[free] / self.widths[free]
            slope = design.T @ (self._weights * (here.values - self._measured)) + moves
            step = -np.linalg.solve(design.T @ design + np.eye(len(free)), slope)
            gain = -slope @ step / 2
            step /= max(np.abs(step).max(initial=0) / _LONGEST_LEAP, 1)
            trial = x.copy()
            trial[free] += (step * self.widths[free]).round(6)
            there = self.calculate(ensembles, trial)
            if there.effective_share < LEAST_EFFECTIVE_SHARE:
                return (x, True) if gain < _WORTH_A_ROUND else (trial, False)
            if self.loss(there, trial) > self.loss(here, x) - 1e-3:
                break
            x, here = trial, there
        return x, True

    def _design(self, calculated: Calculated, free: Indices) -> Floats:
        return self._weights[:, None] * calculated.gradients[:, free] * self.widths[free]

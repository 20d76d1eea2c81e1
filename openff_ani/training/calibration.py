"""Measures a model on held-out samples, and calibrates its uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, stats

from openff_ani.model import Model
from openff_ani.training.dataset import Sample

_ONE_SIGMA = 0.6827


def calibrate(model: Model, samples: Sequence[Sample]) -> dict[str, float]:
    """Returns the ``calibration`` of a card, under which 68% of errors are within the uncertainty.

    That is ``√((spread_scale × spread)² + floor² × n_atoms)``. The floor is the error that members
    share.
    """
    results = model.evaluate_many((s.numbers, s.coordinates) for s in samples)
    errors = np.abs(
        np.concatenate([r.energies - s.energies for r, s in zip(results, samples, strict=True)])
    )
    spreads = np.concatenate([result.member_energies.std(1) for result in results])
    roots = np.concatenate([np.full(len(s.energies), len(s.numbers) ** 0.5) for s in samples])

    def cost(logarithms: Any) -> float:
        # Errors have long tails, which Laplace's likelihood forgives more than Gauss's.
        widths = np.hypot(np.exp(logarithms[0]) * spreads, np.exp(logarithms[1]) * roots)
        return float(np.mean(errors / widths + np.log(widths)))

    scale, floor = np.exp(optimize.minimize(cost, [0.0, -2.0], bounds=[(-9, 9)] * 2).x)
    factor = np.quantile(errors / np.hypot(scale * spreads, floor * roots), _ONE_SIGMA)
    scale, floor = round(float(factor * scale), 4), round(float(factor * floor), 4)
    return {"spread_scale": scale, "floor_kcal_mol": floor}


def validate(model: Model, samples: Sequence[Sample]) -> dict[str, Any]:
    """Takes medians over molecules, as a few conformers are hundreds of kcal/mol up."""
    results = model.evaluate_many((s.numbers, s.coordinates) for s in samples)
    errors = [r.energies - s.energies for r, s in zip(results, samples, strict=True)]
    forces = [np.abs(r.forces - s.forces).mean() for r, s in zip(results, samples, strict=True)]
    sizes, widths = np.abs(np.concatenate(errors)), np.concatenate([r.uncertainty for r in results])
    figures = {
        "median_relative_energy_rmse_kcal_mol": np.median([e.std() for e in errors]),
        "median_mean_energy_error_kcal_mol": np.median([abs(e.mean()) for e in errors]),
        "median_force_mae_kcal_mol_angstrom": np.median(forces),
        "share_within_uncertainty": np.mean(sizes <= widths),
        "share_within_twice_uncertainty": np.mean(sizes <= 2 * widths),
    }
    if np.ptp(widths):
        figures["rank_correlation_of_error_and_uncertainty"] = stats.spearmanr(sizes, widths)[0]
    return {"molecules": len(samples)} | {name: round(float(v), 3) for name, v in figures.items()}

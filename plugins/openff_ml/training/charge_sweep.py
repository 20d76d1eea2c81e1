"""Sweeps the network's hyperparameters, and measures what the resonance feature is worth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from openff_gnncharges.features import without_resonance
from openff_gnncharges.training.fitting import Example, FitSettings
from openff_ml.errors import InputError
from openff_ml.training.charge_fits import charge_rmse, fit_network, predict_all

_CENTRE = FitSettings(
    batch_size=256, learning_rate=2e-3, n_convolutions=5, width=128, n_readout=2, readout_width=128
)
_ALTERNATIVES: dict[str, tuple[Any, ...]] = {
    "n_convolutions": (3, 7),
    "width": (64, 256),
    "n_readout": (1, 4),
    "readout_width": (256,),
    "batch_size": (128, 512),
    "learning_rate": (1e-3, 5e-3),
}
# Each trial changes one thing about the first.
TRIALS: list[dict[str, Any]] = [
    {},
    *({name: value} for name, values in _ALTERNATIVES.items() for value in values),
    {"resonance": False},
]


def run_trial(
    change: dict[str, Any],
    training: Sequence[Example],
    validation: Sequence[Example],
    n_draws: int,
    seed: int,
    cache: Path,
) -> dict[str, Any]:
    """Trains on ``n_draws`` molecules in all, and returns the change with its validation errors."""
    if not validation:
        raise InputError("A sweep needs more molecules, so that some are held out.")
    fields = {name: value for name, value in change.items() if name != "resonance"}
    settings = dataclasses.replace(_CENTRE, **fields)
    settings = dataclasses.replace(settings, n_steps=max(n_draws // settings.batch_size, 1))
    charged = [k for k, example in enumerate(validation) if example.features.formal_charges.any()]
    if "resonance" in change:
        training, validation = (
            [example._replace(features=without_resonance(example.features)) for example in group]
            for group in (training, validation)
        )
    model = fit_network(training, settings, seed, cache, f"Trial {change}")
    predictions = predict_all(model, [example.features for example in validation])
    labels = [example.charges for example in validation]
    result = {"change": change, "rmse_e": charge_rmse(predictions, labels)}
    if charged:
        subsets = ([rows[k] for k in charged] for rows in (predictions, labels))
        result["rmse_with_formal_charges_e"] = charge_rmse(*subsets)
    return result | {"weights": sum(weight.size for weight in model.weights.values())}


def best_settings(settings: FitSettings, results: Sequence[dict[str, Any]]) -> FitSettings:
    """Gives each swept hyperparameter the value that had the lowest validation error."""
    best = {}
    for name in _ALTERNATIVES:
        rivals = [result for result in results if set(result["change"]) <= {name}]
        winner = min(rivals, key=lambda result: result["rmse_e"])
        best[name] = winner["change"].get(name, getattr(_CENTRE, name))
    return dataclasses.replace(settings, **best)

"""Splits labelled samples, and fits an ensemble to them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from openff_ani.devices import choose_device
from openff_ani.ensemble import Ensemble
from openff_ani.training.dataset import Sample
from openff_ani.training.fitting import EnsembleObjective, FitSettings
from openff_ani.training.starts import stack_members, warm_start
from openff_ani.training.table import Table
from openff_ml.errors import InputError
from openff_ml.geometries import is_held_out
from openff_ml.jobs import fingerprint
from openff_ml.training.descent import EarlyStopping, descend

_LARGEST_SHARE = 0.05
_MOST_HELD_OUT = 2000  # samples of each kind


def split(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """Returns samples for training, the largest for validation, and others for calibration.

    No skeleton is in two of these. Overfitting shows soonest on molecules larger than those of
    training, while a calibration needs typical ones.
    """
    share = min(_LARGEST_SHARE, _MOST_HELD_OUT / max(len(samples), 1))
    sizes = np.sort([len(sample.numbers) for sample in samples])
    cut = sizes[int((1 - share) * (len(sizes) - 1))] if len(sizes) else 0
    large = {sample.inchikey[:14] for sample in samples if len(sample.numbers) > cut}
    training, validation, calibration = [], [], []
    for sample in samples:
        skeleton = sample.inchikey[:14]
        if skeleton in large:
            validation.append(sample)
        elif is_held_out(skeleton, share):
            calibration.append(sample)
        else:
            training.append(sample)
    if not training:
        raise InputError("No molecule is left to train on.")
    return training, validation, calibration


def fit_ensemble(
    start: Ensemble,
    training: Sequence[Sample],
    validation: Sequence[Sample],
    settings: FitSettings,
    seed: int,
    cache: Path,
    name: str,
) -> Ensemble:
    """Trains all members together or, with fuzzing, one half with it and the other without."""
    if not settings.fuzz:
        return fit_members(start, training, validation, settings, seed, cache, name)
    halves = np.array_split(np.arange(len(start.networks[0].weights[0])), 2)
    both = (dataclasses.replace(settings, fuzz=0.0), settings)
    return stack_members(
        [
            fit_members(warm_start(start, half), training, validation, s, seed + k, cache, name)
            for k, (half, s) in enumerate(zip(map(list, halves), both, strict=True))
        ]
    )


def fit_members(
    start: Ensemble,
    training: Sequence[Sample],
    validation: Sequence[Sample],
    settings: FitSettings,
    seed: int,
    cache: Path,
    name: str,
) -> Ensemble:
    """Trains members, on a GPU if there is one, from any checkpoint that has the same inputs."""
    device, known = choose_device(), {z for s in training for z in s.numbers.tobytes()}
    objective = EnsembleObjective(start, Table(training, device), settings, seed)
    stopping = None
    if usable := [sample for sample in validation if known.issuperset(sample.numbers.tobytes())]:
        error = functools.partial(objective.validation_loss, Table(usable, device))
        stopping = EarlyStopping(error, settings.patience)
    layers = [layer.numpy() for network in start.networks for part in network for layer in part]
    key = fingerprint(settings, seed, layers, start.self_energies, list(training), usable)
    descend(objective, cache / f"members-{key}.npz", name, stopping)
    return objective.result()

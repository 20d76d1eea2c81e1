"""Trains an ANI ensemble: sample, label, fit a guide, sample again, and fit the members."""

import dataclasses
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from openff_ani.catalogue import checksum
from openff_ani.ensemble import Ensemble
from openff_ani.model import Model, load
from openff_ani.training.dataset import Sample
from openff_ani.training.fitting import FitSettings, MemberObjective, stack_members, warm_start
from openff_ani.weights import serialise
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, fingerprint
from openff_ml.storage import claim, write_files
from openff_ml.training.ani_labels import label_conformers
from openff_ml.training.descent import descend
from openff_ml.training.settings import AniRecipe

_HELD_OUT_ONE_IN = 50


def train_ani(
    smiles: Sequence[str],
    excluded: frozenset[str],
    start: str,
    recipe: AniRecipe,
    directory: Path,
    workers: int | None,
) -> dict[str, Any]:
    """Writes a model to ``directory/model``, and returns its validation errors.

    Args:
        smiles: The molecules to draw from.
        excluded: The first InChIKey blocks of molecules never to train or validate on.
        start: The name or path of the ensemble whose members are the starting points.
        recipe: The size of the run.
        directory: The folder for the model, and for all that a second run would resume from.
        workers: The number of processes.
    """
    try:
        load(start)
    except ValueError as error:
        raise InputError(str(error)) from None
    cache, guide = directory / "cache", directory / "guide"
    with claim(directory):

        def label(n_draws: int, relaxer: Path | None, seed: int) -> list[Sample]:
            found = label_conformers(smiles, n_draws, relaxer, seed, Runner(cache, workers))
            return [sample for sample in found if sample.inchikey[:14] not in excluded]

        samples = label(recipe.n_draws, None, recipe.seed)
        quick = FitSettings(max(recipe.n_steps // 3, 1))
        member = fit_member(start, recipe.n_members, split(samples)[0], quick, recipe.seed, cache)
        _write(guide, member, {})
        samples += label(recipe.n_relaxed_draws, guide, recipe.seed + 1)
        return fit_ensemble(samples, start, recipe, directory, workers)


def split(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Returns training and validation samples, which share no skeleton."""
    parts: tuple[list[Sample], list[Sample]] = ([], [])
    for sample in samples:
        parts[zlib.crc32(sample.inchikey[:14].encode()) % _HELD_OUT_ONE_IN == 0].append(sample)
    if not parts[0]:
        raise InputError("No molecule is left to train on.")
    return parts


def fit_member(
    start: str,
    member: int,
    samples: Sequence[Sample],
    settings: FitSettings,
    seed: int,
    cache: Path,
) -> Ensemble:
    """Trains one member, resuming from a checkpoint that has the same inputs."""
    source = load(start).ensemble
    ensemble = warm_start(source, member % len(source.networks[0].weights[0]), samples)
    digest = hashlib.sha256(f"{checksum(start)} {member} {seed} {fingerprint(settings)}".encode())
    for sample in samples:
        digest.update(sample.energies.tobytes())
    objective = MemberObjective(ensemble, samples, settings, seed * 1000 + member)
    descend(objective, cache / f"member-{digest.hexdigest()[:32]}.npz", f"Member {member + 1}")
    return stack_members([ensemble])


def fit_ensemble(
    samples: Sequence[Sample], start: str, recipe: AniRecipe, directory: Path, workers: int | None
) -> dict[str, Any]:
    """Trains every member, writes the model and returns its validation errors."""
    training, validation = split(samples)
    settings = FitSettings(recipe.n_steps)
    members = joblib.Parallel(workers or -1, max_nbytes=None)(
        joblib.delayed(fit_member)(
            start, member, training, settings, recipe.seed, directory / "cache"
        )
        for member in range(recipe.n_members)
    )
    ensemble = stack_members(members)
    errors = _validate(Model(ensemble, {}), validation)
    description = {
        "labels": "Model-labelled by AIMNet2 (Anstine, Zubatyuk and Isayev; wB97M-D3; MIT).",
        "start": {"name": load(start).card["name"], "sha256": checksum(start)},
        "training": {
            "molecules": len({sample.inchikey for sample in training}),
            "conformers": sum(len(sample.energies) for sample in training),
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(settings),
        },
        "validation": errors,
    }
    _write(directory / "model", ensemble, description)
    return errors


def _validate(model: Model, samples: Sequence[Sample]) -> dict[str, Any]:
    """Takes medians over molecules, as a few conformers are hundreds of kcal/mol up."""
    if not samples:
        return {"molecules": 0}
    rows = []
    for sample in samples:
        result = model.evaluate(sample.numbers, sample.coordinates)
        errors = result.energies - sample.energies
        rows.append(
            (errors.std(), abs(errors.mean()), np.abs(result.forces - sample.forces).mean())
        )
    names = (
        "relative_energy_rmse_kcal_mol",
        "mean_energy_error_kcal_mol",
        "force_mae_kcal_mol_angstrom",
    )
    medians = np.median(rows, axis=0).round(3).tolist()
    return {"molecules": len(rows)} | {
        f"median_{n}": m for n, m in zip(names, medians, strict=True)
    }


def _write(folder: Path, ensemble: Ensemble, description: dict[str, Any]) -> None:
    files = serialise(ensemble, {"name": folder.name, **description})
    write_files({folder / name: contents for name, contents in files.items()})

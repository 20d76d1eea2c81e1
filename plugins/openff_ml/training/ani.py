"""Trains an ANI ensemble: sample, filter, label, fit a guide, sample again, and fit."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openff_ani.catalogue import checksum
from openff_ani.ensemble import Ensemble
from openff_ani.model import Model, load
from openff_ani.training.calibration import calibrate, validate
from openff_ani.training.dataset import Sample, pack, unpack
from openff_ani.training.fitting import FitSettings
from openff_ani.training.guidance import explore
from openff_ani.training.starts import level, warm_start, xavier_start
from openff_ani.weights import serialise
from openff_ml.errors import InputError
from openff_ml.jobs import Runner, fingerprint
from openff_ml.references import Reference
from openff_ml.storage import claim, load_arrays, save_arrays, write_files
from openff_ml.training.ani_filters import keep_informative, optimise_loosely
from openff_ml.training.ani_fits import fit_ensemble, split
from openff_ml.training.ani_labels import label_conformers, read_labelled
from openff_ml.training.ani_sampling import sample_conformers
from openff_ml.training.settings import AniRecipe

_GUIDE_SHARE = 0.1  # of the steps of the final fit


@dataclass(frozen=True)
class AniInputs:
    """What to train on.

    Attributes:
        smiles: The molecules to draw from, if any.
        excluded: The first InChIKey blocks of molecules never to draw.
        labelled: Extended XYZ files of conformers that have labels already.
        start: The name or path of the ensemble to start from, or None for random weights.
    """

    smiles: Sequence[str] = ()
    excluded: frozenset[str] = frozenset()
    labelled: Sequence[Path] = ()
    start: str | None = "ani8"


def train_ani(
    inputs: AniInputs, recipe: AniRecipe, settings: FitSettings, directory: Path, runner: Runner
) -> dict[str, Any]:
    """Writes a model to ``directory/model``, and returns its validation errors."""
    ensemble, origin = _start(inputs.start, recipe)
    samples = [sample for path in inputs.labelled for sample in read_labelled(path)]
    sources = [f"The file {path.name}." for path in inputs.labelled]
    if inputs.smiles:
        reference = Reference.find(recipe.reference)
        reference.load()
        sources.append(reference.description)
    with claim(directory):
        plain = _label_plain(inputs, ensemble, recipe, settings, runner) if inputs.smiles else []
        samples += plain
        training, validation, _ = split(samples)
        ensemble = level(ensemble, training)
        if inputs.smiles and recipe.n_guided_draws:
            quick = dataclasses.replace(
                settings, n_steps=max(int(_GUIDE_SHARE * settings.n_steps), 1)
            )
            ensemble = fit_ensemble(
                ensemble, training, [], quick, recipe.seed, runner.cache, "Guide"
            )
            samples += _label_guided(inputs, plain, ensemble, recipe, runner)
        training, validation, calibration = split(samples)
        ensemble = fit_ensemble(
            ensemble, training, validation, settings, recipe.seed + 2, runner.cache, "Ensemble"
        )
        card: dict[str, Any] = {"name": directory.resolve().name, "labels": " ".join(sources)}
        card["start"] = origin
        card["training"] = {
            "molecules": len({sample.inchikey for sample in training}),
            "conformers": sum(len(sample.energies) for sample in training),
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(settings),
        }
        model = Model(ensemble, card)
        if calibration:
            card["calibration"] = calibrate(model, calibration)
        groups = {"largest": validation, "typical": calibration}
        card["validation"] = {
            name: validate(model, group) for name, group in groups.items() if group
        }
        files = serialise(ensemble, card)
        write_files({directory / "model" / name: contents for name, contents in files.items()})
    return dict(card["validation"])


def _start(name: str | None, recipe: AniRecipe) -> tuple[Ensemble, dict[str, str]]:
    if name is None:
        return xavier_start(recipe.n_members, recipe.seed), {"name": "Xavier"}
    try:
        model = load(name)
    except ValueError as error:
        raise InputError(str(error)) from None
    origin = {"name": model.card["name"], "sha256": checksum(name)}
    return warm_start(model.ensemble, range(recipe.n_members)), origin


def draw(
    inputs: AniInputs, n_draws: int, recipe: AniRecipe, seed: int, runner: Runner
) -> list[Sample]:
    """Samples the conformers of molecules that are not excluded."""
    samples = sample_conformers(inputs.smiles, n_draws, recipe.n_conformers, seed, runner)
    return [sample for sample in samples if sample.inchikey[:14] not in inputs.excluded]


def _label_plain(
    inputs: AniInputs, start: Ensemble, recipe: AniRecipe, settings: FitSettings, runner: Runner
) -> list[Sample]:
    samples = draw(inputs, recipe.n_draws, recipe, recipe.seed, runner)
    if recipe.pm7 or recipe.information_filter:
        samples = optimise_loosely(samples, runner)
    if recipe.information_filter and samples:
        samples = keep_informative(samples, start, settings, recipe.seed, runner.cache)
    return label_conformers(samples, recipe.reference, runner)


def _label_guided(
    inputs: AniInputs, plain: list[Sample], guide: Ensemble, recipe: AniRecipe, runner: Runner
) -> list[Sample]:
    # A GPU's sums vary in their last bits, so the result is stored, or its labels would be lost.
    weights = [network.weights[-1].numpy() for network in guide.networks]
    key = fingerprint(recipe, list(inputs.smiles), sorted(inputs.excluded), weights)
    if (arrays := load_arrays(path := runner.cache / f"guided-{key}.npz")) is None:
        samples = plain + draw(inputs, recipe.n_guided_draws, recipe, recipe.seed + 1, runner)
        arrays = pack(explore(Model(guide, {}), samples, recipe.guided_share, recipe.seed))
        save_arrays(path, arrays)
    return label_conformers(list(unpack(arrays)), recipe.reference, runner)

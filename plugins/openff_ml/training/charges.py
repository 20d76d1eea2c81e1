"""Trains the charge methods: curate, label with AM1 and ESPs, sweep, and fit."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openff_gnncharges.model import ChargeModel
from openff_gnncharges.training.fitting import FitSettings
from openff_ml.errors import InputError
from openff_ml.jobs import Runner
from openff_ml.storage import claim, write_files
from openff_ml.training import charge_fits, charge_sweep
from openff_ml.training.charge_examples import Entry, collect_entries, collect_unlabelled
from openff_ml.training.charge_labels import curate, label_am1, read_labels, write_labels
from openff_ml.training.esp_labels import condense, label_esps, read_esps, write_esps
from openff_ml.training.esp_records import read_esp_records, write_esp_records
from openff_ml.training.settings import ChargeRecipe

_AM1, _ESPS = "am1-labels.npz", "esp-labels.npz"
_SWEEP_SHARE = 3 / 16  # of the molecules that the final fit draws, for each trial
_RESP_BATCH_SIZE = 64


@dataclass(frozen=True)
class ChargeInputs:
    """What to train on.

    Attributes:
        smiles: The molecules to choose from.
        excluded: The first InChIKey blocks of molecules never to train or validate on.
        tables: Files of JSON lines, each with ``mapped_smiles`` and AM1-BCC ``charges``.
        records: Files of JSON lines, each a Recharge ``MoleculeESPRecord``.
        known: The folder of an earlier run. All its labels of these molecules are used.
    """

    smiles: Sequence[str]
    excluded: frozenset[str] = frozenset()
    tables: Sequence[Path] = ()
    records: Sequence[Path] = ()
    known: Path | None = None


def train_charges(
    inputs: ChargeInputs,
    recipe: ChargeRecipe,
    settings: FitSettings,
    directory: Path,
    runner: Runner,
    *,
    sweep: bool = False,
    labels_only: bool = False,
) -> dict[str, Any]:
    """Writes labels and a folder for each method, and returns each method's validation errors.

    Args:
        inputs: What to train on.
        recipe: How much to label.
        settings: The networks, and how to fit them.
        directory: The folder for the results.
        runner: What runs the labelling, and where finished work is kept.
        sweep: Whether to choose the hyperparameters by a sweep, which goes in ``sweep.json``.
        labels_only: Whether to stop before any fit.
    """
    with claim(directory):
        entries, others = make_entries(inputs, recipe, directory, runner)
        if labels_only:
            return {}
        if sweep:
            settings = _sweep(entries, settings, recipe.seed, directory, runner.cache)
        unlabelled = collect_unlabelled(others[: recipe.n_distilled], runner)
        models = fit_methods(entries, unlabelled, settings, recipe.seed, runner.cache)
        write_files(
            {
                directory / model.card["name"] / name: contents
                for model in models
                for name, contents in model.serialise().items()
            }
        )
    return {model.card["name"]: model.card["validation"] for model in models}


def make_entries(
    inputs: ChargeInputs, recipe: ChargeRecipe, directory: Path, runner: Runner
) -> tuple[list[Entry], list[str]]:
    """Curates, labels and writes the labels. Returns them, and the molecules that have no AM1."""
    known = inputs.known
    if known and not any((known / name).exists() for name in (_AM1, _ESPS)):
        raise InputError(f"{known}: this is not a folder with {_AM1} or {_ESPS}.")
    records = [record for path in inputs.records for record in read_esp_records(path)]
    order = curate(inputs.smiles, inputs.excluded, runner)

    am1 = read_labels(known / _AM1, order) if known and (known / _AM1).exists() else {}
    missing = [smiles for smiles in order[: recipe.n_molecules] if smiles not in am1]
    write_labels(directory / _AM1, am1 | label_am1(missing, recipe.n_conformers, runner))
    # Reading back rounds new and known labels alike, so that both give the same model.
    am1 = read_labels(directory / _AM1, order)

    esps = read_esps(known / _ESPS, order) if known and (known / _ESPS).exists() else {}
    missing = [smiles for smiles in order[: recipe.n_esps] if smiles not in esps]
    if computed := label_esps(missing, recipe.n_esp_conformers, recipe.geometry, runner):
        write_esp_records(directory / "esp-records.jsonl", computed)
        esps |= {smiles: condense(conformers) for smiles, conformers in computed.items()}
    if esps:
        write_esps(directory / _ESPS, esps)
        esps = read_esps(directory / _ESPS, order)
    entries = collect_entries(am1, inputs.tables, esps, records, runner)
    entries = [entry for entry in entries if entry.skeleton not in inputs.excluded]
    return entries, [smiles for smiles in order if smiles not in am1]


def fit_methods(
    entries: Sequence[Entry],
    unlabelled: Sequence[Entry],
    settings: FitSettings,
    seed: int,
    cache: Path,
) -> list[ChargeModel]:
    """Returns the two AM1 networks and, given potentials, the three methods that use them."""
    draft, am1 = charge_fits.fit_am1_network("am1", entries, settings, seed, cache)
    distilled = charge_fits.distil(draft, unlabelled)
    draft, am1bcc = charge_fits.fit_am1_network("am1bcc", entries, settings, seed, cache, distilled)
    if not any(entry.esp and not entry.is_held_out for entry in entries):
        return [am1, am1bcc]
    resp = charge_fits.fit_resp_network(draft, entries, resp_settings(settings), seed, cache)
    return [am1, am1bcc, resp, *charge_fits.fit_bcc_methods(am1, am1bcc, entries)]


def resp_settings(settings: FitSettings) -> FitSettings:
    """Returns how to fine-tune on potentials, which are fewer than the AM1 labels."""
    return dataclasses.replace(
        settings,
        batch_size=min(settings.batch_size, _RESP_BATCH_SIZE),
        learning_rate=settings.learning_rate / 3,
        # The potentials make the rest of the loss that much larger.
        locality_weight=6 * settings.locality_weight,
    )


def _sweep(
    entries: Sequence[Entry], settings: FitSettings, seed: int, directory: Path, cache: Path
) -> FitSettings:
    labelled = [entry for entry in entries if "am1bcc" in entry.charges]
    training = [entry.example("am1bcc") for entry in labelled if not entry.is_held_out]
    validation = [e.example("am1bcc") for e in labelled if e.is_held_out and e.source == "MOPAC"]
    n_draws = round(_SWEEP_SHARE * settings.n_steps * settings.batch_size)
    results = [
        charge_sweep.run_trial(change, training, validation, n_draws, seed, cache)
        for change in charge_sweep.TRIALS
    ]
    report = {"format_version": 1, "molecules_drawn": n_draws, "trials": results}
    write_files({directory / "sweep.json": json.dumps(report, indent=2).encode()})
    return charge_sweep.best_settings(settings, results)

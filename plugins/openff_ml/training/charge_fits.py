"""Fits and validates the three networks and the two sets of corrections."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from openff_ani.devices import choose_device
from openff_gnncharges.corrections import Corrections
from openff_gnncharges.domain import find_motifs
from openff_gnncharges.features import Features
from openff_gnncharges.model import ChargeModel
from openff_gnncharges.training.bcc import original_corrections
from openff_gnncharges.training.bcc_fitting import Target, fit_corrections, restate, with_values
from openff_gnncharges.training.coverage import learn_domain
from openff_gnncharges.training.esp import Floats
from openff_gnncharges.training.fitting import ChargeObjective, Example, FitSettings
from openff_ml.errors import InputError
from openff_ml.jobs import batches, fingerprint
from openff_ml.training.charge_examples import Entry
from openff_ml.training.descent import descend

_FEWEST_ESP_SIGHTINGS = 3  # below this, a motif's molecules keep their AM1-BCC labels in gnn-resp
_DISTILLED_WEIGHT = 0.5
_LOCALISING_BATCH_SIZE = 128
_LARGE, _MOST_LARGE = range(40, 81), 6000
_SIDE_SHARE = 0.2  # how often either kind without potentials is drawn, beside those with


def fit_network(
    examples: Sequence[Example],
    settings: FitSettings,
    seed: int,
    cache: Path,
    name: str,
    start: ChargeModel | None = None,
) -> ChargeModel:
    """Trains a network, on a GPU if there is one, from any checkpoint with the same inputs."""
    if not examples:
        raise InputError(f"No molecule is left to train {name} on.")
    first = start.weights if start else None
    key = fingerprint(settings, seed, list(examples), first)
    objective = ChargeObjective(examples, settings, seed, choose_device(), first)
    descend(objective, cache / f"network-{key}.npz", name)
    weights = {layer: values.detach().cpu().numpy() for layer, values in objective.weights.items()}
    training = {"molecules": len(examples), "seed": seed, **dataclasses.asdict(settings)}
    return ChargeModel(weights, {"name": name, "training": training})


def localise(
    draft: ChargeModel, examples: Sequence[Example], settings: FitSettings, seed: int, cache: Path
) -> ChargeModel:
    """Trains on gently, with a penalty under which spreading charge over a molecule never pays.

    From the start, such a penalty would slow the fit.
    """
    strict = dataclasses.replace(
        settings,
        n_steps=max(settings.n_steps // 5, 1),
        batch_size=min(settings.batch_size, _LOCALISING_BATCH_SIZE),
        learning_rate=settings.learning_rate / 10,
        locality_weight=4 * settings.locality_weight,
    )
    weights = fit_network(examples, strict, seed + 1, cache, "Localising", draft).weights
    return ChargeModel(weights, dict(draft.card))


def fit_am1_network(
    target: str,
    entries: Sequence[Entry],
    settings: FitSettings,
    seed: int,
    cache: Path,
    distilled: Sequence[Example] = (),
) -> tuple[ChargeModel, ChargeModel]:
    """Returns the network for ``am1`` or ``am1bcc`` charges, before and after `localise`."""
    chosen = [entry for entry in entries if target in entry.charges]
    examples = [entry.example(target) for entry in chosen if not entry.is_held_out]
    draft = fit_network([*examples, *distilled], settings, seed, cache, f"gnn-{target}")
    draft.card["training"]["of_which_distilled"] = len(distilled)
    final = localise(draft, [*examples, *distilled], settings, seed, cache)
    for model in (draft, final):
        predictions = predict_all(model, [example.features for example in examples])
        model.card["domain"] = learn_domain(examples, predictions)
    final.card["validation"] = validate(final, chosen, target)
    return draft, final


def distil(am1: ChargeModel, unlabelled: Sequence[Entry]) -> list[Example]:
    """Labels molecules with the AM1 network plus the original BCCs.

    BCCs jump with ring fusion and bond order, which a network learns only from many molecules.
    """
    predictions, examples = predict_all(am1, [entry.features for entry in unlabelled]), []
    for entry, charges in zip(unlabelled, predictions, strict=True):
        try:
            am1.domain.check(entry.graph, entry.features, "")
        except ValueError:
            continue
        examples.append(Example(entry.features, charges + entry.charges["bcc"], _DISTILLED_WEIGHT))
    return examples


def fit_resp_network(
    start: ChargeModel, entries: Sequence[Entry], settings: FitSettings, seed: int, cache: Path
) -> ChargeModel:
    """Fine-tunes the AM1-BCC network on RESP charges and the potentials behind them."""
    training = [entry for entry in entries if not entry.is_held_out]
    examples = [entry.example("resp") for entry in training if entry.esp]
    sightings = Counter(code for example in examples for code in _motifs(example.features))
    others = [entry for entry in training if not entry.esp]
    rare = [
        entry.example("am1bcc")
        for entry in others
        if min(map(sightings.__getitem__, _motifs(entry.features))) < _FEWEST_ESP_SIGHTINGS
    ]
    # Potentials are of small molecules, so large ones must keep the network's charge local.
    large = [entry.features for entry in others if len(entry.features.numbers) in _LARGE]
    large = large[:: 1 + len(large) // _MOST_LARGE]
    unlabelled = [Example(features, np.full(len(features.numbers), np.nan)) for features in large]
    share = _SIDE_SHARE * sum(example.weight for example in examples)
    for group in (rare, unlabelled):
        scale = min(share / max(sum(example.weight for example in group), 1), 1)
        examples += [example._replace(weight=scale * example.weight) for example in group]
    draft = fit_network(examples, settings, seed, cache, "gnn-resp", start)
    model = localise(draft, examples, settings, seed, cache)
    model.card["training"]["with_esp"] = sum(example.esp is not None for example in examples)
    model.card.update(validation=validate(model, entries, "resp"), domain=start.card["domain"])
    return model


def fit_bcc_methods(
    am1: ChargeModel, am1bcc: ChargeModel, entries: Sequence[Entry]
) -> list[ChargeModel]:
    """Fits corrections on the AM1 network from the original BCCs, and on the other from zero."""
    training = [entry for entry in entries if not entry.is_held_out]
    original = restate(original_corrections(), [entry.graph for entry in training])
    starts = ((am1, original), (am1bcc, with_values(original, 0 * original.values)))
    return [_fit_bccs(network, start, entries) for network, start in starts]


def _fit_bccs(network: ChargeModel, start: Corrections, entries: Sequence[Entry]) -> ChargeModel:
    training = [entry for entry in entries if entry.esp and not entry.is_held_out]
    predictions = predict_all(network, [entry.features for entry in training])
    targets = [
        Target(e.graph, q, e.esp) for e, q in zip(training, predictions, strict=True) if e.esp
    ]
    card = {
        "name": f"{network.card['name']}+bcc",
        "network": network.card["name"],
        "training": {"molecules": len(targets), "corrections": len(start.items)},
    }
    model = network.corrected(fit_corrections(start, targets), card)
    model.card["validation"] = validate(model, entries, "resp")
    return model


def predict_all(model: ChargeModel, molecules: Sequence[Features]) -> list[Floats]:
    """Returns a network's charges, with no check of its domain."""
    return [charges for batch in batches(molecules, 40) for charges in model.predict(batch)]


def charge_rmse(predictions: Sequence[Floats], labels: Sequence[Floats]) -> float:
    """Pools all atoms, in e."""
    errors = np.concatenate(predictions) - np.concatenate(labels)
    return round(float(np.sqrt(np.mean(errors**2))), 4)


def validate(model: ChargeModel, entries: Sequence[Entry], target: str) -> dict[str, Any]:
    """Returns the errors on each source's held-out molecules."""
    results: dict[str, Any] = {}
    held_out = [entry for entry in entries if entry.is_held_out and target in entry.charges]
    for source in dict.fromkeys(entry.source for entry in held_out):
        chosen, predictions = [], []
        group = [entry for entry in held_out if entry.source == source]
        for entry, charges in zip(
            group, predict_all(model, [e.features for e in group]), strict=True
        ):
            try:
                added = model.corrections.charges(entry.graph) if model.corrections else 0.0
            except ValueError:  # a kind of bond that no training molecule has
                continue
            chosen.append(entry)
            predictions.append(charges + added)
        if chosen:
            results[source] = _errors(chosen, predictions, target)
    return results


def _errors(entries: Sequence[Entry], predictions: Sequence[Floats], target: str) -> dict[str, Any]:
    labels = [entry.charges[target] for entry in entries]
    result = {"molecules": len(entries), f"rmse_to_{target}_e": charge_rmse(predictions, labels)}
    for name, charges in (("esp_rmse", predictions), ("esp_rmse_of_resp", labels)):
        if errors := [e.esp.rmse(q) for e, q in zip(entries, charges, strict=True) if e.esp]:
            result[f"{name}_kcal_mol_e"] = round(float(np.mean(errors)), 3)
    return result


def _motifs(features: Features) -> set[int]:
    return set(find_motifs(features)[1].tolist())

"""Our model format: a folder with ``weights.safetensors`` and the model card, ``card.json``."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch

from openff_ani.aev import Featurisation
from openff_ani.catalogue import CARD, WEIGHTS
from openff_ani.ensemble import Ensemble, Network

FORMAT_VERSION = 1


def serialise(ensemble: Ensemble, description: dict[str, Any]) -> dict[str, bytes]:
    """Returns the contents of a model's files, by name. The description goes into the card."""
    tensors = {}
    for element, network in zip(ensemble.elements, ensemble.networks, strict=True):
        for k, (weight, bias) in enumerate(zip(*network, strict=True)):
            # The first layer is 85% of the model, and half precision costs under 0.01 kcal/mol.
            tensors[f"{element}.{k}.weight"] = (weight.half() if k == 0 else weight).contiguous()
            tensors[f"{element}.{k}.bias"] = bias.contiguous()
    card = {
        "format_version": FORMAT_VERSION,
        **description,
        "elements": ensemble.elements,
        "self_energies_hartree": ensemble.self_energies,
        "featurisation": ensemble.featurisation._asdict(),
    }
    return {
        WEIGHTS: safetensors.torch.save(tensors),
        CARD: f"{json.dumps(card, indent=2)}\n".encode(),
    }


def read_weights(folder: Path) -> tuple[Ensemble, dict[str, Any]]:
    """Reads an ensemble and its card."""
    card = json.loads((folder / CARD).read_bytes())
    if card["format_version"] != FORMAT_VERSION:
        raise ValueError(f"its format version, {card['format_version']}, needs a newer openff-ml")
    tensors = safetensors.torch.load_file(folder / WEIGHTS)
    layers = range(len(tensors) // (2 * len(card["elements"])))
    networks = tuple(
        Network(
            [tensors[f"{element}.{k}.weight"].float() for k in layers],
            [tensors[f"{element}.{k}.bias"] for k in layers],
        )
        for element in card["elements"]
    )
    featurisation = Featurisation(**card["featurisation"])
    elements, self_energies = tuple(card["elements"]), tuple(card["self_energies_hartree"])
    return Ensemble(featurisation, elements, networks, self_energies), card

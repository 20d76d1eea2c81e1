"""A trained charge model, and its format: ``weights.safetensors`` beside ``card.json``."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from openff_gnncharges.domain import check_domain
from openff_gnncharges.features import Features, concatenate, featurise
from openff_gnncharges.graph import Graph
from openff_gnncharges.network import equilibrate, predict_parameters

FORMAT_VERSION = 1
_CARD, _WEIGHTS = "card.json", "weights.safetensors"


@dataclass(frozen=True)
class ChargeModel:
    """A network with its model card, which holds its ``name`` and the ``bond_types`` it knows."""

    weights: dict[str, NDArray[np.float32]]
    card: dict[str, Any]

    @cached_property
    def _bond_types(self) -> frozenset[str]:
        return frozenset(self.card["bond_types"].split())

    def prepare(self, graph: Graph) -> Features:
        """Featurises a molecule, or raises `UnsupportedMoleculeError`."""
        check_domain(graph, self._bond_types, self.card["name"])
        return featurise(graph)

    def predict(self, molecules: Sequence[Features]) -> list[NDArray[np.float64]]:
        """Returns each molecule's ``(n_atoms,)`` charges in e."""
        features = concatenate(molecules) if len(molecules) > 1 else molecules[0]
        parameters = predict_parameters(self.weights, features.atoms, features.neighbour_mean().dot)
        electronegativity, hardness = np.array(parameters, dtype=np.float64)
        charges, _ = equilibrate(
            electronegativity,
            hardness,
            features.formal_charges,
            lambda values: np.bincount(features.fragments, values)[features.fragments],
        )
        return np.split(charges, np.cumsum([len(m.atoms) for m in molecules[:-1]], dtype=np.intp))

    def serialise(self) -> dict[str, bytes]:
        """Returns the contents of the model's files, by name."""
        card = json.dumps({"format_version": FORMAT_VERSION, **self.card}, indent=2)
        return {_WEIGHTS: safetensors.numpy.save(self.weights), _CARD: f"{card}\n".encode()}

    @classmethod
    def read(cls, folder: Path) -> "ChargeModel":
        """Reads a folder of the files that `serialise` gives."""
        card = json.loads((folder / _CARD).read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"{folder}: format version {card['format_version']} needs a newer openff-ml."
            )
        return cls(safetensors.numpy.load_file(folder / _WEIGHTS), card)

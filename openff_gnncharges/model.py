"""A trained charge model, and its format.

A folder holds ``card.json``, and either ``weights.safetensors`` or ``bccs.json``. In the second
case the card's ``network`` names the folder beside it that has the weights.
"""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from openff_gnncharges.corrections import Corrections
from openff_gnncharges.domain import Domain, check_atoms
from openff_gnncharges.features import Features, concatenate, featurise
from openff_gnncharges.graph import Graph
from openff_gnncharges.network import count_convolutions, equilibrate, predict_parameters

FORMAT_VERSION = 1
_ATOMS_PER_PASS = 3000
_CARD, _WEIGHTS, _BCCS = "card.json", "weights.safetensors", "bccs.json"


@dataclass(frozen=True)
class ChargeModel:
    """A network, and any corrections on top of it.

    Attributes:
        weights: See `predict_parameters`.
        card: The model card: its ``name``, its ``domain``, and how it was made.
        corrections: What is added to the network's charges.
    """

    weights: dict[str, NDArray[np.float32]]
    card: dict[str, Any]
    corrections: Corrections | None = None

    @cached_property
    def domain(self) -> Domain:
        """What it accepts."""
        return Domain(**{name: frozenset(t.split()) for name, t in self.card["domain"].items()})

    def prepare(self, graph: Graph) -> Features:
        """Featurises a molecule, or raises `UnsupportedMoleculeError`."""
        check_atoms(graph, self.card["name"])
        features = featurise(graph)
        self.domain.check(graph, features, self.card["name"])
        if self.corrections is None:
            return features
        # Equilibration adds its result to these, so the corrections pass straight through.
        starts = features.formal_charges + self.corrections.charges(graph)
        return features._replace(formal_charges=starts)

    def predict(self, molecules: Sequence[Features]) -> list[NDArray[np.float64]]:
        """Returns each molecule's ``(n_atoms,)`` charges in e."""
        features = concatenate(molecules) if len(molecules) > 1 else molecules[0]
        electronegativity, hardness = self._run_network(features)
        charges, _ = equilibrate(
            electronegativity,
            hardness,
            features.formal_charges,
            lambda values: np.bincount(features.fragments, values)[features.fragments],
        )
        return np.split(charges, np.cumsum([len(m.atoms) for m in molecules[:-1]], dtype=np.intp))

    def _run_network(self, features: Features) -> NDArray[np.float64]:
        atoms, mean = features.atoms, features.neighbour_mean()
        if len(atoms) <= _ATOMS_PER_PASS:
            return np.array(predict_parameters(self.weights, atoms, mean.dot), dtype=np.float64)
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        # Pieces that fit the cache, each with the margin that the convolutions can see.
        result, order = np.empty((2, len(atoms))), reverse_cuthill_mckee(mean, symmetric_mode=True)
        for piece in np.array_split(order, len(atoms) // _ATOMS_PER_PASS + 1):
            near = piece
            for _ in range(count_convolutions(self.weights)):
                near = np.union1d(near, mean[near].indices)
            found = predict_parameters(self.weights, atoms[near], mean[near][:, near].dot)
            result[:, piece] = np.array(found)[:, near.searchsorted(piece)]
        return result

    def serialise(self) -> dict[str, bytes]:
        """Returns the contents of the model's files, by name."""
        card = {"format_version": FORMAT_VERSION, **self.card}
        if self.corrections is None:
            return {_CARD: _to_json(card), _WEIGHTS: safetensors.numpy.save(self.weights)}
        del card["domain"]
        return {_CARD: _to_json(card), _BCCS: _to_json(self.corrections.to_dict())}

    @classmethod
    def read(cls, folder: Path) -> "ChargeModel":
        """Reads a folder of the files that `serialise` gives.

        Raises:
            ValueError: If they are missing or damaged.
        """
        try:
            card = json.loads((folder / _CARD).read_bytes())
            if (version := card.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"format version {version} needs a newer openff-ml")
            if "network" not in card:
                return cls(safetensors.numpy.load_file(folder / _WEIGHTS), card)
            corrections = Corrections.from_dict(json.loads((folder / _BCCS).read_bytes()))
        except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
            raise ValueError(f"{folder} is not a readable charge model: {error}") from error
        return cls.read(folder.resolve().parent / card["network"]).corrected(corrections, card)

    def corrected(self, corrections: Corrections, card: dict[str, Any]) -> "ChargeModel":
        """Returns the same network and domain, with other corrections and another card."""
        card = card | {"domain": self.card["domain"]}
        return dataclasses.replace(self, card=card, corrections=corrections)


def _to_json(contents: dict[str, Any]) -> bytes:
    return f"{json.dumps(contents, indent=2)}\n".encode()

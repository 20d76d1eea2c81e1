"""An ANI ensemble behind a NumPy interface."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from rdkit import Chem
from safetensors import SafetensorError
from torch import Tensor

from openff_ani.catalogue import CARD, locate
from openff_ani.ensemble import Ensemble, Network, evaluate_atoms
from openff_ani.errors import UnsupportedSystemError
from openff_ani.neighbours import find_pairs
from openff_ani.neurochem import read_neurochem
from openff_ani.potential import Evaluation
from openff_ani.units import KCAL_PER_HARTREE
from openff_ani.weights import read_weights

# Conformers are evaluated in groups of about this many atoms, whose terms fit in the cache.
_ATOMS_PER_PASS = 800


class Model:
    """An ensemble of ANI networks. It is a `Potential`.

    Attributes:
        ensemble: The parameters.
        card: The model card: its name, and how it was made.
    """

    def __init__(self, ensemble: Ensemble, card: dict[str, Any]) -> None:
        self.ensemble, self.card = ensemble, card
        self._selections: dict[tuple[int, ...], list[Network]] = {}

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """Computes energies and forces for conformers of one neutral molecule or cluster.

        Args:
            numbers: ``(n_atoms,)`` atomic numbers.
            coordinates: ``(n_conformers, n_atoms, 3)`` in Å. ``(n_atoms, 3)`` is one conformer.

        Raises:
            UnsupportedSystemError: If the model does not cover an element.
            ValueError: If the coordinates do not fit the atoms, or are not finite.
        """
        elements = np.asarray(numbers)
        positions = np.array(coordinates, dtype=np.float64, ndmin=3)
        if elements.ndim != 1 or positions.shape[1:] != (len(elements), 3) or not positions.size:
            raise ValueError(
                "Expected numbers of shape (n_atoms,) and coordinates of shape (n_conformers, "
                f"n_atoms, 3), but got {elements.shape} and {positions.shape}."
            )
        if not np.isfinite(positions).all():
            conformer, atom, _ = np.argwhere(~np.isfinite(positions))[0]
            raise ValueError(
                f"Atom {atom + 1} of conformer {conformer + 1} has no finite position."
            )
        networks, species, self_energy = self.bind(elements.tolist(), range(len(elements)))
        settings = self.ensemble.featurisation

        energies, forces = [], []
        with torch.inference_mode():
            for group in torch.from_numpy(positions).split(-(-_ATOMS_PER_PASS // len(elements))):
                pairs = find_pairs(group, settings.radial_cutoff)
                by_atom, force = evaluate_atoms(
                    settings, networks, species.repeat(len(group)), pairs
                )
                energies.append(by_atom.view(len(by_atom), len(group), -1).double().sum(2))
                forces.append(force)
            members = (torch.cat(energies, 1).numpy().T + self_energy) * KCAL_PER_HARTREE
            all_forces = torch.cat(forces).double().numpy().reshape(positions.shape)
        if np.isnan(all_forces).any():
            conformer = np.argwhere(np.isnan(all_forces))[0, 0]
            raise ValueError(f"Two atoms of conformer {conformer + 1} coincide.")
        return Evaluation(members.mean(1), all_forces * KCAL_PER_HARTREE, members)

    def bind(
        self, numbers: Sequence[int], indices: Sequence[int]
    ) -> tuple[list[Network], Tensor, float]:
        """Returns what `evaluate_atoms` needs for some atoms, and their self energy in hartree.

        Args:
            numbers: The atomic number of each atom.
            indices: Its index in the user's system, for messages.
        """
        elements, present = self.ensemble.elements, set(numbers)
        if not present.issubset(elements):
            atom = next(i for i, number in enumerate(numbers) if number not in elements)
            table = Chem.GetPeriodicTable()
            number = numbers[atom]
            name = table.GetElementName(number).lower() if number in range(1, 119) else "no element"
            raise UnsupportedSystemError(
                f"atom {indices[atom] + 1} is {name}, which {self.card['name']} does not cover. "
                f"It covers {' '.join(map(table.GetElementSymbol, elements))}."
            )
        key = tuple(k for k, element in enumerate(elements) if element in present)
        if key not in self._selections:
            if len(self._selections) == 16:  # each takes up to 40 MB
                self._selections.clear()
            self._selections[key] = self.ensemble.select(list(key))
        position = {elements[k]: local for local, k in enumerate(key)}
        species = [position[number] for number in numbers]
        self_energy = sum(self.ensemble.self_energies[key[local]] for local in species)
        return self._selections[key], torch.tensor(species), self_energy


def load(model: str | os.PathLike[str] = "ani8") -> Model:
    """Loads a shipped model by name, or a folder in our format or in NeuroChem's."""
    folder = locate(model)
    try:
        if (folder / CARD).exists():
            return Model(*read_weights(folder))
        return Model(read_neurochem(folder), {"name": folder.name})
    except (OSError, ValueError, KeyError, IndexError, RuntimeError, SafetensorError) as error:
        raise ValueError(f"{folder} is not a readable ANI model: {error}") from error


@functools.lru_cache(maxsize=2)
def load_once(model: str, checksum: str) -> Model:
    """Loads a model for a worker process to keep, until the checksum of its files changes."""
    return load(model)

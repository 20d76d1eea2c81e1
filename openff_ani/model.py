"""An ANI ensemble behind a NumPy interface."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from rdkit import Chem
from safetensors import SafetensorError
from torch import Tensor

from openff_ani.batching import System, run_in_batches
from openff_ani.catalogue import CARD, locate
from openff_ani.devices import choose_device
from openff_ani.ensemble import Ensemble, Network, evaluate_atoms, evaluate_padded
from openff_ani.errors import UnsupportedSystemError
from openff_ani.neighbours import find_pairs
from openff_ani.neurochem import read_neurochem
from openff_ani.potential import Evaluation
from openff_ani.units import KCAL_PER_HARTREE
from openff_ani.weights import read_weights

MAX_ATOMS = 200_000  # a dense system takes about 60 kB an atom

# On a CPU, the terms of this many atoms fit in the cache.
_ATOMS_PER_PASS = {"cpu": 800, "cuda": 100_000}
_LARGEST_PADDED = 200  # atoms


class Model:
    """An ensemble of ANI networks. It is a `Potential`.

    Attributes:
        ensemble: The parameters.
        card: The model card: its name, how it was made, and any ``calibration``.
        device: Where it is evaluated.
    """

    def __init__(
        self, ensemble: Ensemble, card: dict[str, Any], device: str | torch.device | None = None
    ) -> None:
        self.ensemble, self.card, self.device = ensemble, card, choose_device(device)
        self._selections: dict[tuple[int, ...], list[Network]] = {}

    def evaluate(
        self, numbers: ArrayLike, coordinates: ArrayLike, box: ArrayLike | None = None
    ) -> Evaluation:
        """Computes energies and forces for conformers of one neutral molecule or system.

        Args:
            numbers: ``(n_atoms,)`` atomic numbers.
            coordinates: ``(n_conformers, n_atoms, 3)`` in Å. ``(n_atoms, 3)`` is one conformer.
            box: Three periodic box vectors, as rows, in Å. They may have any shape and size.

        Raises:
            UnsupportedSystemError: If the model does not cover an element.
            ValueError: If the coordinates do not fit the atoms, or are not finite.
        """
        elements, positions = _check_system(numbers, coordinates)
        networks, species, self_energy = self.bind(elements.tolist(), range(len(elements)))
        settings, n_atoms = self.ensemble.featurisation, len(elements)
        cell, images = None, 1
        if box is not None:
            positions, vectors = _tile(positions, box, 2 * settings.radial_cutoff)
            cell, images = (
                torch.as_tensor(vectors, device=self.device),
                positions.shape[1] // n_atoms,
            )

        energies, forces = [], []
        with torch.inference_mode():
            size = -(-_ATOMS_PER_PASS[self.device.type] // positions.shape[1])
            for group in torch.as_tensor(positions, device=self.device).split(size):
                pairs = find_pairs(group, settings.radial_cutoff, cell)
                everyone = species.repeat(len(group) * images)
                by_atom, force = evaluate_atoms(settings, networks, everyone, pairs)
                energies.append(by_atom.view(len(by_atom), len(group), -1).double().sum(2))
                forces.append(force.reshape(len(group), -1, 3)[:, :n_atoms])
            members = torch.cat(energies, 1).cpu().numpy().T / images + self_energy
            return self._finish(members, torch.cat(forces).cpu().numpy())

    def evaluate_many(self, systems: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[Evaluation]:
        """Evaluates different molecules together, each given as for `evaluate`.

        Raises:
            ValueError: As `evaluate` does, before any work, with the molecule's number.
        """
        checked: list[System] = []
        for k, system in enumerate(systems):
            try:
                checked.append(_check_system(*system))
                self._check_elements(checked[-1][0].tolist(), range(len(checked[-1][0])))
            except ValueError as error:
                raise type(error)(f"molecule {k + 1}: {error}") from None
        small = [system for system in checked if len(system[0]) <= _LARGEST_PADDED]
        results = iter(self.run_padded(self.evaluate_padded, small))
        return [
            self._finish(*next(results)) if len(z) <= _LARGEST_PADDED else self.evaluate(z, x)
            for z, x in checked
        ]

    def run_padded(self, function: Any, systems: Sequence[System]) -> list[tuple[Any, Any]]:
        """Calls `run_in_batches` as suits this model's device."""
        # A CPU gains most from leaving absent elements out of the AEV.
        group = len if self.device.type == "cuda" else lambda z: (sorted(set(z.tolist())), len(z))
        with torch.inference_mode():
            size = _ATOMS_PER_PASS[self.device.type]
            return run_in_batches(function, systems, size, self.device, group)

    def evaluate_padded(self, numbers: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the members' energies and mean forces, in hartree and Å, for `run_in_batches`."""
        elements, present = self.ensemble.elements, numbers.unique().tolist()
        key = tuple(k for k, element in enumerate(elements) if element in present)
        table = np.tile([-1.0, 0.0], (max(present) + 1, 1))
        for local, k in enumerate(key):
            table[elements[k]] = (local, self.ensemble.self_energies[k])
        species, self_energies = torch.as_tensor(table, device=self.device)[numbers].unbind(2)
        energies, forces = evaluate_padded(
            self.ensemble.featurisation, self._select(key), species.long(), coordinates
        )
        return (energies + self_energies.sum(1)).t(), forces

    def bind(
        self, numbers: Sequence[int], indices: Sequence[int]
    ) -> tuple[list[Network], Tensor, float]:
        """Returns what `evaluate_atoms` needs for some atoms, and their self energy in hartree.

        Args:
            numbers: The atomic number of each atom.
            indices: Its index in the user's system, for messages.
        """
        self._check_elements(numbers, indices)
        elements, present = self.ensemble.elements, set(numbers)
        key = tuple(k for k, element in enumerate(elements) if element in present)
        position = {elements[k]: local for local, k in enumerate(key)}
        species = [position[number] for number in numbers]
        self_energy = sum(self.ensemble.self_energies[key[local]] for local in species)
        return self._select(key), torch.tensor(species, device=self.device), self_energy

    def _select(self, key: tuple[int, ...]) -> list[Network]:
        if key not in self._selections:
            if len(self._selections) == 16:  # each takes up to 40 MB
                self._selections.clear()
            with torch.inference_mode(False):  # a TorchForce may hold these tensors too
                self._selections[key] = [
                    Network(*([tensor.to(self.device) for tensor in group] for group in network))
                    for network in self.ensemble.select(list(key))
                ]
        return self._selections[key]

    def _check_elements(self, numbers: Sequence[int], indices: Sequence[int]) -> None:
        elements = self.ensemble.elements
        if not set(numbers).issubset(elements):
            atom = next(i for i, number in enumerate(numbers) if number not in elements)
            table = Chem.GetPeriodicTable()
            number = numbers[atom]
            name = table.GetElementName(number).lower() if number in range(1, 119) else "no element"
            raise UnsupportedSystemError(
                f"atom {indices[atom] + 1} is {name}, which {self.card['name']} does not cover. "
                f"It covers {' '.join(map(table.GetElementSymbol, elements))}."
            )

    def _finish(self, members: NDArray[Any], forces: NDArray[Any]) -> Evaluation:
        if np.isnan(forces).any():
            conformer = np.argwhere(np.isnan(forces))[0, 0]
            raise ValueError(f"Two atoms of conformer {conformer + 1} coincide.")
        members = members * KCAL_PER_HARTREE
        calibration = self.card.get("calibration", {"spread_scale": 1.0, "floor_kcal_mol": 0.0})
        uncertainty = np.hypot(
            calibration["spread_scale"] * members.std(1),
            calibration["floor_kcal_mol"] * forces.shape[1] ** 0.5,
        )
        forces = forces.astype(np.float64) * KCAL_PER_HARTREE
        return Evaluation(members.mean(1), forces, members, uncertainty)


def _check_system(numbers: ArrayLike, coordinates: ArrayLike) -> System:
    elements, positions = np.asarray(numbers), np.array(coordinates, dtype=np.float64, ndmin=3)
    if elements.ndim != 1 or positions.shape[1:] != (len(elements), 3) or not positions.size:
        raise ValueError(
            "Expected numbers of shape (n_atoms,) and coordinates of shape (n_conformers, "
            f"n_atoms, 3), but got {elements.shape} and {positions.shape}."
        )
    if len(elements) > MAX_ATOMS:
        raise ValueError(f"{len(elements):,} atoms are over the limit of {MAX_ATOMS:,}.")
    if not np.isfinite(positions).all():
        conformer, atom, _ = np.argwhere(~np.isfinite(positions))[0]
        raise ValueError(f"Atom {atom + 1} of conformer {conformer + 1} has no finite position.")
    return elements, positions


def _tile(
    positions: NDArray[Any], box: ArrayLike, width: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Repeats a periodic cell until its opposite faces are over a width apart."""
    vectors = np.array(box, dtype=np.float64)
    if vectors.shape != (3, 3) or not abs(np.linalg.det(vectors)) > 1:
        raise ValueError("A box is three vectors in Å, of shape (3, 3), that enclose a volume.")
    repeats = (1.0001 * width * np.linalg.norm(np.linalg.inv(vectors), axis=0)).astype(int) + 1
    if repeats.prod() * positions.shape[1] > MAX_ATOMS:
        raise ValueError("The box is far too small for these atoms. Give it in Å.")
    shifts = np.array(list(np.ndindex(*repeats))) @ vectors
    tiled = positions[:, None] + shifts[:, None]
    return tiled.reshape(len(positions), -1, 3), vectors * repeats[:, None]


def load(model: str | os.PathLike[str] = "ani8", device: str | None = None) -> Model:
    """Loads a shipped model by name, or a folder in our format or in NeuroChem's.

    Args:
        model: The name or path.
        device: A torch device; CUDA if there is one, by default.
    """
    folder, chosen = locate(model), choose_device(device)
    try:
        if (folder / CARD).exists():
            return Model(*read_weights(folder), chosen)
        return Model(read_neurochem(folder), {"name": folder.name}, chosen)
    except (OSError, ValueError, KeyError, IndexError, RuntimeError, SafetensorError) as error:
        raise ValueError(f"{folder} is not a readable ANI model: {error}") from error

"""Labelled conformers, and the batches that training reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openff_ani.geometry import guess_bonds
from openff_ani.neighbours import Pairs, find_pairs


@dataclass(frozen=True)
class Sample:
    """Labelled conformers of one molecule.

    Attributes:
        inchikey: The molecule's identity.
        numbers: ``(n_atoms,)`` atomic numbers.
        coordinates: ``(n_conformers, n_atoms, 3)`` in Å.
        energies: ``(n_conformers,)`` in kcal/mol.
        forces: ``(n_conformers, n_atoms, 3)`` in kcal/mol/Å.
    """

    inchikey: str
    numbers: NDArray[np.int8]
    coordinates: NDArray[np.float32]
    energies: NDArray[np.float64]
    forces: NDArray[np.float32]

    @cached_property
    def rotors(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The ``(n_rotors, 2)`` acyclic bonds, and ``(n_rotors, n_atoms)`` their smaller sides."""
        calmest = np.abs(self.forces).max(axis=(1, 2)).argmin()
        bonds = guess_bonds(self.numbers, self.coordinates[calmest])
        n = len(self.numbers)
        incidence = np.eye(n)[bonds[:, 0]] - np.eye(n)[bonds[:, 1]]
        # Drive a unit current through each bond of a network of unit resistors. Unless a ring
        # offers another path, the voltage falls by one, and is level on either side.
        voltages = np.linalg.solve(incidence.T @ incidence + 1e-9 * np.eye(n), incidence.T).T
        sides = voltages > 0
        sides ^= sides.sum(1, keepdims=True) > n / 2
        is_rotor = ((voltages * incidence).sum(1) > 0.999) & (sides.sum(1) > 1)
        return bonds[is_rotor], sides[is_rotor]


def pack(samples: Sequence[Sample]) -> dict[str, NDArray[Any]]:
    """Flattens samples into a few arrays, for storage."""
    return {
        "inchikeys": np.array([s.inchikey for s in samples], dtype=bytes),
        "shapes": np.array([s.coordinates.shape[:2] for s in samples], dtype=np.int64),
        **{
            name: np.concatenate([getattr(s, name).ravel() for s in samples] or [[]])
            for name in ("numbers", "coordinates", "energies", "forces")
        },
    }


def unpack(arrays: Mapping[str, NDArray[Any]]) -> Iterator[Sample]:
    """Undoes `pack`."""
    atom = conformer = value = 0
    for key, (n_conformers, n_atoms) in zip(arrays["inchikeys"], arrays["shapes"], strict=True):
        values = slice(value, value + n_conformers * n_atoms * 3)
        yield Sample(
            key.decode(),
            arrays["numbers"][atom : atom + n_atoms],
            arrays["coordinates"][values].reshape(n_conformers, n_atoms, 3),
            arrays["energies"][conformer : conformer + n_conformers],
            arrays["forces"][values].reshape(n_conformers, n_atoms, 3),
        )
        atom, conformer, value = atom + n_atoms, conformer + n_conformers, values.stop


class Batch(NamedTuple):
    """Conformers of several molecules, with their atoms numbered through.

    Attributes:
        numbers: The atomic number of each atom.
        pairs: The atoms within the cutoff of each other.
        forces: The label of each atom.
        conformer_of_atom: The conformer of each atom.
        energies: The label of each conformer.
        molecule_of_conformer: The molecule of each conformer.
        lever_atoms: Each atom that each rotor moves, in each conformer.
        levers: ``(n_levers, 3)``, how far those atoms move for a radian.
        rotor_of_lever: The rotor, numbered through the conformers, that moves them.
    """

    numbers: Tensor
    pairs: Pairs
    forces: Tensor
    conformer_of_atom: Tensor
    energies: Tensor
    molecule_of_conformer: Tensor
    lever_atoms: Tensor
    levers: Tensor
    rotor_of_lever: Tensor


def collate(picks: Sequence[tuple[Sample, NDArray[np.intp]]], cutoff: float) -> Batch:
    """Makes a batch of the given conformers of some samples."""
    counts = np.array([len(chosen) for _, chosen in picks])
    sizes = np.repeat([len(sample.numbers) for sample, _ in picks], counts)
    coordinates = np.concatenate([s.coordinates[chosen].reshape(-1, 3) for s, chosen in picks])
    first_atoms = sizes.cumsum() - sizes

    # NaN padding is within no cutoff, so that one search serves molecules of all sizes.
    is_atom = np.arange(sizes.max()) < sizes[:, None]
    padded = np.full((*is_atom.shape, 3), np.nan, dtype=np.float32)
    padded[is_atom] = coordinates
    first, second, vectors = find_pairs(torch.from_numpy(padded), cutoff)
    index = torch.from_numpy(is_atom.cumsum() - 1)

    axes, atoms, rotors, n_rotors = [], [], [], 0
    for (sample, _), starts in zip(picks, np.split(first_atoms, counts.cumsum()[:-1]), strict=True):
        bonds, sides = sample.rotors
        rotor, atom = sides.nonzero()
        axes.append((starts[:, None, None] + bonds[rotor]).reshape(-1, 2))
        atoms.append((starts[:, None] + atom).ravel())
        rotors.append((n_rotors + len(bonds) * np.arange(len(starts))[:, None] + rotor).ravel())
        n_rotors += len(bonds) * len(starts)
    lever_atoms = np.concatenate(atoms)
    origins, tips = coordinates[np.concatenate(axes).T]
    directions = (tips - origins) / np.linalg.norm(tips - origins, axis=1, keepdims=True)

    return Batch(
        torch.from_numpy(np.concatenate([np.tile(s.numbers, len(c)) for s, c in picks])).long(),
        Pairs(index[first], index[second], vectors),
        torch.from_numpy(np.concatenate([s.forces[chosen].reshape(-1, 3) for s, chosen in picks])),
        torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)),
        torch.from_numpy(np.concatenate([s.energies[chosen] for s, chosen in picks])),
        torch.from_numpy(np.repeat(np.arange(len(picks)), counts)),
        torch.from_numpy(lever_atoms),
        torch.from_numpy(np.cross(directions, coordinates[lever_atoms] - origins)),
        torch.from_numpy(np.concatenate(rotors)),
    )

"""A whole training set on the device, padded so that a batch is a few lookups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from rdkit import Chem
from torch import Tensor

from openff_ani.geometry import BONDED_BELOW
from openff_ani.training.dataset import Sample, pack

_MOST_ROTORS = 12
_MOLECULES_PER_PASS = 4096


class Batch(NamedTuple):
    """``k`` conformers of each of ``m`` molecules, padded with zeros to ``a`` atoms.

    Attributes:
        numbers: ``(m, a)`` atomic numbers.
        coordinates: ``(m, k, a, 3)`` in Å.
        energies: ``(m, k)`` in kcal/mol.
        forces: ``(m, k, a, 3)`` in kcal/mol/Å.
        axes: ``(m, n_rotors, 2)`` atoms of acyclic bonds.
        sides: ``(m, n_rotors, a)``, 1 for the atoms that each turns; all 0 where rotors are few.
    """

    numbers: Tensor
    coordinates: Tensor
    energies: Tensor
    forces: Tensor
    axes: Tensor
    sides: Tensor

    def torques(self, forces: Tensor) -> Tensor:
        """Returns the ``(m, k, n_rotors)`` torques of some forces about the rotors."""
        x = self.coordinates
        tips, origins = (
            x.take_along_dim(atoms[:, None, :, None], 2) for atoms in self.axes.unbind(2)
        )
        sums = self.sides[:, None] @ torch.cat([forces, x.cross(forces, 3)], 3)
        moments = sums[..., 3:] - origins.cross(sums[..., :3], 3)
        return (moments * torch.nn.functional.normalize(tips - origins, dim=3)).sum(3)


class Table:
    """Labelled samples."""

    def __init__(self, samples: Sequence[Sample], device: torch.device) -> None:
        arrays = pack(samples)
        counts, sizes = arrays["shapes"].T
        self.n_conformers = int(counts.sum())
        self._counts, self._first = counts, counts.cumsum() - counts
        self._owners = np.repeat(np.arange(len(samples)), counts)

        is_atom = torch.as_tensor(np.arange(sizes.max()) < sizes[:, None], device=device)
        self.numbers = is_atom.long()
        self.numbers[is_atom] = torch.as_tensor(arrays["numbers"], device=device).long()
        filled = is_atom[torch.as_tensor(self._owners, device=device)]
        self._coordinates, self._forces = torch.zeros(2, *filled.shape, 3, device=device)
        for padded, name in ((self._coordinates, "coordinates"), (self._forces, "forces")):
            padded[filled] = torch.as_tensor(arrays[name], device=device).float().view(-1, 3)
        self._energies = torch.as_tensor(arrays["energies"], device=device)

        lowest = self._first + [sample.energies.argmin() for sample in samples]
        calm = self._coordinates[torch.as_tensor(lowest, device=device)]
        parts = map(find_rotors, *(t.split(_MOLECULES_PER_PASS) for t in (self.numbers, calm)))
        self._axes, self._sides = (torch.cat(pieces) for pieces in zip(*parts, strict=True))

    def draw(self, n_molecules: int, n_conformers: int, rng: np.random.Generator) -> Batch:
        """Draws conformers at random, each with the next few of its molecule."""
        leaders = rng.integers(self.n_conformers, size=(n_molecules, 1))
        owners = self._owners[leaders]
        first, counts = self._first[owners], self._counts[owners]
        rows = first + (leaders - first + np.arange(n_conformers)) % counts
        indices = torch.as_tensor(np.hstack([owners, rows]), device=self.numbers.device)
        molecules, conformers = indices[:, 0], indices[:, 1:]
        return Batch(
            self.numbers[molecules],
            self._coordinates[conformers],
            self._energies[conformers],
            self._forces[conformers],
            self._axes[molecules],
            self._sides[molecules].float(),
        )


def find_rotors(numbers: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the ``axes`` and ``sides`` of a `Batch`, from one padded conformer of each."""
    table = Chem.GetPeriodicTable()
    known = [-9.0, *(table.GetRcovalent(z) for z in range(1, int(numbers.max()) + 1))]
    radii = torch.tensor(known, device=numbers.device)[numbers]
    lengths = (coordinates[:, :, None] - coordinates[:, None]).norm(dim=3)
    bonded = (lengths < BONDED_BELOW * (radii[:, :, None] + radii[:, None])) & (lengths > 0)
    # Drive a unit current through each bond of a network of unit resistors. Unless a ring
    # offers another path, the voltage falls by one, and is level on either side.
    degrees = bonded.sum(2).double()
    green = torch.linalg.inv(torch.diag_embed(degrees + 1e-7) - bonded.double())
    own = green.diagonal(dim1=1, dim2=2)
    is_inner = (degrees[:, :, None] > 1) & (degrees[:, None] > 1)
    is_rotor = (bonded & is_inner & (own[:, :, None] + own[:, None] - 2 * green > 0.99)).triu()
    found, pairs = is_rotor.flatten(1).float().sort(dim=1, descending=True, stable=True)
    found, pairs, n = found[:, :_MOST_ROTORS], pairs[:, :_MOST_ROTORS], numbers.shape[1]
    axes = torch.stack([pairs // n, pairs % n], 2)
    first, second = (green.take_along_dim(atoms[:, :, None], 1) for atoms in axes.unbind(2))
    # The side that is further from zero volts is the smaller one.
    voltages = (first - second).abs()
    return axes, (voltages > voltages.amax(2, True) - 0.005) & (found[:, :, None] > 0)

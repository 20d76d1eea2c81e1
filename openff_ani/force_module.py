"""The TorchScript module inside our OpenMM forces."""

from typing import Any, Optional

import torch
from torch import Tensor

from openff_ani.aev import Featurisation
from openff_ani.ensemble import Network, evaluate_atoms
from openff_ani.model import Model
from openff_ani.neighbours import find_pairs
from openff_ani.units import ANGSTROM_PER_NM, KCAL_PER_HARTREE, KJ_PER_KCAL


class _Layer(torch.nn.Module):
    """Holds tensors as buffers, which OpenMM moves to its device."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)


class ForceModule(torch.nn.Module):
    """Maps positions in nm to an energy in kJ/mol and forces in kJ/mol/nm."""

    settings: Featurisation
    atoms: Tensor
    species: Tensor

    def __init__(self, model: Model, atoms: list[int], numbers: list[int]) -> None:
        super().__init__()
        networks, species, self.self_energy = model.bind(numbers, atoms)
        self.settings = model.ensemble.featurisation
        self.depth = len(networks[0].weights)
        self.layers: Any = torch.nn.ModuleList(
            _Layer(*(tensor.cpu() for tensor in tensors))
            for network in networks
            for tensors in zip(*network, strict=True)
        )
        self.register_buffer("atoms", torch.tensor(atoms))
        self.register_buffer("species", species.cpu())
        self.length_scale, self.energy_scale = ANGSTROM_PER_NM, KCAL_PER_HARTREE * KJ_PER_KCAL

    def forward(self, positions: Tensor, box: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
        """Returns the energy, and the forces on all atoms of the system."""
        weights = [layer.weight for layer in self.layers]
        biases = [layer.bias for layer in self.layers]
        networks = [
            Network(weights[k : k + self.depth], biases[k : k + self.depth])
            for k in range(0, len(weights), self.depth)
        ]
        coordinates = positions.detach()[self.atoms][None] * self.length_scale
        if box is not None:
            box = box.to(coordinates.dtype) * self.length_scale
        pairs = find_pairs(coordinates, self.settings.radial_cutoff, box)
        energies, forces = evaluate_atoms(self.settings, networks, self.species, pairs)
        energy = (energies.double().mean(0).sum() + self.self_energy) * self.energy_scale
        forces = forces.to(positions.dtype) * (self.energy_scale * self.length_scale)
        return energy, torch.zeros_like(positions).index_copy_(0, self.atoms, forces)

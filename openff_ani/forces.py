"""ANI ensembles as OpenMM forces."""

import os
from collections.abc import Iterable
from typing import Any, Optional

import openmm
import openmm.app
import openmmtorch
import torch
from torch import Tensor

from openff_ani.aev import Featurisation
from openff_ani.ensemble import Network, evaluate_atoms
from openff_ani.errors import UnsupportedSystemError
from openff_ani.model import Model, load
from openff_ani.neighbours import find_pairs
from openff_ani.units import ANGSTROM_PER_NM, KCAL_PER_HARTREE, KJ_PER_KCAL


def create_force(
    topology: Any,
    model: Model | str | os.PathLike[str] = "ani8",
    atoms: Iterable[int] | None = None,
) -> openmmtorch.TorchForce:
    """Makes a force that gives the model's whole energy for some atoms.

    Args:
        topology: An OpenMM or OpenFF topology. The force is periodic if it has box vectors.
        model: A model, or what `load` takes.
        atoms: The 0-based indices of whole neutral molecules; all atoms by default.

    Raises:
        UnsupportedSystemError: For ions, radicals, cut bonds and elements that the model lacks.
    """
    model = model if isinstance(model, Model) else load(model)
    converted = _as_openmm(topology)
    everything = list(converted.atoms())
    chosen = list(range(len(everything))) if atoms is None else sorted(int(i) for i in atoms)
    if (
        not chosen
        or len(set(chosen)) < len(chosen)
        or chosen[0] < 0
        or chosen[-1] >= len(everything)
    ):
        raise ValueError(f"atoms must be one or more different indices below {len(everything)}.")
    elements = [everything[i].element for i in chosen]
    numbers = [element.atomic_number if element else 0 for element in elements]
    module = _Force(model, chosen, numbers)
    _check_whole_and_neutral(topology, converted, chosen, numbers)

    force = openmmtorch.TorchForce(torch.jit.script(module))
    force.setOutputsForces(True)
    force.setUsesPeriodicBoundaryConditions(converted.getPeriodicBoxVectors() is not None)
    return force


def create_system(topology: Any, model: Model | str | os.PathLike[str] = "ani8") -> openmm.System:
    """Makes an unconstrained system whose whole energy is the model's. See `create_force`."""
    system = openmm.System()
    system.addForce(create_force(topology, model))
    system.addForce(openmm.CMMotionRemover())
    converted = _as_openmm(topology)
    for atom in converted.atoms():
        system.addParticle(atom.element.mass)
    if converted.getPeriodicBoxVectors() is not None:
        system.setDefaultPeriodicBoxVectors(*converted.getPeriodicBoxVectors())
    return system


def _as_openmm(topology: Any) -> openmm.app.Topology:
    if isinstance(topology, openmm.app.Topology):
        return topology
    if not hasattr(topology, "to_openmm"):
        raise TypeError(f"Expected an OpenMM or OpenFF Topology, not {type(topology).__name__}.")
    return topology.to_openmm()


def _check_whole_and_neutral(
    topology: Any, converted: openmm.app.Topology, chosen: list[int], numbers: list[int]
) -> None:
    inside = set(chosen)
    for first, second in converted.bonds():
        if (first.index in inside) != (second.index in inside):
            raise UnsupportedSystemError(
                f"atoms cuts the bond between indices {first.index} and {second.index}. "
                "Choose whole molecules."
            )
    start = 0
    for molecule in getattr(topology, "molecules", ()):
        if start in inside and (charge := round(molecule.total_charge.m)):
            raise UnsupportedSystemError(
                f"{molecule.name or molecule.hill_formula} has a net charge of {charge:+d}, and "
                "ANI models know only neutral molecules."
            )
        start += molecule.n_atoms
    # An OpenMM topology need not hold formal charges, but parity gives most ions away.
    if sum(numbers) % 2:
        raise UnsupportedSystemError(
            "as neutral atoms these have an odd number of electrons, so they are an ion or a "
            "radical, or lack hydrogens. ANI models know only neutral, closed-shell molecules."
        )


class _Layer(torch.nn.Module):
    """Holds tensors as buffers, which OpenMM moves to its device."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)


class _Force(torch.nn.Module):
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
            _Layer(*tensors) for network in networks for tensors in zip(*network, strict=True)
        )
        self.register_buffer("atoms", torch.tensor(atoms))
        self.register_buffer("species", species)
        self.length_scale, self.energy_scale = ANGSTROM_PER_NM, KCAL_PER_HARTREE * KJ_PER_KCAL

    def forward(self, positions: Tensor, box: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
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

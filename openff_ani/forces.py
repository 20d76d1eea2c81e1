"""ANI ensembles as OpenMM forces."""

import os
from collections.abc import Iterable
from typing import Any

import openmm
import openmm.app
import openmmtorch
import torch

from openff_ani.force_module import ForceModule
from openff_ani.model import Model, load
from openff_ani.neutrality import check_whole_and_neutral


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
    model = model if isinstance(model, Model) else load(model, "cpu")
    converted = as_openmm(topology)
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
    module = ForceModule(model, chosen, numbers)
    check_whole_and_neutral(topology, converted, chosen)

    force = openmmtorch.TorchForce(torch.jit.script(module))
    force.setOutputsForces(True)
    force.setUsesPeriodicBoundaryConditions(converted.getPeriodicBoxVectors() is not None)
    return force


def create_system(topology: Any, model: Model | str | os.PathLike[str] = "ani8") -> openmm.System:
    """Makes an unconstrained system whose whole energy is the model's. See `create_force`."""
    system = openmm.System()
    system.addForce(create_force(topology, model))
    system.addForce(openmm.CMMotionRemover())
    converted = as_openmm(topology)
    for atom in converted.atoms():
        system.addParticle(atom.element.mass)
    if converted.getPeriodicBoxVectors() is not None:
        system.setDefaultPeriodicBoxVectors(*converted.getPeriodicBoxVectors())
    return system


def as_openmm(topology: Any) -> openmm.app.Topology:
    """Converts an OpenFF topology, and passes on an OpenMM one."""
    if isinstance(topology, openmm.app.Topology):
        return topology
    if not hasattr(topology, "to_openmm"):
        raise TypeError(f"Expected an OpenMM or OpenFF Topology, not {type(topology).__name__}.")
    return topology.to_openmm()

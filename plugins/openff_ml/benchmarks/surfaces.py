"""The gas-phase energy of a molecule under any SMIRNOFF force field, with no constraints."""

import copy
import functools

import numpy as np
import openmm
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ani.minimise import Surface
from openff_ani.units import ANGSTROM_PER_NM, KJ_PER_KCAL
from openff_ml import mm
from openff_ml.errors import InputError
from openff_ml.forcefields import cover, parse_force_field
from openff_ml.readers import mapped_smiles
from openff_ml.simulation.systems import BuildSystem, load_system


def make_surface(text: str, method: str, molecule: Chem.Mol) -> Surface:
    """Uses our own energy if it covers the force field's XML, as that builds far sooner."""
    force_field = parse_force_field(text)
    labels, charges = cover(force_field, molecule, method)
    if charges is not None and _is_supported(text):
        return mm.build_system(force_field, molecule, labels, charges).evaluate
    built = BuildSystem(_unconstrained(text), ((mapped_smiles(molecule), 1),), None).run()
    if "error" in built:
        raise InputError(built["error"])
    return openmm_surface(load_system(built["system"]))


def openmm_surface(system: openmm.System) -> Surface:
    """Wraps a system, whose virtual sites follow its atoms."""
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(1.0), platform)
    positions = np.zeros((system.getNumParticles(), 3))

    def evaluate(coordinates: Floats) -> tuple[Floats, Floats]:
        energies, forces = np.empty(len(coordinates)), np.empty(coordinates.shape)
        for k, x in enumerate(coordinates):
            positions[: len(x)] = x / ANGSTROM_PER_NM
            context.setPositions(positions)
            context.computeVirtualSites()
            state = context.getState(getEnergy=True, getForces=True)
            energies[k] = state.getPotentialEnergy()._value
            forces[k] = state.getForces(asNumpy=True)._value[: len(x)]
        return energies / KJ_PER_KCAL, forces / (KJ_PER_KCAL * ANGSTROM_PER_NM)

    return evaluate


@functools.lru_cache(maxsize=4)
def _is_supported(text: str) -> bool:
    try:
        mm.check_supported(parse_force_field(text), "")
    except InputError:
        return False
    return True


@functools.lru_cache(maxsize=4)
def _unconstrained(text: str) -> str:
    force_field = copy.deepcopy(parse_force_field(text))
    if "Constraints" in force_field.registered_parameter_handlers:
        force_field.deregister_parameter_handler("Constraints")
    return str(force_field.to_string())

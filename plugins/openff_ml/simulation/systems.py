"""Turns a SMIRNOFF force field and some molecules into an OpenMM system that is cheap to sample."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import openmm

from openff_ani.geometry import Floats
from openff_ml import __version__
from openff_ml.errors import InputError
from openff_ml.readers import from_smiles
from openff_ml.storage import Arrays

SWITCH_WIDTH = 0.1  # nm
_EWALD_TOLERANCE = 1e-3

# Masses have no effect on equilibrium averages, so they are chosen for the most motion in a step.
_RIGID_WATER_MASSES = (4.0, 1.3)  # Da; it turns as fast as real water, and flows faster
_LIGHTEST_HYDROGEN, _LIGHTEST_OTHER = 3.5, 12.0
_FASTEST_STRETCH = 350.0  # rad/ps, which a 4 fs step follows stably

# How to count, read, write and add the terms of each valence force. The last value is k.
VALENCE = {
    openmm.HarmonicBondForce: "Bond",
    openmm.HarmonicAngleForce: "Angle",
    openmm.PeriodicTorsionForce: "Torsion",
}


@dataclass(frozen=True)
class BuildSystem:
    """Parameterises molecules, with the masses that `tune_masses` gives.

    Attributes:
        force_field: A SMIRNOFF force field as XML.
        components: The SMILES and the count of each kind of molecule, in order.
        edge: That of a cubic box, or None for the gas phase.
    """

    force_field: str
    components: tuple[tuple[str, int], ...]
    edge: float | None
    version: str = __version__

    def run(self) -> Arrays:
        """Returns the ``system`` as the bytes of its XML, or an ``error``."""
        from openff.toolkit import Molecule, Quantity, Topology

        from openff_ml.forcefields import parse_force_field

        molecules = []
        try:
            for smiles, count in self.components:
                molecule = Molecule.from_rdkit(from_smiles(smiles), allow_undefined_stereo=True)
                molecule.name = smiles
                molecules += [molecule] * count
            topology = Topology.from_molecules(molecules)
            if self.edge:
                topology.box_vectors = Quantity(self.edge * np.eye(3), "nanometer")
            system = _check(parse_force_field(self.force_field).create_openmm_system(topology))
        except Exception as error:  # the toolkit's and Interchange's errors share no base
            return {"error": np.array(textwrap.shorten(str(error), 500))}
        tune_masses(system)
        return {"system": np.array(openmm.XmlSerializer.serialize(system).encode())}


def _check(system: openmm.System) -> openmm.System:
    for index in reversed(range(system.getNumForces())):
        force = system.getForce(index)
        if isinstance(force, openmm.CMMotionRemover):
            system.removeForce(index)
        elif not isinstance(force, (*VALENCE, openmm.NonbondedForce)):
            raise InputError(
                f"the force field needs a {type(force).__name__}, which is not supported."
            )
    force = find_force(system, openmm.NonbondedForce)
    if force.getNonbondedMethod() not in (force.PME, force.NoCutoff):
        raise InputError("the force field must use PME electrostatics and a vdW cutoff.")
    return system


def load_system(xml: Any) -> openmm.System:
    """Reads the result of `BuildSystem`."""
    return openmm.XmlSerializer.deserialize(xml.item().decode())


def find_force(system: openmm.System, kind: type) -> Any:
    """Returns a system's force of a kind, after adding an empty one if it has none."""
    for force in system.getForces():
        if isinstance(force, kind):
            return force
    return system.getForce(system.addForce(kind()))


def only_torsions(system: openmm.System) -> openmm.System:
    """Removes a system's other forces, and returns it."""
    for index in reversed(range(system.getNumForces())):
        if not isinstance(system.getForce(index), openmm.PeriodicTorsionForce):
            system.removeForce(index)
    return system


def read_terms(force: Any, kind: str) -> Iterator[list[Any]]:
    """Yields the atoms and values, without units, of each ``Bond``, ``Particle`` and so on."""
    for index in range(getattr(force, f"getNum{kind}s")()):
        values = getattr(force, f"get{kind}Parameters")(index)
        yield [getattr(value, "_value", value) for value in values]


def particle_table(system: openmm.System) -> Floats:
    """Returns each particle's charge, σ and ε."""
    return np.array(list(read_terms(find_force(system, openmm.NonbondedForce), "Particle")))


def tune_masses(system: openmm.System) -> None:
    """Makes rigid water light, and other atoms just heavy enough for their stiffest motion."""
    stiffness = np.zeros(system.getNumParticles())
    for i, j, _, k in read_terms(find_force(system, openmm.HarmonicBondForce), "Bond"):
        stiffness[[i, j]] += k
    pairs = [tuple(pair) for *pair, _ in _constraints(system)]
    n_constraints = Counter(itertools.chain(*pairs))
    masses = [system.getParticleMass(i)._value for i in range(len(stiffness))]
    # Only a rigid triangle constrains a hydrogen twice.
    rigid = {i for p in pairs if any(masses[h] < 2 and n_constraints[h] > 1 for h in p) for i in p}
    for i, mass in enumerate(masses):
        if i in rigid and not stiffness[i]:
            system.setParticleMass(i, _RIGID_WATER_MASSES[mass < 2])
        elif mass:  # virtual sites have none
            least = _LIGHTEST_HYDROGEN if mass < 2 else _LIGHTEST_OTHER
            system.setParticleMass(i, max(least, 2 * stiffness[i] / _FASTEST_STRETCH**2))


def _constraints(system: openmm.System) -> list[Any]:
    return [system.getConstraintParameters(k) for k in range(system.getNumConstraints())]


def constraint_lengths(system: openmm.System) -> dict[tuple[int, int], float]:
    """Returns the length of each constraint by its atoms, in the system's order."""
    return {(i, j): length._value for i, j, length in _constraints(system)}


def shorten_cutoff(system: openmm.System, cutoff: float) -> None:
    """Sets the cutoff of a periodic system, beyond which PME and the dispersion correction act."""
    force = find_force(system, openmm.NonbondedForce)
    force.setEwaldErrorTolerance(_EWALD_TOLERANCE)
    if abs(cutoff - force.getCutoffDistance()._value) > 1e-6:
        force.setCutoffDistance(cutoff)
        force.setUseSwitchingFunction(True)
        force.setSwitchingDistance(cutoff - SWITCH_WIDTH)


def first_molecule(system: openmm.System, n_atoms: int) -> list[int]:
    """Returns the first atoms and their virtual sites, which come after all molecules' atoms."""
    sites = filter(system.isVirtualSite, range(n_atoms, system.getNumParticles()))
    return [
        *range(n_atoms),
        *(i for i in sites if system.getVirtualSite(i).getParticle(0) < n_atoms),
    ]


def isolate(system: openmm.System, particles: Sequence[int]) -> None:
    """Makes every pair within a molecule an exception, so that it acts as it would in the gas."""
    force, table = find_force(system, openmm.NonbondedForce), particle_table(system)
    known = {frozenset(term[:2]) for term in read_terms(force, "Exception")}
    for i, j in itertools.combinations(particles, 2):
        if frozenset((i, j)) not in known:
            charges, sigmas, epsilons = table[[i, j]].T
            force.addException(i, j, charges.prod(), sigmas.mean(), np.sqrt(epsilons.prod()))

"""The path from a solute that ignores its solvent to one that feels all of it.

The solute's own terms never change, so the first state is the gas phase and needs no second leg.
Soft-core van der Waals terms come on first, and then the charges.
"""

import numpy as np
import openmm
from rdkit import Chem
from scipy.spatial.transform import Rotation

from openff_ani.geometry import Floats
from openff_ml.hydration.dispersion import Dispersion
from openff_ml.simulation.engine import Conditions, Frame, Simulation
from openff_ml.simulation.switching import Switch
from openff_ml.simulation.systems import (
    find_force,
    first_molecule,
    isolate,
    particle_table,
    read_terms,
    shorten_cutoff,
)

_SOFT_CORE = (
    "coupling * 4 * root1 * root2 * x * (x - 1);"
    "x = 1 / (0.5 * (1 - coupling) + (r / (half1 + half2))^6)"
)
# Couplings whose states add about equally to the variance. The cavity opens, slowly, near 0.3.
_SPACING = (0.0, 0.15, 0.22, 0.28, 0.34, 0.41, 0.5, 0.63, 0.8, 1.0)
_COULOMB_GROUP, _VDW_GROUP = 1, 2
_CLASH = 2000.0  # kJ/mol; a frame that overlaps by this much has no weight in a charged state
_FREE_TURNS = 12


class Decoupling:
    """A `Ladder` whose states are values of two parameters of one system.

    Attributes:
        path: The ``(n_states, 2)`` coupling of the van der Waals terms and of the charges.
    """

    def __init__(
        self,
        system: openmm.System,
        solute: Chem.Mol,
        conditions: Conditions,
        rng: np.random.Generator,
    ) -> None:
        particles = first_molecule(system, solute.GetNumAtoms())
        self.path = choose_path(solute, particle_table(system)[particles, 0])
        self.n_states, self._n_atoms, self._rng = len(self.path), solute.GetNumAtoms(), rng
        true = Switch.of(system)
        shorten_cutoff(system, conditions.cutoff)
        self._dispersion = Dispersion(system, particles, true)
        _make_alchemical(system, particles)
        self._simulation = Simulation(system, conditions, rng)
        self.simulations = [self._simulation]

    def couple(self, place: float) -> Simulation:
        """Returns the simulation, set to a state or to a point between two."""
        for name, column in zip(("coupling", "charging"), self.path.T, strict=True):
            value = np.interp(place, np.arange(self.n_states), column)
            self._simulation.context.setParameter(name, float(value))
        return self._simulation

    def enter(self, state: int, frame: Frame) -> tuple[Simulation, Frame]:
        """See `Ladder`. Where the solute feels nothing, it may as well start somewhere new."""
        if state == 0:
            x, v, n = frame.positions.copy(), frame.velocities.copy(), self._n_atoms
            rotation = Rotation.random(None, self._rng)
            x[:n] = rotation.apply(x[:n] - x[0]) + frame.edge * self._rng.random(3)
            v[:n] = rotation.apply(v[:n])
            frame = Frame(x, v, frame.edge)
        return self.couple(state), frame

    def n_turns(self, state: int) -> int:
        """See `Ladder`. Turns succeed in the gas, and charges change which conformers matter."""
        return _FREE_TURNS if state == 0 else int(self.path[state, 1] > 0.5)

    def energies(self, frame: Frame) -> Floats:
        """See `Ladder`. The frame must be the simulation's present one."""
        couplings, which = np.unique(self.path[:, 0], return_inverse=True)
        energies = self._scan("coupling", couplings[1:], _VDW_GROUP)
        energies = np.append(0.0, energies)[which]
        if energies[-1] > _CLASH:
            return energies
        # With its images, the solute's Coulomb energy is exactly quadratic in its charges.
        none, half, full = self._scan("charging", np.array([0, 0.5, 1]), _COULOMB_GROUP)
        charging, curvature = self.path[:, 1], 2 * (none - 2 * half + full)
        return energies + charging * (full - none + (charging - 1) * curvature)

    def correction(self, frame: Frame) -> float:
        """See `Ladder`."""
        return self._dispersion.missing(frame)

    def _scan(self, name: str, values: Floats, group: int) -> Floats:
        energies = []
        for value in values.tolist():
            self._simulation.context.setParameter(name, value)
            energies.append(self._simulation.energy(group))
        return np.array(energies)


def choose_path(solute: Chem.Mol, charges: Floats) -> Floats:
    """Spaces the states. A larger cavity needs more, and so do stronger charges."""
    n_vdw = round(4 + 2.2 * np.sqrt(solute.GetNumHeavyAtoms()))
    n_charged = max(round(3.6 * np.linalg.norm(charges) ** 0.8), 1)
    couplings = np.interp(np.linspace(0, 1, n_vdw), np.linspace(0, 1, len(_SPACING)), _SPACING)
    chargings = np.linspace(0, 1, n_charged + 1)[1:] ** 0.85
    return np.array([*((c, 0.0) for c in couplings), *((1.0, c) for c in chargings)])


def _make_alchemical(system: openmm.System, particles: list[int]) -> None:
    isolate(system, particles)
    plain, table = find_force(system, openmm.NonbondedForce), particle_table(system)
    plain.setForceGroup(_COULOMB_GROUP)
    plain.addGlobalParameter("charging", 0.0)
    for i in particles:
        plain.setParticleParameters(i, 0.0, table[i, 1], 0.0)
        plain.addParticleParameterOffset("charging", i, table[i, 0], 0.0, 0.0)

    soft = openmm.CustomNonbondedForce(_SOFT_CORE)
    soft.setForceGroup(_VDW_GROUP)
    soft.addGlobalParameter("coupling", 0.0)
    soft.addPerParticleParameter("half")
    soft.addPerParticleParameter("root")
    for _, sigma, epsilon in table:
        soft.addParticle([sigma / 2, np.sqrt(epsilon)])
    for i, j, *_ in read_terms(plain, "Exception"):
        soft.addExclusion(i, j)
    sites = set(np.flatnonzero(table[:, 2]).tolist())
    soft.addInteractionGroup(sites.intersection(particles), sites.difference(particles))
    soft.setNonbondedMethod(soft.CutoffPeriodic)
    soft.setCutoffDistance(plain.getCutoffDistance())
    soft.setUseSwitchingFunction(plain.getUseSwitchingFunction())
    soft.setSwitchingDistance(plain.getSwitchingDistance())
    system.addForce(soft)

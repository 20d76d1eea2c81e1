"""The path between two force fields that differ a little in the solute's terms."""

import copy
from collections.abc import Sequence

import numpy as np
import openmm
from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ml.simulation.engine import Conditions, Frame, Simulation, SimulationError
from openff_ml.simulation.systems import (
    VALENCE,
    constraint_lengths,
    find_force,
    first_molecule,
    isolate,
    read_terms,
    shorten_cutoff,
)

N_ENDS = 2
_MOST_BLENDS = 8
_WIDEST_GAP = 2.5  # the spread in kT of neighbours' energy difference; they then overlap by 0.15
_GAS_TURNS = 3


class Blending:
    """A `Ladder` with a system for each state, in solution or in the gas.

    Constraints may differ in length, so a frame is fitted to each state's. The Jacobian of that is
    the same in both phases, and cancels.
    """

    def __init__(
        self,
        ends: Sequence[openmm.System],
        n_states: int,
        solute: Chem.Mol,
        conditions: Conditions,
        rng: np.random.Generator,
    ) -> None:
        particles = first_molecule(ends[0], solute.GetNumAtoms())
        _check_alike(ends, set(particles))
        self._is_gas = not ends[0].usesPeriodicBoundaryConditions()
        for system in ends:
            isolate(system, particles)
            if not self._is_gas:
                shorten_cutoff(system, conditions.cutoff)
        self.n_states = n_states
        self.simulations = [
            Simulation(blend(ends[0], ends[1], set(particles), share), conditions, rng)
            for share in np.linspace(0, 1, n_states).tolist()
        ]

    def enter(self, state: int, frame: Frame) -> tuple[Simulation, Frame]:
        """See `Ladder`."""
        simulation = self.simulations[state]
        simulation.place(frame, constrain=True)
        return simulation, frame._replace(positions=simulation.frame().positions)

    def n_turns(self, state: int) -> int:
        """See `Ladder`."""
        return _GAS_TURNS if self._is_gas else 1

    def energies(self, frame: Frame) -> Floats:
        """See `Ladder`."""
        for simulation in self.simulations:
            simulation.place(frame, constrain=True)
        return np.array([simulation.energy() for simulation in self.simulations])

    def correction(self, frame: Frame) -> float:
        """See `Ladder`. OpenMM's own dispersion correction serves for a small change."""
        return 0.0


def count_blends(reduced: Floats) -> int:
    """Returns how many states a path needs, from the ``reduced`` energies of its ends alone."""
    # In linear response, the work out and back adds up to the variance of either.
    variance = np.median(reduced[:, 0, 1]) + np.median(reduced[:, 1, 0])
    n_gaps = np.ceil(np.sqrt(np.nan_to_num(variance).clip(1)) / _WIDEST_GAP)
    return int(min(1 + n_gaps, _MOST_BLENDS))


def blend(
    first: openmm.System, second: openmm.System, solute: set[int], share: float
) -> openmm.System:
    """Mixes a share of the second system into the first: valence energies, and other parameters."""
    system = copy.deepcopy(first)
    for kind, name in VALENCE.items():
        force = find_force(system, kind)
        for index, (*values, k) in enumerate(list(read_terms(force, name))):
            if values[0] in solute:
                getattr(force, f"set{name}Parameters")(index, *values, (1 - share) * k)
        for *values, k in read_terms(find_force(second, kind), name):
            if values[0] in solute:
                getattr(force, f"add{name}")(*values, share * k)

    def mix(old: Sequence[float], new: Sequence[float]) -> list[float]:
        return [a + share * (b - a) for a, b in zip(old, new, strict=True)]

    force, other = (find_force(s, openmm.NonbondedForce) for s in (system, second))
    olds, news = (list(read_terms(f, "Particle")) for f in (force, other))
    for i in solute:
        force.setParticleParameters(i, *mix(olds[i], news[i]))
    exceptions = {frozenset(term[:2]): term[2:] for term in read_terms(other, "Exception")}
    for index, (i, j, *values) in enumerate(list(read_terms(force, "Exception"))):
        force.setExceptionParameters(index, i, j, *mix(values, exceptions[frozenset((i, j))]))
    lengths = constraint_lengths(second)
    for index, (atoms, length) in enumerate(constraint_lengths(first).items()):
        system.setConstraintParameters(index, *atoms, *mix([length], [lengths[atoms]]))
    return system


def _check_alike(ends: Sequence[openmm.System], solute: set[int]) -> None:
    def outside(system: openmm.System) -> list[list[float]]:
        force = find_force(system, openmm.NonbondedForce)
        rows = [[i, *row] for i, row in enumerate(read_terms(force, "Particle"))]
        rows += [[*atoms, length] for atoms, length in constraint_lengths(system).items()]
        for kind, name in VALENCE.items():
            rows += read_terms(find_force(system, kind), name)
        return sorted(np.round(row, 5).tolist() for row in rows if row[0] not in solute)

    def layout(system: openmm.System) -> tuple[object, ...]:
        sites = any(map(system.isVirtualSite, solute.intersection(range(system.getNumParticles()))))
        cutoff = find_force(system, openmm.NonbondedForce).getCutoffDistance()
        return sites, system.getNumParticles(), set(constraint_lengths(system)), cutoff

    remedy = "so there is no short path between them. Run it directly."
    first, second = map(layout, ends)
    if first != second or first[0]:
        raise SimulationError(
            f"the force fields differ in constraints or cutoff, or give it virtual sites, {remedy}"
        )
    if outside(ends[0]) != outside(ends[1]):
        raise SimulationError(f"the two force fields treat the solvent differently, {remedy}")

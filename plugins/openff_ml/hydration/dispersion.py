"""Restores the attraction between solute and solvent that the sampled cutoff leaves out."""

import itertools
from collections.abc import Sequence

import numpy as np
import openmm
from scipy.integrate import quad
from scipy.spatial import KDTree

from openff_ani.geometry import Floats
from openff_ml.simulation.engine import Frame
from openff_ml.simulation.systems import find_force, particle_table

_IMAGES = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


class Dispersion:
    """Sums pairs out to the force field's own cutoff, images included, and a uniform tail beyond.

    Args:
        system: The system as its force field has it.
        particles: Those of the solute.
    """

    def __init__(self, system: openmm.System, particles: Sequence[int]) -> None:
        _, sigmas, epsilons = particle_table(system).T
        self._solute = np.intersect1d(np.flatnonzero(epsilons), particles)
        self._solvent = np.setdiff1d(np.flatnonzero(epsilons), particles)
        self._sixths = np.add.outer(sigmas[self._solute], sigmas[self._solvent]) ** 6 / 2**6
        self._depths = 4 * np.sqrt(np.outer(epsilons[self._solute], epsilons[self._solvent]))
        self._true = self._sampled = _switch_of(system)

        def beyond(power: int) -> float:
            start, end = self._true
            switched = quad(lambda r: (1 - _switch(r, start, end)) * r ** (2 - power), start, end)
            return float(4 * np.pi * (switched[0] + end ** (3 - power) / (power - 3)))

        self._tail = (self._depths * self._sixths * (self._sixths * beyond(12) - beyond(6))).sum()

    def note_sampled(self, system: openmm.System) -> None:
        """Takes the cutoff of the system that is simulated."""
        self._sampled = _switch_of(system)

    def missing(self, frame: Frame) -> float:
        """Returns the true energy less the sampled one, in kJ/mol."""
        solute, solvent = (frame.positions[i] % frame.edge for i in (self._solute, self._solvent))
        images = KDTree((solvent + frame.edge * _IMAGES[:, None]).reshape(-1, 3))
        reach = max(self._true[1], self._sampled[1])
        pairs = KDTree(solute).sparse_distance_matrix(images, reach, output_type="ndarray")
        which, r = (pairs["i"], pairs["j"] % len(solvent)), pairs["v"]
        x = self._sixths[which] / r**6
        shares = _switch(r, *self._true) - _switch(r, *self._sampled)
        return float((self._depths[which] * x * (x - 1)) @ shares + self._tail / frame.edge**3)


def _switch_of(system: openmm.System) -> tuple[float, float]:
    force = find_force(system, openmm.NonbondedForce)
    end = force.getCutoffDistance()._value
    return force.getSwitchingDistance()._value if force.getUseSwitchingFunction() else end, end


def _switch(r: Floats, start: float, end: float) -> Floats:
    t = np.clip((r - start) / max(end - start, 1e-9), 0, 1)
    return 1 - t**3 * (10 - 15 * t + 6 * t**2)

"""Restores the attraction between solute and solvent that the sampled cutoff leaves out."""

from collections.abc import Sequence

import numpy as np
import openmm

from openff_ml.simulation.engine import Frame
from openff_ml.simulation.switching import Switch, close_pairs
from openff_ml.simulation.systems import particle_table


class Dispersion:
    """Sums pairs out to the force field's own cutoff, images included, and a uniform tail beyond.

    Args:
        system: The system that is simulated, before it is made alchemical.
        particles: Those of the solute.
        true: Where the force field itself ends its terms.
    """

    def __init__(self, system: openmm.System, particles: Sequence[int], true: Switch) -> None:
        _, sigmas, epsilons = particle_table(system).T
        self._solute = np.intersect1d(np.flatnonzero(epsilons), particles)
        self._solvent = np.setdiff1d(np.flatnonzero(epsilons), particles)
        self._sixths = np.add.outer(sigmas[self._solute], sigmas[self._solvent]) ** 6 / 2**6
        self._depths = 4 * np.sqrt(np.outer(epsilons[self._solute], epsilons[self._solvent]))
        self._true, self._sampled = true, Switch.of(system)
        tails = self._sixths * self._true.beyond(12) - self._true.beyond(6)
        self._tail = (self._depths * self._sixths * tails).sum()

    def missing(self, frame: Frame) -> float:
        """Returns the true energy less the sampled one, in kJ/mol."""
        solute, solvent = frame.positions[self._solute], frame.positions[self._solvent]
        i, j, r = close_pairs(solute, solvent, frame.edge, max(self._true.end, self._sampled.end))
        x, shares = self._sixths[i, j] / r**6, self._true.share(r) - self._sampled.share(r)
        return float((self._depths[i, j] * x * (x - 1)) @ shares + self._tail / frame.edge**3)

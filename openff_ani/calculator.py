"""An ASE calculator."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase.calculators.calculator import Calculator, all_changes

from openff_ani.errors import UnsupportedSystemError
from openff_ani.model import Model, load
from openff_ani.units import KCAL_PER_EV


class ANICalculator(Calculator):
    """Gives energies and forces in eV and Å. ``results["uncertainty"]`` is in eV too.

    Args:
        model: A model, or what `load` takes.
    """

    implemented_properties = ["energy", "free_energy", "forces"]  # noqa: RUF012

    def __init__(self, model: Model | str | os.PathLike[str] = "ani8") -> None:
        super().__init__()
        self._model = model if isinstance(model, Model) else load(model)

    def calculate(
        self,
        atoms: Any = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        """Evaluates neutral, closed-shell atoms that are periodic along any of their axes."""
        super().calculate(atoms, properties, system_changes)
        atoms = self.atoms
        charge = atoms.info.get("charge", atoms.get_initial_charges().sum())
        if abs(charge) > 0.5 or atoms.numbers.sum() % 2:
            raise UnsupportedSystemError(
                "these atoms have a net charge or an odd number of electrons, and ANI models know "
                "only neutral, closed-shell molecules."
            )
        box = None
        if atoms.pbc.any():
            # An open axis becomes one so long that no atom sees an image along it.
            closed = type(atoms.cell)(atoms.cell.array * atoms.pbc[:, None])
            cutoff = self._model.ensemble.featurisation.radial_cutoff
            length = np.linalg.norm(np.ptp(atoms.positions, axis=0)) + 3 * cutoff
            box = closed.complete().array * np.where(atoms.pbc, 1, length)[:, None]
            if not atoms.cell.lengths()[atoms.pbc].all():
                raise ValueError("These atoms are periodic along an axis that has no cell vector.")
        result = self._model.evaluate(atoms.numbers, atoms.positions, box)
        energy = float(result.energies[0]) / KCAL_PER_EV
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": result.forces[0] / KCAL_PER_EV,
            "uncertainty": float(result.uncertainty[0]) / KCAL_PER_EV,
        }

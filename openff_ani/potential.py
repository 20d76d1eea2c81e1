"""The interface behind which every energy model stands."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Evaluation(NamedTuple):
    """The energies and forces of some conformers of one molecule.

    Attributes:
        energies: ``(n_conformers,)`` in kcal/mol.
        forces: ``(n_conformers, n_atoms, 3)`` in kcal/mol/Å.
        member_energies: ``(n_conformers, n_members)`` in kcal/mol. A model that is not an
            ensemble has one member.
        uncertainty: ``(n_conformers,)`` in kcal/mol: the members' standard deviation, calibrated
            to the error if the model has been.
    """

    energies: NDArray[np.float64]
    forces: NDArray[np.float64]
    member_energies: NDArray[np.float64]
    uncertainty: NDArray[np.float64]

    @classmethod
    def exact(cls, energies: ArrayLike, forces: ArrayLike) -> "Evaluation":
        """Returns the result of a potential that has no measure of its own error."""
        values = np.asarray(energies, dtype=np.float64)
        return cls(values, np.asarray(forces, np.float64), values[:, None], np.zeros_like(values))


class Potential(Protocol):
    """Anything that gives energies and forces for closed-shell molecules.

    They are neutral, unless the potential has another net charge as its attribute ``charge``.
    """

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """Evaluates ``(n_conformers, n_atoms, 3)`` coordinates in Å for ``(n_atoms,)`` elements."""
        ...

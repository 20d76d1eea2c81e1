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
    """

    energies: NDArray[np.float64]
    forces: NDArray[np.float64]
    member_energies: NDArray[np.float64]

    @property
    def uncertainty(self) -> NDArray[np.float64]:
        """The standard deviation of the members' energies, ``(n_conformers,)`` in kcal/mol."""
        return self.member_energies.std(axis=1)


class Potential(Protocol):
    """Anything that gives energies and forces for a neutral, closed-shell molecule."""

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """Evaluates ``(n_conformers, n_atoms, 3)`` coordinates in Å for ``(n_atoms,)`` elements."""
        ...

"""Which valence parameters may move, how far they are expected to, and which move together."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from openff_ani.geometry import Floats
from openff_ml.refit.parameters import Parameters
from openff_ml.refit.valence_targets import Target

_WIDTHS = {"length": 0.02, "angle": np.radians(1), "ProperTorsions": 0.5, "ImproperTorsions": 1.0}
_RELATIVE_WIDTH = 0.02  # of a stiffness, which geometries say little about
_WIDEST_ANGLE = np.radians(175)


class Prior:
    """Gives each parameter a variable that is expected to be 0 ± 1.

    A new torsion type also moves with the one that it narrows, so its variables are differences.

    Attributes:
        widths: What a unit of each variable is.
        basis: The sparse derivatives of the parameters by the variables.
        is_free: Whether each variable may move.
        new_types: The number of each variable's new type, from 1, or else 0.
    """

    def __init__(
        self,
        parameters: Parameters,
        origins: Mapping[str, str],
        targets: Sequence[Target],
        scale: float,
    ) -> None:
        keys, self._start = parameters.keys, parameters.start
        self.widths = scale * np.array(
            [
                _WIDTHS.get(key.attribute) or _WIDTHS.get(key.section) or _RELATIVE_WIDTH * value
                for key, value in zip(keys, self._start, strict=True)
            ]
        ).clip(min=1e-9)
        numbers = {smirks: k for k, smirks in enumerate(origins, 1)}
        self.new_types = np.array([numbers.get(key.smirks, 0) for key in keys])
        links = []
        for row, key in enumerate(keys):
            while key in parameters.index:
                links.append((row, parameters.index[key]))
                key = key._replace(smirks=origins.get(key.smirks, ""))
        rows, columns = np.array(links).T
        self.basis = sparse.csr_array((self.widths[columns], (rows, columns)))

        is_angle = np.array([key.attribute == "angle" for key in keys])
        is_torsion = np.array([key.term is not None for key in keys])
        # A linear angle stays linear, no other may become so, and a torsion through one stays put.
        is_fixed = is_angle & (self._start > _WIDEST_ANGLE)
        is_fixed[np.concatenate([target.linear_torsions for target in targets])] = True
        self.is_free = self.basis.T @ is_fixed.astype(float) == 0
        self._lowest = np.where(is_torsion, -np.inf, -0.8 * self._start) / self.widths
        room = np.where(is_angle, np.maximum(_WIDEST_ANGLE - self._start, 0), np.inf)
        self._highest = room / self.widths

    def values(self, moves: Floats) -> Floats:
        """Returns the parameters."""
        return np.asarray(self._start + self.basis @ moves)

    def clip(self, moves: Floats) -> Floats:
        """Returns the nearest variables that give sound parameters."""
        return np.asarray(moves.clip(self._lowest, self._highest))

"""The error for molecules that a model cannot charge."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class UnsupportedMoleculeError(ValueError):
    """A molecule lies outside the model's domain. The message names the atom and the remedy.

    Attributes:
        charges: After `predict_charges`, each molecule's charges, or None if it was refused.
    """

    def __init__(self, message: str, charges: Sequence[NDArray[np.float64] | None] = ()) -> None:
        super().__init__(message)
        self.charges = list(charges)

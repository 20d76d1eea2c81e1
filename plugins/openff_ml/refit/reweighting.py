"""A liquid's density and enthalpy at other vdW parameters, with their gradients and errors."""

from typing import NamedTuple

import numpy as np
from rdkit.Chem import Descriptors
from scipy.special import softmax

from openff_ani.geometry import Floats, Indices
from openff_ml.readers import from_smiles
from openff_ml.refit.liquids import Liquid, Trajectory
from openff_ml.timeseries import variance_of_sum

_G_ML_PER_DA_NM3 = 1.66053907e-3
_KJ_MOL_PER_BAR_NM3 = 0.0602214076


class Average(NamedTuple):
    """A mean, its standard error, and its derivatives by the logarithm of each parameter."""

    value: float
    error: float
    gradient: Floats


class Averages(NamedTuple):
    """The density in g/mL, the molar enthalpy in kJ/mol, and the share of frames that count."""

    density: Average
    enthalpy: Average
    effective_share: float


class Ensemble:
    """A trajectory, which stands in for those of nearby parameters.

    Args:
        liquid: What was simulated.
        trajectory: Its frames.
        types: The row of the parameters for each of its types.
        parameters: The ``(n_types, 2)`` ε and σ with which it was run.
    """

    def __init__(
        self, liquid: Liquid, trajectory: Trajectory, types: Indices, parameters: Floats
    ) -> None:
        self._kt, self._n, self._types = liquid.conditions.kt, liquid.n_molecules, types
        self._sums = (trajectory.sums + trajectory.sums.swapaxes(2, 3)) / 2
        self._sampled = self._vdw(parameters)[0]
        mass = sum(n * Descriptors.MolWt(from_smiles(smiles)) for smiles, n in liquid.components)
        self._densities = _G_ML_PER_DA_NM3 * mass / trajectory.volumes
        work = _KJ_MOL_PER_BAR_NM3 * liquid.conditions.pressure * trajectory.volumes
        self._enthalpies = trajectory.energies + work

    def _vdw(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Returns each frame's energy, and its derivatives by the parameters' logarithms."""
        epsilon, sigma = parameters[self._types].T
        depths, sizes = 4 * np.sqrt(np.outer(epsilon, epsilon)), np.add.outer(sigma, sigma) / 2
        attraction, repulsion = (
            depths * sizes**6 * self._sums[:, 0],
            depths * sizes**12 * self._sums[:, 1],
        )
        slopes = np.zeros((len(self._sums), *parameters.shape))
        slopes[:, self._types, 0] = (repulsion - attraction).sum(2)
        slopes[:, self._types, 1] = sigma * (
            (12 * repulsion - 6 * attraction) / sizes.clip(1e-9)
        ).sum(2)
        return slopes[:, :, 0].sum(1), slopes.reshape(len(slopes), -1)

    def at(self, parameters: Floats) -> Averages:
        """Reweights the frames to other ``(n_types, 2)`` parameters."""
        energies, slopes = self._vdw(parameters)
        change = energies - self._sampled
        weights = softmax(-change / self._kt)

        def average(values: Floats, direct: Floats | float) -> Average:
            # The fluctuation formula: d<A> = <dA> - cov(A, dU) / kT.
            deviations = weights * (values - weights @ values)
            error = np.sqrt(variance_of_sum(deviations[:, None]))
            return Average(weights @ values, error, direct - deviations @ slopes / self._kt)

        return Averages(
            average(self._densities, 0.0),
            average((self._enthalpies + change) / self._n, weights @ slopes / self._n),
            float(1 / (weights @ weights) / len(weights)),
        )

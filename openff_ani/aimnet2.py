"""AIMNet2 (Anstine, Zubatyuk and Isayev; MIT licence) as a `Potential`."""

import functools
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from openff_ani.batching import System, run_in_batches
from openff_ani.devices import choose_device
from openff_ani.potential import Evaluation
from openff_ani.units import KCAL_PER_EV

_ATOMS_PER_PASS = {"cpu": 500, "cuda": 60_000}


class AIMNet2:
    """The wB97M-D3 AIMNet2 network that its makers ship in their Auto3D package.

    Args:
        charge: The net charge of the molecules that it will be given.
        device: A torch device; CUDA if there is one, by default.
    """

    def __init__(self, charge: int = 0, device: str | None = None) -> None:
        self.charge, self._device = charge, choose_device(device)
        self._network = _load_network(self._device)

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        return self.evaluate_many([(np.asarray(numbers), np.array(coordinates, ndmin=3))])[0]

    def evaluate_many(self, systems: Sequence[System]) -> list[Evaluation]:
        """Evaluates the atomic numbers and conformers of each of many molecules."""

        def run(numbers: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
            charges = torch.full([len(numbers)], float(self.charge), device=self._device)
            return self.evaluate_padded(numbers, coordinates.float(), charges)

        size = _ATOMS_PER_PASS[self._device.type]
        return [
            Evaluation.exact(*pair) for pair in run_in_batches(run, systems, size, self._device)
        ]

    def evaluate_padded(
        self, numbers: Tensor, coordinates: Tensor, charges: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the energies in kcal/mol, and forces in kcal/mol/Å, of different molecules.

        Args:
            numbers: ``(n_molecules, n_atoms)`` atomic numbers, ending in zeros where too few.
            coordinates: ``(n_molecules, n_atoms, 3)`` in Å.
            charges: ``(n_molecules,)`` net charges.
        """
        positions = coordinates.detach().requires_grad_()
        # The optimising executor would recompile for each new size of molecule.
        with torch.jit.optimized_execution(False), torch.enable_grad():
            inputs = {"coord": positions, "numbers": numbers, "charge": charges}
            energy = self._network(inputs)["energy"]
            (gradient,) = torch.autograd.grad(energy.sum(), positions)
        return energy.detach() * KCAL_PER_EV, gradient * -KCAL_PER_EV


@functools.cache
def _load_network(device: torch.device) -> Any:
    # Only the weights are needed, and importing Auto3D would need its many dependencies.
    spec = importlib.util.find_spec("Auto3D")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "AIMNet2 comes with the Auto3D package: pip install --no-deps Auto3D==2.3.1"
        )
    network = torch.jit.load(Path(spec.origin).parent / "models/aimnet2_wb97m-d3_0.jpt", device)
    for parameter in network.parameters():
        parameter.requires_grad_(False)
    return network

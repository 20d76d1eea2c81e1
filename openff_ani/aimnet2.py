"""AIMNet2 (Anstine, Zubatyuk and Isayev; MIT licence) as a `Potential`."""

import importlib.util
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from openff_ani.potential import Evaluation
from openff_ani.units import KCAL_PER_EV


class AIMNet2:
    """The wB97M-D3 AIMNet2 network that its makers ship in their Auto3D package."""

    def __init__(self) -> None:
        # Only the weights are needed, and importing Auto3D would need its many dependencies.
        spec = importlib.util.find_spec("Auto3D")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(
                "AIMNet2 comes with the Auto3D package: pip install --no-deps Auto3D==2.3.1"
            )
        path = Path(spec.origin).parent / "models" / "aimnet2_wb97m-d3_0.jpt"
        self._network = torch.jit.load(path, map_location="cpu")
        for parameter in self._network.parameters():
            parameter.requires_grad_(False)

    def evaluate(self, numbers: ArrayLike, coordinates: ArrayLike) -> Evaluation:
        """See `Potential.evaluate`."""
        positions = torch.tensor(np.asarray(coordinates), dtype=torch.float32, requires_grad=True)
        inputs = {
            "coord": positions,
            "numbers": torch.tensor(np.asarray(numbers)).long().expand(len(positions), -1),
            "charge": torch.zeros(len(positions)),
        }
        # The optimising executor would recompile for each new size of molecule.
        with torch.jit.optimized_execution(False):
            energy = self._network(inputs)["energy"]
            (gradient,) = torch.autograd.grad(energy.sum(), positions)
        energies = energy.detach().numpy() * KCAL_PER_EV
        return Evaluation(energies, gradient.double().numpy() * -KCAL_PER_EV, energies[:, None])

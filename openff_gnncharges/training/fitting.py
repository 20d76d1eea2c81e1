"""The loss that a charge network is fitted to."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openff_gnncharges.features import N_FEATURES, Features, concatenate
from openff_gnncharges.network import equilibrate, predict_parameters

_ROBUST_ABOVE = 0.01  # e; labels from one conformer have outliers that a square would chase


class Example(NamedTuple):
    """A molecule's features, its ``(n_atoms,)`` charges in e, and how often to draw it."""

    features: Features
    charges: NDArray[np.float64]
    weight: float = 1.0


@dataclass(frozen=True)
class FitSettings:
    """The size of the network and how it is trained.

    Attributes:
        n_steps: The number of batches.
        batch_size: The molecules in a batch.
        learning_rate: The peak rate.
        n_convolutions: The GraphSAGE layers.
        n_readout: The hidden dense layers after them.
        width: The features in each layer.
        locality_weight: The penalty on charge that equilibration spreads over a whole molecule.
            It teaches local balance, without which a mutation would shift a whole protein.
    """

    n_steps: int
    batch_size: int = 48
    learning_rate: float = 2e-3
    n_convolutions: int = 3
    n_readout: int = 4
    width: int = 128
    locality_weight: float = 0.25


class ChargeObjective:
    """A new network and its loss. `weights` are trained in place."""

    def __init__(self, examples: Sequence[Example], settings: FitSettings, seed: int) -> None:
        self.weights = _initial_weights(settings, seed)
        self.n_steps = settings.n_steps
        self.parameters = [weight.requires_grad_() for weight in self.weights.values()]
        # Muon, which suits only hidden layers, leaves a fifth less error than Adam in equal steps.
        shape, rate = (settings.width, settings.width), settings.learning_rate
        hidden = [p for p in self.parameters if p.shape == shape]
        others = [p for p in self.parameters if p.shape != shape]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Muon(hidden, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, rate, betas=(0.9, 0.99), fused=True),
        ]
        self._examples, self._settings, self._seed = examples, settings, seed
        self._cumulative = np.cumsum([example.weight for example in examples])

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        draws = np.random.default_rng((self._seed, step)).random(self._settings.batch_size)
        chosen = self._cumulative.searchsorted(draws * self._cumulative[-1])
        batch = [self._examples[index] for index in chosen]
        features = concatenate([example.features for example in batch])
        fragments = torch.from_numpy(features.fragments)
        mean = functools.partial(_SparseProduct.apply, features.neighbour_mean())
        charges, shared = equilibrate(
            *predict_parameters(self.weights, torch.from_numpy(features.atoms), mean),
            torch.from_numpy(features.formal_charges),
            lambda values: torch.zeros_like(values).index_add(0, fragments, values)[fragments],
        )
        labels = torch.from_numpy(np.concatenate([example.charges for example in batch]))
        misfit = ((charges - labels) ** 2 + _ROBUST_ABOVE**2).sqrt().mean() - _ROBUST_ABOVE
        return misfit + self._settings.locality_weight * shared.abs().mean()


class _SparseProduct(torch.autograd.Function):
    """Multiplies a tensor by a SciPy sparse matrix, which is faster than torch's own."""

    @staticmethod
    def forward(context: Any, matrix: Any, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ dense.detach().numpy())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradients[0].numpy())


def _initial_weights(settings: FitSettings, seed: int) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(seed)

    def matrix(n_in: int, n_out: int, gain: float) -> Tensor:
        return torch.randn(n_in, n_out, generator=generator) * (gain / n_in) ** 0.5

    weights, width = {}, settings.width
    for k in range(settings.n_convolutions):
        for name in ("self", "neighbours"):
            weights[f"sage.{k}.{name}"] = matrix(width if k else N_FEATURES, width, 1.0)
        weights[f"sage.{k}.bias"] = torch.zeros(width)
    for k in range(settings.n_readout + 1):
        n_out, gain = (width, 2.0) if k < settings.n_readout else (2, 0.05)
        weights[f"readout.{k}.weight"] = matrix(width, n_out, gain)
        weights[f"readout.{k}.bias"] = torch.zeros(n_out)
    return weights

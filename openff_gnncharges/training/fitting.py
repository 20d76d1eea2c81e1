"""The loss that a charge network is fitted to."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openff_gnncharges.features import N_FEATURES, Features, concatenate
from openff_gnncharges.network import equilibrate, predict_parameters
from openff_gnncharges.training.esp import EspFit

_ROBUST_ABOVE = 0.01  # e; labels from one conformer have outliers that a square would chase


class Example(NamedTuple):
    """One connected molecule: its ``(n_atoms,)`` charges in e, how often to draw it, any ESP.

    With NaN for charges, it teaches only the local balance of charge.
    """

    features: Features
    charges: NDArray[np.float64]
    weight: float = 1.0
    esp: EspFit | None = None


@dataclass(frozen=True)
class FitSettings:
    """The size of the network and how it is trained.

    Attributes:
        n_steps: The number of batches.
        batch_size: The molecules in a batch.
        learning_rate: The peak rate.
        n_convolutions: The GraphSAGE layers.
        width: The features in each.
        n_readout: The hidden dense layers after them.
        readout_width: The features in each of those.
        weight_decay: That of the hidden layers.
        locality_weight: The penalty on charge that equilibration spreads over a whole molecule.
            It teaches local balance, without which a mutation would shift a whole protein.
        esp_weight: What 1 kcal/mol/e of error in a potential counts for, in e of error in charges.
    """

    n_steps: int = 7000
    batch_size: int = 512
    learning_rate: float = 3e-3
    n_convolutions: int = 6
    width: int = 192
    n_readout: int = 2
    readout_width: int = 192
    weight_decay: float = 0.05
    locality_weight: float = 0.5
    esp_weight: float = 0.1

    def __post_init__(self) -> None:
        if min(self.n_steps, self.batch_size, self.n_readout) < 1 or self.n_convolutions < 2:
            raise ValueError("n_steps, batch_size and n_readout start at 1, n_convolutions at 2.")
        if min(self.width, self.readout_width) <= N_FEATURES:
            raise ValueError(f"Layers must be wider than the {N_FEATURES} inputs.")


class ChargeObjective:
    """A network and its loss. `weights` are trained in place.

    Args:
        examples: The training set, all of which is put on the device.
        settings: How to train.
        seed: The seed of the first weights and of the batches.
        device: Where to train.
        start: Weights to start from in place of random ones.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        settings: FitSettings,
        seed: int,
        device: torch.device,
        start: Mapping[str, NDArray[np.float32]] | None = None,
    ) -> None:
        self.n_steps = settings.n_steps
        self.weights = {
            name: torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)
            for name, values in (start or _initial_weights(settings, seed)).items()
        }
        self.parameters = list(self.weights.values())
        # Muon, which suits only hidden layers, leaves a fifth less error than Adam in equal steps.
        hidden = [p for p in self.parameters if p.ndim == 2 and min(p.shape) > N_FEATURES]
        others = [p for p in self.parameters if all(p is not q for q in hidden)]
        rate, decay = settings.learning_rate, settings.weight_decay
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Muon(hidden, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, rate, betas=(0.9, 0.99), fused=True),
        ]
        self._settings, self._seed, self._device = settings, seed, device
        self._cumulative = np.cumsum([example.weight for example in examples])
        self._sizes = np.array([len(example.charges) for example in examples])
        self._starts = self._sizes.cumsum() - self._sizes
        self._atoms = [_to_tensor(array, device) for array in _tabulate_atoms(examples)]
        self._esps = [_to_tensor(array, device) for array in _tabulate_esps(examples)]

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        settings = self._settings
        draws = np.random.default_rng((self._seed, step)).random(settings.batch_size)
        chosen = self._cumulative.searchsorted(draws * self._cumulative[-1])
        sizes = self._sizes[chosen]
        owners = np.repeat(np.arange(len(chosen)), sizes)
        places = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        indices = torch.from_numpy(
            np.stack([self._starts[chosen][owners] + places, owners, places])
        )
        if self._device.type == "cuda":
            indices = indices.pin_memory()  # or the copy would wait for the last step to finish
        rows, molecules, columns = indices.to(self._device, non_blocking=True)

        atoms, formal, labels, steps, shares, back = (table[rows] for table in self._atoms)
        neighbours = torch.arange(len(rows), device=self._device)[:, None] + steps
        mean = functools.partial(_NeighbourMean.apply, neighbours, shares, back)

        def molecule_sum(values: Tensor) -> Tensor:
            sums = values.new_zeros(len(chosen)).index_add(0, molecules, values)
            return sums.gather(0, molecules)

        parameters = predict_parameters(self.weights, atoms, mean)
        charges, shared = equilibrate(*parameters, formal, molecule_sum)
        errors = torch.where(labels.isnan(), 0, charges - labels.nan_to_num())
        misfit = (errors**2 + _ROBUST_ABOVE**2).sqrt().mean() - _ROBUST_ABOVE
        loss: Tensor = misfit + settings.locality_weight * shared.abs().mean()
        if self._esps:
            best, floors, metrics = (table[chosen] for table in self._esps)
            offsets = torch.zeros_like(best).index_put((molecules, columns), charges) - best
            squares = (offsets[:, :, None] * metrics * offsets[:, None]).sum((1, 2))
            loss = loss + settings.esp_weight * (floors**2 + squares).clamp(min=1e-6).sqrt().mean()
        return loss


class _NeighbourMean(torch.autograd.Function):
    """Averages over bonded atoms. Bonds run both ways, so the derivative is a gather too."""

    @staticmethod
    def forward(
        context: Any, neighbours: Tensor, shares: Tensor, back: Tensor, x: Tensor
    ) -> Tensor:
        context.gather = neighbours, back
        return _weighted_sum(x, neighbours, shares)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None, None, Tensor]:
        return None, None, None, _weighted_sum(gradients[0], *context.gather)


def _weighted_sum(values: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    table = values.detach().contiguous()
    return torch.nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)


def _to_tensor(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.as_tensor(array, device=device)
    return tensor.float() if tensor.is_floating_point() else tensor


def _tabulate_atoms(examples: Sequence[Example]) -> list[NDArray[Any]]:
    """Lists every atom's inputs and label, and its neighbours by how many rows away they are."""
    features = concatenate([example.features for example in examples])
    mean = features.neighbour_mean()
    degrees = np.diff(mean.indptr)
    used = np.arange(degrees.max()) < degrees[:, None]
    steps = np.zeros(used.shape, dtype=np.int32)
    shares, back = np.zeros((2, *used.shape), dtype=np.float32)
    steps[used] = mean.indices - np.repeat(np.arange(len(degrees)), degrees)
    shares[used], back[used] = mean.data, 1 / degrees[mean.indices]
    labels = np.concatenate([example.charges for example in examples])
    return [features.atoms, features.formal_charges, labels, steps, shares, back]


def _tabulate_esps(examples: Sequence[Example]) -> list[NDArray[Any]]:
    """Pads the fits to one size. A molecule without a potential has zeros, and so no error."""
    if all(example.esp is None for example in examples):
        return []
    n, size = len(examples), max(len(example.charges) for example in examples)
    best, floors, metrics = np.zeros((n, size)), np.zeros(n), np.zeros((n, size, size), np.float32)
    for k, (_, charges, _, esp) in enumerate(examples):
        if esp is not None:
            m = len(charges)
            # Every prediction has the label's total, so measuring from the nearest charges with
            # that total avoids a difference of large numbers in single precision.
            centre = esp.constrained(charges.sum())
            best[k, :m], floors[k] = centre, esp.rmse(centre)
            metrics[k, :m, :m] = esp.metric - esp.metric.mean()
    return [best, floors, metrics]


def _initial_weights(settings: FitSettings, seed: int) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(seed)
    weights, n_in = {}, N_FEATURES
    for k in range(settings.n_convolutions):
        for name in ("self", "neighbours"):
            spread = ((0.25 if k else 1.0) / n_in) ** 0.5
            weights[f"sage.{k}.{name}"] = rng.normal(0, spread, (n_in, settings.width))
        weights[f"sage.{k}.bias"], n_in = np.zeros(settings.width), settings.width
    for k in range(settings.n_readout + 1):
        n_out, gain = (settings.readout_width, 1.0) if k < settings.n_readout else (2, 0.02)
        weights[f"readout.{k}.weight"] = rng.normal(0, (gain / n_in) ** 0.5, (n_in, n_out))
        weights[f"readout.{k}.bias"], n_in = np.zeros(n_out), n_out
    return weights

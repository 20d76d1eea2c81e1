"""The loss that an ensemble is fitted to."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from openff_ani.aev import aev_rows
from openff_ani.ensemble import Ensemble, Network, evaluate_padded
from openff_ani.training.table import Batch, Table
from openff_ani.units import KCAL_PER_HARTREE

WEIGHTINGS = ("forces", "boltzmann", "none")

_CALM_FORCE = 30.0  # kcal/mol/Å; conformers with larger forces weigh less
_KT = 0.006 * KCAL_PER_HARTREE  # per atom, from the Schrödinger-ANI paper
_VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class FitSettings:
    """How members are trained.

    Attributes:
        n_steps: The number of batches.
        batch_molecules: The molecules in a batch.
        batch_conformers: The conformers of each.
        learning_rate: Adam's peak rate.
        input_learning_rate: That of the first layer, whose weights are ten times as large.
        force_weight: The weight of force errors; that of relative energies is 1.
        torque_weight: The weight of errors in the torque about rotors. Bond stretching dominates
            plain forces, so this is what teaches the slope of a torsion profile.
        absolute_weight: The weight of the error in a molecule's mean energy.
        member_weight: The share of the energy loss that is each member's own, and not the mean's.
        weighting: How strained conformers are played down: one of `WEIGHTINGS`.
        max_norm: The longest that a neuron's incoming weights may be; 0 for no limit.
        fuzz: The width in Å of the noise that half of the members see; 0 for none.
        patience: Training stops after so many of twenty validations in a row are no better.
    """

    n_steps: int = 40_000
    batch_molecules: int = 32
    batch_conformers: int = 4
    learning_rate: float = 5e-4
    input_learning_rate: float = 4e-3
    force_weight: float = 0.4
    torque_weight: float = 0.5
    absolute_weight: float = 0.05
    member_weight: float = 0.3
    weighting: str = "forces"
    max_norm: float = 0.0
    fuzz: float = 0.0
    patience: int = 6

    def __post_init__(self) -> None:
        if self.weighting not in WEIGHTINGS:
            raise ValueError(f"weighting must be one of {', '.join(WEIGHTINGS)}.")
        if min(self.n_steps, self.batch_molecules, self.batch_conformers, self.patience) < 1:
            raise ValueError("n_steps, the batch's sizes and patience must be at least 1.")


class EnsembleObjective:
    """The loss of some members that see the same batches, and so share the cost of the AEVs."""

    def __init__(self, start: Ensemble, table: Table, settings: FitSettings, seed: int) -> None:
        self.n_steps = settings.n_steps
        self._start, self._table, self._settings, self._seed = start, table, settings, seed
        device, numbers = table.numbers.device, table.numbers.unique().tolist()
        self._present = [k for k, element in enumerate(start.elements) if element in numbers]

        def trainable(tensor: Tensor) -> Tensor:
            return tensor.to(device, copy=True).contiguous().requires_grad_()

        # First layers are held in the layout that their one product wants.
        selected = start.select(self._present)
        self._inputs = [trainable(network.weights[0].transpose(0, 1)) for network in selected]
        self._others = [
            Network([*map(trainable, weights[1:])], [*map(trainable, biases)])
            for weights, biases in selected
        ]
        others = [tensor for network in self._others for group in network for tensor in group]
        self.parameters = self._inputs + others
        groups: list[dict[str, Any]] = [
            {"params": self._inputs, "lr": settings.input_learning_rate},
            {"params": others},
        ]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(groups, settings.learning_rate, betas=(0.9, 0.99), fused=True)
        ]
        if settings.max_norm:
            self.optimisers[0].register_step_post_hook(lambda *_: self._limit_norms())

        self._species = torch.full([max(start.elements) + 1], -1, device=device)
        self._self_energies = torch.zeros_like(self._species, dtype=torch.float64)
        for local, k in enumerate(self._present):
            self._species[start.elements[k]] = local
            self._self_energies[start.elements[k]] = start.self_energies[k] * KCAL_PER_HARTREE

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        rng = np.random.default_rng((self._seed, step))
        batch = self._draw(self._table, rng)
        if self._settings.fuzz:
            batch = fuzz(batch, self._settings.fuzz, rng)
        return self._score(batch)

    def validation_loss(self, table: Table) -> float:
        """Returns the loss on some batches of another table, the same each time."""
        rng = np.random.default_rng(0)
        with torch.no_grad():
            batches = (self._draw(table, rng) for _ in range(_VALIDATION_BATCHES))
            return float(np.mean([self._score(batch).item() for batch in batches]))

    def result(self) -> Ensemble:
        """Returns the ensemble as it now stands. What the data lack is as it started."""
        start = self._start
        rows = aev_rows(start.featurisation, self._present, len(start.elements))
        networks = list(start.networks)
        for k, network in zip(self._present, self._networks(), strict=True):
            weights, biases = ([t.detach().to("cpu", copy=True) for t in g] for g in network)
            first = networks[k].weights[0].index_copy(1, rows, weights[0])
            networks[k] = Network([first, *weights[1:]], biases)
        return dataclasses.replace(start, networks=tuple(networks))

    def _draw(self, table: Table, rng: np.random.Generator) -> Batch:
        return table.draw(self._settings.batch_molecules, self._settings.batch_conformers, rng)

    def _networks(self) -> list[Network]:
        return [
            Network([first.transpose(0, 1), *weights], biases)
            for first, (weights, biases) in zip(self._inputs, self._others, strict=True)
        ]

    def _score(self, batch: Batch) -> Tensor:
        settings, (m, k) = self._settings, batch.energies.shape
        species = self._species[batch.numbers].repeat_interleave(k, 0)
        members, forces = evaluate_padded(
            self._start.featurisation, self._networks(), species, batch.coordinates.flatten(0, 1)
        )
        labels = (batch.energies - self._self_energies[batch.numbers].sum(1, True)).float()
        sizes = (batch.numbers > 0).sum(1, True)
        weights = torch.ones_like(labels)
        if settings.weighting == "forces":
            weights = (1 + batch.forces.square().sum((2, 3)) / (3 * sizes * _CALM_FORCE**2)).rsqrt()
        elif settings.weighting == "boltzmann":
            # The paper's weights multiply squared errors.
            weights = (-labels / (sizes * _KT)).exp().clamp(0.01, 1).sqrt()

        def energy_loss(errors: Tensor) -> Tensor:
            offsets = (errors * weights).sum(-1, True) / weights.sum(1, True)
            relative = _smooth_l1((errors - offsets) * weights).mean()
            return relative + settings.absolute_weight * _smooth_l1(offsets).mean()

        errors = members.float().view(-1, m, k) * KCAL_PER_HARTREE - labels
        force_errors = forces.view_as(batch.forces) * KCAL_PER_HARTREE - batch.forces
        force_errors = force_errors * weights[:, :, None, None]
        n_torques = k * batch.sides.any(2).sum().clamp(min=1)
        return (
            settings.member_weight * energy_loss(errors)
            + (1 - settings.member_weight) * energy_loss(errors.mean(0))
            + settings.force_weight * _smooth_l1(force_errors).sum() / (3 * k * sizes.sum())
            + settings.torque_weight * _smooth_l1(batch.torques(force_errors)).sum() / n_torques
        )

    @torch.no_grad()
    def _limit_norms(self) -> None:
        for network in self._networks():
            for weight in network.weights:
                weight.mul_(
                    (self._settings.max_norm / weight.norm(dim=1, keepdim=True)).clamp(max=1)
                )


def fuzz(batch: Batch, width: float, rng: np.random.Generator) -> Batch:
    """Displaces atoms at random, and follows the forces to the new energies (the paper's eq. 4)."""
    noise = batch.coordinates.new_tensor(rng.normal(0, width, batch.coordinates.shape))
    energies = batch.energies - (noise * batch.forces).sum((2, 3))
    return batch._replace(coordinates=batch.coordinates + noise, energies=energies)


def _smooth_l1(errors: Tensor) -> Tensor:
    zeros = torch.zeros_like(errors)
    return torch.nn.functional.smooth_l1_loss(errors, zeros, reduction="none", beta=0.5)

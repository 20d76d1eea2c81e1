"""What one member of the ensemble starts from, and the loss that it is fitted to."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openff_ani.aev import aev_rows
from openff_ani.ensemble import Ensemble, Network, evaluate_atoms
from openff_ani.training.dataset import Batch, Sample, collate
from openff_ani.training.molecules import ELEMENTS
from openff_ani.units import KCAL_PER_HARTREE

_STAND_INS = {16: 8, 9: 8, 17: 8, 15: 7}
_CALM_FORCE = 30.0  # kcal/mol/Å; conformers with larger forces weigh less
_BATCHES_PER_WINDOW = 32


@dataclass(frozen=True)
class FitSettings:
    """How a member is trained.

    Attributes:
        n_steps: The number of batches.
        n_molecules: The molecules in a batch.
        n_conformers: The conformers of each.
        learning_rate: Adam's peak rate.
        input_learning_rate: That of the first layer, whose weights are ten times as large.
        force_weight: The weight of force errors; that of relative energies is 1.
        torque_weight: The weight of errors in the torque about rotors. Bond stretching dominates
            plain forces, so this is what teaches the slope of a torsion profile.
        absolute_weight: The weight of the error in a molecule's mean energy.
    """

    n_steps: int
    n_molecules: int = 14
    n_conformers: int = 5
    learning_rate: float = 5e-4
    input_learning_rate: float = 4e-3
    force_weight: float = 0.4
    torque_weight: float = 0.5
    absolute_weight: float = 0.05


def warm_start(source: Ensemble, member: int, samples: Sequence[Sample]) -> Ensemble:
    """Extends one member of another ensemble to eight elements, at the samples' energy level.

    An element that the source lacks starts as a copy of O, or of N in the case of P.
    """
    copied = [source.elements.index(z if z in source.elements else _STAND_INS[z]) for z in ELEMENTS]
    settings = source.featurisation
    order = aev_rows(settings, list(range(len(ELEMENTS))), len(ELEMENTS)).argsort()
    rows = aev_rows(settings, copied, len(source.elements))[order]
    networks = []
    for index in copied:
        weights, biases = ([t[[member]] for t in group] for group in source.networks[index])
        networks.append(Network([weights[0][:, rows], *weights[1:]], biases))
    counts = np.array([[np.sum(s.numbers == z) for z in ELEMENTS] for s in samples])
    self_energies = np.linalg.lstsq(counts, [s.energies.min() for s in samples], rcond=None)[0]
    return Ensemble(settings, ELEMENTS, tuple(networks), tuple(self_energies / KCAL_PER_HARTREE))


def stack_members(members: Sequence[Ensemble]) -> Ensemble:
    """Joins ensembles that share their featurisation and self energies."""
    networks = []
    for same_element in zip(*(member.networks for member in members), strict=True):
        weights = zip(*(network.weights for network in same_element), strict=True)
        biases = zip(*(network.biases for network in same_element), strict=True)
        networks.append(Network(*([torch.cat(t).detach() for t in g] for g in (weights, biases))))
    return dataclasses.replace(members[0], networks=tuple(networks))


class MemberObjective:
    """The loss of one member, whose tensors are trained in place."""

    def __init__(
        self, member: Ensemble, samples: Sequence[Sample], settings: FitSettings, seed: int
    ) -> None:
        self.n_steps = settings.n_steps
        self.parameters = [
            t.requires_grad_() for n in member.networks for t in n.weights + n.biases
        ]
        inputs = [network.weights[0] for network in member.networks]
        others = [t for network in member.networks for t in network.weights[1:] + network.biases]
        groups: list[dict[str, Any]] = [
            {"params": inputs, "lr": settings.input_learning_rate},
            {"params": others},
        ]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(groups, settings.learning_rate, betas=(0.9, 0.99), fused=True)
        ]
        self._member, self._samples, self._settings, self._seed = member, samples, settings, seed
        self._element_sets = np.array([np.isin(ELEMENTS, s.numbers) for s in samples]) @ (
            2 ** np.arange(len(ELEMENTS))
        )
        self._species = torch.zeros(max(ELEMENTS) + 1, dtype=torch.long)
        self._species[list(ELEMENTS)] = torch.arange(len(ELEMENTS))

    def loss(self, step: int) -> Tensor:
        """Returns the loss on the batch of this step."""
        settings = self._settings
        batch = collate(self._pick(step), self._member.featurisation.radial_cutoff)
        energies, forces = self._predict(batch)

        conformers, molecules = batch.conformer_of_atom, batch.molecule_of_conformer
        squared = _sums(batch.forces.square().mean(1), conformers) / torch.bincount(conformers)
        weights = (1 + squared / _CALM_FORCE**2).rsqrt()
        errors = (energies - batch.energies).float()
        offsets = _sums(errors * weights, molecules) / _sums(weights, molecules)
        force_errors = (forces - batch.forces) * weights[conformers, None]
        torques = (force_errors[batch.lever_atoms] * batch.levers).sum(1)
        return (
            _smooth_l1((errors - offsets[molecules]) * weights)
            + settings.absolute_weight * _smooth_l1(offsets)
            + settings.force_weight * _smooth_l1(force_errors)
            + settings.torque_weight * _smooth_l1(_sums(torques, batch.rotor_of_lever))
        )

    def _pick(self, step: int) -> list[tuple[Sample, NDArray[np.intp]]]:
        # Molecules with like elements share a batch, so that most of the AEV can be left out.
        window, turn = divmod(step, _BATCHES_PER_WINDOW)
        rng = np.random.default_rng((self._seed, 0, window))
        drawn = rng.choice(len(self._samples), _BATCHES_PER_WINDOW * self._settings.n_molecules)
        drawn = drawn[np.argsort(self._element_sets[drawn], kind="stable")]
        chosen = rng.permutation(drawn.reshape(_BATCHES_PER_WINDOW, -1))[turn]
        rng = np.random.default_rng((self._seed, 1, step))
        samples = [self._samples[index] for index in chosen]
        return [
            (s, rng.permutation(len(s.energies))[: self._settings.n_conformers]) for s in samples
        ]

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        member, species = self._member, self._species[batch.numbers]
        present, local = species.unique(return_inverse=True)
        networks = member.select(present.tolist())
        energies, forces = evaluate_atoms(member.featurisation, networks, local, batch.pairs)
        self_energies = torch.tensor(member.self_energies, dtype=torch.float64)[species]
        totals = _sums(energies[0] + self_energies, batch.conformer_of_atom)
        return totals * KCAL_PER_HARTREE, forces * KCAL_PER_HARTREE


def _sums(values: Tensor, groups: Tensor) -> Tensor:
    """Sums values by their sorted group numbers."""
    return values.new_zeros(int(groups[-1]) + 1 if len(groups) else 1).index_add(0, groups, values)


def _smooth_l1(errors: Tensor) -> Tensor:
    return torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.5)

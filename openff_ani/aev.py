"""Atomic environment vectors (AEVs), and their derivative by hand. All of it is TorchScript.

Tensors hold pairs, triples or atoms along their last axis, because the feature axes are too short
for torch to vectorise. The AEV has rows only for the elements that are present; `aev_rows` says
where those stand in the usual layout.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from openff_ani.neighbours import Pairs, pair_up


class Featurisation(NamedTuple):
    """The constants of the symmetry functions. Lengths are in Å and angles in radians."""

    radial_cutoff: float
    radial_eta: float
    radial_shifts: list[float]
    angular_cutoff: float
    angular_eta: float
    angular_shifts: list[float]
    zeta: float
    angles: list[float]


class RadialTerms(NamedTuple):
    """What the derivative needs of each pair: its two places in the AEV, and its slopes."""

    first_slots: Tensor
    second_slots: Tensor
    slopes: Tensor


class AngularTerms(NamedTuple):
    """What the derivative needs of each arm (a pair seen from one end) and each two arms."""

    arm_pairs: Tensor
    arm_signs: Tensor
    arm_lengths: Tensor
    arm_units: Tensor
    left: Tensor
    right: Tensor
    left_units: Tensor
    right_units: Tensor
    slots: Tensor
    by_angle: Tensor
    by_angle_slopes: Tensor
    by_length: Tensor
    by_length_slopes: Tensor
    left_cutoff_slopes: Tensor
    right_cutoff_slopes: Tensor


class Environments(NamedTuple):
    """The ``(n_features, n_atoms)`` AEVs, with what `pair_gradients` needs."""

    values: Tensor
    units: Tensor
    radial: RadialTerms
    angular: AngularTerms


def aev_rows(settings: Featurisation, present: list[int], n_species: int) -> Tensor:
    """Returns the index in a full AEV, laid out as NeuroChem's, of each row that we compute.

    Args:
        settings: The featurisation.
        present: For each element of the system, its position among the model's elements.
        n_species: The number of elements in the model.
    """
    n_radial = len(settings.radial_shifts)
    n_angular = len(settings.angular_shifts) * len(settings.angles)
    species = torch.tensor(present)
    a, b = species[torch.triu_indices(len(present), len(present))]
    radial = species * n_radial + torch.arange(n_radial)[:, None]
    angular = _pair_number(a, b, n_species) * n_angular + torch.arange(n_angular)[:, None]
    return torch.cat([radial.flatten(), n_species * n_radial + angular.flatten()])


def compute_environments(
    settings: Featurisation, pairs: Pairs, species: Tensor, n_species: int
) -> Environments:
    """Computes the AEVs of atoms whose ``species`` count from 0 to ``n_species``."""
    lengths = (pairs.vectors * pairs.vectors).sum(0).sqrt()
    units = pairs.vectors / lengths
    n_radial = len(settings.radial_shifts) * n_species
    n_angular = len(settings.angular_shifts) * len(settings.angles)
    values = lengths.new_zeros(
        n_radial + n_angular * (n_species * (n_species + 1) // 2), len(species)
    )
    radial = _add_radial(values[:n_radial], settings, pairs, lengths, species)
    angular = _add_angular(values[n_radial:], settings, pairs, lengths, units, species, n_species)
    return Environments(values, units, radial, angular)


def pair_gradients(environments: Environments, gradient: Tensor, n_species: int) -> Tensor:
    """Turns an energy's derivative by the AEVs into that by the ``(3, n_pairs)`` pair vectors."""
    radial, angular = environments.radial, environments.angular
    n_shifts = len(radial.slopes)
    by_slot = gradient[: n_shifts * n_species].reshape(n_shifts, -1)
    by_term = _take(by_slot, radial.first_slots) + _take(by_slot, radial.second_slots)
    result = (by_term * radial.slopes).sum(0) * environments.units

    shape = [len(angular.by_length), len(angular.by_angle), len(angular.slots)]
    by_slot = gradient[n_shifts * n_species :].reshape(shape[0] * shape[1], -1)
    shells = _take(by_slot, angular.slots).view(shape).unbind(0)
    by_angle, by_stretch = shells[0] * angular.by_length[0], shells[0] * angular.by_length_slopes[0]
    for k in range(1, len(shells)):
        by_angle = torch.addcmul(by_angle, shells[k], angular.by_length[k])
        by_stretch = torch.addcmul(by_stretch, shells[k], angular.by_length_slopes[k])
    by_cosine = (by_angle * angular.by_angle_slopes).sum(0)
    energy = (by_angle * angular.by_angle).sum(0)
    stretch = (by_stretch * angular.by_angle).sum(0)

    along = torch.zeros_like(angular.arm_lengths)
    along.scatter_add_(0, angular.left, stretch + energy * angular.left_cutoff_slopes)
    along.scatter_add_(0, angular.right, stretch + energy * angular.right_cutoff_slopes)
    across = torch.zeros_like(angular.arm_units)
    _add(across, angular.left, by_cosine * angular.right_units)
    _add(across, angular.right, by_cosine * angular.left_units)
    across = across / angular.arm_lengths
    by_arm = across + (along - (across * angular.arm_units).sum(0)) * angular.arm_units
    return _add(result, angular.arm_pairs, by_arm * angular.arm_signs)


def _take(source: Tensor, columns: Tensor) -> Tensor:
    return source.gather(1, columns.expand(len(source), -1))


def _add(target: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    return target.scatter_add_(1, columns.expand_as(values), values)


def _column(values: list[float], like: Tensor) -> Tensor:
    return torch.tensor(values, dtype=like.dtype, device=like.device)[:, None]


def _pair_number(a: Tensor, b: Tensor, n_species: int) -> Tensor:
    low, high = torch.minimum(a, b), torch.maximum(a, b)
    return low * (2 * n_species - 1 - low) // 2 + high


def _cutoff(lengths: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Returns the cosine cutoff function and the derivative of its logarithm."""
    # Rounding must not carry a pair to the cutoff itself, where that derivative diverges.
    half = (lengths * (0.5 * math.pi / cutoff)).clamp(max=0.5 * math.pi - 1e-6)
    return half.cos().square(), half.tan() * (-math.pi / cutoff)


def _exp(exponents: Tensor) -> Tensor:
    # The floor keeps results, and their products, clear of denormal numbers, which are slow.
    return exponents.clamp_(min=-25.0).exp_()


def _add_radial(
    values: Tensor, settings: Featurisation, pairs: Pairs, lengths: Tensor, species: Tensor
) -> RadialTerms:
    cutoffs, cutoff_slopes = _cutoff(lengths, settings.radial_cutoff)
    offsets = lengths - _column(settings.radial_shifts, lengths)
    scaled = offsets * -settings.radial_eta
    terms = _exp(scaled * offsets).mul_(0.25 * cutoffs)  # 0.25 is ANI's radial prefactor
    first_slots = species[pairs.second] * len(species) + pairs.first
    second_slots = species[pairs.first] * len(species) + pairs.second
    by_slot = values.view(len(terms), -1)
    _add(by_slot, first_slots, terms)
    _add(by_slot, second_slots, terms)
    slopes = torch.add(cutoff_slopes, scaled, alpha=2.0).mul_(terms)
    return RadialTerms(first_slots, second_slots, slopes)


def _add_angular(
    values: Tensor,
    settings: Featurisation,
    pairs: Pairs,
    lengths: Tensor,
    units: Tensor,
    species: Tensor,
    n_species: int,
) -> AngularTerms:
    close = (lengths < settings.angular_cutoff).nonzero()[:, 0]
    first, second = pairs.first[close], pairs.second[close]
    centres, order = torch.cat([first, second]).sort()
    arm_pairs = close.repeat(2)[order]
    arm_signs = 1.0 - 2.0 * (order >= len(close)).to(lengths.dtype)
    arm_species = species[torch.cat([second, first])[order]]
    arm_lengths, arm_units = lengths[arm_pairs], _take(units, arm_pairs) * arm_signs
    cutoffs, cutoff_slopes = _cutoff(arm_lengths, settings.angular_cutoff)

    left, right = pair_up(centres)
    arms = torch.cat([arm_units, torch.stack([arm_lengths, cutoffs, cutoff_slopes])])
    left_arms, right_arms = _take(arms, left), _take(arms, right)
    kinds = torch.arange(n_species, device=species.device)
    table = _pair_number(kinds[:, None], kinds, n_species).flatten() * len(species)
    combination = (arm_species * n_species).index_select(0, left)
    combination += arm_species.index_select(0, right)
    slots = table.index_select(0, combination) + centres.index_select(0, left)

    # ANI shrinks the cosine by 0.95, which keeps the sine away from zero.
    cosines = 0.95 * (left_arms[:3] * right_arms[:3]).sum(0)
    sines = (1.0 - cosines * cosines).sqrt()
    angles = _column(settings.angles, lengths)
    rotation = 0.5 * torch.cat([angles.cos(), angles.sin()], 1)
    bases = torch.addcmul(0.5 + rotation[:, :1] * cosines, rotation[:, 1:], sines).clamp_(min=1e-6)
    by_angle = _exp(bases.log().mul_(settings.zeta))
    rotation = rotation * (0.95 * settings.zeta)
    base_slopes = torch.addcmul(rotation[:, :1], rotation[:, 1:], -cosines / sines)

    offsets = 0.5 * (left_arms[3] + right_arms[3]) - _column(settings.angular_shifts, lengths)
    scaled = offsets * -settings.angular_eta
    by_length = _exp(scaled * offsets).mul_(2.0 * left_arms[4] * right_arms[4])

    shells = values.view(len(by_length), len(by_angle), -1)
    for k in range(len(by_length)):
        _add(shells[k], slots, by_length[k] * by_angle)
    return AngularTerms(
        arm_pairs,
        arm_signs,
        arm_lengths,
        arm_units,
        left,
        right,
        left_arms[:3],
        right_arms[:3],
        slots,
        by_angle,
        base_slopes.mul_(by_angle).div_(bases),
        by_length,
        scaled.mul_(by_length),
        left_arms[5],
        right_arms[5],
    )

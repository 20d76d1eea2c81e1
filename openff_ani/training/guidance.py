"""Uses a first model, the guide, to find the conformers most worth labelling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from openff_ani.model import Model
from openff_ani.training.dataset import Sample
from openff_ani.training.table import find_rotors
from openff_ani.units import KCAL_PER_HARTREE

_N_STEPS = 16
_MOBILITY = 1 / 1700  # Å² mol/kcal; any more, and triple bonds would swing ever wider
_MOMENTUM = 0.76
_LARGEST_MOVE = 0.08  # Å
_HOT_SHARE = 0.3
_HOTTEST = 3.0  # kcal/mol, which is 1,500 K
_CLASH = 1.6  # Å


def explore(guide: Model, samples: Sequence[Sample], kept_share: float, seed: int) -> list[Sample]:
    """Makes new conformers, and keeps the molecules on which the members disagree most.

    Each conformer has a rotor turned, and then takes a few steps of damped dynamics. Most are cold:
    their bonds and angles settle while rotors hardly move, as in a scan. The others are hot. Both
    fall into any false minimum of the guide that is near.
    """
    generator = torch.Generator(guide.device).manual_seed(seed)

    def run(numbers: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        x = turn_rotors(numbers, x, generator)
        draws = torch.rand(len(x), 1, 1, generator=generator, device=x.device)
        kt = _HOTTEST * (1 - draws / _HOT_SHARE).clamp(min=0) ** 2
        kick, velocities = (_MOBILITY * kt * (1 - _MOMENTUM**2)).sqrt(), torch.zeros_like(x)
        for _ in range(_N_STEPS):
            members, forces = guide.evaluate_padded(numbers, x)
            noise = torch.randn(x.shape, generator=generator, device=x.device)
            velocities = (
                _MOMENTUM * velocities + _MOBILITY * KCAL_PER_HARTREE * forces + kick * noise
            )
            velocities = velocities.nan_to_num().clamp(-_LARGEST_MOVE, _LARGEST_MOVE)
            x = x + velocities
        return members, x

    results = guide.run_padded(run, [(sample.numbers, sample.coordinates) for sample in samples])
    # Each member's offset for a whole molecule says little about its conformers.
    scores = [(m - m.mean(0)).std(1).mean() / x.shape[1] ** 0.5 for m, x in results]
    chosen = np.sort(np.argsort(scores)[::-1][: round(kept_share * len(samples))])
    return [Sample(samples[k].inchikey, samples[k].numbers, results[k][1]) for k in chosen]


def turn_rotors(numbers: Tensor, x: Tensor, generator: torch.Generator) -> Tensor:
    """Turns one rotor of each padded conformer at random, unless that would make atoms clash."""
    axes, sides = find_rotors(numbers, x)
    draws = torch.rand(2, *axes.shape[:2], generator=generator, device=x.device)
    rows, chosen = torch.arange(len(x), device=x.device), (draws[0] * sides.any(2)).argmax(1)
    tips, origins = (x[rows, atoms][:, None] for atoms in axes[rows, chosen].unbind(1))
    axis, arms = torch.nn.functional.normalize(tips - origins, dim=2), x - origins
    angles = 2 * torch.pi * draws[1, :, :1, None]
    across = torch.linalg.cross(axis, arms)
    moves = angles.sin() * across + (1 - angles.cos()) * torch.linalg.cross(axis, across)
    turned = x + moves * sides[rows, chosen][:, :, None]
    before, after = ((y[:, :, None] - y[:, None]).norm(dim=3) for y in (x, turned))
    clashes = (after < before.clamp(max=_CLASH) - 0.01) & (
        numbers[:, :, None] * numbers[:, None] > 0
    )
    return torch.where(clashes.flatten(1).any(1)[:, None, None], x, turned)

"""The ensembles that training starts from."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch

from openff_ani.aev import Featurisation, aev_rows
from openff_ani.ensemble import Ensemble, Network
from openff_ani.model import Model
from openff_ani.training.dataset import Sample
from openff_ani.training.molecules import ELEMENTS
from openff_ani.units import KCAL_PER_HARTREE

_STAND_INS = {16: 8, 9: 8, 17: 8, 15: 7}
_WIDTHS = {1: (160, 128, 96), 6: (144, 112, 96)}
_OTHER_WIDTHS = (128, 112, 96)
_FEATURISATION = Featurisation(
    radial_cutoff=5.2,
    radial_eta=16.0,
    radial_shifts=[0.9 + 0.26875 * k for k in range(16)],
    angular_cutoff=3.5,
    angular_eta=8.0,
    angular_shifts=[0.9, 1.55, 2.2, 2.85],
    zeta=32.0,
    angles=[math.pi * (k + 0.5) / 8 for k in range(8)],
)
_MOST_TO_LEVEL = 3000  # samples


def xavier_start(n_members: int, seed: int) -> Ensemble:
    """Returns random networks of the Schrödinger-ANI paper's shape."""
    generator, n = torch.Generator().manual_seed(seed), len(ELEMENTS)
    networks = []
    for element in ELEMENTS:
        n_inputs = len(aev_rows(_FEATURISATION, list(range(n)), n))
        shapes = list(itertools.pairwise((n_inputs, *_WIDTHS.get(element, _OTHER_WIDTHS), 1)))
        weights = [
            torch.randn(n_members, *shape, generator=generator) * (2 / sum(shape)) ** 0.5
            for shape in shapes
        ]
        networks.append(Network(weights, [torch.zeros(n_members, width) for _, width in shapes]))
    return Ensemble(_FEATURISATION, ELEMENTS, tuple(networks), (0.0,) * n)


def warm_start(source: Ensemble, members: Sequence[int]) -> Ensemble:
    """Extends some members of another ensemble, counted round and round, to eight elements.

    An element that the source lacks starts as a copy of O, or of N in the case of P.
    """
    copied = [source.elements.index(z if z in source.elements else _STAND_INS[z]) for z in ELEMENTS]
    settings = source.featurisation
    order = aev_rows(settings, list(range(len(ELEMENTS))), len(ELEMENTS)).argsort()
    rows = aev_rows(settings, copied, len(source.elements))[order]
    chosen = [member % len(source.networks[0].weights[0]) for member in members]
    networks = []
    for index in copied:
        weights, biases = ([t[chosen] for t in group] for group in source.networks[index])
        networks.append(Network([weights[0][:, rows], *weights[1:]], biases))
    return Ensemble(
        settings, ELEMENTS, tuple(networks), tuple(source.self_energies[k] for k in copied)
    )


def level(ensemble: Ensemble, samples: Sequence[Sample]) -> Ensemble:
    """Shifts the self energies to the level of theory of some samples."""
    spaced = samples[:: 1 + len(samples) // _MOST_TO_LEVEL]
    lowest = [sample.take(sample.energies.argmin(0, keepdims=True)) for sample in spaced]
    results = Model(ensemble, {}).evaluate_many((s.numbers, s.coordinates) for s in lowest)
    gaps = [s.energies[0] - result.energies[0] for s, result in zip(lowest, results, strict=True)]
    counts = np.array([[np.sum(s.numbers == z) for z in ensemble.elements] for s in lowest])
    shifts = np.linalg.lstsq(counts, gaps, rcond=None)[0] / KCAL_PER_HARTREE
    return dataclasses.replace(
        ensemble, self_energies=tuple((ensemble.self_energies + shifts).tolist())
    )


def stack_members(groups: Sequence[Ensemble]) -> Ensemble:
    """Joins ensembles that share their featurisation and self energies."""
    networks = []
    for same_element in zip(*(group.networks for group in groups), strict=True):
        weights = zip(*(network.weights for network in same_element), strict=True)
        biases = zip(*(network.biases for network in same_element), strict=True)
        networks.append(Network(*([torch.cat(t) for t in g] for g in (weights, biases))))
    return dataclasses.replace(groups[0], networks=tuple(networks))

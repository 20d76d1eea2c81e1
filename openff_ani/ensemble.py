"""The per-element networks, with their members stacked, and the forces that they give."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from openff_ani.aev import Featurisation, aev_rows, compute_environments, pair_gradients
from openff_ani.neighbours import Pairs, find_pairs


class Network(NamedTuple):
    """One element's layers: ``(n_members, n_in, n_out)`` weights, ``(n_members, n_out)`` biases."""

    weights: list[Tensor]
    biases: list[Tensor]


@dataclass(frozen=True)
class Ensemble:
    """All the parameters of a model. Energies are in hartree.

    Attributes:
        featurisation: The constants of the AEV.
        elements: Atomic numbers, in the order that the AEV uses.
        networks: The network of each element.
        self_energies: What each element's atoms add to the networks' output.
    """

    featurisation: Featurisation
    elements: tuple[int, ...]
    networks: tuple[Network, ...]
    self_energies: tuple[float, ...]

    def select(self, present: list[int]) -> list[Network]:
        """Returns the networks of some positions in `elements`, with only the inputs they need."""
        rows = aev_rows(self.featurisation, present, len(self.elements))
        selected = []
        for index in present:
            (first, *others), biases = self.networks[index]
            # Members stand side by side in memory, so that one product serves them all.
            cut = first.transpose(0, 1).index_select(0, rows.to(first.device)).transpose(0, 1)
            selected.append(Network([cut, *others], biases))
        return selected


def evaluate_atoms(
    settings: Featurisation, networks: list[Network], species: Tensor, pairs: Pairs
) -> tuple[Tensor, Tensor]:
    """Runs the networks forward, and backward by hand. This is TorchScript.

    Args:
        settings: The constants of the AEV.
        networks: The result of `Ensemble.select`.
        species: ``(n_atoms,)``, each atom's position in ``networks``.
        pairs: The atoms within the radial cutoff of each other.

    Returns:
        ``(n_members, n_atoms)`` energies in hartree, without self energies, and the members' mean
        ``(n_atoms, 3)`` forces in hartree/Å. Autograd can differentiate both by the weights.
    """
    # Atoms are renumbered by element, so that each network reads one slice of the AEVs.
    species, order = species.sort(stable=True)
    place = torch.empty_like(order)
    place[order] = torch.arange(len(order), device=order.device)
    vectors = pairs.vectors.to(networks[0].weights[0].dtype)
    placed = Pairs(place[pairs.first], place[pairs.second], vectors)
    environments = compute_environments(settings, placed, species, len(networks))

    counts: list[int] = torch.bincount(species, minlength=len(networks)).tolist()
    energies, gradients = [], []
    for network, inputs in zip(networks, environments.values.t().split(counts)):  # noqa: B905
        energy, gradient = _run(network, inputs)
        energies.append(energy)
        gradients.append(gradient)

    pulls = pair_gradients(environments, torch.cat(gradients).t().contiguous(), len(networks))
    forces = pulls.new_zeros(3, len(species))
    forces.scatter_add_(1, pairs.first.expand(3, -1), pulls)
    forces.scatter_add_(1, pairs.second.expand(3, -1), -pulls)
    return torch.cat(energies, 1).index_select(1, place), forces.t()


def evaluate_padded(
    settings: Featurisation, networks: list[Network], species: Tensor, coordinates: Tensor
) -> tuple[Tensor, Tensor]:
    """Runs `evaluate_atoms` on different small molecules.

    Args:
        settings: The constants of the AEV.
        networks: The result of `Ensemble.select`.
        species: ``(n_molecules, n_atoms)`` positions in ``networks``, or -1 for padding.
        coordinates: ``(n_molecules, n_atoms, 3)`` in Å.

    Returns:
        ``(n_members, n_molecules)`` energies, and ``(n_molecules, n_atoms, 3)`` forces.
    """
    is_atom = species >= 0
    # NaN is within no cutoff, so that one search serves molecules of all sizes.
    spaced = coordinates.masked_fill(~is_atom[:, :, None], torch.nan)
    first, second, vectors = find_pairs(spaced, settings.radial_cutoff)
    index, rows = is_atom.flatten().cumsum(0) - 1, is_atom.flatten().nonzero()[:, 0]
    pairs = Pairs(index[first], index[second], vectors)
    energies, forces = evaluate_atoms(settings, networks, species.flatten()[rows], pairs)
    energies = energies.new_zeros(len(energies), len(index)).index_copy(1, rows, energies)
    forces = forces.new_zeros(len(index), 3).index_copy(0, rows, forces)
    return energies.view(-1, *species.shape).double().sum(2), forces.view(coordinates.shape)


def _run(network: Network, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the members' energies, and their mean's derivative by the ``(n_atoms, n)`` inputs.

    Atoms are rows here, because BLAS is several times slower with a few columns than a few rows.
    """
    weights, biases = network
    n_members, n_inputs, width = weights[0].shape
    first = weights[0].transpose(0, 1).reshape(n_inputs, n_members * width)
    signal = torch.addmm(biases[0].flatten(), inputs, first)
    signal = signal.view(-1, n_members, width).transpose(0, 1)
    activations = []
    for k in range(1, len(weights)):
        activations.append(torch.celu(signal, 0.1))
        signal = torch.baddbmm(biases[k][:, None], activations[-1], weights[k])

    gradient = (weights[-1].transpose(1, 2) / n_members).expand_as(activations[-1])
    for k in range(len(activations) - 1, -1, -1):
        # CELU's derivative in one pass, from its output.
        gradient = torch.ops.aten.elu_backward(gradient, 0.1, 1.0, 10.0, True, activations[k])
        if k > 0:
            gradient = torch.bmm(gradient, weights[k].transpose(1, 2))
    return signal[:, :, 0], gradient.transpose(0, 1).reshape(-1, n_members * width) @ first.t()

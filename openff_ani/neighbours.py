"""Sparse lists of the pairs and triples of atoms within a cutoff. All of it is TorchScript."""

from typing import NamedTuple, Optional

import torch
from torch import Tensor


class Pairs(NamedTuple):
    """Unordered pairs: two ``(n_pairs,)`` atom indices, and ``(3, n_pairs)`` first to second."""

    first: Tensor
    second: Tensor
    vectors: Tensor


def find_pairs(coordinates: Tensor, cutoff: float, box: Optional[Tensor] = None) -> Pairs:
    """Lists the pairs within each conformer, numbering atoms through all conformers.

    Args:
        coordinates: ``(n_conformers, n_atoms, 3)`` in Å.
        cutoff: The largest distance, in Å.
        box: Periodic box vectors as rows, in Å. Opposite faces must be two cutoffs apart.
    """
    n_conformers, n_atoms = coordinates.shape[0], coordinates.shape[1]
    atoms = coordinates.reshape(-1, 3)
    # Below this size, trying every pair is faster than sorting atoms into cells.
    if box is None and n_atoms <= 400:
        if coordinates.is_cuda:  # where cdist spends a whole block of threads on each pair
            distances = (coordinates[:, :, None] - coordinates[:, None]).square().sum(3).sqrt()
        else:
            distances = torch.cdist(coordinates, coordinates, 2.0, "donot_use_mm_for_euclid_dist")
        found = (distances < cutoff).triu(1).nonzero()
        first, second = found[:, 0] * n_atoms + found[:, 1], found[:, 0] * n_atoms + found[:, 2]
        return Pairs(first, second, (atoms[second] - atoms[first]).t().contiguous())

    if box is None:
        extent = atoms.amax(0) - atoms.amin(0)
        box = torch.diag(extent + 2.0 * cutoff + 1.0)
    inverse = torch.linalg.inv(box)
    heights = 1.0 / torch.linalg.norm(inverse, dim=0)
    if bool((heights < 2.0 * cutoff).any()):
        raise ValueError("The periodic box must be at least twice the model's cutoff across.")
    fractions = atoms @ inverse
    conformers = torch.arange(n_conformers, device=atoms.device).repeat_interleave(n_atoms)
    first, second = _cell_neighbours(fractions, conformers, (heights / cutoff).long())
    steps = fractions[second] - fractions[first]
    vectors = (steps - steps.round()) @ box
    close = ((vectors * vectors).sum(1) < cutoff * cutoff).nonzero()[:, 0]
    return Pairs(first[close], second[close], vectors[close].t().contiguous())


def pair_up(centres: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the two positions of every pair of equal entries in a sorted vector."""
    starts = torch.searchsorted(centres, centres)
    return _expand_ranges(starts, torch.arange(len(centres), device=centres.device) - starts)


def _expand_ranges(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Lists the number of the range, and the value, for every value in some integer ranges."""
    owners = torch.repeat_interleave(lengths)
    shifts = starts + lengths - lengths.cumsum(0)
    return owners, torch.arange(len(owners), device=starts.device) + shifts.index_select(0, owners)


def _cell_neighbours(fractions: Tensor, conformers: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """Lists each pair of atoms in the same or adjacent cells once."""
    # With two cells along an axis, the neighbours on either side would be the same cell.
    shape = torch.where(shape < 3, 1, shape).clamp(max=100_000)
    steps = [torch.arange(-1, 2) if int(n) > 1 else torch.arange(1) for n in shape]
    offsets = torch.cartesian_prod(steps[0], steps[1], steps[2]).to(shape.device)
    # The second half starts at the atom's own cell, and holds one of each two opposite offsets.
    offsets = offsets[len(offsets) // 2 :]
    cells = ((fractions * shape).floor().long()[:, None] + offsets) % shape
    keys = conformers[:, None]
    for axis in range(3):
        keys = keys * shape[axis] + cells[:, :, axis]
    own, order = keys[:, 0].sort()
    keys = keys[order]
    starts = torch.searchsorted(own, keys)
    starts[:, 0] = torch.arange(1, len(own) + 1, device=own.device)
    lengths = torch.searchsorted(own, keys, right=True) - starts
    owners, members = _expand_ranges(starts.flatten(), lengths.flatten())
    return order[owners // len(offsets)], order[members]

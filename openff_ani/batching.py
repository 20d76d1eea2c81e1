"""Evaluates many different molecules together, padded to a common size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

System = tuple[NDArray[Any], NDArray[Any]]
"""``(n_atoms,)`` atomic numbers, and ``(n_conformers, n_atoms, 3)`` coordinates in Å."""


def run_in_batches(
    function: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    systems: Sequence[System],
    atoms_per_pass: int,
    device: torch.device,
    group: Callable[[NDArray[Any]], Any] = len,
) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Returns what a function gives for each system, by conformer and by atom.

    Args:
        function: Maps ``(n, n_atoms)`` atomic numbers, which end in zeros where too few, and
            ``(n, n_atoms, 3)`` coordinates to ``(n, ...)`` and ``(n, n_atoms, 3)`` results.
        systems: The molecules.
        atoms_per_pass: About how many atoms to give the function at a time.
        device: Where it wants them.
        group: A key of the atomic numbers. Molecules with like keys are put together.
    """
    order = sorted(range(len(systems)), key=lambda k: group(systems[k][0]))
    work = np.cumsum([systems[k][1].size // 3 for k in order])
    results = {}
    for members in np.split(np.array(order), np.flatnonzero(np.diff(work // atoms_per_pass)) + 1):
        if not len(members):
            continue
        chosen = [systems[k] for k in members]
        counts, sizes = np.array([x.shape[:2] for _, x in chosen]).T
        numbers = np.zeros((len(chosen), sizes.max()), dtype=np.int64)
        numbers[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate([z for z, _ in chosen])
        padded = torch.as_tensor(numbers.repeat(counts, 0), device=device)
        atoms = torch.as_tensor(
            np.concatenate([x.reshape(-1, 3) for _, x in chosen]), device=device
        )
        coordinates = atoms.new_zeros(*padded.shape, 3)
        coordinates[padded > 0] = atoms
        step = -(-2 * atoms_per_pass // padded.shape[1])  # one system may have very many conformers
        parts = map(function, padded.split(step), coordinates.split(step))
        whole, by_atom = (torch.cat(pieces) for pieces in zip(*parts, strict=True))
        rows = np.split(whole.cpu().numpy(), counts.cumsum()[:-1])
        vectors = np.split(by_atom[padded > 0].cpu().numpy(), (counts * sizes).cumsum()[:-1])
        for k, row, vector in zip(members, rows, vectors, strict=True):
            results[k] = (row, vector.reshape(systems[k][1].shape))
    return [results[k] for k in range(len(systems))]

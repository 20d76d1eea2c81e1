"""Turns molecular graphs into the network's input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from openff_gnncharges.graph import Graph
from openff_gnncharges.resonance import average_formal_charges

ELEMENTS = (1, 6, 7, 8, 9, 15, 16, 17, 35, 53)
_MOST_NEIGHBOURS = 6
_RING_SIZES = (3, 4, 5, 6)

# The total charge is counted within this many bonds of each atom, fading out over the last half.
# In a ligand that is about the whole molecule, while in a protein a mutation stays local.
_REACH = 16
_SATURATION = 4.0  # e; bounds that count, so that a polyion stays near what training had

_DEGREE = len(ELEMENTS)
_RINGS = _DEGREE + _MOST_NEIGHBOURS
_CHARGES = _RINGS + len(_RING_SIZES)
N_FEATURES = _CHARGES + 3

COLUMN_OF = np.zeros(119, dtype=np.intp)
COLUMN_OF[list(ELEMENTS)] = range(len(ELEMENTS))


class Features(NamedTuple):
    """One or more molecules, as arrays.

    Attributes:
        numbers: ``(n_atoms,)`` atomic numbers.
        atoms: ``(n_atoms, N_FEATURES)``: element, connectivity, ring sizes, mean formal charge,
            and the total charge nearby, both plain and weighted by closeness.
        formal_charges: ``(n_atoms,)`` in e, averaged over resonance forms.
        bonds: ``(n_bonds, 2)`` atom indices.
        fragments: ``(n_atoms,)``, the number of the connected piece that each atom is in.
    """

    numbers: NDArray[np.intp]
    atoms: NDArray[np.float32]
    formal_charges: NDArray[np.float64]
    bonds: NDArray[np.intp]
    fragments: NDArray[np.intp]

    @property
    def in_strained_ring(self) -> NDArray[np.bool_]:
        """Whether each atom is in a ring of three or four."""
        return np.asarray(self.atoms[:, _RINGS : _RINGS + 2].any(1))

    def neighbour_mean(self) -> Any:
        """Returns the sparse ``(n_atoms, n_atoms)`` matrix that averages over bonded atoms."""
        n = len(self.atoms)
        rows, columns = self.bonds.ravel(), self.bonds[:, ::-1].ravel()
        degrees = np.bincount(rows, minlength=n)
        weights = np.repeat(1 / np.maximum(degrees, 1), degrees).astype(np.float32)
        starts = np.concatenate([[0], degrees.cumsum()])
        return sparse.csr_array((weights, columns[rows.argsort(kind="stable")], starts), (n, n))


def featurise(graph: Graph) -> Features:
    """Computes the features of a molecule whose bonded atoms are all in `ELEMENTS`."""
    n = len(graph.numbers)
    numbers = np.array(graph.numbers, dtype=np.intp)
    formal_charges = average_formal_charges(graph)
    degrees = np.array([len(atoms) for atoms in graph.neighbours], dtype=np.intp)
    atoms = np.zeros((n, N_FEATURES), dtype=np.float32)
    atoms[np.arange(n), COLUMN_OF[numbers]] = 1
    atoms[np.arange(n), _DEGREE + degrees.clip(1, _MOST_NEIGHBOURS) - 1] = 1
    for ring in _small_rings(graph):
        atoms[ring, _RINGS + _RING_SIZES.index(len(ring))] = 1
    atoms[:, _CHARGES] = formal_charges
    if any(formal_charges):
        nearby = np.array(_nearby_charge(graph, formal_charges)).T
        atoms[:, _CHARGES + 1 :] = _SATURATION * np.tanh(nearby / _SATURATION)
    fragments = np.empty(n, dtype=np.intp)
    for number, members in enumerate(graph.components(set(range(n)))):
        fragments[members] = number
    bonds = np.array(graph.bonds, dtype=np.intp).reshape(-1, 3)[:, :2]
    return Features(numbers, atoms, np.array(formal_charges), bonds, fragments)


def without_resonance(features: Features) -> Features:
    """Leaves a single molecule nothing of its formal charges but their total, for an ablation."""
    total, atoms = features.formal_charges.sum(), features.atoms.copy()
    atoms[:, _CHARGES:] = (0, total, total / len(atoms) ** (1 / 3))
    return features._replace(atoms=atoms, formal_charges=np.full(len(atoms), total / len(atoms)))


def concatenate(molecules: Sequence[Features]) -> Features:
    """Joins molecules into one disconnected graph."""
    first_atoms = np.cumsum([0] + [len(m.atoms) for m in molecules[:-1]])
    first_fragments = np.cumsum([0] + [m.fragments.max(initial=-1) + 1 for m in molecules[:-1]])
    return Features(
        np.concatenate([m.numbers for m in molecules]),
        np.concatenate([m.atoms for m in molecules]),
        np.concatenate([m.formal_charges for m in molecules]),
        np.concatenate([m.bonds + k for m, k in zip(molecules, first_atoms, strict=True)]),
        np.concatenate([m.fragments + k for m, k in zip(molecules, first_fragments, strict=True)]),
    )


def _small_rings(graph: Graph) -> list[list[int]]:
    """Lists every cycle of up to six atoms. Unlike a smallest set of rings, that is unique."""
    # Peel off chains first, which leaves little but the rings themselves.
    degrees = [len(atoms) for atoms in graph.neighbours]
    leaves = [i for i, degree in enumerate(degrees) if degree == 1]
    for leaf in leaves:
        for atom in graph.neighbours[leaf]:
            degrees[atom] -= 1
            if degrees[atom] == 1:
                leaves.append(atom)
    core = set(range(len(degrees))).difference(leaves)
    links = {i: [j for j in graph.neighbours[i] if j in core] for i in core}

    rings = []
    for start in core:
        paths = [[start, atom] for atom in links[start] if atom > start]
        while paths:
            path = paths.pop()
            for atom in links[path[-1]]:
                if atom == start and path[1] < path[-1]:
                    rings.append(path)
                elif atom > start and len(path) < _RING_SIZES[-1] and atom not in path:
                    paths.append([*path, atom])
    return rings


def _nearby_charge(graph: Graph, charges: list[float]) -> tuple[list[float], list[float]]:
    plain, weighted = [0.0] * len(charges), [0.0] * len(charges)
    for source, charge in enumerate(charges):
        if not charge:
            continue
        seen, shell = {source}, {source}
        for steps in range(_REACH):
            faded = charge * min(1.0, 2 - 2 * steps / _REACH)
            screened = faded * 4 / (steps + 2)
            for atom in shell:
                plain[atom] += faded
                weighted[atom] += screened
            shell = {j for i in shell for j in graph.neighbours[i]} - seen
            seen |= shell
    return plain, weighted

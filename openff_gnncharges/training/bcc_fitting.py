"""Fits bond charge corrections to electrostatic potentials."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from openff_gnncharges.corrections import Correction, Corrections
from openff_gnncharges.errors import UnsupportedMoleculeError
from openff_gnncharges.graph import Graph
from openff_gnncharges.training.bcc_types import atom_types
from openff_gnncharges.training.esp import EspFit, Floats

_FEWEST_BONDS = 10  # for a pair of special types to have a correction of its own
_PRIOR = 200.0  # kcal/mol/e per e²; moving a value by 0.1 e must gain 2 kcal/mol/e in all


class Target(NamedTuple):
    """A molecule, its ``(n_atoms,)`` charges in e before correction, and its potential."""

    graph: Graph
    charges: Floats
    esp: EspFit


def restate(original: Corrections, graphs: Sequence[Graph]) -> Corrections:
    """Returns corrections between our own atom types for all the bonds of some molecules.

    Each value is the mean of what the original corrections give to the bonds that it covers.
    """
    kinds = {tuple(sorted(pair)) for graph in graphs for pair in _bond_kinds(graph)}
    groups = []
    for first, second in sorted(kinds):
        types = atom_types(*first)
        pairs = list(
            itertools.combinations_with_replacement(types, 2)
            if first == second
            else itertools.product(types, atom_types(*second))
        )
        groups.append({f"[{a}:1]~[{b}:2]": a == b or (a, b) == pairs[-1] for a, b in pairs})
    finest = Corrections(Correction(smirks, 0.0) for group in groups for smirks in group)
    counts = Counter(finest.items[k].smirks for graph in graphs for k in finest.assign(graph)[0])
    # The last of each group is the fallback. Like pairs stay, to keep like atoms equal.
    kept = Corrections(
        Correction(smirks, 0.0)
        for group in groups
        for smirks, is_needed in group.items()
        if is_needed or counts[smirks] >= _FEWEST_BONDS
    )

    sums, weights = np.zeros((2, len(kept.items)))
    group_of = np.array([k for k, g in enumerate(groups) for i in kept.items if i.smirks in g])
    for graph in graphs:
        try:
            theirs, their_signs = original.assign(graph)
        except UnsupportedMoleculeError:
            continue
        ours, signs = kept.assign(graph)
        np.add.at(sums, ours, original.values[theirs] * their_signs * signs)
        np.add.at(weights, ours, np.abs(signs))
    # A fallback that no bond came to takes the mean of its group, unless it joins like atoms.
    means = np.bincount(group_of, sums) / np.bincount(group_of, weights).clip(min=1)
    means *= [first != second for first, second in sorted(kinds)]
    return with_values(kept, np.where(weights > 0, sums / weights.clip(min=1), means[group_of]))


def fit_corrections(start: Corrections, targets: Sequence[Target]) -> Corrections:
    """Minimises the sum of the molecules' ESP RMSEs, with a prior toward the starting values."""
    terms = []
    for graph, charges, esp in targets:
        chosen, signs = start.assign(graph)
        used, columns = np.unique(chosen, return_inverse=True)
        transfer = np.zeros((len(charges), len(used)))
        for end, direction in ((0, 1), (1, -1)):
            np.add.at(transfer, (np.array(graph.bonds)[:, end], columns), direction * signs)
        terms.append((used, transfer, charges, esp))

    values = start.values
    # Weighting each square by the inverse of its last root turns least squares into least RMSE.
    for _ in range(4):
        matrix, vector = 2 * _PRIOR * np.eye(len(values)), 2 * _PRIOR * start.values
        for used, transfer, charges, esp in terms:
            pull = transfer.T @ esp.metric / esp.rmse(charges + transfer @ values[used])
            matrix[np.ix_(used, used)] += pull @ transfer
            vector[used] += pull @ (esp.best - charges)
        values = np.linalg.solve(matrix, vector).astype(np.float64)
    return with_values(start, values)


def with_values(corrections: Corrections, values: Floats) -> Corrections:
    """Returns the same patterns with other values, rounded to 0.00001 e."""
    pairs = zip(corrections.items, (values.round(5) + 0.0).tolist(), strict=True)
    return Corrections((Correction(item.smirks, value) for item, value in pairs), "MDL")


def _bond_kinds(graph: Graph) -> set[tuple[tuple[int, int], tuple[int, int]]]:
    kinds = [(z, len(atoms)) for z, atoms in zip(graph.numbers, graph.neighbours, strict=True)]
    return {(kinds[i], kinds[j]) for i, j, _ in graph.bonds}

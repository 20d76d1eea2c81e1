"""Checks that some atoms of a topology are whole, neutral molecules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import openmm.app
from scipy import sparse
from scipy.sparse import csgraph

from openff_ani.errors import UnsupportedSystemError

_ONLY_NEUTRAL = "ANI models know only neutral, closed-shell molecules."


def check_whole_and_neutral(
    topology: Any, converted: openmm.app.Topology, chosen: Sequence[int]
) -> None:
    """Raises `UnsupportedSystemError` for a cut bond, an ion or a radical.

    Args:
        topology: The user's OpenFF or OpenMM topology.
        converted: The same, as an OpenMM one.
        chosen: The atoms, all of which have elements.
    """
    inside = set(chosen)
    for first, second in converted.bonds():
        if (first.index in inside) != (second.index in inside):
            raise UnsupportedSystemError(
                f"atoms cuts the bond between indices {first.index} and {second.index}. "
                "Choose whole molecules."
            )
    if topology is not converted:
        charges = np.array([atom.formal_charge.m for atom in topology.atoms])
        check_charges(converted, chosen, charges)
    # An OpenMM topology need not hold formal charges, or even bonds.
    numbers = np.array([a.element.atomic_number if a.element else 0 for a in converted.atoms()])
    bonded = _adjacency(converted)
    pieces = _pieces(bonded, chosen) if bonded[chosen].nnz else [np.array(chosen)]
    obvious = _obvious_charges(numbers, bonded)
    for atoms in pieces:
        if numbers[atoms].sum() % 2:
            raise UnsupportedSystemError(
                f"the molecule at index {atoms[0]} would have an odd number of electrons if it "
                f"were neutral, so it is an ion or a radical, or lacks hydrogens. {_ONLY_NEUTRAL}"
            )
        if topology is converted and abs(charge := obvious[atoms].sum()) > 1:
            raise _ion(atoms, charge)


def check_charges(topology: openmm.app.Topology, chosen: Sequence[int], charges: Any) -> None:
    """Refuses any chosen molecule whose atoms' charges, in e, do not sum to about zero."""
    for atoms in _pieces(_adjacency(topology), chosen):
        if abs(charge := charges[atoms].sum()) > 0.5:
            raise _ion(atoms, charge)


def _ion(atoms: Any, charge: float) -> UnsupportedSystemError:
    return UnsupportedSystemError(
        f"the molecule at index {atoms[0]} has a net charge of {round(charge):+d}. {_ONLY_NEUTRAL}"
    )


def _adjacency(topology: openmm.app.Topology) -> Any:
    i, j = np.array([(a.index, b.index) for a, b in topology.bonds()], int).reshape(-1, 2).T
    shape = (topology.getNumAtoms(),) * 2
    return sparse.csr_array((np.ones(2 * len(i), int), (np.r_[i, j], np.r_[j, i])), shape)


def _pieces(bonded: Any, chosen: Sequence[int]) -> list[Any]:
    labels = csgraph.connected_components(bonded)[1][chosen]
    order = labels.argsort(kind="stable")
    return np.split(np.array(chosen)[order], np.flatnonzero(np.diff(labels[order])) + 1)


def _obvious_charges(numbers: Any, bonded: Any) -> Any:
    """Finds ammonium and amidinium groups and oxyanions, from connectivity alone."""
    degrees = bonded.sum(1)

    def count(element: int, degree: int) -> Any:
        return bonded @ ((numbers == element) & (degrees == degree)).astype(int)

    oxo = count(8, 1) + count(16, 1)
    is_amino = (numbers == 7) & (degrees == 3) & (bonded @ (numbers == 1).astype(int) == 2)
    is_amidinium = (numbers == 6) & (degrees == 3) & (count(7, 3) > 1) & (oxo + count(7, 2) == 0)
    is_amidinium &= (bonded @ is_amino.astype(int) > 0) & (count(6, 3) == 0) | (count(7, 3) == 3)
    # How many terminal O or S each kind of centre has when it is neutral.
    room = np.select([np.isin(numbers, (6, 15)), numbers == 16], [1, (degrees - 2).clip(0, 2)], 9)
    is_ammonium = (numbers == 7) & (degrees == 4) & (oxo == 0)
    return (is_ammonium | is_amidinium) - (oxo - room).clip(min=0) * (degrees > 2)

"""The cosines that may be added around each kind of bond, as one vector of amplitudes."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from openff_ani.geometry import Floats, Indices, dihedrals
from openff_ml import mm
from openff_ml.bespoke.ligands import Ligand
from openff_ml.bespoke.profiles import Baseline
from openff_ml.bespoke.rotors import Quartet, Rotor

PERIODICITIES = np.arange(1, 5)


class View(NamedTuple):
    """A fragment as part of some ligand, whose other bonds may have new terms too.

    Attributes:
        smiles: The fragment.
        graph: The `Rotor.graph` of the bond that was scanned.
        bonds: For each bond with new terms that lies whole in the fragment, its graph and its
            torsions here, in the order of their counterparts in its own fragment.
    """

    smiles: str
    graph: str
    bonds: tuple[tuple[str, tuple[tuple[int, ...], ...]], ...]


class Cosines:
    """Lays out the amplitudes, one for each kind of torsion and periodicity.

    Phases stay at 0 or 180°, which gives mirror images the same energy.

    Args:
        bonds: A rotor and its baseline for each `Rotor.graph` that gets new terms.

    Attributes:
        columns: The positions of each graph's amplitudes.
        multiplicities: How many torsions of a bond share each amplitude.
    """

    def __init__(self, bonds: Mapping[str, tuple[Rotor, Baseline]]) -> None:
        self._bonds = bonds
        self._kinds: dict[str, Floats] = {}
        self.columns: dict[str, Indices] = {}
        counts: list[float] = []
        for graph, (rotor, baseline) in sorted(bonds.items()):
            kinds = _sort_into_kinds(baseline.charges[np.array(sorted(rotor.quartets.values()))])
            self._kinds[graph] = kinds
            self.columns[graph] = len(counts) + np.arange(kinds.shape[1] * len(PERIODICITIES))
            counts.extend(kinds.sum(0).repeat(len(PERIODICITIES)))
        self.multiplicities = np.array(counts)

    def view(self, ligand: Ligand, rotor: Rotor) -> View:
        """Finds the new terms that act within one of a ligand's fragments."""
        bonds = [
            (other.graph, tuple(tuple(rotor.atoms[i] for i in quartet) for quartet in quartets))
            for other in ligand.rotors.values()
            if other.graph in self.columns
            and (quartets := sorted(other.quartets, key=other.quartets.__getitem__))
            and all(i in rotor.atoms for quartet in quartets for i in quartet)
        ]
        return View(rotor.smiles, rotor.graph, tuple(sorted(bonds)))

    def design(self, view: View, coordinates: Floats) -> tuple[Indices, Floats]:
        """Returns the amplitudes that act in a view, and its energies' derivatives by them."""
        columns, parts = [np.zeros(0, np.intp)], [np.zeros((len(coordinates), 0))]
        for graph, quartets in view.bonds:
            cosines = 1 + np.cos(
                dihedrals(coordinates, np.array(quartets))[0][..., None] * PERIODICITIES
            )
            columns.append(self.columns[graph])
            parts.append((self._kinds[graph].T @ cosines).reshape(len(coordinates), -1))
        return np.concatenate(columns), np.hstack(parts)

    def apply(self, view: View, system: mm.MMSystem, amplitudes: Floats) -> mm.MMSystem:
        """Adds the terms to a fragment's system."""
        added = mm.make_terms(
            [
                (quartet, (k, n, 0.0))
                for graph, quartets in view.bonds
                for quartet, row in zip(quartets, self._by_torsion(graph, amplitudes), strict=True)
                for k, n in zip(row, PERIODICITIES.tolist(), strict=True)
                if k
            ],
            4,
            3,
        )
        atoms = np.concatenate([system.torsions.atoms, added.atoms])
        values = np.concatenate([system.torsions.values, added.values], axis=1)
        return dataclasses.replace(system, torsions=mm.Terms(atoms, values))

    def terms(self, graph: str, amplitudes: Floats) -> dict[Quartet, list[mm.Cosine]]:
        """Returns all the terms, old and new, of each torsion in a bond's own fragment."""
        rotor, baseline = self._bonds[graph]
        atoms, values = baseline.job.system.torsions
        quartets = sorted(rotor.quartets.values())
        return {
            q: _merge(values[:, (atoms == q).all(1) | (atoms == q[::-1]).all(1)], added)
            for q, added in zip(quartets, self._by_torsion(graph, amplitudes), strict=True)
        }

    def _by_torsion(self, graph: str, amplitudes: Floats) -> Floats:
        return self._kinds[graph] @ amplitudes[self.columns[graph]].reshape(-1, len(PERIODICITIES))


def _sort_into_kinds(charges: Floats) -> Floats:
    """Returns 1 where one of some torsions, given their atoms' charges, is of a kind.

    Atoms that the charge network cannot tell apart are equivalent. Unlike a symmetry of the
    drawing, that also holds for the two oxygens of a nitro group.
    """
    gaps = [np.abs(charges[:, None] - other).max(2) for other in (charges, charges[:, ::-1])]
    kinds = (np.minimum(*gaps) < 1e-5).argmax(1)
    return np.asarray(kinds[:, None] == np.unique(kinds), dtype=np.float64)


def _merge(old: Floats, added: Floats) -> list[mm.Cosine]:
    """Adds cosines to a torsion's terms. The sum differs from theirs only by a constant."""
    cosines = dict(zip(PERIODICITIES.tolist(), added.tolist(), strict=True))
    others = []
    for k, n, phase in old.T.tolist():
        if abs(np.sin(phase)) < 1e-9:
            cosines[int(n)] = cosines.get(int(n), 0.0) + k * np.cos(phase)
        else:
            others.append((k, int(n), phase))
    return [(abs(k), n, 0.0 if k >= 0 else np.pi) for n, k in sorted(cosines.items())] + others

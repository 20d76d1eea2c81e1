"""Relaxed torsion scans."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

from openff_ani.geometry import Floats, Indices, dihedrals, guess_bonds, wrap
from openff_ani.internals import chains
from openff_ani.minimise import Minima, Surface, minimise
from openff_ani.molecules import (
    as_rdkit,
    atomic_numbers,
    bond_indices,
    is_linear,
    starting_conformer,
)
from openff_ani.potential import Potential

if TYPE_CHECKING:
    from openff.toolkit import Molecule

_IMPROVEMENT = 0.05  # kcal/mol; a point that gains less does not restart its neighbours
_OTHER_BASIN = np.radians(35)


class TorsionScan(NamedTuple):
    """A relaxed torsion profile.

    Attributes:
        angles: ``(n_points,)`` in degrees, from -180.
        energies: ``(n_points,)`` in kcal/mol, above the lowest intact point.
        coordinates: ``(n_points, n_atoms, 3)`` in Å.
        uncertainty: ``(n_points,)`` in kcal/mol: the standard deviation of the members' profiles,
            each taken about its own mean.
        converged: Whether each point's minimisation converged.
        intact: Whether each point still has the molecule's bonds, and no others.
    """

    angles: Floats
    energies: Floats
    coordinates: Floats
    uncertainty: Floats
    converged: NDArray[np.bool_]
    intact: NDArray[np.bool_]


def scan_torsion(
    molecule: Molecule | Chem.Mol,
    dihedral: Sequence[int],
    model: Potential | str | os.PathLike[str] = "ani8",
    *,
    n_points: int = 24,
) -> TorsionScan:
    """Turns a dihedral through 360°, and relaxes everything else at each point.

    Points restart from their neighbours' geometries until none improves.

    Args:
        molecule: A molecule with explicit hydrogens. The scan starts from its first 3D
            conformer, or from a generated one if it has none.
        dihedral: The 0-based indices of four bonded atoms, around a bond outside rings.
        model: A `Potential`, or what `load` takes.
        n_points: The number of evenly spaced angles.
    """
    if isinstance(model, str | os.PathLike):
        from openff_ani.model import load

        model = load(model)
    molecule, atoms = as_rdkit(molecule, getattr(model, "charge", 0)), [int(i) for i in dihedral]
    _check_dihedral(molecule, atoms)
    if n_points < 2:
        raise ValueError(f"A scan needs at least 2 points, not {n_points}.")
    numbers, bonds = atomic_numbers(molecule), bond_indices(molecule)
    surface = surface_of(model, numbers)
    angles = np.linspace(-180, 180, n_points, endpoint=False)
    start = minimise(
        surface, starting_conformer(molecule)[None], bonds, tolerance=0.02, max_steps=15
    )
    molecule.RemoveAllConformers()
    molecule.AddConformer(Chem.Conformer(len(numbers)))

    def turn(sources: Floats, points: Indices) -> Floats:
        conformer, turned = molecule.GetConformer(), []
        for source, point in zip(sources, points, strict=True):
            conformer.SetPositions(source)
            rdMolTransforms.SetDihedralDeg(conformer, *atoms, angles[point])
            turned.append(conformer.GetPositions())
        return np.array(turned)

    def relax(starts: Floats) -> tuple[Minima, NDArray[np.bool_]]:
        minima = minimise(surface, starts, bonds, held=[atoms])
        return minima, _are_intact(molecule, minima.coordinates)

    changed = np.arange(n_points)
    best, intact = relax(turn(start.coordinates.repeat(n_points, 0), changed))
    quartets = chains(bonds)[1]
    while len(changed):
        sources = np.tile(changed[intact[changed]], 2)
        points = (sources + np.repeat([1, -1], len(sources) // 2)) % n_points
        starts = turn(best.coordinates[sources], points).reshape(-1, len(numbers), 3)
        # A neighbour in the same basin would only lead back to the same minimum.
        shifts = dihedrals(starts, quartets)[0] - dihedrals(best.coordinates[points], quartets)[0]
        is_new = (np.abs(wrap(shifts)).max(1) > _OTHER_BASIN) | ~intact[points]
        if not is_new.any():
            break
        found, found_intact = relax(starts[is_new])
        improved = set()
        for k, point in enumerate(points[is_new]):
            gain = best.energies[point] - found.energies[k] if intact[point] else np.inf
            if found_intact[k] and gain > _IMPROVEMENT:
                for field, new in zip(best, found, strict=True):
                    field[point] = new[k]
                intact[point] = True
                improved.add(point)
        changed = np.array(sorted(improved), dtype=np.intp)

    sound = intact if intact.any() else ~intact
    members = model.evaluate(numbers, best.coordinates).member_energies
    spread = (members - members[sound].mean(0)).std(1)
    energies = best.energies - best.energies[sound].min()
    return TorsionScan(angles, energies, best.coordinates, spread, best.converged, intact)


def surface_of(potential: Potential, numbers: Indices) -> Surface:
    """Returns a potential's surface for some atoms, as `minimise` takes it."""
    return lambda coordinates: potential.evaluate(numbers, coordinates)[:2]


def _are_intact(molecule: Chem.Mol, conformers: Floats) -> NDArray[np.bool_]:
    numbers, steps = atomic_numbers(molecule), Chem.GetDistanceMatrix(molecule)
    # The diagonals of four-membered rings are as short as bonds, so 1-3 pairs are not judged.
    spans = [steps[tuple(guess_bonds(numbers, conformer).T)] for conformer in conformers]
    return np.array([(s == 1).sum() == molecule.GetNumBonds() and s.max() < 3 for s in spans])


def _check_dihedral(molecule: Chem.Mol, atoms: list[int]) -> None:
    n_atoms = molecule.GetNumAtoms()
    if len(atoms) != 4 or len(set(atoms)) != 4 or not all(0 <= i < n_atoms for i in atoms):
        raise ValueError(f"A dihedral is four different indices below {n_atoms}, not {atoms}.")
    bonds = [molecule.GetBondBetweenAtoms(*atoms[k : k + 2]) for k in range(3)]
    if None in bonds:
        raise ValueError(f"The atoms of dihedral {atoms} are not bonded in that order.")
    if bonds[1].IsInRing():
        raise ValueError(f"The middle bond of dihedral {atoms} is in a ring, so it cannot turn.")
    if any(is_linear(molecule.GetAtomWithIdx(i)) for i in atoms[1:3]):
        raise ValueError(f"Three atoms of dihedral {atoms} lie on a line, so it has no angle.")

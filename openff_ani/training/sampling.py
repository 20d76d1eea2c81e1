"""Samples geometries: random rotors, held MM minimisation, then Cartesian noise."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers, rdMolTransforms

from openff_ani.minimise import minimise
from openff_ani.molecules import atomic_numbers, bond_indices, embed, is_linear
from openff_ani.potential import Potential
from openff_ani.scan import surface_of

_EMBEDDINGS = 2  # each has its own ring puckers
_ENERGY_WINDOW = 30.0  # kcal/mol above the lowest sample; beyond it rotors have clashed
_HOLD = 1.0  # kcal/mol/degree²
_DIHEDRAL = Chem.MolFromSmarts("*~[!D1]-&!@[!D1]~*")


def find_rotors(molecule: Chem.Mol) -> list[tuple[int, int, int, int]]:
    """Returns one dihedral for each acyclic single bond, methyl and hydroxyl rotors included."""
    rotors = {}
    for a, b, c, d in molecule.GetSubstructMatches(_DIHEDRAL):
        if not any(is_linear(molecule.GetAtomWithIdx(i)) for i in (b, c)):
            rotors[frozenset((b, c))] = (a, b, c, d)
    return list(rotors.values())


def sample_rotamers(
    molecule: Chem.Mol, n_conformers: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Returns up to ``(n_conformers, n_atoms, 3)`` coordinates in Å.

    Every rotor is set at random. Half the samples hold them all during minimisation, and the
    others hold about one in three, as a relaxed scan would.
    """
    molecule = embed(molecule, _EMBEDDINGS, int(rng.integers(1, 2**31)))
    n_embedded = molecule.GetNumConformers()
    rotors = find_rotors(molecule)
    mmff = rdForceFieldHelpers.MMFFGetMoleculeProperties(Chem.Mol(molecule))
    samples, energies = [], []
    for index in range(n_conformers):
        conformer = molecule.GetConformers()[index % n_embedded]
        start = conformer.GetPositions()
        for rotor in rotors:
            rdMolTransforms.SetDihedralDeg(conformer, *rotor, rng.uniform(-180, 180))
        if mmff is not None:
            field = rdForceFieldHelpers.MMFFGetMoleculeForceField(
                molecule, mmff, confId=conformer.GetId()
            )
            hold = field.MMFFAddTorsionConstraint
        else:
            field = rdForceFieldHelpers.UFFGetMoleculeForceField(molecule, confId=conformer.GetId())
            hold = field.UFFAddTorsionConstraint
        held_share = rng.choice((1.0, 0.35))
        for rotor in rotors:
            if rng.random() < held_share:
                hold(*rotor, True, -1.0, 1.0, _HOLD)
        field.Minimize(maxIts=60, forceTol=1e-2)
        energies.append(field.CalcEnergy())
        samples.append(conformer.GetPositions())
        conformer.SetPositions(start)
    return np.array(samples)[np.array(energies) < min(energies) + _ENERGY_WINDOW]


def relax_rotamers(
    molecule: Chem.Mol, rotamers: NDArray[np.float64], guide: Potential, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Moves rotamers most of the way to a potential's minima, holding one or two rotors.

    These are the geometries that scans visit, any false minima of the guide among them.
    """
    rotors = np.array(find_rotors(molecule), dtype=np.intp).reshape(-1, 4)
    held = rng.permutation(rotors)[: rng.integers(1, 3)]
    surface = surface_of(guide, atomic_numbers(molecule))
    bonds = bond_indices(molecule)
    return minimise(surface, rotamers, bonds, held=held, tolerance=0.05, max_steps=7).coordinates


def add_noise(
    coordinates: NDArray[np.float64], rng: np.random.Generator, scale: float
) -> NDArray[np.float64]:
    """Displaces each conformer by Gaussian noise of its own width.

    Most widths are small, because bond stretching would otherwise drown the torsional energy.
    The few large ones teach the walls that keep dynamics stable.
    """
    n = len(coordinates)
    gentle = np.exp(rng.uniform(np.log(0.004), np.log(0.05), n))
    widths = np.where(rng.random(n) < 0.12, rng.uniform(0.05, 0.13, n), gentle)
    return coordinates + scale * widths[:, None, None] * rng.standard_normal(coordinates.shape)

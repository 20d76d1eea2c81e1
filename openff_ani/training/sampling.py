"""Samples rotamers: random rotors, and held MM minimisation."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers, rdMolDescriptors, rdMolTransforms

from openff_ani.molecules import embed, is_linear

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
    can_pucker = rdMolDescriptors.CalcNumAliphaticRings(molecule) > 0
    molecule = embed(molecule, 3 if can_pucker else 1, int(rng.integers(1, 2**31)))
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

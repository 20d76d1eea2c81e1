import numpy as np
import pytest
from helpers import to_openff
from rdkit import Chem

from openff_ani import scan_torsion
from openff_ani.fragments import cut_fragment, parent_atoms
from openff_ani.geometry import dihedrals, wrap
from openff_ml.readers import from_smiles


def test_butane_has_its_textbook_profile(ani8):
    scan = scan_torsion(to_openff("CCCC"), (0, 1, 2, 3), ani8)
    energy = dict(zip(scan.angles, scan.energies, strict=True))
    # Coupled-cluster values: gauche 0.6, eclipsed 3.3 and syn 5.5 kcal/mol above anti.
    # AIMNet2, which ani8 learned from, itself puts syn at only 4.1.
    assert [energy[a] for a in (-180, 60, 120, 0)] == pytest.approx(
        [0, 0.6, 3.3, 5.5], abs=0.4, rel=0.2
    )
    assert scan.energies[1:] == pytest.approx(scan.energies[:0:-1], abs=0.05)


def test_each_point_is_a_minimum_at_its_angle(ani8):
    molecule, atoms = from_smiles("N#CCOC=O"), np.array([[1, 2, 3, 4]])
    scan = scan_torsion(molecule, atoms[0], ani8, n_points=12)
    assert scan.converged.all()
    assert scan.intact.all()
    values, slopes = dihedrals(scan.coordinates, atoms)
    assert np.abs(wrap(values[:, 0] - np.radians(scan.angles))).max() < np.radians(0.2)

    result = ani8.evaluate([atom.GetAtomicNum() for atom in molecule.GetAtoms()], scan.coordinates)
    assert scan.energies == pytest.approx(result.energies - result.energies.min(), abs=2e-3)
    held = np.zeros_like(result.forces)
    held[:, atoms[0]] = slopes[:, 0]
    along = (result.forces * held).sum((1, 2), keepdims=True) / (held**2).sum((1, 2), keepdims=True)
    assert np.abs(result.forces - along * held).max() < 2.0


@pytest.mark.parametrize(
    ("smiles", "dihedral", "message"),
    [
        ("C1CCCCC1", (0, 1, 2, 3), "in a ring"),
        ("CCCC", (0, 2, 1, 3), "not bonded"),
        ("CCCC", (0, 1, 2, 99), "indices below 14"),
        ("CCC#N", (0, 1, 2, 3), "on a line"),
        ("CCC[NH3+]", (0, 1, 2, 3), r"net charge is \+1"),
        ("CCCBr", (0, 1, 2, 3), "atom 4 is bromine"),
    ],
)
def test_impossible_scans_are_refused(ani8, smiles, dihedral, message):
    with pytest.raises(ValueError, match=message):
        scan_torsion(from_smiles(smiles), dihedral, ani8)


@pytest.mark.parametrize(
    ("smiles", "bond", "expected"),
    [
        ("CCCCCCCCCCCC", (5, 6), "CCCCCC"),
        ("c1(CCCC)cc(OCCC)ccc1-c1ccccc1", (13, 14), "COc1ccc(-c2ccccc2)c(C)c1"),
        ("CCCCNC(=O)CCCCC", (1, 2), "CCCCNC(C)=O"),
        ("CNC(=O)c1c(Cl)cc(Cl)cc1", (1, 2), "CNC(=O)c1c(Cl)cccc1"),
        ("F[C@H](Cl)CCCCCC", (1, 3), "CCC[C@H](F)Cl"),
        ("F/C=C\\CCCCCC", (2, 3), "CCC/C=C\\F"),
    ],
)
def test_fragments_keep_the_bonds_chemistry(smiles, bond, expected):
    fragment = cut_fragment(from_smiles(smiles), bond)
    assert Chem.MolToSmiles(Chem.RemoveHs(fragment)) == Chem.CanonSmiles(expected)
    assert fragment.GetBondBetweenAtoms(*(parent_atoms(fragment)[i] for i in bond))

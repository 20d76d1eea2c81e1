"""Chooses the molecules and protonation states to label."""

from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from openff_gnncharges.features import ELEMENTS

_LARGEST = 64  # atoms; AM1 optimisation costs about the cube of this
_ACID = Chem.MolFromSmarts(
    "[$([OH]C=O),$([OH][S,P]=O),$([NH](C=O)S(=O)=O),$([nH]1nnnc1),$([nH]1nncn1);+0]"
)
_BASE = Chem.MolFromSmarts(
    "[$([NX3;!$(N[!#1;!$([CX4])])]),$([NX2;!$(N[O,N,S])]=C[NX3;!$(NC=O)]),$([nX2]1cncc1),"
    "$([nX2]1c([NX3])cccc1),$([nX2]1ccc([NX3])cc1);+0]"
)
_ENVIRONMENTS = rdFingerprintGenerator.GetMorganGenerator(radius=1)


def protomers(smiles: str) -> list[str]:
    """Returns a molecule and, if it differs, its form in water; none if it cannot be labelled.

    The form in water loses every acidic proton and gains one on its first basic nitrogen.
    Stereochemistry is dropped, because the network cannot see it.
    """
    molecule = Chem.MolFromSmiles(smiles)
    if (
        molecule is None
        or len(Chem.GetMolFrags(molecule)) != 1
        or not 1 < molecule.GetNumAtoms(onlyExplicit=False) <= _LARGEST
        or any(
            atom.GetAtomicNum() not in ELEMENTS or atom.GetNumRadicalElectrons()
            for atom in molecule.GetAtoms()
        )
    ):
        return []
    forms = [Chem.MolToSmiles(molecule, isomericSmiles=False)]
    changes = [(i, -1) for (i,) in molecule.GetSubstructMatches(_ACID)]
    if Chem.GetFormalCharge(molecule) <= 0:
        changes += [(i, 1) for i in molecule.GetSubstructMatch(_BASE)]
    for index, change in changes:
        atom = molecule.GetAtomWithIdx(index)
        atom.SetNumExplicitHs(atom.GetTotalNumHs() + change)
        atom.SetNoImplicit(True)
        atom.SetFormalCharge(change)
    if changes and not Chem.SanitizeMol(molecule, catchErrors=True):
        forms.append(Chem.MolToSmiles(molecule, isomericSmiles=False))
    return forms


def environments(molecule: Chem.Mol) -> list[int]:
    """Returns a hash of each distinct atom together with its neighbours."""
    fingerprint = _ENVIRONMENTS.GetSparseCountFingerprint(molecule)
    return list(fingerprint.GetNonzeroElements())

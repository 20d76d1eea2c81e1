"""Finds a ligand's rotatable bonds, and the neutral fragment that stands in for each."""

from collections.abc import Iterator
from typing import NamedTuple

from rdkit import Chem

from openff_ani.fragments import cut_fragment, parent_atoms
from openff_ani.molecules import atom_label, is_linear

Quartet = tuple[int, int, int, int]

# A charge is neutralised only this many bonds away, or more, which is meta on a ring.
_REMOTE = 3
_REMOTE_HALOGEN = 2  # Br or I any nearer is one of the torsion's own atoms
REMEDY = "--reference aimnet2 or xtb would cover it."
_LARGEST_FRAGMENT = 120  # atoms; those of drugs have up to about 50
# Nitro groups and N-oxides are drawn with charges, but are neutral.
_ION = Chem.MolFromSmarts("[$([+,+2;!$(*~[-])]),$([-;!$(*~[+,+2])]),$([-]~[+;$(*(~[-])~[-])])]")
_CARBOXYLATE = Chem.MolFromSmarts("[$([O-]C=O)]")


class Rotor(NamedTuple):
    """A rotatable bond of a ligand, with its fragment.

    Attributes:
        graph: The fragment's mapped SMILES without stereochemistry. It is the same for every bond,
            in any ligand, that has the same surroundings. The bond joins its first two atoms.
        smiles: The same with stereochemistry.
        quartets: The fragment's torsion for each of the ligand's torsions around the bond.
        atoms: The fragment's atom for each of the ligand's that it has.
        changes: How the fragment was made to suit the reference, in words.
    """

    graph: str
    smiles: str
    quartets: dict[Quartet, Quartet]
    atoms: dict[int, int]
    changes: tuple[str, ...]

    @property
    def dihedral(self) -> Quartet:
        """The ligand's torsion that the scan drives, which is the fragment's first."""
        return min(self.quartets, key=self.quartets.__getitem__)


class NotScannedError(Exception):
    """Says why a bond is not scanned. It is ``rotatable`` if only the reference is at fault."""

    def __init__(self, reason: str, *, rotatable: bool) -> None:
        super().__init__(reason)
        self.rotatable = rotatable


def torsion_bonds(molecule: Chem.Mol) -> Iterator[tuple[int, int]]:
    """Yields each bond that some torsion turns about."""
    for bond in molecule.GetBonds():
        if bond.GetBeginAtom().GetDegree() > 1 and bond.GetEndAtom().GetDegree() > 1:
            first, second = sorted((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
            yield first, second


def quartets_around(molecule: Chem.Mol, b: int, c: int) -> list[Quartet]:
    """Lists the torsions around a bond outside rings, those between heavy atoms first."""
    ends = [
        sorted(
            (n.GetAtomicNum() == 1, n.GetIdx()) for n in molecule.GetAtomWithIdx(i).GetNeighbors()
        )
        for i in (b, c)
    ]
    return [(a, b, c, d) for _, a in ends[0] if a != c for _, d in ends[1] if d != b]


def find_rotors(
    molecule: Chem.Mol, is_general: bool
) -> dict[tuple[int, int], Rotor | NotScannedError]:
    """Returns for each bond that has torsions its rotor, or the reason that it has none."""
    bonds: dict[tuple[int, int], Rotor | NotScannedError] = {}
    for bond in torsion_bonds(molecule):
        try:
            bonds[bond] = make_rotor(molecule, bond, is_general)
        except NotScannedError as reason:
            bonds[bond] = reason
    return bonds


def make_rotor(molecule: Chem.Mol, bond: tuple[int, int], is_general: bool = False) -> Rotor:
    """Prepares a bond for a reference that is general or not, or raises `NotScannedError`."""
    _check_rotatable(molecule, bond)
    fragment, changes = _suit_reference(molecule, bond, is_general)
    if fragment.GetNumAtoms() > _LARGEST_FRAGMENT:
        reason = f"Its fragment has more than {_LARGEST_FRAGMENT} atoms."
        raise NotScannedError(reason, rotatable=True)
    Chem.AssignStereochemistry(fragment, cleanIt=True, force=True)
    atom_of = parent_atoms(fragment)
    axis = [atom_of[i] for i in bond]
    for i in axis:
        fragment.GetAtomWithIdx(i).SetAtomMapNum(1)
    ranks = Chem.CanonicalRankAtoms(fragment, includeChirality=False)
    atoms = list(fragment.GetAtoms())
    atoms.sort(key=lambda a: (a.GetIdx() not in axis, a.GetAtomicNum() == 1, ranks[a.GetIdx()]))
    for position, atom in enumerate(atoms):
        atom.SetAtomMapNum(position + 1)
    place = {i: fragment.GetAtomWithIdx(k).GetAtomMapNum() - 1 for i, k in atom_of.items()}
    b, c = sorted(bond, key=place.__getitem__)
    quartets = {q: (place[q[0]], 0, 1, place[q[3]]) for q in quartets_around(molecule, b, c)}
    graph = Chem.MolToSmiles(fragment, isomericSmiles=False)
    return Rotor(graph, Chem.MolToSmiles(fragment), quartets, place, changes)


def _check_rotatable(molecule: Chem.Mol, ends: tuple[int, int]) -> None:
    bond = molecule.GetBondBetweenAtoms(*ends)
    atoms = (bond.GetBeginAtom(), bond.GetEndAtom())
    if bond.IsInRing():
        reason = "It is in a ring."
    elif any(is_linear(atom) for atom in atoms):
        reason = "It is part of a linear group."
    elif bond.GetBondType() != Chem.BondType.SINGLE:
        reason = "It is a double bond."
    elif any(_is_plain_end(atom, bond.GetOtherAtom(atom)) for atom in atoms):
        reason = "It turns only hydrogens."
    else:
        return
    raise NotScannedError(reason, rotatable=False)


def _is_plain_end(atom: Chem.Atom, partner: Chem.Atom) -> bool:
    """Whether an atom has only hydrogens, as in a methyl or an alcohol, which any base gets right.

    That does not hold for the OH, SH or NH2 of a phenol, an amide or an acid.
    """
    if atom.GetDegree() - atom.GetTotalNumHs(includeNeighbors=True) > 1:
        return False
    return bool(atom.GetDegree() == 4 or (partner.GetAtomicNum(), partner.GetDegree()) == (6, 4))


def _suit_reference(
    parent: Chem.Mol, bond: tuple[int, int], is_general: bool
) -> tuple[Chem.Mol, tuple[str, ...]]:
    """Cuts a fragment and neutralises its remote charges, which water would screen.

    Unless the reference is general, no charge may be left, and Cl stands in for remote Br and I.
    """
    fragment, changes = Chem.RWMol(cut_fragment(parent, bond)), []
    steps = Chem.GetDistanceMatrix(parent)[list(bond)].min(0)
    ions = {i for (i,) in parent.GetSubstructMatches(_ION)}
    delocalised = _conjugated_with(parent, bond).difference(
        *parent.GetSubstructMatches(_CARBOXYLATE)
    )
    atom_of = sorted(parent_atoms(fragment).items())
    fragment.BeginBatchEdit()
    for source, index in atom_of:
        atom, name = fragment.GetAtomWithIdx(index), atom_label(parent, source)
        is_remote = steps[source] >= _REMOTE
        if atom.GetAtomicNum() in (35, 53) and not is_general:
            if steps[source] < _REMOTE_HALOGEN or atom.GetDegree() > 1:
                reason = f"The reference does not cover {name}, which is too near to replace."
                raise NotScannedError(f"{reason} {REMEDY}", rotatable=True)
            atom.SetAtomicNum(17)
            changes.append(f"Cl stands in for {name}.")
        elif source in ions:
            if is_remote and source not in delocalised and _neutralise(fragment, atom):
                changes.append(f"{name} is neutralised.")
            elif not is_general:
                reason = f"The reference covers only neutral molecules, and {name} is charged."
                raise NotScannedError(f"{reason} {REMEDY}", rotatable=True)
    fragment.CommitBatchEdit()
    is_ion = Chem.GetFormalCharge(fragment) and not is_general
    if Chem.SanitizeMol(fragment, catchErrors=True) or is_ion:
        raise NotScannedError(f"Its fragment has no neutral form. {REMEDY}", rotatable=True)
    return Chem.AddHs(fragment), tuple(changes)


def _neutralise(fragment: Chem.RWMol, atom: Chem.Atom) -> bool:
    """Adds or removes a proton, or turns a quaternary nitrogen into carbon, if any of that fits."""
    protons = [n.GetIdx() for n in atom.GetNeighbors() if n.GetAtomicNum() == 1]
    if atom.GetFormalCharge() < 0:
        atom.SetNumExplicitHs(1)
    elif protons:
        atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
        fragment.RemoveAtom(protons[0])
    elif (atom.GetAtomicNum(), atom.GetDegree()) == (7, 4):
        atom.SetAtomicNum(6)
    else:
        return False
    atom.SetFormalCharge(0)
    return True


def _conjugated_with(molecule: Chem.Mol, bond: tuple[int, int]) -> set[int]:
    found = list(bond)
    for index in found:
        for link in molecule.GetAtomWithIdx(index).GetBonds():
            if link.GetIsConjugated() and link.GetOtherAtomIdx(index) not in found:
                found.append(link.GetOtherAtomIdx(index))
    return set(found)

"""Cuts a molecule down to the neighbourhood of one bond."""

from rdkit import Chem

# Larger rings are flexible enough to be cut like chains.
_LARGEST_RIGID_RING = 8
_PARENT_INDEX = "parent_index"


def cut_fragment(molecule: Chem.Mol, bond: tuple[int, int]) -> Chem.Mol:
    """Keeps what shapes the torsion profile of a bond, and caps the rest with H or methyl.

    That is every atom within two bonds of it, the rings on or next to it with their ortho groups,
    the conjugating substituents of its own aromatic rings, and the whole of any functional group
    or aromatic system that one of those belongs to.

    Args:
        molecule: A molecule with explicit hydrogens.
        bond: The indices of two bonded atoms.

    Returns:
        The fragment, with explicit hydrogens and no conformer.
    """
    kept = _complete_groups(molecule, _neighbourhood(molecule, bond))
    parent = Chem.Mol(molecule, True)
    for atom in parent.GetAtoms():
        atom.SetIntProp(_PARENT_INDEX, atom.GetIdx())
    cuts = [
        cut.GetIdx()
        for cut in parent.GetBonds()
        if (cut.GetBeginAtomIdx() in kept) != (cut.GetEndAtomIdx() in kept)
    ]
    if cuts:
        parent = Chem.FragmentOnBonds(parent, cuts, dummyLabels=[(0, 0)] * len(cuts))
    piece, _ = piece_with(parent, bond[0])

    for atom in piece.GetAtoms():
        if atom.GetAtomicNum() == 0:
            # H on a heteroatom or a carbonyl would make another functional group.
            atom.SetAtomicNum(6 if _is_functional(atom.GetNeighbors()[0]) else 1)
            atom.SetNoImplicit(False)
    Chem.SanitizeMol(piece)
    return Chem.AddHs(piece)


def piece_with(molecule: Chem.Mol, atom: int) -> tuple[Chem.Mol, tuple[int, ...]]:
    """Returns the connected piece that holds an atom, unsanitised, and its atoms' old indices."""
    members: list[tuple[int, ...]] = []
    pieces = Chem.GetMolFrags(
        molecule, asMols=True, sanitizeFrags=False, fragsMolAtomMapping=members
    )
    return next((p, atoms) for p, atoms in zip(pieces, members, strict=True) if atom in atoms)


def parent_atoms(fragment: Chem.Mol) -> dict[int, int]:
    """Maps each atom that `cut_fragment` kept to its index in the fragment, even after edits."""
    return {
        atom.GetIntProp(_PARENT_INDEX): atom.GetIdx()
        for atom in fragment.GetAtoms()
        if atom.HasProp(_PARENT_INDEX)
    }


def _is_functional(atom: Chem.Atom) -> bool:
    """Whether an atom is a heteroatom or an unsaturated carbon outside an aromatic ring."""
    if atom.GetAtomicNum() == 6:
        return atom.GetDegree() < 4 and not atom.GetIsAromatic()
    return atom.GetAtomicNum() > 1


def _with_neighbours(molecule: Chem.Mol, atoms: set[int]) -> set[int]:
    return atoms | {n.GetIdx() for i in atoms for n in molecule.GetAtomWithIdx(i).GetNeighbors()}


def _neighbourhood(molecule: Chem.Mol, bond: tuple[int, int]) -> set[int]:
    torsion_atoms = _with_neighbours(molecule, set(bond))
    kept = _with_neighbours(molecule, torsion_atoms)
    # Ortho groups twist a neighbouring ring out of conjugation.
    ipso = {
        atom.GetIdx()
        for i in bond
        for atom in molecule.GetAtomWithIdx(i).GetNeighbors()
        if atom.GetIsAromatic() and not molecule.GetBondBetweenAtoms(i, atom.GetIdx()).IsInRing()
    }
    kept |= _with_neighbours(molecule, _with_neighbours(molecule, ipso))
    for ring in molecule.GetRingInfo().AtomRings():
        if len(ring) > _LARGEST_RIGID_RING or torsion_atoms.isdisjoint(ring):
            continue
        kept.update(ring)
        if any(i in ring and molecule.GetAtomWithIdx(i).GetIsAromatic() for i in bond):
            substituents = _with_neighbours(molecule, set(ring))
            kept.update(i for i in substituents if _is_functional(molecule.GetAtomWithIdx(i)))
    return kept


def _complete_groups(molecule: Chem.Mol, atoms: set[int]) -> set[int]:
    kept, pending = set(atoms), list(atoms)
    while pending:
        inner = molecule.GetAtomWithIdx(pending.pop())
        for bond in inner.GetBonds():
            outer = bond.GetOtherAtom(inner)
            if outer.GetIdx() in kept:
                continue
            if (
                bond.GetBondType() != Chem.BondType.SINGLE
                or outer.GetAtomicNum() in (1, 9)
                or (_is_functional(inner) and _is_functional(outer))
                or inner.GetFormalCharge() * outer.GetFormalCharge() < 0
                # Two caps in place of one atom would clash.
                or sum(n.GetIdx() in kept for n in outer.GetNeighbors()) > 1
            ):
                kept.add(outer.GetIdx())
                pending.append(outer.GetIdx())
    return kept

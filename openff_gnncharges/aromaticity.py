"""The aromaticity model of AM1-BCC (Jakalian, Jack and Bayly, 2002), which is not MDL's."""

from rdkit import Chem

_PI_ATOM = Chem.MolFromSmarts("[#6X3+0,#7X2+0,#15X2+0,#7X3+,#15X3+,#8X2+,#16X2+]")
_LONE_PAIR_ATOM = Chem.MolFromSmarts("[#6X2-,#7X2-,#8X2+0,#16X2+0,#7X3+0,#15X3+0]")
_DOUBLE_BOND = Chem.MolFromSmarts("*=*")
_ALL = 2**31  # RDKit stops at a thousand matches by default


def find_matches(molecule: Chem.Mol, query: Chem.Mol) -> tuple[tuple[int, ...], ...]:
    """Returns every match of a pattern, in every orientation."""
    return tuple(molecule.GetSubstructMatches(query, uniquify=False, maxMatches=_ALL))


def set_am1bcc_aromaticity(molecule: Chem.Mol) -> None:
    """Marks the aromatic atoms and bonds of a Kekulé structure whose rings are known."""
    pi_atoms = {i for (i,) in find_matches(molecule, _PI_ATOM)}
    donors = {i for (i,) in find_matches(molecule, _LONE_PAIR_ATOM)}
    partner = {match[0]: match[1] for match in find_matches(molecule, _DOUBLE_BOND)}
    rings = [set(ring) for ring in molecule.GetRingInfo().AtomRings()]

    def is_conjugated(atoms: set[int], within: set[int]) -> bool:
        return atoms <= pi_atoms and all(partner.get(i) in within for i in atoms)

    # A six-membered ring may borrow double bonds from aromatic rings that it is fused to.
    aromatic: list[set[int]] = []
    benzenoid: set[int] = set()
    while found := [
        ring
        for ring in rings
        if len(ring) == 6 and ring not in aromatic and is_conjugated(ring - benzenoid, ring)
    ]:
        aromatic += found
        benzenoid = benzenoid.union(*found)
    # A five-membered ring that is fused to one of those is not aromatic in this model.
    aromatic += [
        ring
        for ring in rings
        if len(ring) == 5
        and ring.isdisjoint(benzenoid)
        and len(ring & donors) == 1
        and is_conjugated(ring - donors, ring)
    ]
    for ring in aromatic:
        for atom in map(molecule.GetAtomWithIdx, ring):
            atom.SetIsAromatic(True)
            for bond in atom.GetBonds():
                if bond.GetOtherAtomIdx(atom.GetIdx()) in ring:
                    bond.SetBondType(Chem.BondType.AROMATIC)
                    bond.SetIsAromatic(True)

"""The original AM1-BCC bond charge corrections (Jakalian, Jack and Bayly, 2002).

The values come from OpenFF Recharge. Its own matcher needs OpenEye to type aromatic rings
correctly, so bonds are typed here.
"""

import functools
import importlib.util
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem


class Correction(NamedTuple):
    """Moves ``value`` e from atom 2 of a SMIRKS to atom 1."""

    smirks: str
    value: float


_OXO_P = "#15X4,#15X3$(*=*)"  # type 42 of the paper; any other phosphorus is type 41
# Recharge omits phosphorus. These are the paper's values, as AmberTools lists them, for single
# bonds from each atom type to P of types 41 and 42. More specific types come first.
_SINGLE_BONDS_TO_P = {
    "11": (0.2579, 0.4078),
    "15": (0.3987, 0.3545),
    "12": (0.2986, 0.4154),
    "13": (0.3529, 0.5230),
    "14": (0.2828, 0.4820),
    "17": (0.4597, 0.4543),
    "16": (0.3270, 0.3895),
    "23": (0.2538, 0.4175),
    "22": (0.1682, 0.3046),
    "21": (0.2527, 0.2947),
    "24": (0.1287, 0.1498),
    "31": (0.2229, 0.2336),
    "51": (0.1072, 0.3626),
    "71": (0.2769, 0.1976),
    "72": (0.2065, 0.3077),
    "73": (0.1309, 0.2425),
    "91": (0.1593, 0.3756),
}
_OTHER_BONDS_TO_P = (
    Correction("[#8X1:1]~[#15X4$(*(~[#8X1])~[#8X1,#16X1]):2]", 0.3195),
    Correction("[#8X1:1]~[#15X4:2]", 0.2707),
    Correction("[#16X1:1]~[#15X4:2]", 0.5630),
    Correction(f"[#7X2:1]=[{_OXO_P}:2]", 0.4287),
    Correction(f"[#6X3:1]=[{_OXO_P}:2]", 0.6836),
)

_PI_ATOM = Chem.MolFromSmarts("[#6X3+0,#7X2+0,#15X2+0,#7X3+,#15X3+,#8X2+,#16X2+]")
_LONE_PAIR_ATOM = Chem.MolFromSmarts("[#6X2-,#7X2-,#8X2+0,#16X2+0,#7X3+0,#15X3+0]")


@functools.cache
def original_corrections() -> tuple[Correction, ...]:
    """Returns the corrections in order of precedence: the first that matches a bond applies."""
    # Read as data: importing Recharge takes seconds, and needs pydantic 1 in places.
    spec = importlib.util.find_spec("openff.recharge")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "BCCs need Recharge: conda install -c conda-forge openff-recharge"
        )
    entries = json.loads((Path(spec.origin).parent / "data/bcc/original-am1-bcc.json").read_text())
    by_code = {entry["provenance"]["code"]: entry["smirks"] for entry in entries}
    corrections = [Correction(entry["smirks"], entry["value"]) for entry in entries]
    corrections += _OTHER_BONDS_TO_P
    for code, (to_plain, to_oxo) in _SINGLE_BONDS_TO_P.items():
        # Every atom type has an entry for its single bond to sp3 carbon, which gives its pattern.
        atom = by_code[f"1101{code}"].removeprefix("[#6X4:1]-").replace(":2]", ":1]")
        corrections.append(Correction(f"{atom}-[{_OXO_P}:2]", to_oxo))
        corrections.append(Correction(f"{atom}-[#15X3:2]", to_plain))
    return tuple(corrections)


def bond_corrections(molecule: Chem.Mol) -> NDArray[np.float64]:
    """Returns what the original BCCs add to each atom's AM1 charge, ``(n_atoms,)`` in e.

    Raises:
        ValueError: If some bond has no correction.
    """
    typed = _with_am1bcc_aromaticity(molecule)
    charges = np.zeros(typed.GetNumAtoms())
    untyped = {frozenset((b.GetBeginAtomIdx(), b.GetEndAtomIdx())) for b in typed.GetBonds()}
    for smirks, value in original_corrections():
        query, first, second = _compile(smirks)
        for match in typed.GetSubstructMatches(query, uniquify=False, maxMatches=2**31):
            bond = frozenset((match[first], match[second]))
            if bond in untyped:
                untyped.remove(bond)
                charges[match[first]] += value
                charges[match[second]] -= value
    if untyped:
        i, j = min(sorted(bond) for bond in untyped)
        raise ValueError(f"AM1-BCC has no correction for the bond of atoms {i + 1} and {j + 1}")
    return charges


@functools.cache
def _compile(smirks: str) -> tuple[Chem.Mol, int, int]:
    query = Chem.MolFromSmarts(smirks)
    tags = [atom.GetAtomMapNum() for atom in query.GetAtoms()]
    return query, tags.index(1), tags.index(2)


def _with_am1bcc_aromaticity(molecule: Chem.Mol) -> Chem.Mol:
    typed = Chem.Mol(molecule)
    Chem.Kekulize(typed, clearAromaticFlags=True)
    pi_atoms = {i for (i,) in typed.GetSubstructMatches(_PI_ATOM)}
    donors = {i for (i,) in typed.GetSubstructMatches(_LONE_PAIR_ATOM)}
    partner = dict(typed.GetSubstructMatches(Chem.MolFromSmarts("*=*"), uniquify=False))
    rings = [set(ring) for ring in typed.GetRingInfo().AtomRings()]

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
    for bond in typed.GetBonds():
        ends = (bond.GetBeginAtom(), bond.GetEndAtom())
        if any(all(atom.GetIdx() in ring for atom in ends) for ring in aromatic):
            bond.SetBondType(Chem.BondType.AROMATIC)
            for item in (bond, *ends):
                item.SetIsAromatic(True)
    return typed

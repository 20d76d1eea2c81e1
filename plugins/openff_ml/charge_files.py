"""Writes molecules with their charges, as SDF, MOL2, CSV or SMIRNOFF library charges.

A file is a header, a piece for each molecule, and a footer, so that workers can write the pieces.
"""

from collections.abc import Callable
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from rdkit import Chem

from openff_ani.geometry import Floats
from openff_ml.errors import InputError
from openff_ml.readers import Record, bonds_of
from openff_ml.smirks import charge_patterns
from openff_ml.tables import as_text, csv_lines

_LARGEST_TO_DRAW = 500  # atoms; embedding and whole-molecule SMIRKS are far from linear in size
_SDF_FIELDS = ("atom.dprop.PartialCharge", "charge_method")
# The first match gives an atom's Tripos type. Any other atom has its element's symbol.
_TRIPOS_TYPES = {
    "[CX3](=[NX3+])([NX3])[NX3]": "C.cat",
    "c": "C.ar",
    "[CX4]": "C.3",
    "[CX3]": "C.2",
    "C": "C.1",
    "[nX2,nX3+;r6]": "N.ar",
    "[NX4]": "N.4",
    "[#7X3]-,:[#6]=[O,S]": "N.am",
    "[#7X3;a,+,$(*-a),$(*-C=*)]": "N.pl3",
    "[#7X3]": "N.3",
    "[#7;X1,$(*#*),$(*(=*)=*)]": "N.1",
    "[#7]": "N.2",
    "[OX1]~[C,P;$(*(=O)[O-])]": "O.co2",
    "[#8;a,$(*=*),$(*-[#7+]=O)]": "O.2",
    "[#8]": "O.3",
    "[SX4](~[OX1])~[OX1]": "S.O2",
    "[SX3]~[OX1]": "S.O",
    "[#16;a,$(*=*)]": "S.2",
    "[#16]": "S.3",
    "[#15]": "P.3",
}
_TRIPOS_QUERIES = [(Chem.MolFromSmarts(f"[$({s})]"), name) for s, name in _TRIPOS_TYPES.items()]


class Charged(NamedTuple):
    """A molecule with its ``(n_atoms,)`` charges in e, and the name of their method."""

    record: Record
    molecule: Chem.Mol
    charges: Floats
    method: str


class Format(NamedTuple):
    """How to write one kind of file. ``pieces`` may raise `ValueError` with the cause."""

    pieces: Callable[[Charged], list[str]]
    header: str = ""
    footer: str = ""
    is_a_set: bool = False  # whether equal pieces are written once


def _sdf(item: Charged) -> list[str]:
    molecule = Chem.Mol(item.molecule)
    molecule.SetProp("_Name", item.record.name)
    fields = [
        field
        for field in item.record.data_fields().split("\n\n")
        if field.strip() and not any(f"<{name}>" in field.split("\n")[0] for name in _SDF_FIELDS)
    ]
    # SDF lines end at 200 characters.
    rows = (item.charges[k : k + 16].tolist() for k in range(0, len(item.charges), 16))
    values = ("\n".join(" ".join(f"{q:.8f}" for q in row) for row in rows), item.method)
    fields += [f">  <{name}>\n{value}" for name, value in zip(_SDF_FIELDS, values, strict=True)]
    return [Chem.MolToMolBlock(molecule) + "".join(f"{f}\n\n" for f in fields) + "$$$$\n"]


def _mol2(item: Charged) -> list[str]:
    molecule, types = item.molecule, dict[int, str]()
    for query, name in reversed(_TRIPOS_QUERIES):
        types |= {i: name for (i,) in molecule.GetSubstructMatches(query, maxMatches=2**31)}
    atoms, residues = [], dict[tuple[str, str, str], int]()
    for i, (x, y, z) in enumerate(_positions(molecule).tolist()):
        atom = molecule.GetAtomWithIdx(i)
        name, *place = _labels(atom)
        residue = residues.setdefault((place[0], place[1], place[2]), len(residues) + 1)
        kind, group = types.get(i, atom.GetSymbol()), place[1] + place[2] or "UNL1"
        atoms.append(
            f"{i + 1:7d} {name:<8} {x:10.4f} {y:10.4f} {z:10.4f} {kind:<6}{residue:6d} {group:<8} "
            f"{item.charges[i]:10.6f}"
        )
    kekule = Chem.Mol(molecule)
    Chem.Kekulize(kekule, clearAromaticFlags=True)
    bonds = [
        f"{k:7d} {b.GetBeginAtomIdx() + 1:7d} {b.GetEndAtomIdx() + 1:7d} {int(b.GetBondType())}"
        for k, b in enumerate(bonds_of(kekule), 1)
    ]
    # A name that starts as a section or a comment does would be read as one.
    title = f"_{item.record.name}" if item.record.name[:1] in "@#" else item.record.name
    header = [title, f"{len(atoms)} {len(bonds)} {len(residues)} 0 0", "SMALL", "USER_CHARGES", ""]
    lines = ["@<TRIPOS>MOLECULE", *header, "@<TRIPOS>ATOM", *atoms, "@<TRIPOS>BOND", *bonds]
    return ["".join(f"{line}\n" for line in lines)]


def _positions(molecule: Chem.Mol) -> Floats:
    """Returns 3D coordinates, since MOL2 has no other way to hold stereochemistry."""
    from openff_ani.molecules import embed

    if not (molecule.GetNumConformers() and molecule.GetConformer().Is3D()):
        if molecule.GetNumAtoms() > _LARGEST_TO_DRAW or len(Chem.GetMolFrags(molecule)) > 1:
            raise InputError(
                "MOL2 needs 3D coordinates, which are made only for single molecules of up to "
                f"{_LARGEST_TO_DRAW} atoms. Supply them, or write SDF or CSV."
            )
        molecule = embed(molecule, 1, seed=1)
    positions: Floats = molecule.GetConformer().GetPositions()
    return positions


def _labels(atom: Chem.Atom) -> tuple[str, str, str, str]:
    """Returns an atom's name, and any chain, residue name and residue number."""
    if (residue := atom.GetPDBResidueInfo()) is None:
        return f"{atom.GetSymbol()}{atom.GetIdx() + 1}", "", "", ""
    number = f"{residue.GetResidueNumber()}{residue.GetInsertionCode()}"
    return residue.GetName(), residue.GetChainId(), residue.GetResidueName(), number


def _csv(item: Charged) -> list[str]:
    name, rows = as_text(item.record.name), []
    for i, charge in enumerate(item.charges.tolist()):
        atom = item.molecule.GetAtomWithIdx(i)
        *labels, number = _labels(atom)
        rows.append(
            (
                name,
                i + 1,
                atom.GetSymbol(),
                f"{charge:.6f}",
                item.method,
                *map(as_text, labels),
                number,
            )
        )
    return [csv_lines(rows)]


def _library_charges(item: Charged) -> list[str]:
    members: list[tuple[int, ...]] = []
    fragments = Chem.GetMolFrags(item.molecule, asMols=True, fragsMolAtomMapping=members)
    if max(map(len, members)) > _LARGEST_TO_DRAW:
        raise InputError(
            f"library charges are for molecules of up to {_LARGEST_TO_DRAW} atoms. Name the method "
            "in the force field instead, with openff_gnncharges.with_charge_method."
        )
    name = quoteattr("".join(filter(str.isprintable, item.record.name)))
    pieces = []
    for fragment, atoms in zip(fragments, members, strict=True):
        for smirks, tagged in charge_patterns(fragment).items():
            charges = " ".join(
                f'charge{k}="{item.charges[atoms[i]]:.8f} * elementary_charge"'
                for k, i in enumerate(tagged, 1)
            )
            pieces.append(f'    <LibraryCharge smirks="{smirks}" name={name} {charges}/>\n')
    return pieces


_COLUMNS = "name atom element charge_e method atom_name chain residue residue_number"
FORMATS = {
    ".sdf": Format(_sdf),
    ".mol2": Format(_mol2),
    ".csv": Format(_csv, csv_lines([_COLUMNS.split()])),
    ".offxml": Format(
        _library_charges,
        '<?xml version="1.0" encoding="utf-8"?>\n'
        '<SMIRNOFF version="0.3" aromaticity_model="OEAroModel_MDL">\n'
        '  <LibraryCharges version="0.3">\n',
        "  </LibraryCharges>\n</SMIRNOFF>\n",
        is_a_set=True,
    ),
}

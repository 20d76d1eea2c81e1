"""Reads PDB files. OpenMM finds the bonds, and each residue's template gives their orders.

The toolkit's ``Topology.from_pdb`` gives the same molecule, but takes quadratic time.
"""

import io
import re
import textwrap
from typing import Any

import numpy as np
from rdkit import Chem

from openff_ani.units import ANGSTROM_PER_NM
from openff_gnncharges.graph import Graph
from openff_ml.errors import InputError
from openff_ml.residues import match_residue, skeleton

_MOST_NAMED = 5
_RULE = (
    "a PDB file must hold only standard residues, water and common ions, with all their "
    "hydrogens. Give anything else as SDF."
)


def parse_pdb(text: str) -> Chem.Mol:
    """Returns all the chains, waters and ions of the first model as one molecule."""
    from openmm.app import PDBFile

    if not re.search(r"^(ATOM  |HETATM)", text, re.MULTILINE):
        raise InputError("it has no ATOM or HETATM line.")
    try:
        file = PDBFile(io.StringIO(text))
    except Exception as error:  # OpenMM's parser raises many kinds
        raise InputError(
            f"it is not a valid PDB file: {textwrap.shorten(repr(error), 400)}"
        ) from None
    molecule = Chem.Mol(_lewis_structure(file.topology).to_rdkit())
    conformer = Chem.Conformer(molecule.GetNumAtoms())
    conformer.SetPositions(ANGSTROM_PER_NM * np.array(file.positions._value, dtype=float))
    molecule.AddConformer(conformer)
    Chem.AssignAtomChiralTagsFromStructure(molecule)
    for atom in file.topology.atoms():
        label = Chem.AtomPDBResidueInfo(atom.name)
        label.SetResidueName(atom.residue.name)
        label.SetResidueNumber(int(atom.residue.id))
        label.SetInsertionCode(atom.residue.insertionCode.strip())
        label.SetChainId(atom.residue.chain.id.strip())
        molecule.GetAtomWithIdx(atom.index).SetMonomerInfo(label)
    return molecule


def _lewis_structure(topology: Any) -> Graph:
    atoms = list(topology.atoms())
    numbers = [atom.element.atomic_number if atom.element else 0 for atom in atoms]
    bare = skeleton(numbers, [(a.index, b.index) for a, b in topology.bonds()])
    members: dict[Any, list[int]] = {}
    for i, neighbours in enumerate(bare.neighbours):
        # Some programs list the hydrogens last, where OpenMM takes them for further residues.
        owner = neighbours[0] if numbers[i] == 1 and neighbours else i
        members.setdefault(atoms[owner].residue, []).append(i)
    whole, unknown = skeleton(numbers, []), []
    for residue, indices in members.items():
        own = {index: place for place, index in enumerate(indices)}
        pairs = [(i, j) for i in own for j in sorted(set(bare.neighbours[i]))]
        inner = [(i, j) for i, j in pairs if j in own and i < j]
        outer = [(i, j) for i, j in pairs if j not in own]
        found = match_residue(
            tuple(numbers[i] for i in own),
            tuple((own[i], own[j]) for i, j in inner),
            tuple(own[i] for i, _ in outer),
        )
        if found is None:
            place = f"{residue.id}{residue.insertionCode.strip()}"
            unknown.append(f"{residue.chain.id}:{residue.name}#{place}".lstrip(" :"))
            continue
        for index, charge in zip(indices, found.formal_charges, strict=True):
            whole.formal_charges[index] = charge
        whole.bonds.extend((*pair, order) for pair, order in zip(inner, found.orders, strict=True))
        whole.bonds.extend((i, j, 1) for i, j in outer if i < j)
    if unknown:
        more = f" and {len(unknown) - _MOST_NAMED} more" * (len(unknown) > _MOST_NAMED)
        raise InputError(f"{_RULE} Not recognised: {', '.join(unknown[:_MOST_NAMED])}{more}.")
    return whole

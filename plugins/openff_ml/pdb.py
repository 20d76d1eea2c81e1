"""Reads PDB files, whose bond orders and charges come from the toolkit's residue templates."""

import io
import re
import textwrap
from typing import Any

import numpy as np
from rdkit import Chem

from openff_gnncharges.graph import Graph, to_graph
from openff_ml.errors import InputError

_MORE_IONS = ("[Mg+2]", "[Ca+2]", "[Zn+2]")  # the toolkit knows only singly charged ones
_MOST_NAMED = 5


def parse_pdb(text: str) -> Chem.Mol:
    """Returns all the chains, waters and ions of the first model as one molecule."""
    from openff.toolkit import Molecule, Topology

    if not re.search(r"^(ATOM  |HETATM)", text, re.MULTILINE):
        raise InputError("it has no ATOM or HETATM line.")
    try:
        topology = Topology.from_pdb(io.StringIO(text), list(map(Molecule.from_smiles, _MORE_IONS)))
    except Exception as error:  # OpenMM's parser and the toolkit's matching raise many kinds
        raise InputError(
            "a PDB file must hold only standard residues, water and common ions, with all their "
            f"hydrogens. Give anything else as SDF. {_explain(error)}"
        ) from None
    whole = Graph([], [], [])
    for graph in map(to_graph, topology.molecules):
        first = len(whole.numbers)
        whole.bonds.extend((first + i, first + j, order) for i, j, order in graph.bonds)
        whole.numbers.extend(graph.numbers)
        whole.formal_charges.extend(graph.formal_charges)
    molecule = Chem.Mol(whole.to_rdkit())
    conformer = Chem.Conformer(len(whole.numbers))
    conformer.SetPositions(np.array(topology.get_positions().m_as("angstrom"), dtype=float))
    molecule.AddConformer(conformer)
    Chem.AssignAtomChiralTagsFromStructure(molecule)
    for index, atom in enumerate(topology.atoms):
        residue = Chem.AtomPDBResidueInfo(atom.name)
        residue.SetResidueName(atom.metadata.get("residue_name", ""))
        residue.SetResidueNumber(int(atom.metadata.get("residue_number", 0)))
        residue.SetInsertionCode(atom.metadata.get("insertion_code", "").strip())
        residue.SetChainId(atom.metadata.get("chain_id", "").strip())
        molecule.GetAtomWithIdx(index).SetMonomerInfo(residue)
    return molecule


def _explain(error: Any) -> str:
    atoms = getattr(error, "unassigned_atoms", None)
    if not atoms:
        return f"The toolkit says: {textwrap.shorten(str(error), 400)}"
    residues = list(dict.fromkeys(map(error.residue_of_atom_as_str, atoms)))
    more = f" and {len(residues) - _MOST_NAMED} more" * (len(residues) > _MOST_NAMED)
    return f"Not recognised: {', '.join(residues[:_MOST_NAMED])}{more}."

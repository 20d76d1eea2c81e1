"""Reads PDB files, whose bond orders and charges come from the toolkit's residue templates."""

import io
import re

import numpy as np
from rdkit import Chem

from openff_gnncharges.graph import Graph, to_graph
from openff_ml.errors import InputError


def parse_pdb(text: str) -> Chem.Mol:
    """Returns all the chains, waters and ions of the first model as one molecule."""
    from openff.toolkit import Topology

    if not re.search(r"^(ATOM  |HETATM)", text, re.MULTILINE):
        raise InputError("it has no ATOM or HETATM line.")
    try:
        topology = Topology.from_pdb(io.StringIO(text))
    except Exception as error:  # OpenMM's parser and the toolkit's matching raise many kinds
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            "a PDB file must hold only standard residues, water and ions, with all their "
            f"hydrogens. Give anything else as SDF. The toolkit says: {cause}"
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
    for index, atom in enumerate(topology.atoms):
        residue = Chem.AtomPDBResidueInfo(atom.name)
        residue.SetResidueName(atom.metadata.get("residue_name", ""))
        residue.SetResidueNumber(int(atom.metadata.get("residue_number", 0)))
        residue.SetInsertionCode(atom.metadata.get("insertion_code", "").strip())
        residue.SetChainId(atom.metadata.get("chain_id", "").strip())
        molecule.GetAtomWithIdx(index).SetMonomerInfo(residue)
    return molecule

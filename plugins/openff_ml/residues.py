"""The formal charges and bond orders of amino acids, caps, water and ions, by their bonds."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rdkit import Chem

from openff_gnncharges.graph import Graph, to_graph

# Each state of protonation is a template of its own. A star is an atom of another residue.
_SIDE_CHAINS = """
    [H] C C(C)C CC(C)C C(C)CC CCSC CO C(C)O CC(N)=O CCC(N)=O Cc1ccccc1 Cc1c[nH]c2ccccc12
    CS C[S-] CS* CC(=O)O CC(=O)[O-] CCC(=O)O CCC(=O)[O-] Cc1ccc(O)cc1 Cc1ccc([O-])cc1
    CCCCN CCCC[NH3+] CCCNC(N)=[NH2+] CCCNC(N)=N CCCN=C(N)N
    Cc1c[nH]cn1 Cc1cnc[nH]1 Cc1c[nH]c[nH+]1
"""
_AMINES, _PROLINES = ("*N", "N", "[NH3+]"), ("*N1CCCC1", "N1CCCC1", "[NH2+]1CCCC1")
_ACIDS = ("C(=O)*", "C(=O)O", "C(=O)[O-]")
_OTHERS = """
    CC(=O)* *NC *N O
    [Li+] [Na+] [K+] [Rb+] [Cs+] [Mg+2] [Ca+2] [Zn+2] [F-] [Cl-] [Br-] [I-]
"""


class Chemistry(NamedTuple):
    """Each atom's formal charge, and each bond's order."""

    formal_charges: list[int]
    orders: list[int]


@functools.lru_cache(maxsize=10_000)
def match_residue(
    numbers: tuple[int, ...], bonds: tuple[tuple[int, int], ...], links: tuple[int, ...]
) -> Chemistry | None:
    """Finds the template with just these atoms and bonds, whatever they are named.

    Args:
        numbers: Each atom's atomic number.
        bonds: The pairs of them that are bonded.
        links: The atom of each bond to another residue.
    """
    outside = [(i, len(numbers) + k) for k, i in enumerate(links)]
    everything = [*numbers, *[0] * len(links)]
    if 0 in numbers:
        return None
    own = skeleton(everything, [*bonds, *outside]).to_rdkit()
    for template, bare in _templates(tuple(sorted(everything))):
        if len(template.bonds) == own.GetNumBonds() and (match := bare.GetSubstructMatch(own)):
            orders = {frozenset((i, j)): order for i, j, order in template.bonds}
            return Chemistry(
                [template.formal_charges[k] for k in match[: len(numbers)]],
                [orders[frozenset((match[i], match[j]))] for i, j in bonds],
            )
    return None


def skeleton(numbers: list[int], bonds: Iterable[Sequence[int]]) -> Graph:
    """Returns a graph with no charges, and with single bonds only."""
    return Graph(numbers, [0] * len(numbers), [(i, j, 1) for i, j, *_ in bonds])


@functools.lru_cache(maxsize=1000)
def _templates(formula: tuple[int, ...]) -> list[tuple[Graph, Chem.Mol]]:
    """Returns those with some sorted atomic numbers, each with its skeleton."""
    graphs = map(to_graph, _by_formula().get(formula, []))
    return [(graph, skeleton(graph.numbers, graph.bonds).to_rdkit()) for graph in graphs]


@functools.cache
def _by_formula() -> dict[tuple[int, ...], list[Chem.Mol]]:
    starts = [f"{amine}C({side})" for amine in _AMINES for side in _SIDE_CHAINS.split()]
    acids = map("".join, itertools.product((*starts, *_PROLINES), _ACIDS))
    found: dict[tuple[int, ...], list[Chem.Mol]] = {}
    for smiles in (*acids, *_OTHERS.split()):
        molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
        formula = tuple(sorted(atom.GetAtomicNum() for atom in molecule.GetAtoms()))
        found.setdefault(formula, []).append(molecule)
    return found
